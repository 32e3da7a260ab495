//! Tells apart the heaps of one source, such as replicas that are all process 1, by the numbers
//! and dates in our name=value lines.
//!
//! Two things mark a heap. Each line's interval begins where the one before it ended. And a line's
//! date less its time gives the heap's *birth*, which is about the same on all its lines. There is
//! an index for each, so that a line costs little more among thousands of heaps than among two.

use super::event::HeapId;
use gc_tracer::Collection;
use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

/// How many heaps each look-up in an index offers, at most.
const MOST_CANDIDATES: usize = 8;
/// A line's times are rounded to a microsecond, and three such roundings can add up to this.
const ROUNDING: Duration = Duration::from_micros(2);
/// One collection of each kind can be sweeping, and its line then comes after later ones.
const MOST_SWEEPING: u64 = 2;

/// The record's date, counted from 1970.
fn date(record: &Collection) -> Duration {
    record.wall_clock.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

/// In nanoseconds from 1970. It can be negative under a host's own clock.
fn birth(date: Duration, age: Duration) -> i128 {
    date.as_nanos() as i128 - age.as_nanos() as i128
}

/// When the record's interval began, in its heap's life.
fn interval_start(record: &Collection) -> Duration {
    record.last_pause_end.saturating_sub(record.mutator_time + record.paused_in_interval)
}

/// How far one heap's lines have come.
#[derive(Default)]
struct Progress {
    heap: HeapId,
    lines: u64,
    first_date: Duration,
    latest_date: Duration,
    /// The heap's age at its latest line.
    end: Duration,
    /// The highest sequence number so far, and when that collection's last pause ended.
    sequence: u64,
    last_pause_end: Duration,
    /// Lower numbers that have not come, and may still be sweeping. An unused place holds 0.
    skipped: [u64; MOST_SWEEPING as usize],
    /// Whether its birth has ever jumped, as it does under a host's own clock.
    has_unsteady_birth: bool,
}

impl Progress {
    fn birth(&self) -> i128 {
        birth(self.latest_date, self.end)
    }

    /// How many nanoseconds lie between this heap's birth and the record's.
    fn distance(&self, record: &Collection) -> u128 {
        self.birth().abs_diff(birth(date(record), record.end))
    }

    /// The system's clock and the tracer's drift apart by well under 0.1%.
    fn shares_birth_with(&self, record: &Collection) -> bool {
        self.distance(record) <= 100_000 + self.end.abs_diff(record.end).as_nanos() / 1000
    }

    /// Whether the collection of this number may still come.
    fn lacks(&self, sequence: u64) -> bool {
        sequence > self.sequence || sequence > 0 && self.skipped.contains(&sequence)
    }

    /// Whether the record's interval begins where this heap's last one ended.
    fn is_continued_by(&self, record: &Collection) -> bool {
        record.sequence.wrapping_sub(self.sequence) == 1
            && interval_start(record).abs_diff(self.last_pause_end) <= ROUNDING
    }

    /// Whether the record's line has come before, as when two files overlap.
    fn has_had(&self, record: &Collection) -> bool {
        !self.lacks(record.sequence)
            && (self.first_date..=self.latest_date).contains(&date(record))
            && self.shares_birth_with(record)
    }

    /// Whether the record can be this heap's though its birth differs, as it does after the
    /// system's clock was set, or when the thread was held up between reading the two clocks.
    fn can_go_on_with(&self, record: &Collection, is_alone: bool) -> bool {
        if record.sequence <= self.sequence {
            return self.lacks(record.sequence);
        }
        let missing = record.sequence - self.sequence - 1;
        let is_plausible = missing <= MOST_SWEEPING && (is_alone || self.lines > 1);
        missing > 0
            && interval_start(record) + ROUNDING >= self.last_pause_end
            && (is_plausible || is_alone && self.has_unsteady_birth)
    }

    /// How well the record fits this heap, if it does at all. A lower rank is better.
    fn rank(&self, record: &Collection, is_alone: bool) -> Option<u8> {
        let shares_birth = self.shares_birth_with(record);
        let fits = [
            self.is_continued_by(record),
            self.has_had(record),
            shares_birth && self.lacks(record.sequence),
            // A collection that began sweeping before the log's first line comes this late.
            shares_birth && date(record) > self.latest_date,
            self.can_go_on_with(record, is_alone),
        ];
        fits.iter().position(|&fits| fits).map(|rank| rank as u8)
    }

    fn advance(&mut self, record: &Collection) {
        self.skipped =
            self.skipped.map(|number| if number == record.sequence { 0 } else { number });
        if record.sequence >= self.sequence {
            if record.sequence - self.sequence <= MOST_SWEEPING + 1 {
                for number in self.sequence.saturating_add(1)..record.sequence {
                    self.skipped = [number, self.skipped[0].max(self.skipped[1])];
                }
            }
            (self.sequence, self.last_pause_end) = (record.sequence, record.last_pause_end);
        }
        match self.lines {
            0 => self.first_date = date(record),
            _ => self.has_unsteady_birth |= !self.shares_birth_with(record),
        }
        (self.lines, self.latest_date, self.end) = (self.lines + 1, date(record), record.end);
    }
}

/// The heaps of one source.
#[derive(Default)]
pub(super) struct Replicas {
    all: Vec<Progress>,
    /// The place in `all` of the heap that had the latest line. It is in neither index, so that a
    /// run of one heap's lines updates none.
    current: usize,
    /// Each other heap's birth, and its place.
    by_birth: BTreeSet<(i128, usize)>,
    /// Each other heap's highest sequence number, that collection's end, and the heap's place.
    by_last_pause: BTreeSet<(u64, Duration, usize)>,
}

impl Replicas {
    /// Returns the record's heap, and whether it has had that record before. If the record fits no
    /// heap, `add_heap` makes one. With `is_one_run`, a run id has said that all are one heap's.
    pub(super) fn place(
        &mut self,
        record: &Collection,
        is_one_run: bool,
        add_heap: impl FnOnce() -> HeapId,
    ) -> (HeapId, bool) {
        // Copies of one snapshot of a process share its run id, and then repeat its numbers.
        let goes_on = is_one_run && matches!(&self.all[..], [only] if only.lacks(record.sequence));
        let place = goes_on.then_some(0).or_else(|| self.choose(record)).unwrap_or_else(|| {
            self.all.push(Progress { heap: add_heap(), ..Progress::default() });
            self.all.len() - 1
        });
        if place != self.current {
            let (left, entered) = (&self.all[self.current], &self.all[place]);
            self.by_birth.insert((left.birth(), self.current));
            self.by_last_pause.insert((left.sequence, left.last_pause_end, self.current));
            self.by_birth.remove(&(entered.birth(), place));
            self.by_last_pause.remove(&(entered.sequence, entered.last_pause_end, place));
            self.current = place;
        }
        let progress = &mut self.all[place];
        let is_repeat = progress.lines > 0 && progress.has_had(record);
        if !is_repeat {
            progress.advance(record);
        }
        (progress.heap, is_repeat)
    }

    fn choose(&self, record: &Collection) -> Option<usize> {
        let current = self.all.get(self.current)?;
        if current.is_continued_by(record) && current.distance(record) <= ROUNDING.as_nanos() {
            return Some(self.current);
        }
        let born = (birth(date(record), record.end), 0);
        let older = self.by_birth.range(..born).rev().take(MOST_CANDIDATES);
        let younger = self.by_birth.range(born..).take(MOST_CANDIDATES);
        let (previous, start) = (record.sequence.wrapping_sub(1), interval_start(record));
        let ends = (previous, start.saturating_sub(ROUNDING), 0)
            ..=(previous, start + ROUNDING, usize::MAX);
        let continued = self.by_last_pause.range(ends).take(MOST_CANDIDATES);
        let candidates = older.chain(younger).map(|&(_, place)| place);
        let candidates = candidates.chain(continued.map(|&(.., place)| place));
        let fit = |place: usize| {
            let heap = &self.all[place];
            // Where births say nothing, a second heap is taken for a restart that ended the first.
            let is_alone =
                place + 1 == self.all.len() && (place == 0 || self.all[0].has_unsteady_birth);
            Some((heap.rank(record, is_alone)?, heap.distance(record), place))
        };
        candidates.chain([self.current]).filter_map(fit).min().map(|(.., place)| place)
    }
}
