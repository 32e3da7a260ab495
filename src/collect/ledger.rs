//! The ledger follows pauses and collections, and makes their records.
//!
//! It is single-threaded, and has no clock of its own. Before each *boundary*, which is any call
//! such as the begin or end of a pause, the tracer *drains* the threads' buffers into it. A *sample*
//! adds the bytes drained so far to the current collection's interval.

use super::accounts::Accounts;
use super::outcome::{Outcome, Progress};
use super::outlets::Outlets;
use super::pauses::{Pause, Pauses};
use super::totals::Lifetime;
use crate::estimate::{Estimators, Interval, PauseHistogram, SHORTEST_SAMPLE};
use crate::record::{Account, Settlement, Shared, Sink};
use crate::values::{Allocated, Anomaly, Collection, Kind, MARKING, Name, Nanos, Tally};
use crate::values::{PhaseSteps, Roles, TracerId, survival_percent};
use std::mem::take;

/// The index in `Ledger::records` of a collection that was still sweeping when the next of its kind
/// ended a pause, and so had to be finished early.
const OVERTAKEN: usize = Kind::ALL.len();

struct CurrentPause {
    start: Nanos,
    /// This is summed on its own, since an absurd jump of the clock saturates the tracer's time.
    length: Nanos,
    time_to_safepoint: Option<Nanos>,
    /// How many pauses of a reentrant host have begun inside it and not ended.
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
    /// The time and bytes that drains have found since the last sample.
    unsampled: Interval,
    /// The sum of the samples since the previous collection's last pause.
    interval: Interval,
    /// How many times `unsampled` has joined the interval.
    samples: u64,
    /// The mutators' stalls in the interval, and the longest.
    mutator_step_time: Nanos,
    longest_mutator_step: Nanos,
    pause: Option<CurrentPause>,
    /// By kind: the pauses of a collection whose last pause is still to come.
    earlier_pauses: [Pauses; Kind::ALL.len()],
    /// The number of the last collection to have had its last pause.
    sequence: u64,
    /// By kind, a collection past its last pause that waits for its final sizes. After those, at
    /// [`OVERTAKEN`], one that had to make way. Records are built here in place, since they are
    /// large. A finished one stays only until the tracer takes it.
    records: Box<[Option<Collection>]>,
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
            samples: 0,
            mutator_step_time: Nanos::ZERO,
            longest_mutator_step: Nanos::ZERO,
            pause: None,
            earlier_pauses: Default::default(),
            sequence: 0,
            records: no_records(),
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
        self.accounts.end_drain(elapsed, self.pause.is_some(), &mut self.lifetime.phases);
        self.estimators.set_open_cycle(self.accounts.open_cycle_marking());
    }

    pub(super) fn sample(&mut self) {
        if self.unsampled.mutator >= SHORTEST_SAMPLE {
            self.take_sample();
            self.estimators.end_sample();
        }
    }

    pub(super) fn begin_pause(&mut self, outlets: &mut Outlets) {
        match &mut self.pause {
            Some(outer) if self.reentrant => return outer.nested += 1,
            Some(missed) => {
                // Nobody knows when it really ended, so it counts as never begun.
                self.unsampled.mutator += missed.length;
                self.accounts.disown_pauses(Account::Undecided);
                self.anomaly(Anomaly::MissedEnd, 1);
            }
            None => {}
        }
        self.take_sample();
        outlets.pause_began();
        self.pause = Some(CurrentPause {
            start: self.lifetime.elapsed,
            length: Nanos::ZERO,
            time_to_safepoint: None,
            nested: 0,
        });
    }

    pub(super) fn world_stopped(&mut self, outlets: &mut Outlets) {
        match &mut self.pause {
            Some(pause) if pause.nested > 0 => {}
            Some(pause) if pause.time_to_safepoint.is_none() => {
                pause.time_to_safepoint = Some(pause.length);
                // Threads retire their allocation buffers on the way to the safepoint.
                self.take_sample();
                outlets.world_stopped();
            }
            _ => self.anomaly(Anomaly::UnmatchedCall, 1),
        }
    }

    pub(super) fn take_record(&mut self, place: usize) -> Option<Collection> {
        self.records[place].take()
    }

    /// If this finished a record, it returns the place from which that must be taken.
    pub(super) fn end_pause(&mut self, outcome: &Outcome, outlets: &mut Outlets) -> Option<usize> {
        if let Some(CurrentPause { nested: nested @ 1.., .. }) = &mut self.pause {
            *nested -= 1;
            return None;
        }
        let pause = self.close_pause(outlets)?;
        outlets.pause_ended(pause, Some(outcome));
        let (kind, place) = (outcome.kind, outcome.kind as usize);
        let overtaken = self.records[place].is_some().then(|| {
            self.anomaly(Anomaly::MissedFinish, 1);
            self.finish_sweep(kind, outlets);
            self.records.swap(place, OVERTAKEN);
            self.records[place] = None;
            OVERTAKEN
        });
        self.accounts.end_pause(kind, outcome.progress);
        self.credit_marked_bytes(outcome);
        let settlement =
            Settlement { decided: self.accounts.take_decided(), ..Settlement::default() };
        match outcome.progress {
            Progress::MorePauses => {
                let last_to_stop = outlets.settle(settlement, true, &mut const { Roles::empty() });
                self.earlier_pauses[place].add(pause, last_to_stop, outcome);
                overtaken
            }
            Progress::Sweeping => {
                self.begin_record(pause, outcome, settlement, outlets);
                overtaken
            }
            Progress::Finished => {
                self.begin_record(
                    pause,
                    outcome,
                    Settlement { taken: Some(kind.into()), ..settlement },
                    outlets,
                );
                self.finish(kind, outlets);
                Some(place)
            }
        }
    }

    /// Fills in all that is known at a collection's last pause, and closes the interval.
    fn begin_record(
        &mut self,
        pause: Pause,
        outcome: &Outcome,
        settlement: Settlement,
        outlets: &Outlets,
    ) {
        let place = outcome.kind as usize;
        let (record, pauses) =
            (insert_blank(&mut self.records[place]), &mut self.earlier_pauses[place]);
        record.kind = outcome.kind;
        (record.tracer_id, record.heap_name) = (self.id, self.name);
        // A record has room for few names, so an earlier pause's last thread gets one first.
        record.roles.name(pauses.last_thread_to_stop());
        let settlement = Settlement { interval_samples: Some(self.samples), ..settlement };
        pauses.add(pause, outlets.settle(settlement, true, &mut record.roles), outcome);
        take(pauses).fill_in(record);
        outcome.fill_in(record);
        record.marking = self.accounts.take_marking_since_collection().into();
        self.sequence += 1;
        record.sequence = self.sequence;
        record.last_pause_end = self.lifetime.elapsed.into();
        record.mutator_step_time = take(&mut self.mutator_step_time).into();
        let longest_stall = take(&mut self.longest_mutator_step);
        record.longest_mutator_step = (longest_stall > Nanos::ZERO).then(|| longest_stall.into());
        take(&mut self.interval).fill_in(record);
        self.estimators.close_interval();
    }

    /// If this finished a record, it returns the place from which that must be taken.
    pub(super) fn finish_sweeping(
        &mut self,
        outcome: &Outcome,
        outlets: &mut Outlets,
    ) -> Option<usize> {
        let place = outcome.kind as usize;
        let Some(record) = &mut self.records[place] else {
            self.anomaly(Anomaly::UnmatchedCall, 1);
            return None;
        };
        outcome.fill_in(record);
        self.accounts.end_sweep(outcome.kind);
        self.credit_marked_bytes(outcome);
        self.finish_sweep(outcome.kind, outlets);
        Some(place)
    }

    fn finish_sweep(&mut self, kind: Kind, outlets: &mut Outlets) {
        let Some(record) = &mut self.records[kind as usize] else { return };
        let settlement = Settlement {
            decided: self.accounts.take_decided(),
            taken: Some(kind.into()),
            interval_samples: None,
        };
        outlets.settle(settlement, false, &mut record.roles);
        self.finish(kind, outlets);
    }

    fn credit_marked_bytes(&mut self, outcome: &Outcome) {
        self.accounts.credit_marked_bytes(outcome.kind, outcome.marked_bytes);
        self.lifetime.phases[MARKING]
            .merge(Tally { bytes: outcome.marked_bytes, ..Tally::default() });
        self.estimators.set_open_cycle(self.accounts.open_cycle_marking());
    }

    pub(super) fn is_sweeping(&self) -> bool {
        self.records[..OVERTAKEN].iter().any(Option::is_some)
    }

    /// Finishes whatever is still sweeping, with the figures that it has.
    pub(super) fn finish_all_sweeping(&mut self, outlets: &mut Outlets) {
        for outcome in [Outcome::young(), Outcome::full()] {
            if self.records[outcome.kind as usize].is_some() {
                self.finish_sweeping(&outcome, outlets);
            }
        }
    }

    pub(super) fn abandon_pause(&mut self, outlets: &mut Outlets) {
        if let Some(pause) = self.close_pause(outlets) {
            self.lifetime.abandon_pauses(1, pause.length);
            self.accounts.disown_pauses(Account::Undecided);
            outlets.pause_ended(pause, None);
        }
    }

    pub(super) fn abandon_collection(&mut self, kind: Kind) {
        // A collection that is sweeping has had its last pause, so there is nothing to give up.
        if self.records[kind as usize].is_none() {
            let Pauses { count, sum, .. } = take(&mut self.earlier_pauses[kind as usize]);
            self.lifetime.abandon_pauses(count, sum);
            self.accounts.abandon(kind);
        }
    }

    pub(super) fn open_steps(&self) -> PhaseSteps {
        self.accounts.uncredited()
    }

    fn take_sample(&mut self) {
        self.samples += 1;
        let sample = take(&mut self.unsampled);
        self.extend_interval(sample);
    }

    fn extend_interval(&mut self, by: Interval) {
        self.interval.merge(by);
        self.estimators.extend_interval(by);
    }

    fn close_pause(&mut self, outlets: &mut Outlets) -> Option<Pause> {
        let Some(CurrentPause { start, length, time_to_safepoint, .. }) = self.pause.take() else {
            self.anomaly(Anomaly::UnmatchedCall, 1);
            return None;
        };
        let pause = Pause { start, length, time_to_safepoint, usage: outlets.close_pause(length) };
        self.lifetime.add_pause(pause);
        self.histogram.add(pause.length);
        self.extend_interval(Interval { paused: pause.length, ..Interval::default() });
        Some(pause)
    }

    /// Completes a record, and only then lets the rings and the outlets have it.
    fn finish(&mut self, kind: Kind, outlets: &mut Outlets) {
        let Some(record) = &mut self.records[kind as usize] else { return };
        self.accounts.finish(record);
        self.estimators.set_open_cycle(self.accounts.open_cycle_marking());
        record.end = self.lifetime.elapsed.into();
        record.wall_clock = outlets.wall_clock();
        record.survival_percent =
            survival_percent(record.survivor_bytes(), record.young_bytes_before);
        self.estimators.add_collection(record);
        self.lifetime.add_collection(record);
        outlets.collection_finished(record);
    }
}

