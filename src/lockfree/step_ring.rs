//! Carries one thread's steps to the collector. Neither waits for the other, and no step is lost.
//!
//! A *step* is a piece of work with a size in bytes and a duration. The thread that records steps
//! is the *writer*. The collector *drains* them: it wants their number, their two sums and the
//! longest one, since its previous drain. Each phase has a ring of its own.
//!
//! # The ring
//!
//! Steps are numbered from 1. A step fills the ring's next entry and then publishes its number.
//! The ring has two *blocks* of entries, which the writer fills in turn. Each block has a
//! *checkpoint*: the running totals of every step before that block. The step that begins a block
//! first *folds* the other block: it adds that block's entries to that block's checkpoint, and
//! stores the result as its own block's. Old entries can then be overwritten, because the newest
//! checkpoint and the entries after it always give the exact totals.
//!
//! Here a block has 4 entries (it really has 16), and 10 steps have been recorded:
//!
//! ```text
//!              block 0                      block 1
//! checkpoint   totals of steps 1 to 8       totals of steps 1 to 4
//! entries      [  9 | 10 |  3 |  4 ]        [  5 |  6 |  7 |  8 ]
//!                      ^    ^
//!                 newest    step 11 goes here, so readers never trust this entry
//! ```
//!
//! The collector remembers the last step that it took, which is its *cut*, and the totals there.
//! If the cut is at step 6, it adds up entries 7 to 10. If the cut is at step 1, those entries are
//! gone, so it takes block 0's checkpoint, adds entries 9 and 10, and subtracts the cut's totals.
//!
//! # A race
//!
//! The collector reads first, and checks afterwards that the writer has not *lapped* it, that is,
//! come round the ring and begun to overwrite what was read. With the cut at step 6:
//!
//! ```text
//! collector                               writer
//! loads the newest number: 10
//! reads entries 7 and 8
//!                                         records steps 11 to 16
//!                                         begins step 17, which overwrites entry 9
//! reads entry 9, half old and half new
//! loads the newest number again: 16
//! ```
//!
//! Step 17 may be under way, so only steps from 10 on were certainly whole. The collector throws
//! its sums away and tries again, now from block 1's checkpoint. After a few lost races it leaves
//! the steps for its next drain. A writer that is frozen in the middle of step 17 delays nobody,
//! since it has touched only an entry and a checkpoint that the second try does not read.
//! [`Sequence`] has the orderings that make the second load late enough.
//!
//! # The longest step
//!
//! Sums can be subtracted, but a maximum cannot. So the writer looks at the cut when it folds, and
//! if the cut has moved, it starts the checkpoint's maximum afresh from the entries after the cut.
//! If the writer sees the cut too late and those entries are gone, it keeps the old maximum, which
//! is then only an upper bound. The drain says so.

use super::sync::{AtomicU64, Relaxed, load_own};
use super::{Cursor, READ_ATTEMPTS, sequence::Sequence};
use std::{array, hint::cold_path};

/// The entries in a block, which is a power of two. More would spread a fold over more steps.
const BLOCK: usize = if cfg!(gc_tracer_models) { 2 } else { 16 };
const ENTRIES: u64 = 2 * BLOCK as u64;
/// A step number that is never reached.
const NEVER: u64 = u64::MAX;

/// Some steps: how many, their wrapping sums, and the longest.
#[derive(Clone, Copy, Default)]
pub(crate) struct StepTotals {
    pub steps: u64,
    pub bytes: u64,
    pub nanos: u64,
    pub longest: u64,
}

impl StepTotals {
    /// Sums of zero, to which the steps after `step` can be added.
    #[inline]
    fn none_after(step: u64) -> Self {
        Self { steps: step, ..Self::default() }
    }
}

/// In how many rings a drain fell short of an exact answer.
#[derive(Default)]
pub(crate) struct Shortfalls {
    /// Their `longest` is only an upper bound.
    pub bounds: u64,
    /// The writer kept lapping the drain. Their steps stay in the running totals.
    pub deferred: u64,
}

/// One step. The ring's [`Sequence`] orders the accesses. See the loom model
/// `a_step_falls_wholly_on_one_side_of_a_drain`.
#[derive(Default)]
#[repr(align(16))]
struct Entry {
    bytes: AtomicU64,
    nanos: AtomicU64,
}

