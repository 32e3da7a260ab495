//! One thread's buffer: the only memory that a recorder and the collector share.

use super::flight::Track;
use crate::lockfree::{Counter, Cursor, Drained, StepRings};
use crate::values::{Allocated, Anomaly, Nanos, Space, Tally};

/// Whose time a buffer's steps take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Mutator,
    Worker,
}

/// Takes what a drain finds, apart from allocated bytes.
pub(crate) trait Sink {
    fn steps(&mut self, slot: usize, tally: Tally);
    /// The time that one mutator spent on the steps just given, with nested ones counted once.
    fn mutator_time(&mut self, time: Nanos);
    fn foreign_steps(&mut self, tally: Tally);
    fn anomaly(&mut self, anomaly: Anomaly, count: u64);
}

/// The totals of misuse: as the owner's [`Counter`]s, or as the collector's [`Cursor`]s into them.
#[derive(Default)]
struct Misuse<T> {
    foreign_steps: T,
    foreign_bytes: T,
    foreign_nanos: T,
    clock_reversals: T,
}

/// What a drain reads of every buffer comes first, so that it touches few cache lines.
#[repr(C)]
pub(crate) struct Buffer {
    allocated: [Counter; Space::COUNT],
    /// Above 0 once `misuse` has anything, so that a drain can skip that.
    has_misuse: Counter,
    allocated_drained: [Cursor; Space::COUNT],
    pub(super) steps: StepRings,
    /// The time that steps share with steps inside them, and that the rings so hold twice.
    nested_nanos: Counter,
    nested_nanos_drained: Cursor,
    track: Option<Box<Track>>,
    misuse: Misuse<Counter>,
    misuse_drained: Misuse<Cursor>,
}

/// The writing methods are for the buffer's owner alone.
impl Buffer {
    pub(super) fn new(phase_slots: usize, track: Option<Track>) -> Self {
        Self {
            allocated: Default::default(),
            has_misuse: Counter::default(),
            allocated_drained: Default::default(),
            steps: StepRings::new(phase_slots),
            nested_nanos: Counter::default(),
            nested_nanos_drained: Cursor::default(),
            track: track.map(Box::new),
            misuse: Misuse::default(),
            misuse_drained: Misuse::default(),
        }
    }

    #[inline]
    pub(super) fn track(&self) -> Option<&Track> {
        self.track.as_deref().filter(|_| cfg!(feature = "timeline"))
    }

    #[inline]
    pub(super) fn allocate(&self, space: Space, bytes: u64) {
        self.allocated[space as usize].add(bytes);
    }

    /// Records a step, `nested` of whose time was recorded before, as steps inside it.
    #[inline(always)]
    pub(super) fn step(&self, slot: usize, time: Nanos, nested: Nanos, bytes: u64) {
        // This comes first, so that a drain that finds the step finds this too.
        if nested > Nanos::ZERO {
            self.nested_nanos.add(nested.0);
        }
        if !self.steps.push(slot, time.0, bytes) {
            self.foreign_step(time, bytes);
        }
    }

    #[cold]
    fn foreign_step(&self, time: Nanos, bytes: u64) {
        self.has_misuse.add(1);
        self.misuse.foreign_steps.add(1);
        self.misuse.foreign_bytes.add(bytes);
        self.misuse.foreign_nanos.add(time.0);
    }

    #[cold]
    pub(super) fn clock_reversed(&self) {
        self.has_misuse.add(1);
        self.misuse.clock_reversals.add(1);
    }

    /// The wrapping totals, for any reader.
    #[inline]
    pub(super) fn running_allocation(&self) -> Allocated {
        Allocated(self.allocated.each_ref().map(Counter::get))
    }

    /// Returns the bytes allocated since the last drain, and gives the rest to `sink`.
    /// Only the collector may call this.
    #[inline]
    pub(super) fn drain(&self, role: Role, sink: &mut impl Sink) -> Allocated {
        if self.steps.has_new_steps() {
            self.drain_steps(role, sink);
        }
        if self.has_misuse.get() != 0 {
            self.drain_misuse(sink);
        }
        let totals = self.running_allocation().0;
        Allocated(std::array::from_fn(|space| {
            self.allocated_drained[space].advance_to(totals[space])
        }))
    }

    #[inline(never)]
    fn drain_steps(&self, role: Role, sink: &mut impl Sink) {
        let mut time = Nanos::ZERO;
        self.steps.drain(|slot, drained| {
            let sums = match drained {
                Drained::Steps(sums) => sums,
                Drained::StepsWithBound(sums) => {
                    sink.anomaly(Anomaly::LongestIsBound, 1);
                    sums
                }
                Drained::Deferred => return sink.anomaly(Anomaly::DeferredSteps, 1),
            };
            time += Nanos(sums.nanos);
            sink.steps(slot, sums.into());
        });
        if role == Role::Mutator {
            // The counter can be ahead of the steps. What exceeds them waits for the next drain.
            let drained = self.nested_nanos_drained.position();
            let nested = self.nested_nanos.get().wrapping_sub(drained).min(time.0);
            self.nested_nanos_drained.advance_to(drained.wrapping_add(nested));
            sink.mutator_time(time - Nanos(nested));
        }
    }

    #[cold]
    fn drain_misuse(&self, sink: &mut impl Sink) {
        let (counters, cursors) = (&self.misuse, &self.misuse_drained);
        sink.foreign_steps(Tally {
            steps: cursors.foreign_steps.advance_to(counters.foreign_steps.get()),
            bytes: cursors.foreign_bytes.advance_to(counters.foreign_bytes.get()),
            time: Nanos(cursors.foreign_nanos.advance_to(counters.foreign_nanos.get())),
            longest: Nanos::ZERO,
        });
        let reversals = cursors.clock_reversals.advance_to(counters.clock_reversals.get());
        sink.anomaly(Anomaly::ClockReversal, reversals);
    }
}
