//! The record of one finished collection.

use super::{Allocated, Explanation, Name, Nanos, PhaseSteps, Rate, Roles, Space, Steps};
use crate::lockfree::sync::{Relaxed, unmodelled::AtomicU64};
use std::fmt;
use std::time::{Duration, SystemTime};

/// Tells the tracers of one process apart. Log lines and exports carry it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TracerId(pub(crate) u64);

impl TracerId {
    pub(crate) fn unique() -> Self {
        /// It needs no loom model, since only the distinctness of its values matters.
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

impl From<TracerId> for u64 {
    fn from(id: TracerId) -> Self {
        id.0
    }
}

impl fmt::Display for TracerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a collection covered. It displays as `young` or `full`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// The young generation only.
    Young,
    /// The whole heap.
    Full,
}

impl Kind {
    pub(crate) const ALL: [Self; 2] = [Self::Young, Self::Full];

    /// `young` or `full`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Young => "young",
            Self::Full => "full",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The size of a heap in bytes, as far as the host knows it.
///
/// ```
/// let size = gc_tracer::HeapSize::new().objects(5 << 20).committed(8 << 20);
/// assert_eq!(size.hole_bytes, None);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct HeapSize {
    /// Bytes in objects.
    pub object_bytes: Option<u64>,
    /// Bytes taken from the operating system.
    pub committed_bytes: Option<u64>,
    /// Bytes on free lists.
    pub hole_bytes: Option<u64>,
}

impl HeapSize {
    /// A size of which nothing is known.
    pub const fn new() -> Self {
        Self { object_bytes: None, committed_bytes: None, hole_bytes: None }
    }

    /// Sets the bytes in objects.
    pub fn objects(mut self, bytes: u64) -> Self {
        self.object_bytes = Some(bytes);
        self
    }

    /// Sets the bytes taken from the operating system.
    pub fn committed(mut self, bytes: u64) -> Self {
        self.committed_bytes = Some(bytes);
        self
    }

    /// Sets the bytes on free lists.
    pub fn holes(mut self, bytes: u64) -> Self {
        self.hole_bytes = Some(bytes);
        self
    }

    /// These figures, and `earlier`'s where they are unknown.
    pub(crate) fn or(self, earlier: Self) -> Self {
        Self {
            object_bytes: self.object_bytes.or(earlier.object_bytes),
            committed_bytes: self.committed_bytes.or(earlier.committed_bytes),
            hole_bytes: self.hole_bytes.or(earlier.hole_bytes),
        }
    }
}

/// A finished collection. The tracer never changes it afterwards.
///
/// It displays as the short log line; [`name_value_line`](Self::name_value_line) has everything.
/// Points in time count from the tracer's creation. A collection's *interval* runs from the
/// previous collection's last pause to its own, so the intervals add up to the totals.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Collection {
    /// The tracer that recorded it.
    pub tracer_id: TracerId,
    /// That tracer's [name](crate::TracerBuilder::name), if it has one.
    pub heap_name: Option<Name>,
    /// Counts from 1, in the order in which last pauses ended.
    pub sequence: u64,
    /// Young or full.
    pub kind: Kind,
    /// Whether it is a full collection that marked outside its own pauses.
    pub incremental: bool,
    /// Why it ran, or `"unknown"`.
    pub reason: &'static str,
    /// Why this kind of collection was chosen.
    pub collector_reason: Option<&'static str>,
    /// When its first pause began.
    pub start: Duration,
    /// When its last pause ended.
    pub last_pause_end: Duration,
    /// When it was finished: later than the last pause if sweeping went on.
    pub end: Duration,
    /// The system's date and time at `end`.
    pub wall_clock: SystemTime,
    /// How many pauses it took.
    pub pauses: u64,
    /// The sum of its pauses.
    pub pause: Duration,
    /// The longest of its pauses.
    pub longest_pause: Duration,
    /// The last of its pauses.
    pub last_pause: Duration,
    /// The part of `pause` before the world was stopped, if the host reported that.
    pub time_to_safepoint: Option<Duration>,
    /// The CPU time of all the process's threads during its pauses, if the tracer was built with
    /// [`cpu_usage`](crate::TracerBuilder::cpu_usage).
    pub cpu_time: Option<Duration>,
    /// The pages that the process had to read from disk during its pauses, likewise.
    pub major_faults: Option<u64>,
    /// How often the system took a CPU from one of those threads during its pauses, likewise.
    pub preemptions: Option<u64>,
    /// The time in its interval outside every pause.
    pub mutator_time: Duration,
    /// The stalls in its interval: the thread time that mutators spent outside pauses on steps of
    /// the collector's work, or [waiting for memory](crate::Recorder::lap_stalled).
    pub mutator_step_time: Duration,
    /// The longest of those steps and waits, if there were any. Where a timer overlapped a pause,
    /// the steps of its phase that were drained with it count here with their mean length.
    pub longest_mutator_step: Option<Duration>,
    /// The bytes allocated in its interval.
    pub allocated: Allocated,
    /// The heap before its last pause.
    pub before: HeapSize,
    /// The heap once it was finished.
    pub after: HeapSize,
    /// The bytes that survived it, if the host gave them apart from its size after.
    #[doc(hidden)]
    pub live_bytes: Option<u64>,
    /// The size beyond which the heap cannot grow, if the host gave it.
    pub heap_limit_bytes: Option<u64>,
    /// The bytes in the young generation before it.
    pub young_bytes_before: Option<u64>,
    /// The young bytes that moved to the old generation.
    pub promoted_bytes: Option<u64>,
    /// The young bytes that survived and stayed young.
    pub stayed_young_bytes: Option<u64>,
    /// Promoted and stayed-young bytes, in percent of the young bytes before.
    pub survival_percent: Option<f64>,
    /// Marking since the last collection of any kind if this is young, or else since the last full.
    pub marking: Steps,
    /// The marking that is credited to it and to no other collection. For a full collection that
    /// is all of `marking`. For a young one it leaves out what joined a full cycle.
    pub credited_marking: Steps,
    /// For a full collection, the part of `marking.duration` outside its own pauses.
    pub marking_outside_pauses: Duration,
    /// For a full collection, the wall time between the drains that found marking, or the thread
    /// time where that is less. It errs high when other work shares those stretches.
    pub marking_wall_time: Duration,
    /// The steps of each of the host's phases that are credited to it, and `marking`.
    pub phases: PhaseSteps,
    /// The time in its interval inside any pause, its own or not.
    pub paused_in_interval: Duration,
    /// Whether it was read from a short line, which does not say how much of its marking was
    /// outside the pauses. A full collection then has no speed.
    pub(crate) lacks_marking_outside_pauses: bool,
    /// The run id of the line that it was read from, which may have had none. It is `None` for a
    /// record that this process made.
    pub(crate) logged_run: Option<Option<u64>>,
    pub(crate) rates: LoggedRates,
    pub(crate) roles: Roles,
    pub(crate) explanation: Explanation,
}

