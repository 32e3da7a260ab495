//! One thread's steps in one phase: a ring of the latest steps, and checkpoints of running totals.
//!
//! A step only fills an entry. Once a block, the writer folds the previous block into a checkpoint,
//! so the newest checkpoint and the entries after it give exact sums, and overwriting loses nothing.
//!
//! A maximum cannot be differenced, so the collector publishes the step at which it *cut*, and the
//! next fold restarts `longest` from there. Until then, the steps since the cut are still in the ring.

use super::{Cursor, READ_ATTEMPTS, sequence::Sequence};
use crate::lockfree::sync::{AtomicU64, Relaxed, load_own};
use crate::values::{Nanos, Tally};
use std::array;

/// A step number that is never reached.
const NEVER: u64 = u64::MAX;

/// One step. Relaxed throughout: the ring's `Sequence` orders these.
#[derive(Default)]
#[repr(align(16))]
struct Entry {
    bytes: AtomicU64,
    nanos: AtomicU64,
}

/// The totals before a block. It is written and published with the block's first entry, and
/// overwritten with it too, so it is whole whenever that entry is.
#[derive(Default)]
struct Checkpoint {
    bytes: AtomicU64,
    nanos: AtomicU64,
    longest: AtomicU64,
    /// The cut from which `longest` is measured, or `NEVER` if it is only an upper bound.
    since_cut: AtomicU64,
}

/// The totals at the last drain.
#[derive(Default)]
struct Cut {
    /// The writer's load has no partner: it only needs the number, late if need be.
    step: Cursor,
    bytes: Cursor,
    nanos: Cursor,
}

/// Wrapping sums and a maximum.
#[derive(Clone, Copy, Default)]
struct Sums {
    bytes: u64,
    nanos: u64,
    longest: u64,
}

/// `BLOCK` is a power of two. A longer one spreads a fold over more steps.
#[repr(C, align(64))]
pub(crate) struct StepRing<const BLOCK: usize> {
    steps: Sequence,
    cut: Cut,
    checkpoints: [Checkpoint; 2],
    blocks: [[Entry; BLOCK]; 2],
}

/// What a drain found.
pub(crate) enum Drained {
    Nothing,
    Steps {
        tally: Tally,
        longest_is_bound: bool,
    },
    /// The writer kept lapping the drain. Its steps stay in the running totals.
    Deferred,
}

impl<const BLOCK: usize> StepRing<BLOCK> {
    const ENTRIES: u64 = 2 * BLOCK as u64;

    pub(crate) fn new() -> Self {
        Self {
            steps: Sequence::default(),
            cut: Cut::default(),
            checkpoints: Default::default(),
            blocks: array::from_fn(|_| array::from_fn(|_| Entry::default())),
        }
    }

    /// Records a step. Only the owner of the enclosing buffer may call this.
    ///
    /// Before the ring's first step, it calls `on_first`.
    #[inline(always)]
    pub(crate) fn push(&self, time: Nanos, bytes: u64, on_first: impl FnOnce()) {
        let written = self.steps.written();
        if written.is_multiple_of(BLOCK as u64) {
            if written == 0 {
                on_first();
            }
            self.fold_and_push(written, time, bytes);
        } else {
            self.steps.publish(written.wrapping_add(1), || self.fill(written, time, bytes));
        }
    }

    /// Out of line and complete, so that the usual step keeps nothing across a call.
    #[cold]
    #[inline(never)]
    fn fold_and_push(&self, written: u64, time: Nanos, bytes: u64) {
        self.steps.publish(written.wrapping_add(1), || {
            if written > 0 {
                self.fold(written);
            }
            self.fill(written, time, bytes);
        });
    }

    #[inline(always)]
    fn fill(&self, written: u64, time: Nanos, bytes: u64) {
        let entry = self.entry_after(written);
        entry.bytes.store(bytes, Relaxed);
        entry.nanos.store(time.0, Relaxed);
    }

