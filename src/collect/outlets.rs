//! Where a boundary's results go: readers, subscribers and the flight recorder. None can block.

use super::ledger::Outlet;
use super::outcome::{Outcome, Progress};
use super::pauses::Pause;
use super::reader::Publisher;
use crate::lockfree::sync::Arc;
use crate::record::Shared;
use crate::record::flight::PauseEvent;
use crate::values::{Collection, HeapSize, Kind, NameWords, Nanos};
use std::time::SystemTime;

pub(super) struct Outlets {
    pub shared: Arc<Shared>,
    pub publisher: Option<Publisher>,
    #[cfg(feature = "subscribe")]
    pub subscribers: super::subscriber::Subscribers,
}

impl Outlets {
    pub(super) fn new(shared: Shared) -> Self {
        Self {
            shared: Arc::new(shared),
            publisher: None,
            #[cfg(feature = "subscribe")]
            subscribers: Default::default(),
        }
    }

    fn add_to_flight(&self, pause: Pause, title: &str, reason: &str, heap: [HeapSize; 2]) {
        let Some(flight) = &self.shared.flight else { return };
        flight.pauses.push(&PauseEvent {
            start: pause.start,
            length: pause.length,
            time_to_safepoint: pause.time_to_safepoint.unwrap_or_default(),
            heap: heap.map(|size| size.object_bytes.unwrap_or(PauseEvent::UNKNOWN)),
            title: NameWords::new(title),
            reason: NameWords::new(reason),
        });
    }
}

impl Outlet for Outlets {
    fn wall_clock(&self) -> SystemTime {
        self.shared.timebase.wall_clock()
    }

    fn pause_ended(&mut self, pause: Pause, outcome: Option<&Outcome>) {
        let Some(outcome) = outcome else {
            return self.add_to_flight(pause, "abandoned pause", "", [HeapSize::new(); 2]);
        };
        let title = match (outcome.kind, outcome.progress) {
            (Kind::Young, _) => "young collection",
            (Kind::Full, Progress::MorePauses) => "pause in a full cycle",
            (Kind::Full, _) => "full collection",
        };
        self.add_to_flight(
            pause,
            title,
            outcome.reason.unwrap_or_default(),
            [outcome.before, outcome.after],
        );
    }

    fn collection_finished(&mut self, record: &Collection) {
        if record.end > record.last_pause_end {
            let swept =
                Pause { start: record.end.into(), length: Nanos::ZERO, time_to_safepoint: None };
            self.add_to_flight(swept, "", "", [HeapSize::new(), record.after]);
        }
        #[cfg(feature = "subscribe")]
        self.subscribers.send(record);
    }
}
