//! One heap's lines, through the estimators that a live tracer uses.

use super::parse::{Entry, Form};
use super::statistics::Statistics;
use crate::estimate::{DEFAULT_HISTORY, Estimates, Estimators, Interval, WholeRun};
use crate::values::{Allocated, Collection, Kind, Nanos, Tally};
use anyhow::Result;
use std::time::Duration;

/// How many lines wait for one that may only be late.
const MOST_WAITING: usize = 1024;

/// A collection, and the estimates once it had ended.
pub(super) struct Row<'a> {
    pub heap: &'a str,
    pub record: &'a Collection,
    /// Whether the log gives the record's mutator time and allocated bytes.
    pub has_interval: bool,
    pub estimates: &'a Estimates,
}

pub(super) trait Emit: FnMut(Row<'_>) -> Result<()> {}

impl<F: FnMut(Row<'_>) -> Result<()>> Emit for F {}

pub(super) struct Replay {
    pub statistics: Statistics,
    pub latest: Estimators,
    pub whole: WholeRun,
    /// The last collection whose interval the estimators have had.
    sequence: u64,
    /// The previous line's time, and its object bytes afterwards.
    previous: Option<(Duration, Option<u64>)>,
    /// A collection that sweeps on is logged after later ones, whose estimates include its interval.
    waiting: Vec<Collection>,
}

impl Replay {
    pub(super) fn new(first: &Entry<'_>, statistics: Statistics, forecasts: bool) -> Self {
        let history = if first.form == Form::OurNameValue {
            first.record.rates.history
        } else {
            DEFAULT_HISTORY
        };
        Self {
            statistics,
            latest: Estimators::for_replay(history, forecasts),
            whole: WholeRun::new(),
            sequence: 0,
            previous: None,
            waiting: Vec::new(),
        }
    }

    /// Whether the collection of this number may still come.
    pub(super) fn lacks(&self, sequence: u64) -> bool {
        sequence > self.sequence && self.waiting.iter().all(|record| record.sequence != sequence)
    }

    pub(super) fn add(&mut self, entry: Entry<'_>, emit: &mut impl Emit) -> Result<()> {
        let Entry { form, record, scopes, .. } = entry;
        let previous = self.previous.replace((record.end, record.after.object_bytes));
        if form == Form::OurNameValue {
            return self.add_in_sequence(record, emit);
        }
        self.sequence += 1;
        record.sequence = self.sequence;
        record.paused_in_interval = record.pause;
        let has_interval =
            previous.is_some_and(|(time, bytes)| settle_interval(form, record, time, bytes));
        if has_interval {
            self.close_interval(record);
        }
        self.statistics.add_scopes(scopes);
        self.finish(record, has_interval, emit)
    }

    fn add_in_sequence(&mut self, record: &mut Collection, emit: &mut impl Emit) -> Result<()> {
        if self.waiting.is_empty() && record.sequence <= self.sequence.saturating_add(1) {
            self.sequence = self.sequence.max(record.sequence);
            self.close_interval(record);
            return self.finish(record, true, emit);
        }
        self.waiting.push(record.clone());
        let newest = self.waiting.iter().map(|record| record.sequence).max().unwrap_or(0);
        let missing =
            newest.saturating_sub(self.sequence).saturating_sub(self.waiting.len() as u64);
        // One of each kind can be sweeping, and only until the next of its kind.
        let has_kind = |kind| self.waiting.iter().any(|record| record.kind == kind);
        let may_come =
            (1..=Kind::ALL.len() as u64).contains(&missing) && !Kind::ALL.into_iter().all(has_kind);
        if may_come && self.waiting.len() < MOST_WAITING { Ok(()) } else { self.flush(emit) }
    }

    /// Stops waiting. Intervals go in the order of the pauses, and records in that of the lines.
    pub(super) fn flush(&mut self, emit: &mut impl Emit) -> Result<()> {
        let mut waiting = std::mem::take(&mut self.waiting);
        let mut by_sequence: Vec<usize> = (0..waiting.len()).collect();
        by_sequence.sort_by_key(|&place| waiting[place].sequence);
        let mut by_sequence = by_sequence.into_iter().peekable();
        for place in 0..waiting.len() {
            self.sequence = self.sequence.max(waiting[place].sequence);
            while let Some(earlier) =
                by_sequence.next_if(|&earlier| waiting[earlier].sequence <= self.sequence)
            {
                self.close_interval(&waiting[earlier]);
                if earlier > place && waiting[earlier].kind == Kind::Full {
                    self.latest.set_open_cycle(marking_before(
                        &waiting[earlier],
                        &waiting[place..earlier],
                    ));
                }
            }
            self.finish(&mut waiting[place], true, emit)?;
        }
        Ok(())
    }

    fn close_interval(&mut self, record: &Collection) {
        let interval = Interval::of(record);
        self.whole.add_interval(interval);
        self.latest.extend_interval(interval);
        self.latest.close_interval();
    }

    fn finish(
        &mut self,
        record: &mut Collection,
        has_interval: bool,
        emit: &mut impl Emit,
    ) -> Result<()> {
        let mut open_cycle = Tally::default();
        if record.kind == Kind::Young && self.statistics.form.is_ours() {
            open_cycle = self.latest.estimates().open_cycle_marking().into();
            open_cycle.merge(passed_on(record));
        }
        self.latest.set_open_cycle(open_cycle);
        // Our short line does not say how much of its marking was outside the pause.
        let lacks_speed = self.statistics.form == Form::OurShort && record.marking.steps > 0;
        let withheld = record.before.object_bytes.take_if(|_| lacks_speed);
        record.rates = self.latest.add_collection(record);
        self.whole.add_collection(record);
        record.before.object_bytes = record.before.object_bytes.or(withheld);

        self.statistics.add(record, self.latest.estimates().allocation_rate());
        let estimates = self.latest.estimates();
        emit(Row { heap: &self.statistics.name, record, has_interval, estimates })
    }
}

/// A full collection's marking, less that of the young ones which ran while it swept.
fn marking_before(full: &Collection, young: &[Collection]) -> Tally {
    young.iter().map(passed_on).fold(full.marking.into(), Tally::without)
}

/// The marking on a young collection's line that is credited to a full one.
fn passed_on(young: &Collection) -> Tally {
    Tally::from(young.marking).without(young.credited_marking.into())
}

/// Works out or checks a record's interval from the line before, and returns whether it holds.
fn settle_interval(
    form: Form,
    record: &mut Collection,
    since: Duration,
    bytes_then: Option<u64>,
) -> bool {
    let Some(growth) =
        record.before.object_bytes.zip(bytes_then).and_then(|(now, then)| now.checked_sub(then))
    else {
        return false;
    };
    if form == Form::NodeNameValue {
        // Around a full collection, V8's figures may be those of another event.
        return Nanos::from(record.mutator_time) > Nanos::ZERO
            && record.allocated.total() == growth;
    }
    record.allocated = Allocated([growth, 0, 0]);
    record.mutator_time = record.start.saturating_sub(since);
    true
}
