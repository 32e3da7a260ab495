//! Wall-clock times: those in our own lines, and those that a logger puts around any line.

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use regex::bytes::Regex;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

/// ISO 8601, with a `T` or a space in the middle, and with or without an offset from UTC.
static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d([.,]\d{1,9})?)?(Z|[+-]\d\d:?\d\d)?")
        .expect("the pattern is valid")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Date {
    /// In UTC if the log names a time zone, and otherwise as the log has it.
    pub time: DateTime,
    pub is_utc: bool,
}

impl Date {
    /// The first date in a line.
    pub(crate) fn find(line: &[u8]) -> Option<Self> {
        Self::parse(str::from_utf8(PATTERN.find(line)?.as_bytes()).ok()?)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        match text.parse() {
            Ok(timestamp) => Some(Self::in_utc(timestamp)),
            Err(_) => Some(Self { time: text.parse().ok()?, is_utc: false }),
        }
    }

    pub(crate) fn of(time: SystemTime) -> Option<Self> {
        time.try_into().ok().map(Self::in_utc)
    }

    fn in_utc(timestamp: Timestamp) -> Self {
        Self { time: TimeZone::UTC.to_datetime(timestamp), is_utc: true }
    }

    pub(crate) fn later_by(self, duration: Duration) -> Self {
        Self { time: self.time.saturating_add(duration), ..self }
    }

    pub(crate) fn earlier_by(self, duration: Duration) -> Self {
        Self { time: self.time.saturating_sub(duration), ..self }
    }

    /// Zero if `earlier` is in fact later.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        self.time.duration_since(earlier.time).try_into().unwrap_or_default()
    }

    /// What to print after the time.
    pub(crate) fn zone(self) -> &'static str {
        if self.is_utc { " UTC" } else { "" }
    }
}
