//! What every log form yields. Nothing after this point knows which form a line had.

use crate::dates::Date;
use gc_tracer::log::LineError;
use gc_tracer::{Allocated, Collection, Kind};
use std::fmt;
use std::time::Duration;

/// The place of a heap among those of the log, in the order of their first lines.
pub(crate) type HeapId = usize;

pub(crate) enum Event<'a> {
    Collection(Finished<'a>),
    /// A line that this heap has had before, as when two files overlap.
    Repeat(HeapId),
    /// A message that the process ran out of memory, after this heap's latest line.
    OutOfMemory(HeapId, OutOfMemory),
    /// The libgc adapter's sentence on a pause that has not ended, after this heap's latest line.
    Hang(HeapId, &'a str),
}

/// What a message about a lack of memory says. A later kind says more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum OutOfMemory {
    /// Some line has the words, which the program may have printed for any reason.
    Mentioned,
    /// It is the runtime's own message.
    Reported,
    /// It is V8's message that one object would have been larger than any may be.
    ObjectTooLarge,
}

/// V8's reason for choosing a full collection when its heap is near the limit.
pub(super) const NEAR_LIMIT: &str = "scavenge might not succeed";

/// What set a collection off, as far as that matters to the findings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trigger {
    Ordinary,
    /// The program asked for it, so it is no sign of a full heap.
    Requested,
    /// Memory outside the heap started it, or the line does not say what did and the heap had not grown.
    Outside,
    /// Marking had finished before the heap was full, so no allocation was waiting for it.
    InTime,
    /// The heap was so near its limit that a young collection might have found no room.
    NearLimit,
    /// An allocation had failed even after a collection.
    LastResort,
}

impl Trigger {
    /// Goes by V8's words for the reasons. Any host can use them too.
    pub(super) fn of(record: &Collection) -> Self {
        match record.reason {
            _ if record.kind != Kind::Full => Self::Ordinary,
            "last resort" | "last resort gc" => Self::LastResort,
            "requested"
            | "testing"
            | "low memory notification"
            | "heap profiler"
            | "Isolate::RequestGarbageCollection" => Self::Requested,
            "external memory pressure" => Self::Outside,
            _ if record.collector_reason == Some(NEAR_LIMIT) => Self::NearLimit,
            reason if reason.starts_with("finalize incremental marking") => Self::InTime,
            _ => Self::Ordinary,
        }
    }
}

/// One whole collection.
pub(crate) struct Finished<'a> {
    pub heap: HeapId,
    /// It holds only figures that the estimators may trust. The others are unknown or zero.
    pub record: &'a mut Collection,
    pub extras: Extras,
    /// Timed parts of the work, with their names. They can nest, and have no count of steps.
    pub scopes: &'a [(&'static str, Duration)],
}

/// What a line says that its record does not hold.
#[derive(Clone, Copy)]
pub(crate) struct Extras {
    /// Whether the record's mutator time and allocated bytes are known.
    pub has_interval: bool,
    /// The earliest time in the heap's life that the line tells of.
    pub covers_from: Duration,
    /// The time in marking steps that the line prints.
    pub marking_time: Duration,
    /// Whether the line is earlier than the heap's previous one, and nothing explains that.
    pub goes_back: bool,
    pub trigger: Trigger,
    /// Whether V8 was trying to give memory back, and so compacted more than usual.
    pub reduces_memory: bool,
    /// The part of the pause that went to the callbacks of V8's embedder.
    pub embedder_time: Duration,
    /// What survived the collection before, if that one's line could not say.
    pub previous_live_bytes: Option<u64>,
}

impl Extras {
    /// If the record's interval is not known, or not to be trusted, this also takes it off the
    /// record, so that the estimators do not learn from it.
    pub(super) fn of(record: &mut Collection, has_interval: bool) -> Self {
        let interval = record.mutator_time.saturating_add(record.paused_in_interval);
        if !has_interval {
            record.allocated = Allocated::default();
            (record.mutator_time, record.paused_in_interval) = (Duration::ZERO, Duration::ZERO);
        }
        Self {
            has_interval,
            covers_from: record.last_pause_end.saturating_sub(interval).min(record.start),
            marking_time: record.marking.duration,
            goes_back: false,
            trigger: Trigger::of(record),
            reduces_memory: false,
            embedder_time: Duration::ZERO,
            previous_live_bytes: None,
        }
    }
}

/// What a form says about a heap when its first line comes.
#[derive(Clone, Default)]
pub(crate) struct HeapLabel {
    /// The process and the heap, as in the line's brackets, and `run 2` and so on for later ones.
    pub name: String,
    pub form: Form,
    /// The date at which its age was zero, if the log has dates.
    pub born: Option<Date>,
}

/// What holds for every heap of one form.
#[derive(Clone, Copy, Default)]
pub(crate) struct Form {
    pub name: &'static str,
    /// Whether the runtime ends the process once a few collections in a row have freed little.
    pub gives_up_early: bool,
    /// Whether the intervals cover all of the heap's time, abandoned pauses included.
    pub has_whole_intervals: bool,
}

/// Why a GC line was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Damage {
    Line(LineError),
    Interleaved,
}

impl Damage {
    pub(super) const CUT: Self = Self::Line(LineError::Cut);
    pub(super) const GARBLED: Self = Self::Line(LineError::Garbled);
}

impl From<LineError> for Damage {
    fn from(error: LineError) -> Self {
        Self::Line(error)
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(error) => error.fmt(f),
            Self::Interleaved => f.write_str("two threads wrote at once"),
        }
    }
}

pub(crate) type Parsed<T> = Result<T, Damage>;
