//! Figures that never reset.

use super::pauses::Pause;
use crate::values::{Allocated, Anomalies, Collection, Kind, MARKING, Nanos, PHASE_SLOTS};
use crate::values::{PhaseSteps, PhaseTable, Steps, Tally};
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
    /// The longest of them.
    pub longest_pause: Duration,
    /// The part of `paused` before the world was stopped.
    pub time_to_safepoint: Duration,
    /// The thread time that mutators spent on steps outside pauses.
    pub mutator_step_time: Duration,
    /// Steps that named another tracer's phase. Their longest is not kept.
    pub foreign_steps: Steps,
    /// Misuse and oddities that the tracer worked around.
    pub anomalies: Anomalies,
}

impl Totals {
    /// The share of the tracer's life outside every pause, from 0 to 1.
    pub fn mutator_utilization(&self) -> Option<f64> {
        let running = self.elapsed.saturating_sub(self.paused);
        (!self.elapsed.is_zero()).then(|| running.div_duration_f64(self.elapsed))
    }
}

/// [`Totals`] as plain words, which can be published through atomics.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Lifetime {
    pub elapsed: Nanos,
    pub allocated: Allocated,
    pub collections: [u64; Kind::ALL.len()],
    pub pauses: u64,
    pub paused: Nanos,
    pub longest_pause: Nanos,
    pub time_to_safepoint: Nanos,
    pub mutator_step_time: Nanos,
    pub foreign_steps: Tally,
    pub anomalies: Anomalies,
    pub phases: [Tally; PHASE_SLOTS],
}

impl Lifetime {
    pub(super) fn add_pause(&mut self, pause: Pause) {
        self.pauses += 1;
        self.paused += pause.length;
        self.longest_pause = self.longest_pause.max(pause.length);
        self.time_to_safepoint += pause.time_to_safepoint.unwrap_or_default();
    }

    pub(super) fn add_collection(&mut self, record: &Collection) {
        self.collections[record.kind as usize] += 1;
    }

    pub(super) fn totals(&self, phases: &PhaseTable) -> Totals {
        let mut totals = Totals {
            elapsed: self.elapsed.into(),
            allocated_bytes: self.allocated.total(),
            allocated: self.allocated,
            marking: self.phases[MARKING].into(),
            phases: PhaseSteps::default(),
            young_collections: self.collections[Kind::Young as usize],
            full_collections: self.collections[Kind::Full as usize],
            pauses: self.pauses,
            paused: self.paused.into(),
            longest_pause: self.longest_pause.into(),
            time_to_safepoint: self.time_to_safepoint.into(),
            mutator_step_time: self.mutator_step_time.into(),
            foreign_steps: self.foreign_steps.into(),
            anomalies: self.anomalies,
        };
        phases.label_into(&mut totals.phases, self.phases.iter().copied());
        totals
    }
}
