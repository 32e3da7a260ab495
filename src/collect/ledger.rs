//! The state machine of pauses and collections: single-threaded, with no clock of its own.

use super::accounts::Accounts;
use super::outcome::{Outcome, Progress};
use super::pauses::{Pause, Pauses};
use super::totals::Lifetime;
use crate::estimate::{Estimators, Interval, PauseHistogram, SHORTEST_SAMPLE};
use crate::record::{Shared, Sink};
use crate::values::{Allocated, Anomaly, Collection, Kind, Name, Nanos, Tally};
use crate::values::{PhaseSteps, TracerId, survival_percent};
use std::mem::take;
use std::time::SystemTime;

/// What the ledger needs from, and gives to, the world outside it.
pub(super) trait Outlet {
    fn wall_clock(&self) -> SystemTime;
    /// With no outcome if the host abandoned it.
    fn pause_ended(&mut self, pause: Pause, outcome: Option<&Outcome>);
    fn collection_finished(&mut self, record: &Collection);
}

struct OpenPause {
    start: Nanos,
    /// Summed apart from the time, which an absurd jump of the clock leaves saturated.
    length: Nanos,
    time_to_safepoint: Option<Nanos>,
    /// Begins inside it that have not ended yet.
    nested: u64,
}

/// Its large parts are boxed, since a debug build copies them and loom's stacks have 32 KiB.
pub(super) struct Ledger {
    pub lifetime: Box<Lifetime>,
    pub estimators: Estimators,
    pub histogram: PauseHistogram,
    id: TracerId,
    name: Option<Name>,
    reentrant: bool,
    accounts: Accounts,
    /// Drained, but not yet part of an interval.
    unsampled: Interval,
    /// Since the previous collection's last pause.
    interval: Interval,
    mutator_step_time: Nanos,
    pause: Option<OpenPause>,
    /// By kind: the pauses of a collection whose last pause is still to come.
    earlier_pauses: [Pauses; Kind::ALL.len()],
    sequence: u64,
    /// By kind: a collection past its last pause that waits for its final sizes.
    sweeping: Box<[Option<Collection>]>,
}

