//! Our name=value line. The library reads it, and its run id says whose line it is.
//! Before version 0.3 it had none, and its numbers and dates must do.

use super::event::{Damage, Event, Extras, Finished, Form, Parsed};
use super::fields::take_value;
use super::node_pairs::PAIRS_START;
use super::prefix::GcLine;
use super::replicas::Replicas;
use super::sources::Directory;
use crate::dates::Date;
use foldhash::HashMap;
use gc_tracer::Collection;
use gc_tracer::log::{Line, LineReader};

const FORM: Form =
    Form { name: "gc-tracer name=value", gives_up_early: false, has_whole_intervals: true };

/// Node's lines start with the same key, but ours have the format next.
pub(super) fn wrote(mut body: &str) -> bool {
    body.starts_with(PAIRS_START)
        && !take_value(&mut body).is_empty()
        && body.starts_with("gc.format")
}

/// The date in a line, if it is a whole one of this form.
pub(super) fn date_of(line: &[u8]) -> Option<Date> {
    let line = str::from_utf8(line).ok().filter(|line| line.contains(" gc.format="))?;
    Date::of(LineReader::new().read(without_tail(line)).ok()??.collection.wall_clock)
}

/// The line up to its last pair, without whatever a logger has added after that.
fn without_tail(line: &str) -> &str {
    const LAST_KEY: &str = " gc.end=";
    let mut windows = line.as_bytes().windows(LAST_KEY.len());
    let Some(key) = windows.rposition(|window| window == LAST_KEY.as_bytes()) else { return line };
    let value = &line[key + LAST_KEY.len()..];
    let tail = value.trim_start_matches(|next: char| next.is_ascii_digit() || next == '.');
    &line[..line.len() - tail.len()]
}

/// The libgc adapter of version 0.2.0, which these phases give away, counted whole blocks as
/// objects. When libgc collects they are full, of what survived and what was allocated since.
fn previous_live_in_libgc(record: &Collection) -> Option<u64> {
    let phases = record.phases.iter().skip(1).map(|(name, _)| name);
    let before =
        record.before.object_bytes.filter(|_| phases.eq(["prepare", "resume", "sweep"]))?;
    before.checked_sub(record.allocated.total())
}

pub(super) struct OurNameValue {
    reader: LineReader,
    /// By source, and then by run id.
    heaps: HashMap<String, HashMap<Option<u64>, Replicas>>,
}

impl OurNameValue {
    pub(super) fn new() -> Self {
        Self { reader: LineReader::new(), heaps: HashMap::default() }
    }

    pub(super) fn read(
        &mut self,
        line: &GcLine<'_>,
        directory: &mut Directory,
    ) -> Parsed<Event<'_>> {
        let Line { run_id, collection: record, .. } =
            self.reader.read(without_tail(line.text))?.ok_or(Damage::GARBLED)?;
        let runs = match self.heaps.get_mut(line.source) {
            Some(runs) => runs,
            None => self.heaps.entry(line.source.to_owned()).or_default(),
        };
        let replicas = runs.entry(run_id).or_default();
        let (heap, is_repeat) = replicas.place(record, run_id.is_some(), || {
            let heap = directory.add(line.source, FORM);
            directory.labels[heap].born =
                Date::of(record.wall_clock).map(|date| date.earlier_by(record.end));
            heap
        });
        if is_repeat {
            return Ok(Event::Repeat(heap));
        }
        let previous_live_bytes =
            run_id.is_none().then(|| previous_live_in_libgc(record)).flatten();
        let extras = Extras { previous_live_bytes, ..Extras::of(record, true) };
        Ok(Event::Collection(Finished { heap, record, extras, scopes: &[] }))
    }
}
