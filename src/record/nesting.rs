//! Counts a thread's time once where its steps lie inside each other.

use super::Ticks;
use super::pause_state::MutatorClock;
use crate::values::Nanos;

/// The start of a timer or a lap.
#[derive(Clone, Copy, Debug)]
pub(super) struct Start {
    pub ticks: Ticks,
    /// If this has changed by the step's end, a pause began or ended during the step.
    pub mutator_clock: MutatorClock,
    /// The value of [`Nesting::counted`] then.
    counted: u64,
}

impl Start {
    pub(super) const NONE: Self =
        Self { ticks: Ticks::NEVER, mutator_clock: MutatorClock::START, counted: 0 };
}

#[derive(Default)]
pub(super) struct Nesting {
    /// A wrapping total, in nanoseconds, of the thread's time in steps outside pauses. What it
    /// gains between a step's start and its end is the time of the steps inside that one.
    counted: u64,
    /// A bit for the slot of each phase that has a timer running.
    pub timed_phases: u64,
}

impl Nesting {
    #[inline]
    pub(super) fn start(&self, ticks: Ticks, mutator_clock: MutatorClock) -> Start {
        Start { ticks, mutator_clock, counted: self.counted }
    }

    /// Whether a step from `start` until now has no step inside it, and no timer of its own phase
    /// around it. The answer means nothing for another tracer's phase.
    #[inline]
    pub(super) fn is_apart(&self, start: Start, slot: usize) -> bool {
        self.counted == start.counted && self.timed_phases.wrapping_shr(slot as u32) & 1 == 0
    }

    /// Counts a step that has nothing inside it.
    #[inline]
    pub(super) fn count(&mut self, time: Nanos) {
        self.counted = self.counted.wrapping_add(time.0);
    }

    /// Counts a step that began at `start`, and returns how much of it was counted before.
    #[inline]
    pub(super) fn count_since(&mut self, start: Start, time: Nanos) -> Nanos {
        let nested = Nanos(self.counted.wrapping_sub(start.counted)).min(time);
        self.count(time - nested);
        nested
    }
}
