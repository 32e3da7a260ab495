//! One thread's buffer: the only memory that a recorder and the collector share.

use super::flight::Track;
use crate::lockfree::sync::CachePadded;
use crate::lockfree::{Counter, Cursor, Drained, StepRing};
use crate::values::{Allocated, Anomaly, MARKING, Nanos, PHASE_SLOTS, Space, Tally};

/// Whose time a buffer's steps take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Mutator,
    Worker,
}

/// Takes what a drain finds, apart from allocated bytes.
pub(crate) trait Sink {
    fn steps(&mut self, role: Role, slot: usize, tally: Tally);
    fn foreign_steps(&mut self, tally: Tally);
    fn anomaly(&mut self, anomaly: Anomaly, count: u64);
}

/// The plain totals of a buffer: as [`Counter`]s, or as the collector's [`Cursor`]s into them.
#[derive(Default)]
#[repr(C)]
struct Counts<T> {
    allocated: [T; Space::COUNT],
    /// A bit for each ring that has ever had a step, and `MISUSE`, so that a drain skips the
    /// rest. A bit is set before the record that needs it, and never cleared. It has no cursor.
    used: T,
    foreign_steps: T,
    foreign_bytes: T,
    foreign_nanos: T,
    clock_reversals: T,
}

const MISUSE: u64 = 1 << PHASE_SLOTS;

/// Marking gets the longer blocks, which a host's phase has no room for in its 512 bytes.
const MARKING_BLOCK: usize = if cfg!(gc_tracer_models) { 2 } else { 16 };
const PHASE_BLOCK: usize = if cfg!(gc_tracer_models) { 2 } else { 8 };

/// What the owner writes, and what never changes.
#[repr(C)]
struct Head {
    counters: Counts<Counter>,
    host_phases: Box<[StepRing<PHASE_BLOCK>]>,
    track: Option<Box<Track>>,
}

#[repr(C)]
pub(crate) struct Buffer {
    head: CachePadded<Head>,
    cursors: CachePadded<Counts<Cursor>>,
    marking: StepRing<MARKING_BLOCK>,
}

/// The writing methods are for the buffer's owner alone.
impl Buffer {
    pub(super) fn new(phase_slots: usize, track: Option<Track>) -> Self {
        let host_phases = (1..phase_slots).map(|_| StepRing::new()).collect();
        let head = Head { counters: Counts::default(), host_phases, track: track.map(Box::new) };
        Self { head: head.into(), cursors: CachePadded::default(), marking: StepRing::new() }
    }

    #[inline]
    pub(super) fn track(&self) -> Option<&Track> {
        self.head.track.as_deref().filter(|_| cfg!(feature = "timeline"))
    }

    #[inline]
    pub(super) fn allocate(&self, space: Space, bytes: u64) {
        self.head.counters.allocated[space as usize].add(bytes);
    }

    /// A step is inlined by force all the way down: with two rings in it, the compiler declines.
    #[inline(always)]
    pub(super) fn step(&self, slot: usize, time: Nanos, bytes: u64) {
        let on_first = || self.head.counters.used.set_bits(1 << slot);
        if slot == MARKING {
            self.marking.push(time, bytes, on_first);
        } else if let Some(ring) = self.head.host_phases.get(slot - 1) {
            ring.push(time, bytes, on_first);
        } else {
            self.foreign_step(time, bytes);
        }
    }

    #[cold]
    fn foreign_step(&self, time: Nanos, bytes: u64) {
        self.head.counters.used.set_bits(MISUSE);
        self.head.counters.foreign_steps.add(1);
        self.head.counters.foreign_bytes.add(bytes);
        self.head.counters.foreign_nanos.add(time.0);
    }

    #[cold]
    pub(super) fn clock_reversed(&self) {
        self.head.counters.used.set_bits(MISUSE);
        self.head.counters.clock_reversals.add(1);
    }

    /// The wrapping totals, for any reader.
    #[cfg(feature = "monitor")]
    pub(super) fn running_allocation(&self) -> Allocated {
        Allocated(self.head.counters.allocated.each_ref().map(Counter::get))
    }

    /// Returns the bytes allocated since the last drain, and gives the rest to `sink`.
    /// Only the collector may call this.
    #[inline]
    pub(super) fn drain(&self, role: Role, sink: &mut impl Sink) -> Allocated {
        let used = self.head.counters.used.get();
        if used != 0 {
            self.drain_used(used, role, sink);
        }
        Allocated(std::array::from_fn(|space| {
            self.cursors.allocated[space].advance_to(self.head.counters.allocated[space].get())
        }))
    }

    #[inline(never)]
    fn drain_used(&self, mut used: u64, role: Role, sink: &mut impl Sink) {
        while used != 0 {
            let slot = used.trailing_zeros() as usize;
            used &= used - 1;
            let drained = match slot {
                MARKING => Some(self.marking.drain()),
                _ => self.head.host_phases.get(slot - 1).map(StepRing::drain),
            };
            match drained {
                Some(Drained::Nothing) => {}
                Some(Drained::Steps { tally, longest_is_bound }) => {
                    sink.steps(role, slot, tally);
                    sink.anomaly(Anomaly::LongestIsBound, longest_is_bound.into());
                }
                Some(Drained::Deferred) => sink.anomaly(Anomaly::DeferredSteps, 1),
                None => self.drain_misuse(sink),
            }
        }
    }

    #[cold]
    fn drain_misuse(&self, sink: &mut impl Sink) {
        let (counters, cursors) = (&self.head.counters, &self.cursors);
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