    /// Writes the checkpoint of the steps up to `end`.
    #[inline(always)]
    fn fold(&self, end: u64) {
        let half = Self::half_after(end);
        let (previous, next) = (&self.checkpoints[1 - half], &self.checkpoints[half]);
        let block = self.blocks[1 - half].iter();
        // A word at a time, which keeps the compiler from spilling the whole block.
        let bytes = block.clone().map(|entry| load_own(&entry.bytes));
        next.bytes.store(bytes.fold(load_own(&previous.bytes), u64::wrapping_add), Relaxed);
        let (mut nanos, mut longest) = (load_own(&previous.nanos), load_own(&previous.longest));
        for step in block.map(|entry| load_own(&entry.nanos)) {
            nanos = nanos.wrapping_add(step);
            if step > longest {
                // A branch that is not taken is cheaper than a conditional move.
                rarely();
                longest = step;
            }
        }
        next.nanos.store(nanos, Relaxed);
        next.longest.store(longest, Relaxed);
        let cut = self.cut.step.get();
        next.since_cut.store(cut, Relaxed);
        if load_own(&previous.since_cut) != cut {
            rarely();
            self.restart_longest(cut, end);
        }
    }

    /// If the ring no longer reaches back to the cut, the old maximum stays, as a bound.
    #[inline(always)]
    fn restart_longest(&self, cut: u64, end: u64) {
        let checkpoint = &self.checkpoints[Self::half_after(end)];
        if end.wrapping_sub(cut) <= Self::ENTRIES {
            checkpoint.longest.store(self.add_entries(Sums::default(), cut, end).longest, Relaxed);
        } else {
            checkpoint.since_cut.store(NEVER, Relaxed);
        }
    }

    /// Takes the steps since the last drain, and cuts. Only the collector may call this.
    #[inline]
    pub(crate) fn drain(&self) -> Drained {
        let cut = self.cut.step.position();
        for _ in 0..READ_ATTEMPTS {
            let newest = self.steps.newest();
            if newest == cut {
                return Drained::Nothing;
            }
            // The ring's oldest entry does not count, since the writer may be filling it.
            let (start, before, longest_is_bound) = if newest.wrapping_sub(cut) < Self::ENTRIES {
                let (bytes, nanos) = (self.cut.bytes.position(), self.cut.nanos.position());
                (cut, Sums { bytes, nanos, longest: 0 }, false)
            } else {
                let start = (newest - 1) / BLOCK as u64 * BLOCK as u64;
                let Checkpoint { bytes, nanos, longest, since_cut } =
                    &self.checkpoints[Self::half_after(start)];
                let [bytes, nanos, longest] =
                    [bytes, nanos, longest].map(|word| word.load(Relaxed));
                (start, Sums { bytes, nanos, longest }, since_cut.load(Relaxed) != cut)
            };
            let sums = self.add_entries(before, start, newest);
            if start + 1 >= self.steps.oldest_intact(Self::ENTRIES) {
                let time = self.cut.nanos.advance_to(sums.nanos);
                let tally = Tally {
                    steps: self.cut.step.advance_to(newest),
                    bytes: self.cut.bytes.advance_to(sums.bytes),
                    time: Nanos(time),
                    longest: Nanos(if longest_is_bound {
                        sums.longest.min(time)
                    } else {
                        sums.longest
                    }),
                };
                return Drained::Steps { tally, longest_is_bound };
            }
        }
        Drained::Deferred
    }

    /// Adds the steps after `start` up to `end`, which must all be in the ring.
    #[inline]
    fn add_entries(&self, mut sums: Sums, start: u64, end: u64) -> Sums {
        for entry in (start..end).map(|step| self.entry_after(step)) {
            let nanos = entry.nanos.load(Relaxed);
            sums.bytes = sums.bytes.wrapping_add(entry.bytes.load(Relaxed));
            sums.nanos = sums.nanos.wrapping_add(nanos);
            sums.longest = sums.longest.max(nanos);
        }
        sums
    }

    #[inline]
    fn entry_after(&self, step: u64) -> &Entry {
        &self.blocks.as_flattened()[(step % Self::ENTRIES) as usize]
    }

    /// The half of the ring that holds the entry after `step`.
    #[inline]
    fn half_after(step: u64) -> usize {
        (step / BLOCK as u64 % 2) as usize
    }
}

/// Marks a branch as seldom taken.
#[cold]
#[inline]
fn rarely() {}
