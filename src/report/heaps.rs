//! Keeps apart the heaps that share a log.
//!
//! One name can stand for several: a container's next process has the same id, so have its
//! replicas, and a new worker gets an old one's address.

use super::parse::{Entry, Form};
use super::replay::{Emit, Replay};
use super::statistics::Statistics;
use crate::values::Collection;
use anyhow::Result;
use foldhash::HashMap;
use std::time::{Duration, SystemTime};

/// How many of the latest heaps of one name a line may belong to.
const MOST_NAMESAKES: usize = 256;
/// Three roundings of a line's times.
const ROUNDING: Duration = Duration::from_micros(2);

/// What only some outputs need, and the others need not pay for.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub points: bool,
    pub forecasts: bool,
}

pub(super) struct Heaps {
    /// In the order of their first lines.
    heaps: Vec<Heap>,
    /// By source, the places of the heaps of that name.
    places: HashMap<String, Vec<usize>>,
    needs: Needs,
}

struct Heap {
    replay: Replay,
    first_wall_clock: SystemTime,
    /// Of its line with the highest sequence number.
    sequence: u64,
    last_pause_end: Duration,
    /// Of its latest line.
    wall_clock: SystemTime,
    end: Duration,
}

impl Heap {
    /// Whether the record's interval begins where this heap's last one ended.
    fn is_continued_by(&self, record: &Collection) -> bool {
        let since =
            record.last_pause_end.saturating_sub(record.mutator_time + record.paused_in_interval);
        record.sequence.wrapping_sub(self.sequence) == 1
            && since.abs_diff(self.last_pause_end) <= ROUNDING
    }

    /// How far apart the two tracers' births are, by the system's clock.
    fn distance(&self, record: &Collection) -> Duration {
        let date =
            |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        (date(record.wall_clock) + self.end).abs_diff(date(self.wall_clock) + record.end)
    }

    /// The two clocks drift apart by well under 0.1%.
    fn shares_birth_with(&self, record: &Collection) -> bool {
        self.distance(record) <= Duration::from_micros(100) + self.end.abs_diff(record.end) / 1000
    }

    /// As when two files overlap.
    fn has_had(&self, record: &Collection) -> bool {
        (self.first_wall_clock..=self.wall_clock).contains(&record.wall_clock)
            && self.shares_birth_with(record)
    }
}

impl Heaps {
    pub(super) fn new(needs: Needs) -> Self {
        Self { heaps: Vec::new(), places: HashMap::default(), needs }
    }

    pub(super) fn add(&mut self, entry: Entry<'_>, emit: &mut impl Emit) -> Result<()> {
        let (record, places) = (&*entry.record, self.places.get(entry.source));
        let namesakes = places
            .into_iter()
            .flatten()
            .rev()
            .take(MOST_NAMESAKES)
            .map(|&place| (place, &self.heaps[place]));
        let mut namesakes = namesakes.filter(|(_, heap)| heap.replay.statistics.form == entry.form);
        let found = match entry.form {
            Form::NodeShort | Form::NodeNameValue => {
                namesakes.next().filter(|(_, heap)| record.end >= heap.end)
            }
            // Our hosts print after the pause, so two threads' lines can swap.
            Form::OurShort => namesakes.next().filter(|(_, heap)| record.end >= heap.end / 2),
            Form::OurNameValue => {
                let open = namesakes.clone().filter(|(_, heap)| heap.replay.lacks(record.sequence));
                let closest = || open.clone().min_by_key(|(_, heap)| heap.distance(record));
                let next = open.clone().find(|(_, heap)| heap.is_continued_by(record));
                let had = || {
                    namesakes.clone().find(|(_, heap)| {
                        !heap.replay.lacks(record.sequence) && heap.has_had(record)
                    })
                };
                if let Some(place) = next.is_none().then(had).flatten().map(|(place, _)| place) {
                    self.heaps[place].replay.statistics.repeated_lines += 1;
                    return Ok(());
                }
                // A collection that began sweeping before the log's first line comes this late.
                let late = || {
                    namesakes.find(|(_, heap)| {
                        record.wall_clock > heap.wall_clock && heap.shares_birth_with(record)
                    })
                };
                next.or_else(closest).or_else(late)
            }
        };
        let place = found.map(|(place, _)| place).unwrap_or_else(|| self.open(&entry));
        let heap = &mut self.heaps[place];
        if record.sequence >= heap.sequence {
            (heap.sequence, heap.last_pause_end) = (record.sequence, record.last_pause_end);
        }
        (heap.wall_clock, heap.end) = (record.wall_clock, record.end);
        heap.replay.add(entry, emit)
    }

    fn open(&mut self, first: &Entry<'_>) -> usize {
        let (places, record) =
            (self.places.entry(first.source.to_owned()).or_default(), &*first.record);
        places.push(self.heaps.len());
        let name = match places.len() {
            1 => first.source.to_owned(),
            run => format!("{} run {run}", first.source),
        };
        self.heaps.push(Heap {
            replay: Replay::new(
                first,
                Statistics::new(name, first.form, self.needs.points),
                self.needs.forecasts,
            ),
            first_wall_clock: record.wall_clock,
            sequence: 0,
            last_pause_end: Duration::ZERO,
            wall_clock: record.wall_clock,
            end: Duration::ZERO,
        });
        self.heaps.len() - 1
    }

    pub(super) fn finish(self, emit: &mut impl Emit) -> Result<Vec<Replay>> {
        let flushed = |Heap { mut replay, .. }| replay.flush(emit).map(|()| replay);
        self.heaps.into_iter().map(flushed).collect()
    }
}
