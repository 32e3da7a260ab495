//! Our name=value line. The library reads it, and its numbers and dates say whose line it is.

use super::GcLine;
use super::event::{Damage, Event, Extras, Finished, HeapId, Parsed};
use super::fields::take_value;
use super::sources::{Directory, Namesakes};
use gc_tracer::Collection;
use gc_tracer::log::LineReader;
use std::time::{Duration, SystemTime};

/// How many of the latest heaps of one source a line may belong to.
const MOST_NAMESAKES: usize = 256;
/// Three roundings of a line's times can add up to this.
const ROUNDING: Duration = Duration::from_micros(2);

/// Node's lines start with the same key, but ours have the format next.
pub(super) fn wrote(mut body: &str) -> bool {
    body.starts_with(super::PAIRS_START)
        && !take_value(&mut body).is_empty()
        && body.starts_with("gc.format")
}

/// How far one heap's lines have come. Dates count from 1970.
#[derive(Default)]
struct Progress {
    /// The date of its first line, and of its latest.
    dates: Option<(Duration, Duration)>,
    /// The time in its own life of its latest line.
    end: Duration,
    /// The highest sequence number so far, and when that collection's last pause ended.
    sequence: u64,
    last_pause_end: Duration,
    /// Lower numbers that have not come, as one collection of each kind may be sweeping. 0 is none.
    skipped: [u64; 2],
}

fn date(record: &Collection) -> Duration {
    record.wall_clock.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

impl Progress {
    /// Whether the collection of this number may still come.
    fn lacks(&self, sequence: u64) -> bool {
        sequence > self.sequence || sequence > 0 && self.skipped.contains(&sequence)
    }

    /// Whether the record's interval begins where this heap's last one ended.
    fn is_continued_by(&self, record: &Collection) -> bool {
        let since =
            record.last_pause_end.saturating_sub(record.mutator_time + record.paused_in_interval);
        record.sequence.wrapping_sub(self.sequence) == 1
            && since.abs_diff(self.last_pause_end) <= ROUNDING
    }

    fn latest_date(&self) -> Duration {
        self.dates.unwrap_or_default().1
    }

    /// How far apart this heap's tracer and the record's were built, by the system's clock.
    fn distance(&self, record: &Collection) -> Duration {
        (date(record) + self.end).abs_diff(self.latest_date() + record.end)
    }

    /// The system's clock and the tracer's drift apart by well under 0.1%.
    fn shares_birth_with(&self, record: &Collection) -> bool {
        self.distance(record) <= Duration::from_micros(100) + self.end.abs_diff(record.end) / 1000
    }

    /// Whether the record's line has come before, as when two files overlap.
    fn has_had(&self, record: &Collection) -> bool {
        !self.lacks(record.sequence)
            && self.dates.is_some_and(|(first, latest)| (first..=latest).contains(&date(record)))
            && self.shares_birth_with(record)
    }

    fn advance(&mut self, record: &Collection) {
        self.skipped =
            self.skipped.map(|number| if number == record.sequence { 0 } else { number });
        if record.sequence >= self.sequence {
            if record.sequence - self.sequence <= 3 {
                for number in self.sequence.saturating_add(1)..record.sequence {
                    self.skipped = [number, self.skipped[0].max(self.skipped[1])];
                }
            }
            (self.sequence, self.last_pause_end) = (record.sequence, record.last_pause_end);
        }
        self.dates = Some((self.dates.map_or(date(record), |(first, _)| first), date(record)));
        self.end = record.end;
    }
}

/// The place of the namesake that the record belongs to, or repeats.
fn choose(all: &[(HeapId, Progress)], record: &Collection) -> Option<usize> {
    let latest = all.iter().map(|(_, heap)| heap).enumerate().rev().take(MOST_NAMESAKES);
    let find = |test: &dyn Fn(&Progress) -> bool| latest.clone().find(|(_, heap)| test(heap));
    let open = latest.clone().filter(|(_, heap)| heap.lacks(record.sequence));
    let found = find(&|heap| heap.is_continued_by(record))
        .or_else(|| find(&|heap| heap.has_had(record)))
        .or_else(|| open.min_by_key(|(_, heap)| heap.distance(record)))
        // A collection that began sweeping before the log's first line comes this late.
        .or_else(|| {
            find(&|heap| date(record) > heap.latest_date() && heap.shares_birth_with(record))
        });
    found.map(|(place, _)| place)
}

pub(super) struct OurNameValue {
    reader: LineReader,
    heaps: Namesakes<Progress>,
}

impl OurNameValue {
    pub(super) fn new() -> Self {
        Self { reader: LineReader::new(), heaps: Namesakes::new("gc-tracer name=value", true) }
    }

    pub(super) fn read(
        &mut self,
        line: &GcLine<'_>,
        directory: &mut Directory,
    ) -> Parsed<Event<'_>> {
        let record = self.reader.read(line.text)?.ok_or(Damage::GARBLED)?.collection;
        let choose = |all: &[_]| choose(all, record);
        let (heap, is_repeat) =
            self.heaps.visit(line.source, directory, choose, |heap, progress| {
                let is_repeat = progress.has_had(record);
                if !is_repeat {
                    progress.advance(record);
                }
                (heap, is_repeat)
            });
        let extras = Extras::of(record, true);
        Ok(if is_repeat {
            Event::Repeat(heap)
        } else {
            Event::Collection(Finished { heap, record, extras, scopes: &[] })
        })
    }
}
