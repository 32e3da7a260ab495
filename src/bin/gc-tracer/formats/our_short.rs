//! Our short line. The library reads it, and its interval is the growth since the line before.

use super::event::{Damage, Event, Extras, Finished, Form, Parsed};
use super::prefix::GcLine;
use super::sources::{Directory, Newest, Previous};
use gc_tracer::log::LineReader;
use std::borrow::Cow;
use std::time::Duration;

const FORM: Form =
    Form { name: "gc-tracer short", gives_up_early: false, has_whole_intervals: false };
/// Two threads that print one heap's lines do not swap them by more than this.
const LONGEST_SWAP: Duration = Duration::from_millis(100);

/// Node's lines start as ours do, but their pause is followed by a slash and a second time.
pub(super) fn wrote(body: &str) -> bool {
    let Some(slash) = memchr::memchr(b'/', body.as_bytes()) else { return true };
    !body[..slash].strip_suffix(' ').is_some_and(|before| {
        before.ends_with(|last: char| last.is_ascii_digit())
            && memchr::memchr(b'[', before.as_bytes()).is_none()
    })
}

/// The line without whatever follows its end. If it was cut after its pause, it gets a new end.
fn mended(line: &str) -> Option<Cow<'_, str>> {
    if line.ends_with("].") {
        return Some(line.into());
    }
    if let Some(end) = line.rfind("].") {
        return Some(line[..end + "].".len()].into());
    }
    let sizes_end = line.find(" MB, ")?;
    let pause_end = sizes_end + line[sizes_end..].find(" ms")? + " ms".len();
    let steps = line[pause_end..].strip_prefix(" (+ ").and_then(|steps| steps.find(')'));
    let end = steps.map_or(pause_end, |length| pause_end + " (+ )".len() + length);
    Some(format!("{} [unknown].", &line[..end]).into())
}

#[derive(Default)]
struct Progress {
    previous: Previous,
    /// The highest time on any of the heap's lines.
    latest_end: Duration,
}

pub(super) struct OurShort {
    reader: LineReader,
    heaps: Newest<Progress>,
}

impl OurShort {
    pub(super) fn new() -> Self {
        Self { reader: LineReader::new(), heaps: Newest::new(FORM) }
    }

    pub(super) fn read(
        &mut self,
        line: &GcLine<'_>,
        directory: &mut Directory,
    ) -> Parsed<Event<'_>> {
        let text = mended(line.text).ok_or(Damage::GARBLED)?;
        let record = self.reader.read(&text)?.ok_or(Damage::GARBLED)?.collection;
        // Hosts print after the pause, so two threads' lines can swap. A restart goes far back.
        let goes_on = |heap: &Progress| line.time >= heap.previous.end / 2;
        self.heaps.visit(line.source, directory, goes_on, |heap, progress| {
            let growth = progress.previous.advance(record);
            let has_interval = growth.map(|growth| growth.fill_in(record)).is_some();
            let goes_back = record.end.saturating_add(LONGEST_SWAP) < progress.latest_end;
            progress.latest_end = progress.latest_end.max(record.end);
            let extras = Extras { goes_back, ..Extras::of(record, has_interval) };
            Ok(Event::Collection(Finished { heap, record, extras, scopes: &[] }))
        })
    }
}