impl Ledger {
    pub(super) fn new(shared: &Shared, history: usize, reentrant: bool) -> Self {
        let phases = &shared.phases;
        Self {
            lifetime: bytemuck::zeroed_box(),
            estimators: Estimators::new(history, phases.ids, phases.slots.len()),
            histogram: PauseHistogram::new(),
            id: shared.id,
            name: shared.name,
            reentrant,
            accounts: Accounts::new(phases.clone()),
            unsampled: Interval::default(),
            interval: Interval::default(),
            mutator_step_time: Nanos::ZERO,
            pause: None,
            earlier_pauses: Default::default(),
            sequence: 0,
            sweeping: vec![None; Kind::ALL.len()].into(),
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.pause.is_some()
    }

    /// Ends a drain, whose steps came through [`Sink`]. Every boundary below follows one.
    pub(super) fn advance(&mut self, elapsed: Nanos, allocated: Allocated) {
        self.lifetime.elapsed += elapsed;
        self.lifetime.add_allocated(allocated);
        self.unsampled.allocated.merge(allocated);
        match &mut self.pause {
            Some(pause) => pause.length += elapsed,
            None => self.unsampled.mutator += elapsed,
        }
        self.accounts.end_drain(elapsed, self.is_paused());
        self.estimators.set_open_cycle(self.accounts.open_cycle_marking());
    }

    pub(super) fn sample(&mut self) {
        if self.unsampled.mutator >= SHORTEST_SAMPLE {
            self.take_sample();
            self.estimators.end_sample();
        }
    }

    pub(super) fn begin_pause(&mut self) {
        match &mut self.pause {
            Some(outer) if self.reentrant => return outer.nested += 1,
            Some(missed) => {
                // Nobody knows when it really ended, so it counts as never begun.
                self.unsampled.mutator += missed.length;
                self.anomaly(Anomaly::MissedEnd, 1);
            }
            None => {}
        }
        self.take_sample();
        self.pause = Some(OpenPause {
            start: self.lifetime.elapsed,
            length: Nanos::ZERO,
            time_to_safepoint: None,
            nested: 0,
        });
    }

    pub(super) fn world_stopped(&mut self) {
        match &mut self.pause {
            Some(pause) if pause.nested > 0 => {}
            Some(pause) if pause.time_to_safepoint.is_none() => {
                pause.time_to_safepoint = Some(pause.length);
                // Threads retire their allocation buffers on the way to the safepoint.
                self.take_sample();
            }
            _ => self.anomaly(Anomaly::UnmatchedCall, 1),
        }
    }

    pub(super) fn end_pause(
        &mut self,
        outcome: &Outcome,
        outlet: &mut impl Outlet,
    ) -> Option<Collection> {
        if let Some(OpenPause { nested: nested @ 1.., .. }) = &mut self.pause {
            *nested -= 1;
            return None;
        }
        let pause = self.close_pause()?;
        outlet.pause_ended(pause, Some(outcome));
        let mut finished = self.sweeping[outcome.kind as usize].take();
        if let Some(overtaken) = &mut finished {
            self.anomaly(Anomaly::MissedFinish, 1);
            self.finish(overtaken, outlet);
        }
        self.accounts.end_pause(outcome.kind, outcome.progress);
        self.estimators.set_open_cycle(self.accounts.open_cycle_marking());
        self.earlier_pauses[outcome.kind as usize].add(pause, outcome);
        let record = match outcome.progress {
            Progress::MorePauses => return finished,
            Progress::Sweeping => &mut self.sweeping[outcome.kind as usize],
            Progress::Finished => &mut finished,
        };
        let record = record.insert(Collection::new(outcome.kind));
        (record.tracer_id, record.heap_name) = (self.id, self.name);
        take(&mut self.earlier_pauses[outcome.kind as usize]).fill_in(record);
        outcome.fill_in(record);
        record.marking = self.accounts.take_marking_since_collection().into();
        self.sequence += 1;
        record.sequence = self.sequence;
        record.last_pause_end = self.lifetime.elapsed.into();
        record.mutator_step_time = take(&mut self.mutator_step_time).into();
        take(&mut self.interval).fill_in(record);
        self.estimators.close_interval();
        if let (Progress::Finished, Some(record)) = (outcome.progress, &mut finished) {
            self.finish(record, outlet);
        }
        finished
    }

    pub(super) fn finish_sweeping(
        &mut self,
        outcome: &Outcome,
        outlet: &mut impl Outlet,
    ) -> Option<Collection> {
        let Some(mut record) = self.sweeping[outcome.kind as usize].take() else {
            self.anomaly(Anomaly::UnmatchedCall, 1);
            return None;
        };
        outcome.fill_in(&mut record);
        self.accounts.end_sweep(record.kind);
        self.finish(&mut record, outlet);
        Some(record)
    }

    pub(super) fn is_sweeping(&self) -> bool {
        self.sweeping.iter().any(Option::is_some)
    }

    /// Finishes whatever is still sweeping, with the figures that it has.
    pub(super) fn finish_all_sweeping(&mut self, outlet: &mut impl Outlet) {
        for outcome in [Outcome::young(), Outcome::full()] {
            if self.sweeping[outcome.kind as usize].is_some() {
                self.finish_sweeping(&outcome, outlet);
            }
        }
    }

    pub(super) fn abandon_pause(&mut self, outlet: &mut impl Outlet) {
        if let Some(pause) = self.close_pause() {
            self.lifetime.abandon_pauses(1, pause.length);
            outlet.pause_ended(pause, None);
        }
    }

    pub(super) fn abandon_collection(&mut self, kind: Kind) {
        // A collection that is sweeping has had its last pause, so there is nothing to give up.
        if self.sweeping[kind as usize].is_none() {
            let Pauses { count, sum, .. } = take(&mut self.earlier_pauses[kind as usize]);
            self.lifetime.abandon_pauses(count, sum);
            self.accounts.abandon(kind);
        }
    }

    pub(super) fn open_steps(&self) -> PhaseSteps {
        self.accounts.uncredited()
    }

    fn take_sample(&mut self) {
        let sample = take(&mut self.unsampled);
        self.extend_interval(sample);
    }

    fn extend_interval(&mut self, by: Interval) {
        self.interval.merge(by);
        self.estimators.extend_interval(by);
    }

    fn close_pause(&mut self) -> Option<Pause> {
        let Some(OpenPause { start, length, time_to_safepoint, .. }) = self.pause.take() else {
            self.anomaly(Anomaly::UnmatchedCall, 1);
            return None;
        };
        let pause = Pause { start, length, time_to_safepoint };
        self.lifetime.add_pause(pause);
        self.histogram.add(pause.length);
        self.extend_interval(Interval { paused: pause.length, ..Interval::default() });
        Some(pause)
    }

    /// Completes a record, and only then lets the rings and the outlet have it.
    fn finish(&mut self, record: &mut Collection, outlet: &mut impl Outlet) {
        self.accounts.finish(record);
        self.estimators.set_open_cycle(self.accounts.open_cycle_marking());
        record.end = self.lifetime.elapsed.into();
        record.wall_clock = outlet.wall_clock();
        record.survival_percent =
            survival_percent(record.survivor_bytes(), record.young_bytes_before);
        record.rates = self.estimators.add_collection(record);
        self.lifetime.add_collection(record);
        outlet.collection_finished(record);
    }
}

impl Sink for Ledger {
    #[inline]
    fn steps(&mut self, slot: usize, tally: Tally) {
        self.lifetime.phases[slot].merge(tally);
        self.accounts.credit(slot, tally, self.is_paused());
    }

    fn mutator_time(&mut self, time: Nanos) {
        if !self.is_paused() {
            self.mutator_step_time += time;
            self.lifetime.mutator_step_time += time;
        }
    }

    fn foreign_steps(&mut self, tally: Tally) {
        self.lifetime.foreign_steps.merge(tally);
        self.anomaly(Anomaly::ForeignPhase, tally.steps);
    }

    fn anomaly(&mut self, anomaly: Anomaly, count: u64) {
        self.lifetime.add_anomaly(anomaly, count);
    }
}
