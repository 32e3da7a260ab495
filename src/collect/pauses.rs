//! The pauses of one collection.

use super::Outcome;
use crate::record::PauseUsage;
use crate::values::{Collection, LastToStop, Nanos, Scheduling, Thread};
use std::ops::AddAssign;

/// One pause that has ended.
#[derive(Clone, Copy, Default)]
pub(super) struct Pause {
    pub start: Nanos,
    pub length: Nanos,
    pub time_to_safepoint: Option<Nanos>,
    pub usage: Option<PauseUsage>,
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
    cpu_time: Option<Nanos>,
    major_faults: Option<u64>,
    preemptions: Option<u64>,
    scheduling: Scheduling,
    /// That of the longest pause, which is the one that a verdict is about.
    last_to_stop: Option<LastToStop<Option<Thread>>>,
    reason: Option<&'static str>,
    collector_reason: Option<&'static str>,
}

impl Pauses {
    pub(super) fn add(
        &mut self,
        pause: Pause,
        last_to_stop: Option<LastToStop<Option<Thread>>>,
        outcome: &Outcome,
    ) {
        self.count += 1;
        self.start.get_or_insert(pause.start);
        self.sum += pause.length;
        if pause.length >= self.longest {
            (self.longest, self.last_to_stop) = (pause.length, last_to_stop);
            self.scheduling.late_cpu_time = pause.usage.and_then(|it| it.scheduling.late_cpu_time);
        }
        self.last = pause.length;
        add(&mut self.time_to_safepoint, pause.time_to_safepoint);
        if let Some(PauseUsage { whole, scheduling }) = pause.usage {
            add(&mut self.cpu_time, Some(whole.cpu_time));
            add(&mut self.major_faults, Some(whole.major_faults));
            add(&mut self.preemptions, whole.preemptions);
            add(&mut self.scheduling.stopping_cpu_time, scheduling.stopping_cpu_time);
            add(&mut self.scheduling.sleeps, scheduling.sleeps);
            self.scheduling.threads = self.scheduling.threads.max(scheduling.threads);
        }
        self.reason = outcome.reason.or(self.reason);
        self.collector_reason = outcome.collector_reason.or(self.collector_reason);
    }

    /// The thread that the record will name as the last to stop, unless a later pause is longer.
    pub(super) fn last_thread_to_stop(&self) -> Option<Thread> {
        self.last_to_stop?.who
    }

    pub(super) fn fill_in(&self, record: &mut Collection) {
        record.pauses = self.count;
        record.start = self.start.unwrap_or_default().into();
        record.pause = self.sum.into();
        record.longest_pause = self.longest.into();
        record.last_pause = self.last.into();
        record.time_to_safepoint = self.time_to_safepoint.map(Into::into);
        record.cpu_time = self.cpu_time.map(Into::into);
        (record.major_faults, record.preemptions) = (self.major_faults, self.preemptions);
        record.roles.scheduling = self.scheduling;
        if let Some(LastToStop { who, late, alone }) = self.last_to_stop {
            record.roles.last_to_stop =
                Some(LastToStop { who: record.roles.name(who), late, alone });
        }
        record.reason = self.reason.unwrap_or(record.reason);
        record.collector_reason = self.collector_reason;
    }
}

/// A sum is unknown until it has a known part.
fn add<T: AddAssign + Default>(sum: &mut Option<T>, part: Option<T>) {
    if let Some(part) = part {
        *sum.get_or_insert_default() += part;
    }
}
