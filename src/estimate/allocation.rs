//! Allocation over time. An *interval* runs from one collection's last pause to the next one's.

use super::{ring::Ring, work::Work};
use crate::values::{Allocated, Collection, Nanos, Rate, Space};
use bytemuck::{Pod, Zeroable};
use std::ops::Add;
use std::{iter, mem};

/// A stretch of wall time, and what was allocated in it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Interval {
    pub allocated: Allocated,
    /// The time outside pauses, which alone is allocation time.
    pub mutator: Nanos,
    pub paused: Nanos,
}

impl Interval {
    pub(crate) fn merge(&mut self, other: Self) {
        self.allocated.merge(other.allocated);
        self.mutator += other.mutator;
        self.paused += other.paused;
    }

    pub(crate) fn of(record: &Collection) -> Self {
        let [mutator, paused] = [record.mutator_time, record.paused_in_interval].map(Nanos::from);
        Self { allocated: record.allocated, mutator, paused }
    }

    pub(crate) fn fill_in(self, record: &mut Collection) {
        record.allocated = self.allocated;
        record.mutator_time = self.mutator.into();
        record.paused_in_interval = self.paused.into();
    }
}

/// The sum of some intervals.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct AllocationSums {
    bytes: [f64; Space::COUNT],
    mutator_nanos: f64,
    paused_nanos: f64,
}

impl From<Interval> for AllocationSums {
    fn from(interval: Interval) -> Self {
        Self {
            bytes: interval.allocated.0.map(|bytes| bytes as f64),
            mutator_nanos: interval.mutator.0 as f64,
            paused_nanos: interval.paused.0 as f64,
        }
    }
}

impl Add for AllocationSums {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self {
            bytes: std::array::from_fn(|space| self.bytes[space] + other.bytes[space]),
            mutator_nanos: self.mutator_nanos + other.mutator_nanos,
            paused_nanos: self.paused_nanos + other.paused_nanos,
        }
    }
}

impl AllocationSums {
    fn total_bytes(&self) -> f64 {
        self.bytes.iter().sum()
    }

    pub(crate) fn rate(&self) -> Option<Rate> {
        Work { bytes: self.total_bytes(), nanos: self.mutator_nanos }.rate()
    }

    pub(crate) fn rate_in(&self, space: Space) -> Option<Rate> {
        Work { bytes: self.bytes[space as usize], nanos: self.mutator_nanos }.rate()
    }

    pub(super) fn mutator_utilization(&self) -> Option<f64> {
        let wall = self.mutator_nanos + self.paused_nanos;
        (wall > 0.0).then(|| self.mutator_nanos / wall)
    }
}

pub(crate) struct AllocationHistory {
    /// The interval since the last collection, as far as samples have covered it.
    open: Interval,
    /// The intervals of the latest collections, and below, their sum.
    closed: Ring<AllocationSums>,
    closed_sums: AllocationSums,
}

impl AllocationHistory {
    pub(crate) fn new(history: usize) -> Self {
        Self {
            open: Interval::default(),
            closed: Ring::new(history),
            closed_sums: AllocationSums::default(),
        }
    }

    pub(crate) fn extend(&mut self, sample: Interval) {
        self.open.merge(sample);
    }

    /// An interval of no time stays open, so that it neither evicts history nor loses its bytes.
    pub(crate) fn close(&mut self) {
        if self.open.mutator > Nanos::ZERO {
            self.closed_sums = self.closed.push_and_sum(mem::take(&mut self.open).into());
        }
    }

    pub(crate) fn sums(&self) -> AllocationSums {
        self.closed_sums + self.open.into()
    }

    pub(super) fn closed_sums(&self) -> &AllocationSums {
        &self.closed_sums
    }

    /// The newest whole intervals that cover `window`, or all if they do not.
    pub(crate) fn sums_over(&self, window: Nanos) -> AllocationSums {
        let mut sums = AllocationSums::default();
        for interval in iter::once(self.open.into()).chain(self.closed.newest_first().copied()) {
            sums = sums + interval;
            if sums.mutator_nanos >= window.0.max(1) as f64 {
                break;
            }
        }
        sums
    }

    pub(crate) fn bytes_in_last(&self, window: Nanos) -> Option<u64> {
        let (sums, nanos) = (self.sums_over(window), window.0 as f64);
        let covered = sums.mutator_nanos >= nanos.max(1.0);
        covered.then(|| (sums.total_bytes() * nanos / sums.mutator_nanos).round() as u64)
    }
}
