//! Runs each heap's collections through the library's estimators, and keeps its statistics.

use crate::formats::{Event, Extras, Finished, HeapLabel};
use crate::statistics::Statistics;
use anyhow::Result;
use gc_tracer::{Collection, Estimates, Replay};
use std::collections::VecDeque;

/// What only some outputs need, and the others need not pay for.
#[derive(Clone, Copy)]
pub(crate) struct Needs {
    pub points: bool,
    pub forecasts: bool,
}

/// A collection, and the estimates once it had ended.
pub(crate) struct Row<'a> {
    pub heap: &'a str,
    pub record: &'a Collection,
    pub extras: Extras,
    pub estimates: &'a Estimates,
}

/// Takes each row as soon as it is known.
pub(crate) trait Emit: FnMut(Row<'_>) -> Result<()> {}

impl<F: FnMut(Row<'_>) -> Result<()>> Emit for F {}

/// All that has been read of one heap.
pub(crate) struct HeapHistory {
    pub replay: Replay,
    pub statistics: Statistics,
    /// Those of the records that are waiting in the replay, which hands them on in order.
    waiting: VecDeque<Extras>,
}

pub(crate) struct Heaps {
    /// By [`HeapId`](crate::formats::HeapId).
    histories: Vec<HeapHistory>,
    needs: Needs,
}

impl Heaps {
    pub(crate) fn new(needs: Needs) -> Self {
        Self { histories: Vec::new(), needs }
    }

    /// `labels` has every heap so far, among them the event's.
    pub(crate) fn add(
        &mut self,
        event: Event<'_>,
        labels: &[HeapLabel],
        emit: &mut impl Emit,
    ) -> Result<()> {
        for label in &labels[self.histories.len()..] {
            self.histories.push(HeapHistory {
                replay: if self.needs.forecasts {
                    Replay::new()
                } else {
                    Replay::without_forecasts()
                },
                statistics: Statistics::new(label, self.needs.points),
                waiting: VecDeque::new(),
            });
        }
        match event {
            Event::Repeat(heap) => {
                self.histories[heap].statistics.repeated_lines += 1;
                Ok(())
            }
            Event::Collection(Finished { heap, record, extras, scopes }) => {
                let history = &mut self.histories[heap];
                history.statistics.add_scopes(scopes);
                history.waiting.push_back(extras);
                history.advance(Some(record), emit)
            }
        }
    }

    pub(crate) fn finish(mut self, emit: &mut impl Emit) -> Result<Vec<HeapHistory>> {
        self.histories.iter_mut().try_for_each(|history| history.advance(None, emit))?;
        Ok(self.histories)
    }
}

impl HeapHistory {
    /// Replays one more record or, with `None`, all that are waiting.
    fn advance(&mut self, record: Option<&mut Collection>, emit: &mut impl Emit) -> Result<()> {
        let mut emitted = Ok(());
        let each = |record: &Collection, estimates: &Estimates| {
            let extras = self.waiting.pop_front().expect("each record came with its extras");
            self.statistics.add(record, extras, estimates);
            if emitted.is_ok() {
                emitted = emit(Row { heap: &self.statistics.name, record, extras, estimates });
            }
        };
        match record {
            Some(record) => self.replay.add(record, each),
            None => self.replay.flush(each),
        }
        emitted
    }
}
