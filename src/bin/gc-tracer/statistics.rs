//! What the report keeps of one heap's collections, apart from the estimates.

use crate::findings::Memory;
use crate::formats::{Extras, HeapLabel};
use crate::heaps::Needs;
use crate::pauses::{Pause, single_pauses};
use crate::samples::Samples;
use crate::slow_pauses::{SlowPause, SlowPauses, keep_longest};
use crate::units::{NO_TIME, Nanos, nanos};
use foldhash::HashMap;
use gc_tracer::{Cause, Collection, Estimates, Explanation, Kind, Name, Steps};
use std::num::Saturating;
use std::time::Duration;

const LONGEST_KEPT: usize = 5;

/// One collection on the plots. There can be millions, so it is small, and an unknown is NaN.
pub(crate) struct Point {
    pub time: Nanos,
    pub bytes_before: f32,
    pub bytes_after: f32,
    pub allocated_per_second: f32,
}

/// One of the heap's longest pauses.
pub(crate) struct LongPause {
    pub pause: Pause,
    pub reason: &'static str,
    /// The library judges only the longest pause of each collection.
    pub explanation: Option<Explanation>,
}

/// The collections of one kind that had one reason.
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
    /// The sums of the squared offsets in time, and of those times the offsets in bytes.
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
    pub label: HeapLabel,
    /// The name that the host gave the heap.
    pub given_name: Option<Name>,
    /// The heap's latest known limit.
    pub limit_bytes: Option<u64>,
    /// The stretch of the heap's life that the log covers.
    pub start: Nanos,
    pub end: Nanos,
    pub repeated_lines: u64,
    /// Whether some line was earlier than the one before it, and nothing explains that.
    goes_back: bool,
    /// The lowest sequence number and the highest.
    sequences: [u64; 2],
    /// All the time paused, by the intervals. It includes pauses that no collection owns.
    paused_in_intervals: Nanos,
    /// The mutators' thread time on the collector's work outside pauses, and its longest step.
    pub stalled: Nanos,
    pub longest_stall: Option<Duration>,
    pub time_to_safepoint: Option<Nanos>,
    pub groups: HashMap<(Kind, &'static str), Group>,
    pub pauses: Vec<Pause>,
    /// Whether some collection had more pauses than its line describes.
    pub has_estimated_pauses: bool,
    /// Longest first.
    pub longest: Vec<LongPause>,
    pub slow_pauses: SlowPauses,
    pub phases: HashMap<&'static str, Steps>,
    /// The marking that is credited to the collections, so that each step counts once.
    pub marking: Steps,
    pub trend: Trend,
    pub memory: Memory,
    /// These two are kept only if an output needs them.
    pub points: Option<Vec<Point>>,
    pub samples: Option<Samples>,
}

impl Statistics {
    pub(crate) fn new(label: HeapLabel, needs: Needs) -> Self {
        Self {
            label,
            given_name: None,
            limit_bytes: None,
            start: Saturating(u64::MAX),
            end: NO_TIME,
            repeated_lines: 0,
            goes_back: false,
            sequences: [u64::MAX, 0],
            paused_in_intervals: NO_TIME,
            stalled: NO_TIME,
            longest_stall: None,
            time_to_safepoint: None,
            groups: HashMap::default(),
            pauses: Vec::new(),
            has_estimated_pauses: false,
            longest: Vec::new(),
            slow_pauses: SlowPauses::default(),
            phases: HashMap::default(),
            marking: Steps::default(),
            trend: Trend::default(),
            memory: Memory::default(),
            points: needs.points.then(Vec::new),
            samples: needs.samples.then(Samples::default),
        }
    }

    pub(crate) fn add(&mut self, record: &Collection, extras: Extras, estimates: &Estimates) {
        self.given_name = record.heap_name;
        self.limit_bytes = record.heap_limit_bytes.or(self.limit_bytes);
        self.stalled += nanos(record.mutator_step_time);
        self.longest_stall = self.longest_stall.max(record.longest_mutator_step);
        self.memory.add(record, extras);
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
        // The first phase is marking, which is counted below. One without steps is a scope.
        for (name, steps) in record.phases.iter().skip(1).filter(|(_, steps)| steps.steps > 0) {
            *self.phases.entry(name).or_default() += steps;
            self.samples.iter_mut().for_each(|samples| samples.add_phase(name, steps.duration));
        }
        self.marking += record.credited_marking;
        if let (Kind::Full, Some(bytes)) = (record.kind, record.after.object_bytes) {
            self.trend.add(record.end.as_secs_f64(), bytes);
        }
        if let Some(points) = &mut self.points {
            let size = |bytes: Option<u64>| bytes.map_or(f32::NAN, |bytes| bytes as f32);
            let rate = estimates.allocation_rate();
            points.push(Point {
                time: nanos(record.last_pause_end),
                bytes_before: size(record.before.object_bytes),
                bytes_after: size(record.after.object_bytes),
                allocated_per_second: rate.map_or(f32::NAN, |rate| rate.bytes_per_second() as f32),
            });
        }
        if let Some(samples) = &mut self.samples {
            samples.add(record, extras);
        }
    }

    /// Adds timed parts of a collection's work to the phases. They have no steps or bytes.
    pub(crate) fn add_scopes(&mut self, scopes: &[(&'static str, Duration)]) {
        for &(name, time) in scopes {
            let sum = &mut self.phases.entry(name).or_default().duration;
            *sum = sum.saturating_add(time);
            self.samples.iter_mut().for_each(|samples| samples.add_phase(name, time));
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
        // Each line rounds both times to a microsecond, so less than that per line means nothing.
        let unowned = self.paused_in_intervals - paused;
        let warnings = [
            (missing > 0).then(|| format!("collections missing from the log: {missing}")),
            (self.repeated_lines > 0).then(|| format!("repeated lines skipped: {}", self.repeated_lines)),
            (unowned.0 / 1000 > collections).then(|| {
                format!("{:.3} ms of pauses belong to no collection in the log, and count only in the mean utilization", unowned.0 as f64 / 1e6)
            }),
            self.goes_back.then(|| "its time goes back: its lines are out of order, or two processes have this name".to_owned()),
        ];
        warnings.into_iter().flatten().collect()
    }

    fn add_pauses(&mut self, record: &Collection) {
        self.has_estimated_pauses |= record.pauses > 2;
        let (mut unused, longest) = (Some(record.explanation()), nanos(record.longest_pause));
        single_pauses(record, |pause| {
            self.pauses.push(pause);
            let explanation = unused.take_if(|_| pause.each() >= longest);
            if let Some(&explanation) = explanation.filter(|found| found.cause != Cause::Usual) {
                self.slow_pauses.add(SlowPause { pause, explanation });
            }
            let long =
                || LongPause { pause, reason: record.reason, explanation: explanation.copied() };
            keep_longest(
                &mut self.longest,
                LONGEST_KEPT,
                pause.each(),
                |kept| kept.pause.each(),
                long,
            );
        });
    }
}
