//! Our short line. The library reads it, and its interval is the growth since the line before.

use super::event::{Damage, Event, Extras, Finished, Parsed};
use super::sources::{Directory, Namesakes, Previous};
use super::{GcLine, withhold_interval};
use gc_tracer::log::LineReader;
use std::time::Duration;

/// Two threads that print one heap's lines do not swap them by more than this.
const LONGEST_SWAP: Duration = Duration::from_millis(100);

/// Node's lines start as ours do, but have a second time after a slash.
pub(super) fn wrote(body: &str) -> bool {
    let figures = memchr::memchr(b'[', body.as_bytes()).map_or(body, |place| &body[..place]);
    memchr::memchr(b'/', figures.as_bytes()).is_none()
}

#[derive(Default)]
struct Progress {
    previous: Previous,
    latest_end: Duration,
}

pub(super) struct OurShort {
    reader: LineReader,
    heaps: Namesakes<Progress>,
}

impl OurShort {
    pub(super) fn new() -> Self {
        Self { reader: LineReader::new(), heaps: Namesakes::new("gc-tracer short", false) }
    }

    pub(super) fn read(
        &mut self,
        line: &GcLine<'_>,
        directory: &mut Directory,
    ) -> Parsed<Event<'_>> {
        let record = self.reader.read(line.text)?.ok_or(Damage::GARBLED)?.collection;
        // Hosts print after the pause, so two threads' lines can swap. A restart goes far back.
        let choose = |all: &[(_, Progress)]| {
            all.last().filter(|(_, heap)| line.time >= heap.previous.end / 2).map(|_| all.len() - 1)
        };
        self.heaps.visit(line.source, directory, choose, |heap, progress| {
            let growth = progress.previous.advance(record);
            let has_interval = growth.map(|growth| growth.fill_in(record)).is_some();
            let goes_back = record.end.saturating_add(LONGEST_SWAP) < progress.latest_end;
            progress.latest_end = progress.latest_end.max(record.end);
            let extras = Extras { goes_back, ..Extras::of(record, has_interval) };
            withhold_interval(record, extras);
            Ok(Event::Collection(Finished { heap, record, extras, scopes: &[] }))
        })
    }
}
