//! Where a boundary's results go: readers, subscribers and the flight recorder. None can block.

use super::outcome::{Outcome, Progress};
use super::pauses::Pause;
use super::reader::Publisher;
use crate::lockfree::sync::Arc;
use crate::record::flight::PauseEvent;
use crate::record::{CpuMeter, PauseState, PauseUsage, Settlement, Shared, Ticks};
use crate::values::{Collection, HeapSize, Kind, LastToStop, NameWords, Nanos, Roles, Thread};
use std::time::SystemTime;

pub(super) struct Outlets {
    pub shared: Arc<Shared>,
    /// What the clock read at the last drain.
    pub last_drain: Ticks,
    /// The open pause, or else the last one, as other threads were told of it.
    pause: PauseState,
    cpu_meter: Option<CpuMeter>,
    /// `None` until somebody asks for a reader.
    pub publisher: Option<Publisher>,
    #[cfg(feature = "subscribe")]
    pub listeners: Vec<crate::lockfree::sync::unmodelled::Arc<dyn super::Listener>>,
}

impl Outlets {
    pub(super) fn new(shared: Shared, wants_usage: bool) -> Self {
        let created = shared.timebase.now();
        shared.flight.iter().for_each(|flight| flight.align_clock(&shared, created, Nanos::ZERO));
        Self {
            last_drain: created,
            pause: PauseState::default(),
            cpu_meter: wants_usage.then(CpuMeter::new),
            shared: Arc::new(shared),
            publisher: None,
            #[cfg(feature = "subscribe")]
            listeners: Vec::new(),
        }
    }

    /// Follows each drain, at which the clock read `now` and the tracer's time was `elapsed`.
    pub(super) fn drained(&mut self, now: Ticks, elapsed: Nanos) {
        self.last_drain = now;
        if let Some(flight) = &self.shared.flight {
            flight.align_clock(&self.shared, now, elapsed);
        }
    }

    /// `heap` holds the sizes before and after the pause.
    fn add_to_flight(&self, pause: Pause, title: &str, reason: &str, heap: [HeapSize; 2]) {
        let Some(flight) = &self.shared.flight else { return };
        flight.pauses.push(flight, |number| PauseEvent {
            number,
            start: pause.start,
            length: pause.length,
            time_to_safepoint: pause.time_to_safepoint.unwrap_or_default(),
            heap: heap.map(|size| size.object_bytes.unwrap_or(PauseEvent::UNKNOWN)),
            title: NameWords::new(title),
            reason: NameWords::new(reason),
        });
        flight.hold_if_slow(pause.length);
    }

    pub(super) fn wall_clock(&self) -> SystemTime {
        self.shared.timebase.wall_clock()
    }

    pub(super) fn pause_began(&mut self) {
        self.shared.pause.begin(&mut self.pause, self.last_drain);
        self.cpu_meter.iter_mut().for_each(|meter| meter.begin(&self.shared));
    }

    pub(super) fn world_stopped(&mut self) {
        self.shared.pause.world_stopped(&mut self.pause, self.last_drain);
        self.cpu_meter.iter_mut().for_each(|meter| meter.world_stopped(&self.shared, &self.pause));
    }

    /// Tells other threads that the pause is over, and returns what the process used during it.
    pub(super) fn close_pause(&mut self, length: Nanos) -> Option<PauseUsage> {
        self.shared.pause.end(&mut self.pause, self.last_drain);
        self.cpu_meter.as_ref()?.end(length)
    }

    /// See [`Shared::settle`]. It looks for the last thread to stop if `ends_pause`.
    pub(super) fn settle(
        &self,
        settlement: Settlement,
        ends_pause: bool,
        roles: &mut Roles,
    ) -> Option<LastToStop<Option<Thread>>> {
        self.shared.settle(settlement, ends_pause.then_some(&self.pause), roles)
    }

    /// It has no outcome if the host abandoned the pause.
    pub(super) fn pause_ended(&mut self, pause: Pause, outcome: Option<&Outcome>) {
        let Some(outcome) = outcome else {
            return self.add_to_flight(pause, "abandoned pause", "", [HeapSize::new(); 2]);
        };
        let title = match (outcome.kind, outcome.progress) {
            (Kind::Young, Progress::MorePauses) => "pause in a young collection",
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

    pub(super) fn collection_finished(&mut self, record: &Collection) {
        self.shared.flight.iter().for_each(|flight| flight.add_verdict(record));
        // The size after a sweep has no pause to go with, so it gets an event of no length.
        if record.end > record.last_pause_end {
            let swept = Pause { start: record.end.into(), ..Pause::default() };
            self.add_to_flight(swept, "", "", [HeapSize::new(), record.after]);
        }
        #[cfg(feature = "subscribe")]
        self.listeners.iter().for_each(|listener| listener.send(record));
    }
}
