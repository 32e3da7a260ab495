//! The figures that the monitor keeps of one heap.
//!
//! It reads the threads' counters without draining them, so it never disturbs the collector.

use super::HeapStatus;
use super::mutator_rate::MutatorRate;
use crate::values::{Allocated, Rate};
use crate::{Reader, Recorders, Tracer};
use std::mem;

pub(super) struct HeapGauges {
    pub reader: Reader,
    pub recorders: Recorders,
    /// The sum of the threads' wrapping counters when they were last read.
    counters: Allocated,
    /// All that those counters have gained, which does not wrap.
    allocated: Allocated,
    allocation_rate: MutatorRate,
    /// The last known value of each estimate, which a gauge keeps while there is no newer one.
    marking_speed: Option<Rate>,
    survival_percent: Option<f64>,
}

impl HeapGauges {
    pub(super) fn new(tracer: &mut Tracer) -> Self {
        let mut gauges = Self {
            reader: tracer.reader(),
            recorders: tracer.recorders(),
            counters: Allocated::default(),
            allocated: Allocated::default(),
            allocation_rate: MutatorRate::default(),
            marking_speed: None,
            survival_percent: None,
        };
        gauges.sample();
        gauges
    }

    pub(super) fn sample(&mut self) {
        self.allocation_rate.sample(&mut self.reader, &self.recorders);
        self.remember_estimates();
    }

    pub(super) fn status(&mut self) -> HeapStatus {
        // This comes first, so that the snapshot of a heap that is gone is its last.
        let activity = self.reader.activity();
        self.remember_estimates();
        let snapshot = self.reader.read().clone();
        let counters = self.recorders.allocated();
        self.allocated.merge(counters.wrapping_sub(mem::replace(&mut self.counters, counters)));
        HeapStatus {
            snapshot,
            activity,
            allocated: self.allocated,
            allocation_rate: self.allocation_rate.latest,
            marking_speed: self.marking_speed,
            survival_percent: self.survival_percent,
        }
    }

    fn remember_estimates(&mut self) {
        let estimates = self.reader.read().estimates();
        self.marking_speed = estimates.marking_speed().or(self.marking_speed);
        self.survival_percent = estimates.survival_percent().or(self.survival_percent);
    }
}
