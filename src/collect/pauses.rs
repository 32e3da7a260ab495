//! The pauses of one collection.

use super::Outcome;
use crate::values::{Collection, Nanos};

/// One pause that has ended.
#[derive(Clone, Copy)]
pub(super) struct Pause {
    pub start: Nanos,
    pub length: Nanos,
    pub time_to_safepoint: Option<Nanos>,
}

/// The pauses of a collection so far, and the reasons given with them.
#[derive(Clone, Copy, Default)]
pub(super) struct Pauses {
    pub count: u64,
    start: Option<Nanos>,
    pub sum: Nanos,
    longest: Nanos,
    last: Nanos,
    time_to_safepoint: Option<Nanos>,
    reason: Option<&'static str>,
    collector_reason: Option<&'static str>,
}

impl Pauses {
    pub(super) fn add(&mut self, pause: Pause, outcome: &Outcome) {
        self.count += 1;
        self.start.get_or_insert(pause.start);
        self.sum += pause.length;
        self.longest = self.longest.max(pause.length);
        self.last = pause.length;
        if let Some(wait) = pause.time_to_safepoint {
            *self.time_to_safepoint.get_or_insert_default() += wait;
        }
        self.reason = outcome.reason.or(self.reason);
        self.collector_reason = outcome.collector_reason.or(self.collector_reason);
    }

    pub(super) fn fill_in(&self, record: &mut Collection) {
        record.pauses = self.count;
        record.start = self.start.unwrap_or_default().into();
        record.pause = self.sum.into();
        record.longest_pause = self.longest.into();
        record.last_pause = self.last.into();
        record.time_to_safepoint = self.time_to_safepoint.map(Into::into);
        record.reason = self.reason.unwrap_or(record.reason);
        record.collector_reason = self.collector_reason;
    }
}