impl Collection {
    pub(crate) const UNKNOWN_REASON: &str = "unknown";

    /// A record of no tracer, in which every figure is zero or unknown. Fill it in to give
    /// another runtime's collections to a [`Replay`](crate::Replay).
    #[inline]
    pub const fn new(kind: Kind) -> Self {
        Self {
            tracer_id: TracerId(0),
            heap_name: None,
            sequence: 0,
            kind,
            incremental: false,
            reason: Self::UNKNOWN_REASON,
            collector_reason: None,
            start: Duration::ZERO,
            last_pause_end: Duration::ZERO,
            end: Duration::ZERO,
            wall_clock: SystemTime::UNIX_EPOCH,
            pauses: 0,
            pause: Duration::ZERO,
            longest_pause: Duration::ZERO,
            last_pause: Duration::ZERO,
            time_to_safepoint: None,
            cpu_time: None,
            major_faults: None,
            preemptions: None,
            longest_mutator_step: None,
            live_bytes: None,
            heap_limit_bytes: None,
            mutator_time: Duration::ZERO,
            mutator_step_time: Duration::ZERO,
            allocated: Allocated([0; Space::COUNT]),
            before: HeapSize::new(),
            after: HeapSize::new(),
            young_bytes_before: None,
            promoted_bytes: None,
            stayed_young_bytes: None,
            survival_percent: None,
            marking: Steps::NONE,
            credited_marking: Steps::NONE,
            marking_outside_pauses: Duration::ZERO,
            marking_wall_time: Duration::ZERO,
            phases: PhaseSteps::empty(),
            paused_in_interval: Duration::ZERO,
            lacks_marking_outside_pauses: false,
            logged_run: None,
            rates: LoggedRates {
                history: DEFAULT_HISTORY,
                young_speed: None,
                marking_speed: None,
                young_allocation: None,
            },
            roles: Roles::empty(),
            explanation: Explanation::usual(kind, Nanos::ZERO),
        }
    }

    /// Makes this a [`new`](Self::new) record of one pause, which ended at `end`.
    #[inline]
    pub fn reset_to_one_pause(&mut self, kind: Kind, end: Duration, pause: Duration) {
        *self = Self::new(kind);
        (self.start, self.last_pause_end, self.end) = (end.saturating_sub(pause), end, end);
        (self.pauses, self.pause, self.longest_pause, self.last_pause) = (1, pause, pause, pause);
    }

    /// Whether its longest pause was slow for its kind, and why. A record that was read from a log
    /// gets its verdict from a [`Replay`](crate::Replay).
    pub fn explanation(&self) -> &Explanation {
        &self.explanation
    }

    /// The young bytes that survived, if the host gave either part.
    pub(crate) fn survivor_bytes(&self) -> Option<u64> {
        let parts = [self.promoted_bytes, self.stayed_young_bytes];
        parts.into_iter().flatten().reduce(u64::saturating_add)
    }
}

/// `part` in percent of `young_bytes`, if both are known and there were young bytes.
pub(crate) fn survival_percent(part: Option<u64>, young_bytes: Option<u64>) -> Option<f64> {
    Some(100.0 * part? as f64 / young_bytes.filter(|&bytes| bytes > 0)? as f64)
}

/// How many entries each estimator's ring holds, unless the host says otherwise.
pub(crate) const DEFAULT_HISTORY: usize = 10;
pub(crate) const LONGEST_HISTORY: usize = 10_000;

/// The estimates that a collection's log line prints, as they stood once it was finished.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LoggedRates {
    /// The length of the rings behind them, which a replay needs.
    pub history: usize,
    pub young_speed: Option<Rate>,
    pub marking_speed: Option<Rate>,
    pub young_allocation: Option<Rate>,
}
