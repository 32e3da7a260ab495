//! An allocation rate for readers, which have running totals and no collections to go by.

use crate::estimate::{AllocationHistory, DEFAULT_HISTORY, Interval, SHORTEST_SAMPLE};
use crate::values::{Allocated, Nanos, Rate};

/// Each sample closes an interval, so the rate is over the latest ten samples.
pub(crate) struct SampledRate {
    history: AllocationHistory,
    /// The wrapping totals at the latest sample.
    allocated: Allocated,
    /// The time outside pauses at the latest sample.
    mutator_time: Nanos,
}

impl SampledRate {
    /// Starts from these wrapping totals, at time 0.
    pub(crate) fn new(allocated: Allocated) -> Self {
        Self {
            history: AllocationHistory::new(DEFAULT_HISTORY),
            allocated,
            mutator_time: Nanos::ZERO,
        }
    }

    /// Takes the wrapping totals, and the time outside pauses since `new`. A sample that comes too
    /// soon after the last is not taken, and its bytes and time go to the next.
    pub(crate) fn sample(&mut self, allocated: Allocated, mutator_time: Nanos) -> Option<Rate> {
        let mutator = mutator_time - self.mutator_time;
        if mutator >= SHORTEST_SAMPLE {
            let gain = allocated.wrapping_sub(self.allocated);
            self.history.extend(Interval { allocated: gain, mutator, paused: Nanos::ZERO });
            self.history.close();
            (self.allocated, self.mutator_time) = (allocated, mutator_time);
        }
        self.history.sums().rate()
    }
}
