//! What a process prints when it runs out of memory, or hangs.
//!
//! Node's *crash report* starts with a heading, and repeats the latest few GC lines from a small
//! buffer, which cuts them. It goes to standard error, so a log may have the repeats, the
//! originals, or both in either order. The repeats are therefore held back until the log ends,
//! and only those count that are later than their heap's last line.

use super::event::{Event, HeapId, OutOfMemory};
use super::sources::{Directory, NO_SOURCE};
use crate::dates::Date;
use aho_corasick::AhoCorasick;
use foldhash::HashMap;
use gc_tracer::Kind;
use std::time::Duration;

/// The most lines of the log that the repeats take up, with the blank ones around them.
const REPORT_LINES: usize = 12;
/// V8 reads the clock anew for the copy of a line that it keeps.
const REPEAT_SKEW: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
enum Message {
    Heading,
    Says(OutOfMemory),
    /// The libgc adapter's line on a pause that waits for a thread. libgc aborts soon after.
    Hang,
}

/// Of two that start at one place in a line, the first here counts.
const MESSAGES: [(&str, Message); 14] = {
    use {Message::*, OutOfMemory::*};
    [
        ("<--- Last few GCs --->", Heading),
        ("invalid table size Allocation failed", Says(ObjectTooLarge)),
        ("invalid array length Allocation failed", Says(ObjectTooLarge)),
        ("Fatal JavaScript invalid ", Says(ObjectTooLarge)),
        ("Fatal JavaScript out of memory: invalid ", Says(ObjectTooLarge)),
        ("JavaScript heap out of memory", Says(Reported)),
        ("Allocation failed - process out of memory", Says(Reported)),
        ("Fatal JavaScript out of memory", Says(Reported)),
        ("JS heap out of memory", Says(Reported)),
        ("FATAL ERROR: Reached heap limit", Says(Reported)),
        ("FATAL ERROR: Ineffective mark-compacts", Says(Reported)),
        ("GC Warning: Out of Memory!", Says(Reported)),
        ("gc-tracer: A pause has been open", Hang),
        ("out of memory", Says(Mentioned)),
    ]
};

/// A line of a crash report.
pub(super) struct Repeat {
    /// Empty if the line has none, as in Node 6, until a neighbour gives it one.
    pub source: String,
    pub time: Duration,
    pub body: String,
    pub is_ended: bool,
}

impl Repeat {
    /// Whether the log's own lines have reached its time.
    fn is_passed(&self, directory: &Directory) -> bool {
        let heap = directory.latest_of(&self.source);
        heap.is_some_and(|heap| self.time <= directory.latest_times[heap] + REPEAT_SKEW)
    }
}

/// A line of a report, and the date that a logger has put around it.
type Dated = (Repeat, Option<Date>);

pub(super) struct CrashReports {
    messages: AhoCorasick,
    /// How many more lines of the log may belong to the open report.
    lines_left: usize,
    /// The lines of the open report.
    open: Vec<Repeat>,
    /// The date on the latest report's heading.
    date: Option<Date>,
    /// The lines of closed reports that the log itself has not shown so far.
    held: Vec<Dated>,
    /// The sources of those lines, each with what was said of its death.
    dead: HashMap<String, OutOfMemory>,
    /// The source of the latest report.
    latest_source: String,
    /// A message that names no heap is taken to be about this one: that of the latest full
    /// collection, or the first if there has been none.
    suspect: Option<HeapId>,
}

impl CrashReports {
    pub(super) fn new() -> Self {
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).match_kind(aho_corasick::MatchKind::LeftmostFirst);
        let messages = builder.build(MESSAGES.map(|(text, _)| text)).expect("a few short patterns");
        let (open, date, held, dead, latest_source, suspect) = Default::default();
        Self { messages, lines_left: 0, open, date, held, dead, latest_source, suspect }
    }

    pub(super) fn is_open(&self) -> bool {
        self.lines_left > 0
    }

    #[inline]
    pub(super) fn note_collection(&mut self, heap: HeapId, kind: Kind) {
        if kind == Kind::Full || self.suspect.is_none() {
            self.suspect = Some(heap);
        }
    }

    /// Takes the next message off the front of `text`, which is no GC line, and all of it if there
    /// is none. `wrapped` is the line as the file has it.
    pub(super) fn take_message<'a>(
        &mut self,
        text: &mut &'a [u8],
        wrapped: &[u8],
        directory: &Directory,
    ) -> Option<Event<'a>> {
        let whole = std::mem::take(text);
        let found = self.messages.find(whole)?;
        *text = &whole[found.end()..];
        let closed = self.close(directory);
        let message = match MESSAGES[found.pattern()].1 {
            Message::Heading => {
                (self.lines_left, self.date) = (REPORT_LINES, Date::find(wrapped));
                return closed;
            }
            Message::Hang => {
                let line = whole[found.start()..].utf8_chunks().next()?.valid();
                return Some(Event::Hang(self.suspect?, line.split_once(' ')?.1.trim_end()));
            }
            Message::Says(message) if closed.is_some() => message.max(OutOfMemory::Reported),
            Message::Says(message) => message,
        };
        if let Some(earlier) = self.dead.get_mut(&self.latest_source) {
            *earlier = message.max(*earlier);
        }
        Some(Event::OutOfMemory(self.suspect?, message))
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

    /// Says whose death the open report tells of, if one is open, and holds back its lines.
    pub(super) fn close(&mut self, directory: &Directory) -> Option<Event<'static>> {
        if std::mem::take(&mut self.lines_left) == 0 {
            return None;
        }
        let repeats = std::mem::take(&mut self.open);
        let named = repeats.iter().map(|repeat| &repeat.source).rfind(|source| !source.is_empty());
        // The messages that follow the report are about the same death.
        self.suspect = named.map_or(self.suspect, |source| directory.latest_of(source));
        self.latest_source = named.cloned().unwrap_or_else(|| {
            self.suspect.map_or(NO_SOURCE, |heap| directory.source_of(heap)).to_owned()
        });
        // The heading was printed just after the last of the lines.
        let last_time = repeats.last().map_or(Duration::ZERO, |repeat| repeat.time);
        for mut repeat in repeats {
            repeat.source.clone_from(&self.latest_source);
            if !repeat.is_passed(directory) {
                let date =
                    self.date.map(|date| date.earlier_by(last_time.saturating_sub(repeat.time)));
                self.dead.insert(repeat.source.clone(), OutOfMemory::Reported);
                self.held.push((repeat, date));
            }
        }
        Some(Event::OutOfMemory(self.suspect?, OutOfMemory::Reported))
    }

    /// At the end of the log: the lines that only a report has, and the sources whose reports had
    /// lines to hold back.
    pub(super) fn take_held(
        &mut self,
        directory: &Directory,
    ) -> (Vec<Dated>, HashMap<String, OutOfMemory>) {
        self.held.retain(|(repeat, _)| !repeat.is_passed(directory));
        (std::mem::take(&mut self.held), std::mem::take(&mut self.dead))
    }
}
