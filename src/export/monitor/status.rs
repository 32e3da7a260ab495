//! What a monitor knows.

use crate::values::{Allocated, Anomalies, Cause, PAUSE_BUCKETS, Rate, Steps};
use crate::{Activity, Snapshot};
use std::collections::BTreeMap;
use std::time::Duration;

/// The state of a monitor's heaps. None of it comes through a queue that can lose records.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The heaps that are being watched, by tracer id.
    pub heaps: Vec<HeapStatus>,
    /// The sums over those and the ones that were dropped.
    pub sums: Sums,
    /// The bytes of the [`TracingAllocator`](crate::TracingAllocator), if one is in use.
    pub allocator: Option<crate::allocator::Usage>,
    /// That allocator's rate over the last second, or the last ten periods if those are shorter.
    pub allocator_rate: Option<Rate>,
    /// The process's resident memory, on Linux.
    pub resident_bytes: Option<u64>,
    /// The memory limit of the process's cgroup, if it has one. Of nested limits, it is the one
    /// with the least room left.
    pub cgroup_limit_bytes: Option<u64>,
    /// What counts towards that limit, apart from the caches that the system can drop.
    pub cgroup_used_bytes: Option<u64>,
    #[cfg(feature = "profile")]
    #[cfg_attr(not(feature = "prometheus"), expect(dead_code))]
    pub(super) profiles: super::profiles::ProfileSums,
}

/// The state of one heap.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HeapStatus {
    /// Its figures as of its last sample or pause.
    pub snapshot: Snapshot,
    /// What it is doing now.
    pub activity: Activity,
    /// The bytes allocated until now, drained or not.
    pub allocated: Allocated,
    /// Its allocation rate outside pauses over the last second, or the last ten periods if those
    /// are shorter. During a pause it keeps its value.
    pub allocation_rate: Option<Rate>,
    /// The last known values of two estimates that a snapshot can lack, for their gauges.
    #[cfg_attr(not(feature = "prometheus"), expect(dead_code))]
    pub(super) marking_speed: Option<Rate>,
    #[cfg_attr(not(feature = "prometheus"), expect(dead_code))]
    pub(super) survival_percent: Option<f64>,
}

/// Totals over many heaps. They never fall.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sums {
    /// The bytes allocated until now, drained or not.
    pub allocated: Allocated,
    /// The young collections that have finished.
    pub young_collections: u64,
    /// The full collections that have finished.
    pub full_collections: u64,
    /// The pauses that have ended.
    pub pauses: u64,
    /// The sum of those pauses.
    pub paused: Duration,
    /// The part of `paused` before the world was stopped.
    pub time_to_safepoint: Duration,
    /// The thread time that mutators spent on steps outside pauses.
    pub mutator_step_time: Duration,
    /// Misuse and oddities that the tracers worked around.
    pub anomalies: Anomalies,
    /// The collections that a log file, the callbacks or the events missed, because they came
    /// too fast or could not be written.
    pub lost_records: u64,
    phases: BTreeMap<&'static str, Steps>,
    /// As [`Sums::pause_buckets`] gives them, by the place of their bound.
    pause_buckets: [u64; PAUSE_BUCKETS.len()],
    slow_pauses: [u64; Cause::COUNT],
}

impl Sums {
    /// The steps of each phase, by name.
    pub fn phases(&self) -> impl Iterator<Item = (&'static str, Steps)> + '_ {
        self.phases.iter().map(|(&name, &steps)| (name, steps))
    }

    /// Fixed bounds from 10 µs to 10 s, each with the number of pauses that did not exceed it.
    pub fn pause_buckets(&self) -> impl Iterator<Item = (Duration, u64)> + '_ {
        PAUSE_BUCKETS.into_iter().map(Duration::from).zip(self.pause_buckets)
    }

    /// How many collections had a slow pause with this cause. It is 0 for `Usual`.
    pub fn slow_pauses(&self, cause: Cause) -> u64 {
        self.slow_pauses.get(cause as usize).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, heap: &HeapStatus) {
        let totals = heap.snapshot.totals();
        self.allocated.merge(heap.allocated);
        self.young_collections += totals.young_collections;
        self.full_collections += totals.full_collections;
        self.pauses += totals.pauses;
        self.paused += totals.paused;
        self.time_to_safepoint += totals.time_to_safepoint;
        self.mutator_step_time += totals.mutator_step_time;
        for (anomaly, count) in totals.anomalies.iter() {
            self.anomalies.add(anomaly, count);
        }
        for (name, steps) in totals.phases.iter() {
            *self.phases.entry(name).or_default() += steps;
        }
        for (sum, (_, count)) in self.pause_buckets.iter_mut().zip(totals.pause_buckets()) {
            *sum += count;
        }
        for (sum, &cause) in self.slow_pauses.iter_mut().zip(Cause::OF_SLOW_PAUSES) {
            *sum += totals.slow_pauses(cause);
        }
    }
}
