//! What every log form yields. Nothing after this point knows which form a line had.

use gc_tracer::Collection;
use gc_tracer::log::LineError;
use std::fmt;
use std::time::Duration;

/// The place of a heap among those of the log, in the order of their first lines.
pub(crate) type HeapId = usize;

pub(crate) enum Event<'a> {
    Collection(Finished<'a>),
    /// A line that this heap has had before, as when two files overlap.
    Repeat(HeapId),
}

/// One whole collection.
pub(crate) struct Finished<'a> {
    pub heap: HeapId,
    /// It holds only figures that the estimators may trust. The others are unknown or zero.
    pub record: &'a mut Collection,
    pub extras: Extras,
    /// Timed parts of the work that are not among the record's phases, with their names.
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
}

impl Extras {
    pub(super) fn of(record: &Collection, has_interval: bool) -> Self {
        let interval = record.mutator_time.saturating_add(record.paused_in_interval);
        Self {
            has_interval,
            covers_from: record.last_pause_end.saturating_sub(interval).min(record.start),
            marking_time: record.marking.duration,
            goes_back: false,
        }
    }
}

/// What a form says about a heap when its first line comes.
pub(crate) struct HeapLabel {
    /// The process and the heap, as in the line's brackets, and `run 2` and so on for later ones.
    pub name: String,
    pub format: &'static str,
    /// Whether the intervals cover all of the heap's time, abandoned pauses included.
    pub has_whole_intervals: bool,
}

/// Why a GC line was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Damage {
    Line(LineError),
    Interleaved,
    TooManyKeys,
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
            Self::TooManyKeys => {
                write!(f, "the log has over {} different keys", super::fields::MOST_KEYS)
            }
        }
    }
}

pub(crate) type Parsed<T> = Result<T, Damage>;