// These two are functions of their own, and copy constants, so that a debug build holds few
// records on the stack, and not for long.
fn no_records() -> Box<[Option<Collection>]> {
    let mut records = Vec::with_capacity(OVERTAKEN + 1);
    (0..=OVERTAKEN).for_each(|_| records.push(const { None }));
    records.into()
}

fn insert_blank(place: &mut Option<Collection>) -> &mut Collection {
    place.insert(const { Collection::new(Kind::Young) })
}

impl Sink for Ledger {
    fn samples_if_paused(&self) -> Option<u64> {
        self.is_paused().then_some(self.samples)
    }

    #[inline]
    fn steps(&mut self) -> &mut [(Tally, Account)] {
        self.accounts.steps_in_drain(self.is_paused())
    }

    fn mutator_steps(&mut self, time: Nanos, longest: Nanos) {
        if !self.is_paused() {
            self.stalls(time, longest);
        }
    }

    fn stalls(&mut self, time: Nanos, longest: Nanos) {
        self.mutator_step_time += time;
        self.longest_mutator_step = self.longest_mutator_step.max(longest);
        self.lifetime.mutator_step_time += time;
    }

    fn foreign_steps(&mut self, tally: Tally) {
        self.lifetime.foreign_steps.merge(tally);
        self.anomaly(Anomaly::ForeignPhase, tally.steps);
    }

    fn anomaly(&mut self, anomaly: Anomaly, count: u64) {
        self.lifetime.add_anomaly(anomaly, count);
    }
}
