//! What a monitor knows.

use crate::collect::{Lifetime, PAUSE_BUCKETS};
use crate::values::{Allocated, Anomalies, Kind, Rate, Steps, Tally};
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
    /// What counts towards that limit, apart from cached files, which the system can drop.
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
    phases: BTreeMap<&'static str, Tally>,
    /// The pauses in each bucket alone, without those of the buckets below it.
    pause_buckets: [u64; PAUSE_BUCKETS.len()],
}

impl Sums {
    /// The steps of each phase, by name.
    pub fn phases(&self) -> impl Iterator<Item = (&'static str, Steps)> + '_ {
        self.phases.iter().map(|(&name, &tally)| (name, tally.into()))
    }

    /// Fixed bounds from 10 µs to 10 s, each with the number of pauses that did not exceed it.
    pub fn pause_buckets(&self) -> impl Iterator<Item = (Duration, u64)> + '_ {
        PAUSE_BUCKETS.iter().zip(self.pause_buckets).scan(0, |so_far, (&bound, count)| {
            *so_far += count;
            Some((bound.into(), *so_far))
        })
    }

    pub(super) fn add(&mut self, heap: &HeapStatus) {
        let lifetime: &Lifetime = heap.snapshot.lifetime();
        self.allocated.merge(heap.allocated);
        self.young_collections += lifetime.collections[Kind::Young as usize];
        self.full_collections += lifetime.collections[Kind::Full as usize];
        self.pauses += lifetime.pauses;
        self.paused += lifetime.paused.into();
        self.time_to_safepoint += lifetime.time_to_safepoint.into();
        self.mutator_step_time += lifetime.mutator_step_time.into();
        for (anomaly, count) in lifetime.anomalies().iter() {
            self.anomalies.add(anomaly, count);
        }
        for (&(name, _), &tally) in heap.snapshot.shared().phases.slots.iter().zip(&lifetime.phases)
        {
            self.phases.entry(name).or_default().merge(tally);
        }
        for (sum, count) in self.pause_buckets.iter_mut().zip(lifetime.pause_buckets) {
            *sum += count;
        }
    }
}
