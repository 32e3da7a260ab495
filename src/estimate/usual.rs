//! The figures of the latest collections of one kind, with which a pause is compared.

use crate::values::{Cause, Collection, Kind, MARKING, Nanos, Tally};
use arrayvec::ArrayVec;
use std::time::Duration;

/// How many earlier collections count. A lasting change becomes usual after half as many.
const KEPT: usize = 15;

/// What one collection's pauses were like. Times are in nanoseconds, and an unknown is NaN.
#[derive(Clone, Copy, Default)]
pub(super) struct PauseFigures {
    /// The time to safepoint, per pause.
    pub wait: f32,
    /// The process's CPU time once the world was stopped.
    pub cpu_time: f32,
    /// The time paused in which not even one thread of the process ran.
    pub idle: f32,
    /// The same, unless a thread or a phase was to blame for it.
    pub unexplained_idle: f32,
    pub preemptions: f32,
    /// The sleeps less the preemptions. A worker that wakes another often loses its CPU to it until
    /// that sleeps again, and the number of such pairs varies widely.
    pub net_sleeps: f32,
    pub major_faults: f32,
    /// The bytes that survived it, which is what a tracing collector's work depends on.
    pub live_bytes: f32,
    /// Its time paused per such byte.
    pub cost_per_byte: f32,
}

/// Converting an unsigned number takes a branch, which the compiler moves before the test of an
/// `Option`. Valgrind then tells our users of a jump on an uninitialised value.
pub(super) fn float(count: u64) -> f32 {
    i64::try_from(count).unwrap_or(i64::MAX) as f32
}

fn nanos(time: Duration) -> f32 {
    float(Nanos::from(time).0)
}

impl PauseFigures {
    pub(super) fn of(record: &Collection) -> Self {
        let known = |count: Option<u64>| count.map_or(f32::NAN, float);
        let live_bytes = known(match record.kind {
            Kind::Young => record.survivor_bytes(),
            Kind::Full => record.after.object_bytes,
        });
        let paused = nanos(record.pause);
        let cpu_time = record.cpu_time.map_or(f32::NAN, nanos);
        // The time to safepoint is kept apart, since its CPU time can have some from before it.
        let scheduling = record.roles.scheduling;
        let stopping = record.time_to_safepoint.zip(scheduling.stopping_cpu_time);
        let (wait, wait_cpu) =
            stopping.map_or((0.0, 0.0), |(wait, cpu)| (nanos(wait), float(cpu.0)));
        let idle = |time: f32, cpu_time: f32| (time - cpu_time).clamp(0.0, f32::MAX);
        let idle = idle(wait, wait_cpu) + idle(paused - wait, cpu_time - wait_cpu);
        let is_blamed = matches!(record.explanation.cause, Cause::LateThread | Cause::SlowPhase);
        Self {
            wait: record.time_to_safepoint.map_or(f32::NAN, nanos) / record.pauses as f32,
            cpu_time: cpu_time - wait_cpu,
            idle,
            unexplained_idle: if is_blamed { f32::NAN } else { idle },
            preemptions: known(record.preemptions),
            net_sleeps: known(scheduling.sleeps) - known(record.preemptions),
            major_faults: known(record.major_faults),
            live_bytes,
            cost_per_byte: paused / live_bytes,
        }
    }
}

/// One phase's work inside a collection's own pauses.
#[derive(Clone, Copy, Default)]
pub(super) struct PhaseFigures {
    pub steps: f32,
    pub bytes: f32,
    /// The nanoseconds of all threads together.
    pub time: f32,
    /// The nanoseconds of the busiest thread, which is about how long the pause waited for it.
    pub busiest: f32,
    /// `time` over the time paused: how many threads were in the phase at once, on average.
    pub at_once: f32,
}

