//! A tracer's settings, which are fixed once it is built.

use super::Tracer;
use super::ledger::Ledger;
use super::outlets::Outlets;
use crate::Clock;
use crate::estimate::{DEFAULT_HISTORY, LONGEST_HISTORY};
use crate::lockfree::sync::unmodelled::Arc;
use crate::log;
use crate::record::{Shared, Timebase, flight::Flight};
use crate::values::{Name, Phase, PhaseClass, PhaseTable, Thread};
use std::{error, fmt};

const LONGEST_PHASE_NAME: usize = 64;

/// Builds [`Tracer`]s. One builder can build any number, and its phases work in all of them.
///
/// ```
/// use gc_tracer::{PhaseClass, Tracer};
///
/// let mut builder = Tracer::builder();
/// let roots = builder.phase("roots", PhaseClass::Pause)?;
/// let sweep = builder.phase("sweep", PhaseClass::Cycle)?;
/// let tracer = builder.history(20).build();
/// # Ok::<(), gc_tracer::PhaseError>(())
/// ```
pub struct TracerBuilder {
    name: Option<Name>,
    phases: PhaseTable,
    clock: Option<Arc<dyn Clock>>,
    history: usize,
    reentrant: bool,
    cpu_usage: bool,
    is_calibrated: bool,
    awaited_threads: Option<fn() -> Vec<Thread>>,
    timeline_events: Option<usize>,
}

impl TracerBuilder {
    pub(super) fn new() -> Self {
        Self {
            name: None,
            phases: PhaseTable::new(),
            clock: None,
            history: DEFAULT_HISTORY,
            reentrant: false,
            cpu_usage: false,
            is_calibrated: true,
            awaited_threads: None,
            timeline_events: None,
        }
    }

    /// Declares a phase. Each one costs 712 bytes in every recorder.
    ///
    /// V8's log tools know the names `mark`, `sweep` and `external`.
    ///
    /// # Errors
    /// If a log line cannot carry the name, if it is taken, or past [`Phase::LIMIT`] phases.
    pub fn phase(&mut self, name: &'static str, class: PhaseClass) -> Result<Phase, PhaseError> {
        if name.len() > LONGEST_PHASE_NAME || !log::can_carry(name) {
            Err(PhaseError::InvalidName(name))
        } else if log::is_reserved(name) {
            Err(PhaseError::ReservedName(name))
        } else if self.phases.slots.iter().any(|&(taken, _)| taken == name) {
            Err(PhaseError::DuplicateName(name))
        } else if self.phases.slots.len() > Phase::LIMIT {
            Err(PhaseError::TooMany(name))
        } else {
            Ok(self.phases.push(name, class))
        }
    }

    /// Names the heap of each tracer that is built from now on, with up to 63 bytes of `name`.
    /// Its metrics, log lines and timeline carry the name. An empty one is no name.
    pub fn name(&mut self, name: &str) -> &mut Self {
        self.name = (!name.is_empty()).then(|| Name::new(name));
        self
    }

    /// Replaces the default clock, which is the processor's counter where that is reliable.
    pub fn clock(&mut self, clock: impl Clock) -> &mut Self {
        self.clock = Some(Arc::new(clock));
        self
    }

    /// Sets how many entries each estimator's ring holds: 10 by default, and kept within 1 to
    /// 10,000. The end of a pause takes time in proportion.
    pub fn history(&mut self, entries: usize) -> &mut Self {
        self.history = entries.clamp(1, LONGEST_HISTORY);
        self
    }

    /// Says that collections re-enter, so that only the outermost begin and end count. By default
    /// a begin inside an open pause is taken as [`Anomaly::MissedEnd`](crate::Anomaly::MissedEnd).
    pub fn reentrant(&mut self, reentrant: bool) -> &mut Self {
        self.reentrant = reentrant;
        self
    }

    /// Records the process's CPU time, major page faults and preemptions during each pause, by which
    /// a starved, sleeping or swapping process is told from a slow collector. That takes three
    /// system calls a pause, and on Linux one more for each of the first 64 mutators.
    /// There are no such figures with a replaced [`clock`](Self::clock), or outside Unix.
    pub fn cpu_usage(&mut self, is_on: bool) -> &mut Self {
        self.cpu_usage = is_on;
        self
    }

    /// Makes the default clock the system's monotonic one, which is slower to read than the
    /// processor's counter, but needs no calibration.
    #[doc(hidden)]
    pub fn uncalibrated_clock(&mut self) -> &mut Self {
        self.is_calibrated = false;
        self
    }

    /// For a host whose mutators have no recorders: `list` says which threads a pause waits for.
    #[doc(hidden)]
    pub fn awaited_threads(&mut self, list: fn() -> Vec<Thread>) -> &mut Self {
        self.awaited_threads = Some(list);
        self
    }

    /// Turns the flight recorder on. It keeps the latest `events` steps of each thread, at 80 bytes
    /// each, and as many pauses, at 352. The number is kept within 1 to 1,048,576.
    ///
    /// [`Recorder::step`](crate::Recorder::step) then reads the clock too.
    #[cfg(any(feature = "timeline", gc_tracer_models))]
    pub fn timeline(&mut self, events: usize) -> &mut Self {
        self.timeline_events = Some(events.clamp(1, 1 << 20));
        self
    }

    /// Builds a tracer, whose time starts now. The first in a process that uses the default clock
    /// calibrates it, for up to 200 ms.
    pub fn build(&self) -> Tracer {
        let timebase = match &self.clock {
            Some(clock) => Timebase::from_clock(Arc::clone(clock)),
            None if self.is_calibrated => Timebase::system(),
            None => Timebase::uncalibrated(),
        };
        let mut shared = Shared::new(
            self.name,
            self.phases.clone(),
            timebase,
            self.timeline_events.map(Flight::new),
        );
        shared.awaited_threads = self.awaited_threads;
        let ledger = Ledger::new(&shared, self.history, self.reentrant);
        Tracer::from_parts(ledger, Outlets::new(shared, self.cpu_usage && self.clock.is_none()))
    }
}

impl fmt::Debug for TracerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TracerBuilder")
            .field("phases", &self.phases.slots)
            .field("history", &self.history)
            .field("reentrant", &self.reentrant)
            .finish_non_exhaustive()
    }
}

/// Why a phase was refused, with its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PhaseError {
    /// It is not 1 to 64 ASCII letters, digits, `_` or `.`.
    InvalidName(&'static str),
    /// The name=value log line uses it for something else.
    ReservedName(&'static str),
    /// It was declared before.
    DuplicateName(&'static str),
    /// There are already [`Phase::LIMIT`] phases.
    TooMany(&'static str),
}

impl fmt::Display for PhaseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InvalidName(name) => write!(
                f,
                "a log line cannot carry the phase name {name:?}: \
                 use 1 to {LONGEST_PHASE_NAME} ASCII letters, digits, `_` or `.`"
            ),
            Self::ReservedName(PhaseTable::MARKING_NAME) => {
                f.write_str("every tracer has the phase \"marking\": use `Phase::MARKING`")
            }
            Self::ReservedName(name) => write!(
                f,
                "the log line already uses {name:?}: choose another phase name, which does not \
                 start with `gc.` or end in `.steps`, `.bytes` or `.longest`"
            ),
            Self::DuplicateName(name) => {
                write!(f, "the phase {name:?} is already declared: reuse its `Phase`")
            }
            Self::TooMany(name) => write!(
                f,
                "no room for the phase {name:?}: a tracer has at most {}, so merge some",
                Phase::LIMIT
            ),
        }
    }
}

impl error::Error for PhaseError {}
