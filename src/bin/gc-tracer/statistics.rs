//! What the report keeps of one heap's collections, apart from the estimates.

use crate::formats::{Extras, HeapLabel};
use crate::pauses::{Pause, single_pauses};
use crate::units::{NO_TIME, Nanos, nanos};
use foldhash::HashMap;
use gc_tracer::{Collection, Estimates, Kind, Name, Rate, Steps};
use std::num::Saturating;
use std::time::Duration;

const LONGEST_KEPT: usize = 5;

/// One collection on the plots.
pub(crate) struct Point {
    pub time: Nanos,
    pub bytes_before: Option<u64>,
    pub bytes_after: Option<u64>,
    pub allocation_rate: Option<Rate>,
}

#[derive(Default)]
pub(crate) struct Group {
    pub collections: u64,
    pub paused: Nanos,
}

/// The heap after full collections, with the running sums of a least-squares line.
#[derive(Default)]
pub(crate) struct Trend {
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

    pub(crate) fn bytes_per_second(&self) -> Option<f64> {
        (self.variance_sum > 0.0).then(|| self.covariance_sum / self.variance_sum)
    }
}

pub(crate) struct Statistics {
    pub name: String,
    pub given_name: Option<Name>,
    pub format: &'static str,
    pub has_whole_intervals: bool,
    /// The stretch of the heap's life that the log covers.
    pub start: Nanos,
    pub end: Nanos,
    pub repeated_lines: u64,
    goes_back: bool,
    /// The lowest sequence number and the highest.
    sequences: [u64; 2],
    paused_in_intervals: Nanos,
    pub time_to_safepoint: Option<Nanos>,
    pub groups: HashMap<(Kind, &'static str), Group>,
    pub pauses: Vec<Pause>,
    /// Whether some collection had more pauses than its line describes.
    pub has_estimated_pauses: bool,
    /// Longest first, each with its reason.
    pub longest: Vec<(Pause, &'static str)>,
    pub phases: HashMap<&'static str, Steps>,
    /// The marking that is credited to the collections, so that each step counts once.
    pub marking: Steps,
    pub trend: Trend,
    pub points: Option<Vec<Point>>,
}

impl Statistics {
    pub(crate) fn new(label: &HeapLabel, keeps_points: bool) -> Self {
        Self {
            name: label.name.clone(),
            given_name: None,
            format: label.format,
            has_whole_intervals: label.has_whole_intervals,
            start: Saturating(u64::MAX),
            end: NO_TIME,
            repeated_lines: 0,
            goes_back: false,
            sequences: [u64::MAX, 0],
            paused_in_intervals: NO_TIME,
            time_to_safepoint: None,
            groups: HashMap::default(),
            pauses: Vec::new(),
            has_estimated_pauses: false,
            longest: Vec::new(),
            phases: HashMap::default(),
            marking: Steps::default(),
            trend: Trend::default(),
            points: keeps_points.then(Vec::new),
        }
    }

    pub(crate) fn add(&mut self, record: &Collection, extras: Extras, estimates: &Estimates) {
        self.given_name = record.heap_name;
        self.start = self.start.min(nanos(extras.covers_from));
        self.goes_back |= extras.goes_back;
        self.sequences =
            [self.sequences[0].min(record.sequence), self.sequences[1].max(record.sequence)];
        self.paused_in_intervals += nanos(record.paused_in_interval);
        if let Some(wait) = record.time_to_safepoint {
            *self.time_to_safepoint.get_or_insert_default() += nanos(wait);
        }
        self.end = self.end.max(nanos(record.end));
        let group = self.groups.entry((record.kind, record.reason)).or_default();
        (group.collections, group.paused) =
            (group.collections + 1, group.paused + nanos(record.pause));
        self.add_pauses(record);
        for (name, steps) in record.phases.iter().skip(1).filter(|(_, steps)| steps.steps > 0) {
            *self.phases.entry(name).or_default() += steps;
        }
        self.marking += record.credited_marking;
        if let (Kind::Full, Some(bytes)) = (record.kind, record.after.object_bytes) {
            self.trend.add(record.end.as_secs_f64(), bytes);
        }
        if let Some(points) = &mut self.points {
            points.push(Point {
                time: nanos(record.last_pause_end),
                bytes_before: record.before.object_bytes,
                bytes_after: record.after.object_bytes,
                allocation_rate: estimates.allocation_rate(),
            });
        }
    }

    /// A scope has only a time.
    pub(crate) fn add_scopes(&mut self, scopes: &[(&'static str, Duration)]) {
        for &(name, time) in scopes {
            let sum = &mut self.phases.entry(name).or_default().duration;
            *sum = sum.saturating_add(time);
        }
    }

    /// What a reader must know to trust the figures.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let (collections, paused) = self
            .groups
            .values()
            .fold((0, NO_TIME), |sum, group| (sum.0 + group.collections, sum.1 + group.paused));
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
