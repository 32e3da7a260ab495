//! Finds the GC lines in a saved log, and gives each to the module of its form.
//!
//! Every form starts with the same prefix, whose brackets hold the line's *source*: its process
//! and its heap. Each form's module reads the rest, decides which heap the line belongs to and
//! what its interval was, and yields an [`Event`].

mod crash;
mod event;
mod fields;
mod forms;
mod node_pairs;
mod node_short;
mod our_name_value;
mod our_short;
mod prefix;
mod replicas;
mod sources;
mod survey;
mod wrapping;

pub(crate) use event::{Certainty, Event, Extras, Finished, HeapLabel, Parsed, Trigger};
pub(crate) use survey::{Stretch, Survey};

use crate::dates::Date;
use anyhow::Result;
use crash::{CrashReports, Message, REPEAT_SKEW, Repeat};
use event::Damage;
use foldhash::{HashMap, HashSet};
use forms::{Forms, GcLine};
use gc_tracer::Kind;
use prefix::{Prefix, Prefixes};
use sources::Directory;
use std::hash::BuildHasher;
use std::time::Duration;

/// What a heap is called whose lines have no source, as in a crash report of Node 6.
const NO_SOURCE: &str = "unknown";

/// Takes each event, or the reason why a GC line was left out, with all the heaps so far.
pub(crate) trait EventSink: FnMut(Parsed<Event<'_>>, &[HeapLabel]) -> Result<()> {}

impl<F: FnMut(Parsed<Event<'_>>, &[HeapLabel]) -> Result<()>> EventSink for F {}

/// What was odd about one file.
#[derive(Default)]
pub(crate) struct FileNotes {
    /// Lines that an earlier file had too.
    pub repeated_lines: u64,
    /// Lines of crash reports, which give no event until the log ends.
    pub crash_lines: u64,
    /// Lines that began a new heap under a known source.
    pub backward_steps: u64,
}

pub(crate) struct LogReader {
    prefixes: Prefixes,
    forms: Forms,
    directory: Directory,
    crashes: CrashReports,
    /// The lines of crash reports that the log itself has not shown so far, each with its
    /// wrapper's date.
    held: Vec<(Repeat, Option<Date>)>,
    /// The date on the heading of the latest crash report.
    crash_date: Option<Date>,
    /// The heap of the latest full collection. A crash that names no heap is taken to be its.
    latest_full: Option<event::HeapId>,
    /// Where files overlap, a hash of each line, with the number of the first file that had it.
    seen: Option<HashMap<u64, usize>>,
    files_ended: usize,
    notes: FileNotes,
}

impl LogReader {
    /// With `has_overlap`, it skips each line that an earlier file has had.
    pub(crate) fn new(has_overlap: bool) -> Self {
        Self {
            prefixes: Prefixes::new(),
            forms: Forms::new(),
            directory: Directory::default(),
            crashes: CrashReports::new(),
            held: Vec::new(),
            crash_date: None,
            latest_full: None,
            seen: has_overlap.then(HashMap::default),
            files_ended: 0,
            notes: FileNotes::default(),
        }
    }

    /// Reads one line of a file. It can hold several GC lines, if a line break was lost.
    pub(crate) fn read(&mut self, line: &[u8], sink: &mut impl EventSink) -> Result<()> {
        wrapping::unwrap(line, &mut |plain| self.read_plain(plain, line, sink))
    }

    pub(crate) fn end_file(&mut self) -> FileNotes {
        self.files_ended += 1;
        std::mem::take(&mut self.notes)
    }

    /// Yields what had to wait for the end of the log: the lines that only a crash report has.
    pub(crate) fn finish(&mut self, sink: &mut impl EventSink) -> Result<()> {
        self.close_crash_report(sink)?;
        let mut held = std::mem::take(&mut self.held);
        // A report can come before the lines that it repeats, so the death is told again.
        let dead: HashSet<_> = held.iter().map(|(repeat, _)| repeat.source.clone()).collect();
        held.retain(|(repeat, _)| !self.has_passed(repeat));
        for (Repeat { source, time, body, is_ended }, date) in &held {
            let line = GcLine { text: "", source, time: *time, body, is_ended: *is_ended };
            self.read_gc_line(&line, || *date, sink)?;
        }
        for source in &dead {
            if let Some(heap) = self.directory.latest_of(source) {
                sink(Ok(Event::Death(heap, Certainty::Reported)), &self.directory.labels)?;
            }
        }
        Ok(())
    }

    /// `wrapped` is the line as the file has it, and `line` is what it holds.
    fn read_plain(&mut self, line: &[u8], wrapped: &[u8], sink: &mut impl EventSink) -> Result<()> {
        if self.crashes.is_open() && self.crashes.ends_before(line) {
            self.close_crash_report(sink)?;
        }
        let mut next = self.prefixes.find(line);
        // A crash report that was pasted as one line has its heading in front of a GC line.
        let other_text = next.as_ref().map_or(line, |prefix| prefix.before);
        if !other_text.is_empty() {
            self.read_message(other_text, wrapped, sink)?;
        }
        if next.is_none() {
            next = self.prefixes.find_bare(line).filter(|prefix| {
                self.crashes.is_open() || node_short::is_bare_by_design(prefix.after)
            });
        }
        if next.is_none() && !self.crashes.is_open() && self.is_remnant(line) {
            return sink(Err(Damage::CUT), &self.directory.labels);
        }
        let mut follows_lone_prefix = false;
        while let Some(prefix) = next {
            next = self.prefixes.find(prefix.after);
            let body = next.as_ref().map_or(prefix.after, |next| next.before);
            let (is_ended, body) =
                (matches!(body.last(), Some(b'\n' | b'\r')), body.trim_ascii_end());
            // V8 prints the prefix and the rest apart, so this could be either thread's rest.
            if std::mem::replace(&mut follows_lone_prefix, body.is_empty()) {
                sink(Err(Damage::Interleaved), &self.directory.labels)?;
            } else if !body.is_empty() || next.is_none() {
                self.read_body(&prefix, body, is_ended, wrapped, sink)?;
            }
        }
        Ok(())
    }

    fn read_body(
        &mut self,
        prefix: &Prefix<'_>,
        body: &[u8],
        is_ended: bool,
        wrapped: &[u8],
        sink: &mut impl EventSink,
    ) -> Result<()> {
        let line = match self.forms.gc_line(prefix, body, is_ended) {
            Some(Ok(line)) => line,
            Some(Err(damage)) if !self.crashes.is_open() => {
                return sink(Err(damage), &self.directory.labels);
            }
            _ => return Ok(()),
        };
        if self.crashes.takes_lines_of(line.source) && node_short::is_repeatable(line.body) {
            self.notes.crash_lines += 1;
            let is_ended = is_ended && !node_short::fills_crash_buffer(line.text);
            let (source, body) = (line.source.to_owned(), line.body.to_owned());
            self.crashes.add(Repeat { source, time: line.time, body, is_ended });
            return Ok(());
        }
        if let Some(seen) = &mut self.seen {
            let hash = seen.hasher().hash_one(line.text);
            if *seen.entry(hash).or_insert(self.files_ended) < self.files_ended {
                self.notes.repeated_lines += 1;
                return Ok(());
            }
        }
        let source = if line.source.is_empty() { NO_SOURCE } else { line.source };
        self.read_gc_line(&GcLine { source, ..line }, || Date::find(wrapped), sink)
    }

    /// `date` gives the date that a logger has put around the line.
    fn read_gc_line(
        &mut self,
        line: &GcLine<'_>,
        date: impl FnOnce() -> Option<Date>,
        sink: &mut impl EventSink,
    ) -> Result<()> {
        let heaps_before = self.directory.labels.len();
        let parsed = self.forms.read(line, &mut self.directory);
        if let Ok(Event::Collection(Finished { heap, record, .. })) = &parsed {
            self.directory.latest_times[*heap] = line.time;
            if record.kind == Kind::Full {
                self.latest_full = Some(*heap);
            }
            if *heap == heaps_before {
                let label = &mut self.directory.labels[*heap];
                label.born = label.born.or_else(|| Some(date()?.earlier_by(line.time)));
                self.notes.backward_steps += u64::from(label.name != line.source);
            }
        }
        sink(parsed, &self.directory.labels)
    }

    fn read_message(
        &mut self,
        text: &[u8],
        wrapped: &[u8],
        sink: &mut impl EventSink,
    ) -> Result<()> {
        match self.crashes.message_in(text) {
            None => {}
            Some(Message::Heading) => {
                self.close_crash_report(sink)?;
                self.crashes.open();
                self.crash_date = Date::find(wrapped);
            }
            Some(Message::Death(_)) if self.crashes.is_open() => self.close_crash_report(sink)?,
            Some(Message::Death(certainty)) => {
                if let Some(heap) = self.latest_full {
                    sink(Ok(Event::Death(heap, certainty)), &self.directory.labels)?;
                }
            }
        }
        Ok(())
    }

    /// Says whose death the open crash report tells of, and holds back its lines.
    fn close_crash_report(&mut self, sink: &mut impl EventSink) -> Result<()> {
        if !self.crashes.is_open() {
            return Ok(());
        }
        let mut repeats = self.crashes.close();
        let named = repeats.iter().map(|repeat| &repeat.source).rfind(|source| !source.is_empty());
        let heap = named.map_or(self.latest_full, |source| self.directory.latest_of(source));
        let source = named.cloned().unwrap_or_else(|| {
            heap.map_or(NO_SOURCE, |heap| self.directory.source_of(heap)).to_owned()
        });
        // The messages that follow the report are about the same death.
        self.latest_full = heap;
        if let Some(heap) = heap {
            sink(Ok(Event::Death(heap, Certainty::Reported)), &self.directory.labels)?;
        }
        for repeat in repeats.iter_mut().filter(|repeat| repeat.source.is_empty()) {
            repeat.source.clone_from(&source);
        }
        // The heading was printed just after the last of the lines.
        let last_time = repeats.last().map_or(Duration::ZERO, |repeat| repeat.time);
        repeats.retain(|repeat| !self.has_passed(repeat));
        self.held.extend(repeats.into_iter().map(|repeat| {
            let before_crash = last_time.saturating_sub(repeat.time);
            (repeat, self.crash_date.map(|date| date.earlier_by(before_crash)))
        }));
        Ok(())
    }

    /// Whether the log's own lines have reached the time of a crash report's line.
    fn has_passed(&self, repeat: &Repeat) -> bool {
        let heap = self.directory.latest_of(&repeat.source);
        heap.is_some_and(|heap| repeat.time <= self.directory.latest_times[heap] + REPEAT_SKEW)
    }

    /// Whether a line with no whole prefix is what is left of a GC line.
    fn is_remnant(&self, line: &[u8]) -> bool {
        let stops_in_prefix = || {
            let rest =
                String::from_utf8_lossy(line.rsplit(|&byte| byte == b'[').next().unwrap_or(line));
            let start = rest.split(' ').next().unwrap_or("");
            let starts_like = |source: &str| format!("{source}]").starts_with(start);
            line.contains(&b'[') && rest.contains(':') && self.directory.sources().any(starts_like)
        };
        self.forms.has_mark(line) || !line.ends_with(b"\n") && stops_in_prefix()
    }
}
