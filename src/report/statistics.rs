//! What the report keeps of one heap's collections, apart from the estimates.

use super::parse::Form;
use super::pauses::{Pause, single_pauses};
use crate::values::{Collection, Kind, Name, Nanos, Rate, Tally};
use foldhash::HashMap;

const LONGEST_KEPT: usize = 5;
/// Two threads that print one heap's lines do not swap them by more.
const SWAP: Nanos = Nanos(100_000_000);

/// One collection on the plots.
pub(super) struct Point {
    pub time: Nanos,
    pub bytes_before: Option<u64>,
    pub bytes_after: Option<u64>,
    pub allocation_rate: Option<Rate>,
}

#[derive(Default)]
pub(super) struct Group {
    pub collections: u64,
    pub paused: Nanos,
}

/// The heap after full collections, with the running sums of a least-squares line.
#[derive(Default)]
pub(super) struct Trend {
    pub count: u64,
    pub first_bytes: u64,
    pub last_bytes: u64,
    mean_seconds: f64,
    mean_bytes: f64,
    variance_sum: f64,
    covariance_sum: f64,
}

impl Trend {
    fn add(&mut self, seconds: f64, bytes: u64) {
        if self.count == 0 {
            self.first_bytes = bytes;
        }
        (self.count, self.last_bytes) = (self.count + 1, bytes);
        let offset = seconds - self.mean_seconds;
        self.mean_seconds += offset / self.count as f64;
        self.mean_bytes += (bytes as f64 - self.mean_bytes) / self.count as f64;
        self.variance_sum += offset * (seconds - self.mean_seconds);
        self.covariance_sum += offset * (bytes as f64 - self.mean_bytes);
    }

    pub(super) fn bytes_per_second(&self) -> Option<f64> {
        (self.variance_sum > 0.0).then(|| self.covariance_sum / self.variance_sum)
    }
}

pub(super) struct Statistics {
    pub name: String,
    pub given_name: Option<Name>,
    pub form: Form,
    /// The stretch of the heap's life that the log covers.
    pub start: Nanos,
    pub end: Nanos,
    pub repeated_lines: u64,
    goes_back: bool,
    /// The lowest and the highest.
    sequences: [u64; 2],
    paused_in_intervals: Nanos,
    pub time_to_safepoint: Option<Nanos>,
    pub groups: HashMap<(Kind, &'static str), Group>,
    pub pauses: Vec<Pause>,
    /// Whether some collection had more pauses than its line describes.
    pub has_estimated_pauses: bool,
    /// Longest first, each with its reason.
    pub longest: Vec<(Pause, &'static str)>,
    pub phases: HashMap<&'static str, Tally>,
    /// The marking that is credited to the collections, so that each step counts once.
    pub marking: Tally,
    pub trend: Trend,
    pub points: Option<Vec<Point>>,
}

impl Statistics {
    pub(super) fn new(name: String, form: Form, keeps_points: bool) -> Self {
        Self {
            name,
            given_name: None,
            form,
            start: Nanos(u64::MAX),
            end: Nanos::ZERO,
            repeated_lines: 0,
            goes_back: false,
            sequences: [u64::MAX, 0],
            paused_in_intervals: Nanos::ZERO,
            time_to_safepoint: None,
            groups: HashMap::default(),
            pauses: Vec::new(),
            has_estimated_pauses: false,
            longest: Vec::new(),
            phases: HashMap::default(),
            marking: Tally::default(),
            trend: Trend::default(),
            points: keeps_points.then(Vec::new),
        }
    }

    pub(super) fn add(&mut self, record: &Collection, allocation_rate: Option<Rate>) {
        self.given_name = record.heap_name;
        let interval = Nanos::from(record.mutator_time) + record.paused_in_interval.into();
        self.start =
            self.start.min(Nanos::from(record.last_pause_end) - interval).min(record.start.into());
        self.goes_back |= self.form == Form::OurShort && Nanos::from(record.end) + SWAP < self.end;
        self.sequences =
            [self.sequences[0].min(record.sequence), self.sequences[1].max(record.sequence)];
        self.paused_in_intervals += record.paused_in_interval.into();
        if let Some(wait) = record.time_to_safepoint {
            *self.time_to_safepoint.get_or_insert_default() += wait.into();
        }
        self.end = self.end.max(record.end.into());
        let group = self.groups.entry((record.kind, record.reason)).or_default();
        (group.collections, group.paused) =
            (group.collections + 1, group.paused + record.pause.into());
        self.add_pauses(record);
        for &(name, tally) in
            record.phases.slots.iter().skip(1).filter(|(_, tally)| tally.steps > 0)
        {
            self.phases.entry(name).or_default().merge(tally);
        }
        if record.kind == Kind::Young {
            self.marking.merge(record.credited_marking.into());
        } else {
            self.marking.merge(record.marking.into());
            if let Some(bytes) = record.after.object_bytes {
                self.trend.add(record.end.as_secs_f64(), bytes);
            }
        }
        if let Some(points) = &mut self.points {
            points.push(Point {
                time: record.last_pause_end.into(),
                bytes_before: record.before.object_bytes,
                bytes_after: record.after.object_bytes,
                allocation_rate,
            });
        }
    }

    /// V8 gives only a scope's time.
    pub(super) fn add_scopes(&mut self, scopes: &[(&'static str, Nanos)]) {
        for &(name, time) in scopes {
            self.phases.entry(name).or_default().time += time;
        }
    }

    /// What a reader must know to trust the figures.
    pub(super) fn warnings(&self) -> Vec<String> {
        let (collections, paused) = self
            .groups
            .values()
            .fold((0, Nanos::ZERO), |sum, group| (sum.0 + group.collections, sum.1 + group.paused));
        let missing =
            self.sequences[1].saturating_sub(self.sequences[0]).saturating_sub(collections - 1);
        // Each line rounds both to a microsecond.
        let unowned = self.paused_in_intervals - paused;
        let warnings = [
            (missing > 0).then(|| format!("collections missing from the log: {missing}")),
            (self.repeated_lines > 0).then(|| format!("repeated lines skipped: {}", self.repeated_lines)),
            (unowned.0 / 1000 > collections).then(|| {
                format!("{:.3} ms of pauses belong to no collection in the log, and count only in the mean utilization", unowned.0 as f64 / 1e6)
            }),
            self.goes_back.then(|| "its time goes back: the files are not oldest first, or two processes have this name".to_owned()),
        ];
        warnings.into_iter().flatten().collect()
    }

    fn add_pauses(&mut self, record: &Collection) {
        self.has_estimated_pauses |= record.pauses > 2;
        single_pauses(record, |pause| {
            self.pauses.push(pause);
            let place = self.longest.partition_point(|(longer, _)| longer.each() >= pause.each());
            if place < LONGEST_KEPT {
                self.longest.insert(place, (pause, record.reason));
                self.longest.truncate(LONGEST_KEPT);
            }
        });
    }
}
