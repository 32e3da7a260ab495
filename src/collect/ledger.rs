//! The state machine of pauses and collections: single-threaded, with no clock of its own.

use super::accounts::Accounts;
use super::outcome::{Outcome, Progress};
use super::pauses::{Pause, Pauses};
use super::totals::Lifetime;
use crate::estimate::{Estimators, Interval, PauseHistogram, SHORTEST_SAMPLE};
use crate::record::{Role, Shared, Sink};
use crate::values::{Allocated, Anomaly, Collection, Kind, Name, Nanos, Tally};
use crate::values::{TracerId, survival_percent};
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
    cycle_pauses: Pauses,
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
            cycle_pauses: Pauses::default(),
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
        self.accounts.end_drain(elapsed);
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
        let mut pauses = Pauses::default();
        if outcome.kind == Kind::Full {
            self.accounts.end_full_pause(outcome.progress != Progress::MorePauses);
            pauses = take(&mut self.cycle_pauses);
        }
        pauses.add(pause, outcome);
        let record = match outcome.progress {
            Progress::MorePauses => {
                self.cycle_pauses = pauses;
                return finished;
            }
            Progress::Sweeping => &mut self.sweeping[outcome.kind as usize],
            Progress::Finished => &mut finished,
        };
        let record = record.insert(Collection::blank(self.id, outcome.kind));
        record.heap_name = self.name;
        pauses.fill_in(record);
        outcome.fill_in(record);
        if outcome.kind == Kind::Young {
            self.accounts.end_young_pause(record);
        }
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
        if record.kind == Kind::Full {
            // Hosts often complete a sweep inside the next pause.
            self.accounts.settle_cycle_phases();
        }
        self.finish(&mut record, outlet);
        Some(record)
    }

    pub(super) fn abandon_pause(&mut self, outlet: &mut impl Outlet) {
        if let Some(pause) = self.close_pause() {
            outlet.pause_ended(pause, None);
        }
    }

    pub(super) fn abandon_cycle(&mut self) {
        // While a full collection sweeps, the accounts are still its own, and no cycle is open.
        if self.sweeping[Kind::Full as usize].is_none() {
            self.cycle_pauses = Pauses::default();
            self.accounts.abandon_cycle();
        }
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
        if record.kind == Kind::Full {
            self.accounts.finish_cycle(record);
            self.estimators.set_open_cycle(self.accounts.open_cycle_marking());
        }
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
    fn steps(&mut self, role: Role, slot: usize, tally: Tally) {
        self.lifetime.phases[slot].merge(tally);
        self.accounts.credit(slot, tally, self.is_paused());
        if role == Role::Mutator && !self.is_paused() {
            self.mutator_step_time += tally.time;
            self.lifetime.mutator_step_time += tally.time;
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
