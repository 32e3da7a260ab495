//! Measures whether the process, and the threads that it waited for, ran during a pause.

use super::system::{self, ProcessUsage};
use super::{PauseState, Role, Shared};
use crate::values::{Nanos, Scheduling};

/// Each mutator's clock costs a system call, so only this many are read.
const MOST_CLOCKS: usize = 64;
/// A pause or a wait that is shorter than this says nothing of threads' clocks, which advance by
/// whole ticks of the scheduler, and is too short for a sleep to be told from a wait for a CPU.
const TWO_TICKS: Nanos = Nanos(8_000_000);

/// What the process used during one pause.
#[derive(Clone, Copy, Default)]
pub(crate) struct PauseUsage {
    pub whole: ProcessUsage,
    pub scheduling: Scheduling,
}

pub(crate) struct CpuMeter {
    at_begin: Option<ProcessUsage>,
    at_world_stopped: Option<ProcessUsage>,
    /// Mutators' ids, each with its clock's reading at the pause's begin.
    mutators: Vec<(u64, Nanos)>,
    /// The CPU time that the last of them took to stop.
    late_cpu_time: Option<Nanos>,
}

impl CpuMeter {
    pub(crate) fn new() -> Self {
        Self {
            at_begin: None,
            at_world_stopped: None,
            mutators: Vec::with_capacity(MOST_CLOCKS),
            late_cpu_time: None,
        }
    }

    pub(crate) fn begin(&mut self, shared: &Shared) {
        let ids = shared.buffers(Role::Mutator).all().filter_map(|buffer| {
            let owner = &buffer.owner;
            owner.read(|it| it.thread().os_id().filter(|_| owner.is_still(it.epoch())))
        });
        let readings = ids.take(MOST_CLOCKS).filter_map(|id| Some((id, system::cpu_time_of(id)?)));
        self.mutators.clear();
        self.mutators.extend(readings);
        (self.at_world_stopped, self.late_cpu_time) = (None, None);
        self.at_begin = ProcessUsage::now();
    }

    pub(crate) fn world_stopped(&mut self, shared: &Shared, pause: &PauseState) {
        self.at_world_stopped = ProcessUsage::now();
        if shared.timebase.between(pause.began, pause.stopped) >= Some(TWO_TICKS) {
            self.late_cpu_time = self.cpu_time_of_last(shared, pause);
        }
    }

    fn cpu_time_of_last(&self, shared: &Shared, pause: &PauseState) -> Option<Nanos> {
        let id = shared.last_to_stop(pause)?.os_id()?;
        let &(_, at_begin) = self.mutators.iter().find(|&&(known, _)| known == id)?;
        Some(system::cpu_time_of(id)? - at_begin)
    }

    pub(crate) fn end(&self, length: Nanos) -> Option<PauseUsage> {
        let (begin, end) = (self.at_begin?, ProcessUsage::now()?);
        let (whole, stopped) = (end.since(begin), self.at_world_stopped.unwrap_or(begin));
        let was_idle = length - whole.cpu_time >= TWO_TICKS;
        let scheduling = Scheduling {
            stopping_cpu_time: self.at_world_stopped.map(|at| at.since(begin).cpu_time),
            late_cpu_time: self.late_cpu_time,
            sleeps: end.since(stopped).sleeps,
            threads: was_idle.then(system::thread_count).flatten(),
        };
        Some(PauseUsage { whole, scheduling })
    }
}
