//! What a process prints when it runs out of memory.
//!
//! Node's *crash report* starts with a heading, and repeats the latest few GC lines from a small
//! buffer, which cuts them. It goes to standard error, so a log may have the repeats, the
//! originals, or both in either order. The repeats are therefore held back until the log ends,
//! and only those count that are later than their heap's last line.

use super::event::Certainty;
use aho_corasick::AhoCorasick;
use std::time::Duration;

/// The most lines of the log that the repeats take up, with the blank ones around them.
const REPORT_LINES: usize = 12;
/// V8 reads the clock anew for the copy of a line that it keeps.
pub(super) const REPEAT_SKEW: Duration = Duration::from_millis(1);

/// The first is the report's heading. The last is any runtime's, and any program's own output too.
const MESSAGES: [&str; 8] = [
    "<--- Last few GCs --->",
    "JavaScript heap out of memory",
    "Allocation failed - process out of memory",
    "Fatal JavaScript out of memory",
    "JS heap out of memory",
    "FATAL ERROR: Reached heap limit",
    "FATAL ERROR: Ineffective mark-compacts",
    "out of memory",
];

/// A line of a crash report.
pub(super) struct Repeat {
    /// Empty if the line has none, as in Node 6, until a neighbour gives it one.
    pub source: String,
    pub time: Duration,
    pub body: String,
    pub is_ended: bool,
}

pub(super) struct CrashReports {
    messages: AhoCorasick,
    /// How many more lines of the log may belong to the open report.
    lines_left: usize,
    /// The lines of the open report.
    open: Vec<Repeat>,
}

impl CrashReports {
    pub(super) fn new() -> Self {
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).match_kind(aho_corasick::MatchKind::LeftmostFirst);
        let messages = builder.build(MESSAGES).expect("a few short patterns");
        Self { messages, lines_left: 0, open: Vec::new() }
    }

    pub(super) fn is_open(&self) -> bool {
        self.lines_left > 0
    }

    /// Looks for news of a crash in text that is no GC line.
    pub(super) fn message_in(&self, line: &[u8]) -> Option<Message> {
        Some(match self.messages.find(line)?.pattern().as_usize() {
            0 => Message::Heading,
            place if place + 1 == MESSAGES.len() => Message::Death(Certainty::Mentioned),
            _ => Message::Death(Certainty::Reported),
        })
    }

    pub(super) fn open(&mut self) {
        self.lines_left = REPORT_LINES;
    }

    /// Whether a line of this source can be part of an open report. Other processes may be
    /// writing to the same log.
    pub(super) fn takes_lines_of(&self, source: &str) -> bool {
        let is_other = |repeat: &Repeat| !repeat.source.is_empty() && repeat.source != source;
        self.is_open() && (source.is_empty() || !self.open.iter().any(is_other))
    }

    pub(super) fn add(&mut self, repeat: Repeat) {
        self.open.push(repeat);
    }

    /// Counts a line of the log, and returns whether the open report must now be closed.
    pub(super) fn ends_before(&mut self, line: &[u8]) -> bool {
        let is_last = self.lines_left == 1;
        self.lines_left = self.lines_left.saturating_sub(1).max(1);
        let is_past_repeats = !self.open.is_empty() && line.trim_ascii().is_empty();
        is_last || is_past_repeats || memchr::memmem::find(line, b"<--- JS stacktrace").is_some()
    }

    pub(super) fn close(&mut self) -> Vec<Repeat> {
        self.lines_left = 0;
        std::mem::take(&mut self.open)
    }
}

pub(super) enum Message {
    Heading,
    Death(Certainty),
}
