//! Finds the GC lines in a log's text, and gives each to the module of its form.

use super::crash::{CrashReports, Repeat};
use super::event::{Damage, Event, Finished, HeapLabel, Parsed};
use super::forms::Forms;
use super::overlap::Overlap;
use super::prefix::{GcLine, Prefix, Prefixes};
use super::sources::{Directory, NO_SOURCE};
use super::{node_short, wrapping};
use crate::dates::Date;
use anyhow::Result;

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
    /// It is kept only where files overlap.
    overlap: Option<Overlap>,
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
            overlap: has_overlap.then(Overlap::default),
            notes: FileNotes::default(),
        }
    }

    /// Reads one line of a file. It can hold several GC lines, if a line break was lost.
    pub(crate) fn read(&mut self, line: &[u8], sink: &mut impl EventSink) -> Result<()> {
        wrapping::unwrap(line, &mut |plain| self.read_plain(plain, line, sink))
    }

    pub(crate) fn end_file(&mut self) -> FileNotes {
        self.overlap.iter_mut().for_each(Overlap::end_file);
        std::mem::take(&mut self.notes)
    }

    /// Yields what had to wait for the end of the log: the lines that only a crash report has.
    pub(crate) fn finish(&mut self, sink: &mut impl EventSink) -> Result<()> {
        let died = self.crashes.close(&self.directory);
        self.tell(died, sink)?;
        let (unseen, dead) = self.crashes.take_held(&self.directory);
        for (Repeat { source, time, body, is_ended }, date) in &unseen {
            let line = GcLine { text: "", source, time: *time, body, is_ended: *is_ended };
            self.read_gc_line(&line, || *date, sink)?;
        }
        // A report can come before the lines that it repeats, so the death is told again.
        dead.iter().try_for_each(|(source, &message)| {
            self.tell(
                self.directory.latest_of(source).map(|heap| Event::OutOfMemory(heap, message)),
                sink,
            )
        })
    }

    fn tell(&self, news: Option<Event<'_>>, sink: &mut impl EventSink) -> Result<()> {
        news.map_or(Ok(()), |event| sink(Ok(event), &self.directory.labels))
    }

    /// `wrapped` is the line as the file has it, and `line` is what it holds.
    fn read_plain(&mut self, line: &[u8], wrapped: &[u8], sink: &mut impl EventSink) -> Result<()> {
        if self.crashes.is_open() && self.crashes.ends_before(line) {
            let died = self.crashes.close(&self.directory);
            self.tell(died, sink)?;
        }
        let mut next = self.prefixes.find(line);
        // A crash report that was pasted as one line has its heading in front of a GC line.
        self.read_messages(next.as_ref().map_or(line, |prefix| prefix.before), wrapped, sink)?;
        if next.is_none() {
            next = self.prefixes.find_bare(line).filter(|prefix| {
                self.crashes.is_open() || node_short::is_bare_by_design(prefix.after)
            });
        }
        if next.is_none() && !self.crashes.is_open() && self.is_remnant(line) {
            return sink(Err(Damage::CUT), &self.directory.labels);
        }
        let (mut follows_lone_prefix, mut has_lost_breaks) = (false, false);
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
            // Where line breaks were lost, a message can follow a GC line.
            has_lost_breaks |= next.is_some();
            if has_lost_breaks || self.crashes.is_open() {
                self.read_messages(body, wrapped, sink)?;
            }
        }
        Ok(())
    }

    fn read_messages(
        &mut self,
        mut text: &[u8],
        wrapped: &[u8],
        sink: &mut impl EventSink,
    ) -> Result<()> {
        while !text.is_empty() {
            let news = self.crashes.take_message(&mut text, wrapped, &self.directory);
            self.tell(news, sink)?;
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
        if self.overlap.as_mut().is_some_and(|overlap| overlap.is_repeat(line.text)) {
            self.notes.repeated_lines += 1;
            return Ok(());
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
            self.crashes.note_collection(*heap, record.kind);
            if *heap == heaps_before {
                let label = &mut self.directory.labels[*heap];
                label.born = label.born.or_else(|| Some(date()?.earlier_by(line.time)));
                self.notes.backward_steps += u64::from(label.name != line.source);
            }
        }
        sink(parsed, &self.directory.labels)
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