/// The totals before a block. The step that overwrites a checkpoint also overwrites the block's
/// first entry, so a checkpoint is whole whenever that entry is. See the loom model
/// `a_checkpoint_that_is_overwritten_is_never_torn`.
#[derive(Default)]
struct Checkpoint {
    bytes: AtomicU64,
    nanos: AtomicU64,
    /// The longest step between `since_cut` and the block.
    longest: AtomicU64,
    /// The cut from which `longest` is measured, or `NEVER` if it is only an upper bound.
    since_cut: AtomicU64,
}

/// The running totals at the last drain. Only the collector writes them. See the loom model
/// `a_writer_that_outruns_the_cut_leaves_a_counted_bound`.
#[derive(Default)]
struct Cut {
    /// The writer reads this too, with Relaxed: a stale cut at worst makes the maximum a bound.
    step: Cursor,
    bytes: Cursor,
    nanos: Cursor,
}

/// One ring, but for its [`Sequence`], which the caller keeps and passes to each method.
#[repr(C, align(64))]
pub(super) struct Ring<Extra> {
    blocks: [[Entry; BLOCK]; 2],
    /// By block.
    checkpoints: [Checkpoint; 2],
    cut: Cut,
    pub extra: Extra,
}

impl<Extra: Default> Ring<Extra> {
    pub(super) fn new() -> Self {
        Self {
            blocks: array::from_fn(|_| array::from_fn(|_| Entry::default())),
            checkpoints: Default::default(),
            cut: Cut::default(),
            extra: Extra::default(),
        }
    }

    #[inline(always)]
    pub(super) fn push(&self, sequence: &Sequence, nanos: u64, bytes: u64) {
        let written = sequence.written();
        if written.is_multiple_of(BLOCK as u64) {
            self.fold_and_push(sequence, written, nanos, bytes);
        } else {
            sequence.publish(written.wrapping_add(1), || self.fill(written, nanos, bytes));
        }
    }

    /// This records the step too, so that the usual path keeps no value in a register across a call.
    #[cold]
    #[inline(never)]
    fn fold_and_push(&self, sequence: &Sequence, written: u64, nanos: u64, bytes: u64) {
        sequence.publish(written.wrapping_add(1), || {
            if written > 0 {
                self.fold(written);
            }
            self.fill(written, nanos, bytes);
        });
    }

    #[inline(always)]
    fn fill(&self, written: u64, nanos: u64, bytes: u64) {
        let entry = self.entry_after(written);
        Sequence::store(&entry.bytes, bytes);
        Sequence::store(&entry.nanos, nanos);
    }

    /// Writes the checkpoint of the steps up to `end`.
    #[inline(always)]
    fn fold(&self, end: u64) {
        let block = block_after(end);
        let (previous, next) = (&self.checkpoints[1 - block], &self.checkpoints[block]);
        let entries = self.blocks[1 - block].iter();
        // Summing one field at a time keeps the compiler from spilling the whole block.
        let bytes = entries.clone().map(|entry| load_own(&entry.bytes));
        Sequence::store(&next.bytes, bytes.fold(load_own(&previous.bytes), u64::wrapping_add));
        let (mut nanos, mut longest) = (load_own(&previous.nanos), load_own(&previous.longest));
        for step in entries.map(|entry| load_own(&entry.nanos)) {
            nanos = nanos.wrapping_add(step);
            if step > longest {
                // A branch that is not taken is cheaper than a conditional move.
                cold_path();
                longest = step;
            }
        }
        Sequence::store(&next.nanos, nanos);
        Sequence::store(&next.longest, longest);
        let cut = self.cut.step.get();
        Sequence::store(&next.since_cut, cut);
        if load_own(&previous.since_cut) != cut {
            cold_path();
            self.restart_longest(cut, end);
        }
    }

    /// If the ring no longer reaches back to the cut, the old maximum stays, as a bound.
    #[inline(always)]
    fn restart_longest(&self, cut: u64, end: u64) {
        let checkpoint = &self.checkpoints[block_after(end)];
        if end.wrapping_sub(cut) <= ENTRIES {
            let since_cut = self.add_entries(StepTotals::none_after(cut), end);
            Sequence::store(&checkpoint.longest, since_cut.longest);
        } else {
            Sequence::store(&checkpoint.since_cut, NEVER);
        }
    }

    /// The number of the last step that was drained, for the collector.
    #[inline]
    pub(super) fn cut(&self) -> u64 {
        self.cut.step.position()
    }

