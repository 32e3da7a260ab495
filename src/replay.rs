//! Runs finished collections through the estimators that a live tracer uses.

use crate::estimate::{Estimates, Estimators, Interval, WholeRun};
use crate::values::{Collection, Kind, PhaseIds, Tally};
use std::fmt;

/// How many records wait for one that may only be late.
const MOST_WAITING: usize = 1024;

/// Gives the [`Estimates`] that one heap's tracer had after each collection, from the records alone.
///
/// Use it to build a tool on a log, or to try a pacing rule against one. The estimates are the
/// live ones, except that the forecasts cannot learn from the host's calls of `sample`, and the
/// host's phases have no speeds.
///
/// ```
/// use gc_tracer::{Replay, log::LineReader, pacing::HeapPolicy};
///
/// # let mut tracer = gc_tracer::Tracer::new();
/// # tracer.begin_pause();
/// # let log = tracer.end_pause(gc_tracer::Outcome::full()).unwrap().name_value_line().to_string();
/// let (mut reader, mut replay) = (LineReader::new(), Replay::new());
/// let mut advise = |collection: &gc_tracer::Collection, estimates: &gc_tracer::Estimates| {
///     let live_bytes = collection.after.object_bytes.unwrap_or(0);
///     println!("{}", HeapPolicy::mem_balancer().next_limit(estimates, live_bytes, 0));
/// };
/// for line in log.lines() {
///     if let Some(line) = reader.read(line)? {
///         replay.add(line.collection, &mut advise);
///     }
/// }
/// replay.flush(&mut advise);
/// # Ok::<(), gc_tracer::log::LineError>(())
/// ```
pub struct Replay {
    latest: Estimators,
    whole: Box<WholeRun>,
    has_forecasts: bool,
    /// The last collection whose interval the estimators have had, or `None` before any record.
    sequence: Option<u64>,
    /// Records that came after a gap in the sequence. A collection that sweeps on is logged after
    /// later ones, but their estimates include its interval, so they wait for it.
    waiting: Vec<Collection>,
}

impl Replay {
    /// A replay of one heap. Its rings are as long as the first record's tracer had them.
    pub fn new() -> Self {
        Self {
            latest: Estimators::new(1, PhaseIds::default(), 0),
            whole: Box::new(WholeRun::new()),
            has_forecasts: true,
            sequence: None,
            waiting: Vec::new(),
        }
    }

    /// The same without the forecasts, which take most of a replay's time.
    pub fn without_forecasts() -> Self {
        Self { has_forecasts: false, ..Self::new() }
    }

    /// Takes the next record, in the order of the log, and judges its pause.
    ///
    /// `each` gets every record in that order, with its [`explanation`](Collection::explanation) and
    /// the estimates once it had ended. That is
    /// usually at once, but records wait while one with a lower `sequence` may still be sweeping.
    pub fn add(
        &mut self,
        collection: &mut Collection,
        mut each: impl FnMut(&Collection, &Estimates),
    ) {
        let sequence = self.sequence.unwrap_or_else(|| self.start(collection));
        if self.waiting.is_empty() && collection.sequence <= sequence.saturating_add(1) {
            self.sequence = Some(sequence.max(collection.sequence));
            self.close_interval(collection);
            self.finish(collection);
            return each(collection, self.estimates());
        }
        self.waiting.push(collection.clone());
        let newest = self.waiting.iter().map(|record| record.sequence).max().unwrap_or(0);
        let missing = newest.saturating_sub(sequence).saturating_sub(self.waiting.len() as u64);
        // One of each kind can be sweeping, and only until the next of its kind.
        let has_kind = |kind| self.waiting.iter().any(|record| record.kind == kind);
        let may_come =
            (1..=Kind::ALL.len() as u64).contains(&missing) && !Kind::ALL.into_iter().all(has_kind);
        if !may_come || self.waiting.len() >= MOST_WAITING {
            self.flush(each);
        }
    }

    /// Gives `each` the records that are still waiting. Call it at the end of the log.
    pub fn flush(&mut self, mut each: impl FnMut(&Collection, &Estimates)) {
        // Intervals go in by their sequence, and records in the order in which they came.
        let mut waiting = std::mem::take(&mut self.waiting);
        let mut by_sequence: Vec<_> =
            waiting.iter().map(|record| record.sequence).zip(0..).collect();
        by_sequence.sort_unstable();
        let mut by_sequence = by_sequence.into_iter().peekable();
        for place in 0..waiting.len() {
            self.sequence = self.sequence.max(Some(waiting[place].sequence));
            while let Some((_, its_place)) =
                by_sequence.next_if(|&(earlier, _)| Some(earlier) <= self.sequence)
            {
                let earlier = &waiting[its_place];
                self.close_interval(earlier);
                if its_place > place && earlier.kind == Kind::Full {
                    // The young collections that ran while it swept will add their part again.
                    let later = waiting[place..its_place].iter().map(marking_passed_on);
                    self.latest.set_open_cycle(later.fold(earlier.marking.into(), Tally::without));
                }
            }
            self.finish(&mut waiting[place]);
            each(&waiting[place], self.estimates());
        }
    }

    /// The estimates after the last record that was handed on.
    pub fn estimates(&self) -> &Estimates {
        self.latest.estimates()
    }

    /// The same rates and speeds over all the records, in place of the rings' latest ones. These
    /// have no forecasts and no final-pause speed, and the marking speed is the pooled one.
    pub fn whole_run(&self) -> &Estimates {
        self.whole.estimates()
    }

    fn start(&mut self, first: &Collection) -> u64 {
        self.latest = Estimators::new(first.rates.history, PhaseIds::default(), 0);
        if !self.has_forecasts {
            self.latest.stop_forecasting();
        }
        *self.sequence.insert(0)
    }

    fn close_interval(&mut self, record: &Collection) {
        let interval = Interval::of(record);
        self.whole.add_interval(interval);
        self.latest.extend_interval(interval);
        self.latest.close_interval();
    }

    fn finish(&mut self, record: &mut Collection) {
        let mut open_cycle = Tally::default();
        if record.kind == Kind::Young {
            open_cycle = self.estimates().open_cycle_marking().into();
            open_cycle.merge(marking_passed_on(record));
        }
        self.latest.set_open_cycle(open_cycle);
        self.latest.add_collection(record);
        self.whole.add_collection(record);
    }
}

/// The marking on a young record that is credited to a full collection.
fn marking_passed_on(young: &Collection) -> Tally {
    Tally::from(young.marking).without(young.credited_marking.into())
}

impl Default for Replay {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay").field("estimates", self.estimates()).finish_non_exhaustive()
    }
}
