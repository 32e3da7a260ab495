//! One thread's steps in one phase, as a ring of running totals.
//!
//! The newest entry alone gives exact sums, so overwriting loses nothing. A maximum cannot be
//! differenced, so the collector publishes the step at which it *cut*, and the writer restarts its
//! `longest` from there. Until the writer has, the collector differences neighbouring entries.

use super::{Cursor, READ_ATTEMPTS, sequence::Sequence};
use crate::sync::{Acquire, AtomicU64, Relaxed, Release, load_own};
use crate::values::{Nanos, Tally};

const ENTRIES: u64 = if cfg!(gc_tracer_models) { 4 } else { 16 };
/// A step number that is never reached.
const NEVER: u64 = u64::MAX;

/// Totals up to and including one step. Relaxed throughout: the ring's `Sequence` orders these.
#[derive(Default)]
struct Entry {
    bytes: AtomicU64,
    nanos: AtomicU64,
    longest: AtomicU64,
}

/// The totals at the last drain, on a line that the writer only reads.
#[derive(Default)]
#[repr(align(64))]
struct Cut {
    /// The writer's load has no partner: it only needs the number, late if need be.
    step: Cursor,
    bytes: Cursor,
    nanos: Cursor,
}

#[repr(C, align(64))]
pub(crate) struct StepRing {
    steps: Sequence,
    /// The latest cut that the writer has seen.
    seen_cut: AtomicU64,
    /// The first entry whose `longest` is measured from `seen_cut`.
    exact_from: AtomicU64,
    entries: [Entry; ENTRIES as usize],
    cut: Cut,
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

impl StepRing {
    pub(crate) fn new() -> Self {
        Self {
            steps: Sequence::default(),
            // Differs from the first cut, so that the first step takes the cold path too.
            seen_cut: AtomicU64::new(NEVER),
            exact_from: AtomicU64::new(NEVER),
            entries: Default::default(),
            cut: Cut::default(),
        }
    }

    /// Records a step, calling `on_new_cut` first if it is the first ever or since a drain.
    /// Only the owner of the enclosing buffer may call this.
    #[inline]
    pub(crate) fn push(&self, time: Nanos, bytes: u64, on_new_cut: impl FnOnce()) {
        let written = self.steps.written();
        let previous = self.entry(written);
        let longest = if self.cut.step.get() == load_own(&self.seen_cut) {
            load_own(&previous.longest)
        } else {
            self.adopt_cut(on_new_cut)
        };
        let bytes = load_own(&previous.bytes).wrapping_add(bytes);
        let nanos = load_own(&previous.nanos).wrapping_add(time.0);
        let step = written.wrapping_add(1);
        self.steps.publish(step, || {
            let entry = self.entry(step);
            entry.bytes.store(bytes, Relaxed);
            entry.nanos.store(nanos, Relaxed);
            entry.longest.store(longest.max(time.0), Relaxed);
        });
    }

    /// Returns the longest step since the cut, or the old maximum as a bound if the ring no
    /// longer reaches back that far.
    #[cold]
    #[inline(never)]
    fn adopt_cut(&self, on_new_cut: impl FnOnce()) -> u64 {
        on_new_cut();
        let (cut, written) = (self.cut.step.get(), self.steps.written());
        let (longest, exact_from) = if written.wrapping_sub(cut) < ENTRIES {
            (self.longest_between(cut, written), written.wrapping_add(1))
        } else {
            (load_own(&self.entry(written).longest), NEVER)
        };
        self.exact_from.store(exact_from, Relaxed);
        // Pairs with `is_measured_from`: the new cut is never seen with the old `exact_from`.
        self.seen_cut.store(cut, Release);
        longest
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
            let entry = self.entry(newest);
            let (bytes, nanos) = (entry.bytes.load(Relaxed), entry.nanos.load(Relaxed));
            let measured = self.is_measured_from(cut, newest);
            let differenced = !measured && newest.wrapping_sub(cut) < ENTRIES - 1;
            let (longest, oldest_read) = match differenced {
                true => (self.longest_between(cut, newest), cut),
                false => (entry.longest.load(Relaxed), newest),
            };
            if oldest_read >= self.steps.oldest_intact(ENTRIES) {
                let steps = self.cut.step.advance_to(newest);
                let time = self.cut.nanos.advance_to(nanos);
                let longest_is_bound = !measured && !differenced;
                let tally = Tally {
                    steps,
                    bytes: self.cut.bytes.advance_to(bytes),
                    time: Nanos(time),
                    longest: Nanos(if longest_is_bound { longest.min(time) } else { longest }),
                };
                return Drained::Steps { tally, longest_is_bound };
            }
        }
        Drained::Deferred
    }

    /// Whether entry `step`'s `longest` covers exactly the steps after `cut`.
    fn is_measured_from(&self, cut: u64, step: u64) -> bool {
        // Pairs with `adopt_cut`: an older cut's `exact_from` would vouch for an older maximum.
        self.seen_cut.load(Acquire) == cut && self.exact_from.load(Relaxed) <= step
    }

    /// The longest of the steps after `cut` up to `last`, which must all be in the ring.
    fn longest_between(&self, cut: u64, last: u64) -> u64 {
        let mut before = self.entry(cut).nanos.load(Relaxed);
        let durations = (cut..last).map(|step| {
            let total = self.entry(step + 1).nanos.load(Relaxed);
            total.wrapping_sub(std::mem::replace(&mut before, total))
        });
        durations.max().unwrap_or(0)
    }

    #[inline]
    fn entry(&self, step: u64) -> &Entry {
        &self.entries[(step % ENTRIES) as usize]
    }
}
