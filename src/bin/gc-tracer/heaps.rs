//! Runs each heap's collections through the library's estimators, and keeps its statistics.

use crate::formats::{Event, Extras, Finished, HeapLabel};
use crate::period::Period;
use crate::statistics::{Needs, Statistics};
use anyhow::{Result, ensure};
use gc_tracer::{Collection, Estimates, Replay};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::Duration;

pub(crate) struct Log {
    pub heaps: Vec<HeapHistory>,
    pub lines_left_out: u64,
}

/// A collection, and the estimates once it had ended.
pub(crate) struct Row<'a> {
    pub heap: &'a str,
    pub record: &'a Collection,
    pub extras: Extras,
    pub estimates: &'a Estimates,
}

/// Takes each row as soon as it is known.
pub(crate) trait RowSink {
    fn write(&mut self, row: &Row<'_>) -> Result<()>;
    /// Called when no more rows will come for a while.
    fn flush(&mut self) -> Result<()>;
}

/// For the outputs that have no rows.
pub(crate) struct NoRows;

impl RowSink for NoRows {
    fn write(&mut self, _: &Row<'_>) -> Result<()> {
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}

/// All that has been read of one heap.
pub(crate) struct HeapHistory {
    /// It gets the collections outside the period too, so that estimates and causes inside it are
    /// those of the whole log.
    replay: Replay,
    /// If only a period counts, a second replay of that alone, for the rates over all of it.
    period_replay: Option<Box<Replay>>,
    /// The ages at which the collections that count ended.
    period: RangeInclusive<Duration>,
    /// The extras of the records that are waiting in the replay, which hands them on in order.
    waiting: VecDeque<Extras>,
    pub statistics: Statistics,
}

pub(crate) struct Heaps {
    /// In the order of their first lines, so that a heap's id is its place.
    histories: Vec<HeapHistory>,
    needs: Needs,
    period: Period,
}

impl Heaps {
    pub(crate) fn new(needs: Needs, period: Period) -> Self {
        Self { histories: Vec::new(), needs, period }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.histories.is_empty()
    }

    /// `labels` has every heap so far, among them the event's.
    pub(crate) fn add(
        &mut self,
        event: Event<'_>,
        labels: &[HeapLabel],
        rows: &mut impl RowSink,
    ) -> Result<()> {
        for label in &labels[self.histories.len()..] {
            self.histories.push(HeapHistory::new(label, self.needs, self.period.ages(label)?));
        }
        match event {
            Event::Repeat(heap) => self.histories[heap].statistics.repeated_lines += 1,
            Event::OutOfMemory(heap, message) => {
                let history = &mut self.histories[heap];
                history.advance(None, rows)?;
                let latest = &mut history.statistics.memory.message;
                *latest = (*latest).max(Some(message));
            }
            Event::Hang(heap, sentence) => {
                let history = &mut self.histories[heap];
                history.advance(None, rows)?;
                history.statistics.add_hang(sentence);
            }
            Event::Collection(Finished { heap, record, extras, scopes }) => {
                let history = &mut self.histories[heap];
                if history.period.contains(&record.end) {
                    history.statistics.add_scopes(scopes);
                }
                history.waiting.push_back(extras);
                history.advance(Some(record), rows)?;
            }
        }
        Ok(())
    }

    /// The heaps that have a collection in the period.
    pub(crate) fn finish(mut self, rows: &mut impl RowSink) -> Result<Vec<HeapHistory>> {
        self.histories.iter_mut().try_for_each(|history| history.advance(None, rows))?;
        rows.flush()?;
        self.histories.retain(|history| !history.statistics.pauses.is_empty());
        ensure!(!self.histories.is_empty(), "the log has no collection between --from and --to");
        Ok(self.histories)
    }
}

impl HeapHistory {
    fn new(label: &HeapLabel, needs: Needs, period: RangeInclusive<Duration>) -> Self {
        let is_whole = period == (Duration::ZERO..=Duration::MAX);
        Self {
            replay: if needs.forecasts { Replay::new() } else { Replay::without_forecasts() },
            period_replay: (!is_whole).then(|| Box::new(Replay::without_forecasts())),
            period,
            waiting: VecDeque::new(),
            statistics: Statistics::new(label.clone(), needs),
        }
    }

    /// The replay of the collections that count.
    pub(crate) fn replay(&self) -> &Replay {
        self.period_replay.as_deref().unwrap_or(&self.replay)
    }

    /// Replays one more record or, with `None`, all that are waiting.
    fn advance(&mut self, record: Option<&mut Collection>, rows: &mut impl RowSink) -> Result<()> {
        let mut written = Ok(());
        let each = |record: &Collection, estimates: &Estimates| {
            let extras = self.waiting.pop_front().expect("each record came with its extras");
            if !self.period.contains(&record.end) {
                self.statistics.memory.goes_on |= record.end > *self.period.end();
                return;
            }
            if let Some(replay) = &mut self.period_replay {
                replay.add(&mut record.clone(), |_, _| {});
            }
            self.statistics.add(record, extras, estimates);
            if written.is_ok() {
                let heap = &self.statistics.label.name;
                written = rows.write(&Row { heap, record, extras, estimates });
            }
        };
        match record {
            Some(record) => self.replay.add(record, each),
            None => {
                self.replay.flush(each);
                self.period_replay.iter_mut().for_each(|replay| replay.flush(|_, _| {}));
            }
        }
        written
    }
}