    /// Returns the steps after `cut`, which is the ring's, and moves the cut past them.
    #[inline(always)]
    pub(super) fn drain(
        &self,
        sequence: &Sequence,
        cut: u64,
        shortfalls: &mut Shortfalls,
    ) -> Option<StepTotals> {
        let newest = sequence.newest();
        if newest == cut {
            return None;
        }
        // The ring's oldest entry does not count, since the writer may be filling it.
        let (steps, at_cut) = (newest.wrapping_sub(cut), StepTotals::none_after(cut));
        let is_in_reach = steps < ENTRIES;
        let new = if is_in_reach && let Some(sums) = self.read_entries(sequence, at_cut, newest) {
            StepTotals { steps, ..sums }
        } else {
            let attempts = READ_ATTEMPTS - usize::from(is_in_reach);
            self.steps_from_checkpoint(sequence, attempts, shortfalls)?
        };
        self.cut.step.set(cut.wrapping_add(new.steps));
        self.cut.bytes.add(new.bytes);
        self.cut.nanos.add(new.nanos);
        Some(new)
    }

    /// The steps after the cut, in a ring whose entries no longer reach back to it.
    #[cold]
    #[inline(never)]
    fn steps_from_checkpoint(
        &self,
        sequence: &Sequence,
        attempts: usize,
        shortfalls: &mut Shortfalls,
    ) -> Option<StepTotals> {
        let Some((totals, since_cut)) = self.read_from_checkpoint(sequence, attempts) else {
            shortfalls.deferred += 1;
            return None;
        };
        let cut = self.cut.step.position();
        let mut new = StepTotals {
            steps: totals.steps.wrapping_sub(cut),
            bytes: totals.bytes.wrapping_sub(self.cut.bytes.position()),
            nanos: totals.nanos.wrapping_sub(self.cut.nanos.position()),
            longest: totals.longest,
        };
        if since_cut != cut {
            shortfalls.bounds += 1;
            new.longest = new.longest.min(new.nanos);
        }
        Some(new)
    }

    /// A reader that the writer keeps lapping gets the totals at the last drain instead.
    pub(super) fn totals(&self, sequence: &Sequence) -> StepTotals {
        let at_cut = || {
            let Cut { step, bytes, nanos } = &self.cut;
            StepTotals { steps: step.get(), bytes: bytes.get(), nanos: nanos.get(), longest: 0 }
        };
        self.read_from_checkpoint(sequence, READ_ATTEMPTS).map_or_else(at_cut, |(totals, _)| totals)
    }

    /// The running totals, and the cut that their maximum starts from, unless the writer keeps
    /// lapping the reader.
    fn read_from_checkpoint(
        &self,
        sequence: &Sequence,
        attempts: usize,
    ) -> Option<(StepTotals, u64)> {
        (0..attempts).find_map(|_| {
            let newest = sequence.newest();
            let (start, since_cut) = self.checkpoint_before(newest);
            Some((self.read_entries(sequence, start, newest)?, since_cut))
        })
    }

    /// Adds the steps after those of `start` up to `end`, unless the writer laps the reader.
    #[inline(always)]
    fn read_entries(&self, sequence: &Sequence, start: StepTotals, end: u64) -> Option<StepTotals> {
        let totals = self.add_entries(start, end);
        (start.steps + 1 >= sequence.oldest_intact(ENTRIES)).then_some(totals)
    }

    /// The checkpoint of the block that holds `step`, and the cut that its maximum starts from.
    fn checkpoint_before(&self, step: u64) -> (StepTotals, u64) {
        let steps = step.saturating_sub(1) / BLOCK as u64 * BLOCK as u64;
        let Checkpoint { bytes, nanos, longest, since_cut } = &self.checkpoints[block_after(steps)];
        let [bytes, nanos, longest, since_cut] =
            [bytes, nanos, longest, since_cut].map(|word| word.load(Relaxed));
        (StepTotals { steps, bytes, nanos, longest }, since_cut)
    }

    /// Adds the steps after those of `totals` up to `end`, which must all be in the ring.
    #[inline(always)]
    fn add_entries(&self, mut totals: StepTotals, end: u64) -> StepTotals {
        while totals.steps < end {
            let entry = self.entry_after(totals.steps);
            let nanos = entry.nanos.load(Relaxed);
            totals.steps += 1;
            totals.bytes = totals.bytes.wrapping_add(entry.bytes.load(Relaxed));
            totals.nanos = totals.nanos.wrapping_add(nanos);
            totals.longest = totals.longest.max(nanos);
        }
        totals
    }

    #[inline(always)]
    fn entry_after(&self, step: u64) -> &Entry {
        &self.blocks.as_flattened()[(step % ENTRIES) as usize]
    }
}

/// The block that holds the entry after `step`.
#[inline]
fn block_after(step: u64) -> usize {
    (step / BLOCK as u64 % 2) as usize
}
