//! Figures that never reset.

use super::pauses::Pause;
use crate::values::{
    Allocated, Anomalies, Collection, HeapSize, Kind, MARKING, Nanos, PHASE_SLOTS,
};
use crate::values::{Anomaly, Cause, PAUSE_BUCKETS, PhaseSteps, PhaseTable, Space, Steps, Tally};
use bytemuck::{Pod, Zeroable};
use std::time::Duration;

/// A tracer's lifetime figures, as of its last drain. They are exact until they saturate.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// The time since the tracer was built.
    pub elapsed: Duration,
    /// The bytes allocated in all spaces.
    pub allocated_bytes: u64,
    /// The bytes allocated in each space.
    pub allocated: Allocated,
    /// The steps of [`Phase::MARKING`](crate::Phase::MARKING).
    pub marking: Steps,
    /// The steps of every phase.
    pub phases: PhaseSteps,
    /// The young collections that have finished.
    pub young_collections: u64,
    /// The full collections that have finished.
    pub full_collections: u64,
    /// The pauses that have ended, or that the host abandoned.
    pub pauses: u64,
    /// The sum of those pauses.
    pub paused: Duration,
    /// Those of the pauses whose collection is not finished yet.
    pub open_pauses: u64,
    /// The part of `paused` in those.
    pub open_paused: Duration,
    /// Those of the pauses that the host abandoned, alone or with their collection. Every pause
    /// that is neither open nor abandoned is on one record.
    pub abandoned_pauses: u64,
    /// The part of `paused` in those.
    pub abandoned_paused: Duration,
    /// The longest pause.
    pub longest_pause: Duration,
    /// The part of `paused` before the world was stopped.
    pub time_to_safepoint: Duration,
    /// The thread time that mutators spent outside pauses on steps, or waiting for memory. Nested
    /// steps count once.
    pub mutator_step_time: Duration,
    /// Each of the heap's sizes after the last collection that gave it.
    pub heap_size: HeapSize,
    /// Steps that named another tracer's phase. Their longest is not kept.
    pub foreign_steps: Steps,
    /// Misuse and oddities that the tracer worked around.
    pub anomalies: Anomalies,
    slow_pauses: [u64; Cause::COUNT],
    /// The pauses in each bucket alone, without those of the buckets below it.
    pause_buckets: [u64; PAUSE_BUCKETS.len()],
}

impl Totals {
    /// Fixed bounds from 10 µs to 10 s, each with the number of pauses that did not exceed it.
    pub fn pause_buckets(&self) -> impl Iterator<Item = (Duration, u64)> + '_ {
        PAUSE_BUCKETS.iter().zip(self.pause_buckets).scan(0, |so_far, (&bound, count)| {
            *so_far += count;
            Some((bound.into(), *so_far))
        })
    }

    /// How many finished collections had a slow pause with this cause. It is 0 for `Usual`.
    pub fn slow_pauses(&self, cause: Cause) -> u64 {
        self.slow_pauses.get(cause as usize).copied().unwrap_or(0)
    }

    /// The share of the tracer's life outside every pause, from 0 to 1.
    pub fn mutator_utilization(&self) -> Option<f64> {
        let running = self.elapsed.saturating_sub(self.paused);
        (!self.elapsed.is_zero()).then(|| running.div_duration_f64(self.elapsed))
    }
}

/// [`Totals`] as plain words, which can be published through atomics.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Lifetime {
    pub elapsed: Nanos,
    allocated: [u64; Space::COUNT],
    pub collections: [u64; Kind::ALL.len()],
    pub pauses: u64,
    pub paused: Nanos,
    /// The pauses that are on no record yet, and have not been abandoned.
    open_pauses: u64,
    open_paused: Nanos,
    abandoned_pauses: u64,
    abandoned_paused: Nanos,
    pub longest_pause: Nanos,
    pub time_to_safepoint: Nanos,
    pub mutator_step_time: Nanos,
    pub foreign_steps: Tally,
    anomalies: [u64; Anomaly::COUNT],
    pub slow_pauses: [u64; Cause::COUNT],
    pub phases: [Tally; PHASE_SLOTS],
    pub pause_buckets: [u64; PAUSE_BUCKETS.len()],
    /// The object, committed and hole bytes, each plus one, so that 0 can mean unknown.
    heap_size: [u64; 3],
}