impl PhaseFigures {
    const UNKNOWN: Self = Self {
        steps: f32::NAN,
        bytes: f32::NAN,
        time: f32::NAN,
        busiest: f32::NAN,
        at_once: f32::NAN,
    };

    pub(super) fn of(record: &Collection, slot: usize) -> Self {
        let share = record.roles.phase(slot);
        let (steps, outside) = match slot {
            MARKING => (
                record.credited_marking.into(),
                share.outside_pauses.max(record.marking_outside_pauses.into()),
            ),
            _ => (record.phases.slots[slot].1, share.outside_pauses),
        };
        let Tally { steps, bytes, time, .. } = steps;
        // Without figures by thread, as in an older log, a sweep's steps look like the pause's.
        if time <= outside || share.threads == 0 && record.end > record.last_pause_end {
            return Self::default();
        }
        let inside = (time - outside).0 as f32;
        let part = inside / time.0 as f32;
        let busiest = if share.threads == 0 { inside } else { share.busiest_time.0 as f32 * part };
        Self {
            steps: steps as f32 * part,
            bytes: bytes as f32 * part,
            time: inside,
            busiest,
            at_once: inside / nanos(record.pause),
        }
    }
}

/// Rings of figures, which share one position. They are in no order, since only ranks matter.
pub(super) struct Usual {
    added: usize,
    /// Each collection's longest pause. These lie side by side, since every collection reads them.
    pauses: [f32; KEPT],
    figures: [PauseFigures; KEPT],
    /// By slot, with the phase's name.
    phases: Vec<(&'static str, [PhaseFigures; KEPT])>,
}

impl Usual {
    /// Adding a record that has at most `phase_slots` phases never allocates.
    pub(super) fn new(phase_slots: usize) -> Self {
        let figures = Default::default();
        Self { added: 0, pauses: [0.0; KEPT], figures, phases: Vec::with_capacity(phase_slots) }
    }

    pub(super) fn add(&mut self, record: &Collection) {
        let place = self.added % KEPT;
        self.added = if self.added + 1 < 2 * KEPT { self.added + 1 } else { KEPT };
        self.pauses[place] = nanos(record.longest_pause);
        self.figures[place] = PauseFigures::of(record);
        self.phases.truncate(record.phases.slots.len());
        for (slot, &(name, _)) in record.phases.slots.iter().enumerate() {
            // In a replay, the phases can differ from one record to the next.
            let is_same = |&(known, _): &(&str, _)| std::ptr::eq(known, name) || known == name;
            if !self.phases.get(slot).is_some_and(is_same) {
                self.phases.truncate(slot);
                self.phases.push((name, [PhaseFigures::UNKNOWN; KEPT]));
            }
            self.phases[slot].1[place] = PhaseFigures::of(record, slot);
        }
    }

    pub(super) fn pauses(&self) -> &[f32] {
        &self.pauses[..self.added.min(KEPT)]
    }

    pub(super) fn figures(&self) -> &[PauseFigures] {
        &self.figures[..self.added.min(KEPT)]
    }

    pub(super) fn phase(&self, name: &str) -> &[PhaseFigures] {
        let found = self.phases.iter().find(|&&(known, _)| known == name);
        found.map_or(&[], |(_, figures)| &figures[..self.added.min(KEPT)])
    }
}

/// The value at this share of the way from the lowest to the highest, or NaN if none is finite.
pub(super) fn quantile<T>(kept: &[T], share: f32, figure: impl Fn(&T) -> f32) -> f32 {
    let mut values: ArrayVec<f32, KEPT> =
        kept.iter().map(figure).filter(|value| value.is_finite()).collect();
    values.sort_unstable_by(f32::total_cmp);
    let place = (values.len().saturating_sub(1) as f32 * share) as usize;
    values.get(place).copied().unwrap_or(f32::NAN)
}

pub(super) fn median<T>(kept: &[T], figure: impl Fn(&T) -> f32) -> f32 {
    quantile(kept, 0.5, figure)
}