impl Lifetime {
    pub(super) fn add_allocated(&mut self, mut bytes: Allocated) {
        bytes.merge(Allocated(self.allocated));
        self.allocated = bytes.0;
    }

    pub(super) fn add_anomaly(&mut self, anomaly: Anomaly, count: u64) {
        let mut anomalies = self.anomalies();
        anomalies.add(anomaly, count);
        self.anomalies = anomalies.0;
    }

    pub(super) fn anomalies(&self) -> Anomalies {
        Anomalies(self.anomalies)
    }

    pub(super) fn add_pause(&mut self, pause: Pause) {
        self.pauses += 1;
        let bucket = PAUSE_BUCKETS.partition_point(|&bound| bound < pause.length);
        if let Some(count) = self.pause_buckets.get_mut(bucket) {
            *count += 1;
        }
        self.paused += pause.length;
        self.open_pauses += 1;
        self.open_paused += pause.length;
        self.longest_pause = self.longest_pause.max(pause.length);
        self.time_to_safepoint += pause.time_to_safepoint.unwrap_or_default();
    }

    pub(super) fn abandon_pauses(&mut self, count: u64, time: Nanos) {
        self.settle_pauses(count, time);
        self.abandoned_pauses += count;
        self.abandoned_paused += time;
    }

    fn settle_pauses(&mut self, count: u64, time: Nanos) {
        self.open_pauses -= count;
        self.open_paused = self.open_paused - time;
    }

    pub(super) fn add_collection(&mut self, record: &Collection) {
        self.collections[record.kind as usize] += 1;
        if let Some(count) = self.slow_pauses.get_mut(record.explanation.cause as usize) {
            *count += 1;
        }
        self.settle_pauses(record.pauses, record.pause.into());
        let HeapSize { object_bytes, committed_bytes, hole_bytes } =
            record.after.or(self.heap_size());
        let sizes = [object_bytes, committed_bytes, hole_bytes];
        self.heap_size = sizes.map(|size| size.map_or(0, |bytes| bytes.saturating_add(1)));
    }

    pub(super) fn heap_size(&self) -> HeapSize {
        let [object_bytes, committed_bytes, hole_bytes] =
            self.heap_size.map(|size| size.checked_sub(1));
        HeapSize { object_bytes, committed_bytes, hole_bytes }
    }

    pub(super) fn totals(&self, phases: &PhaseTable) -> Totals {
        let mut totals = Totals {
            elapsed: self.elapsed.into(),
            allocated_bytes: Allocated(self.allocated).total(),
            allocated: Allocated(self.allocated),
            marking: self.phases[MARKING].into(),
            phases: PhaseSteps::default(),
            young_collections: self.collections[Kind::Young as usize],
            full_collections: self.collections[Kind::Full as usize],
            pauses: self.pauses,
            paused: self.paused.into(),
            open_pauses: self.open_pauses,
            open_paused: self.open_paused.into(),
            abandoned_pauses: self.abandoned_pauses,
            abandoned_paused: self.abandoned_paused.into(),
            longest_pause: self.longest_pause.into(),
            time_to_safepoint: self.time_to_safepoint.into(),
            mutator_step_time: self.mutator_step_time.into(),
            heap_size: self.heap_size(),
            foreign_steps: self.foreign_steps.into(),
            anomalies: self.anomalies(),
            slow_pauses: self.slow_pauses,
            pause_buckets: self.pause_buckets,
        };
        phases.label_into(&mut totals.phases, self.phases.iter().copied());
        totals
    }
}
