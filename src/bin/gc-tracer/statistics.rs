//! What the report keeps of one heap's collections, apart from the estimates.

use crate::formats::{Extras, HeapLabel};
use crate::memory::Memory;
use crate::pauses::{Pause, single_pauses};
use crate::samples::Samples;
use crate::slow_pauses::{SlowPause, SlowPauses, keep_longest};
use crate::units::{NO_TIME, Nanos, in_ms, nanos};
use foldhash::HashMap;
use gc_tracer::{Cause, Collection, Estimates, Kind, Name, Steps};
use std::num::Saturating;
use std::time::Duration;

const LONGEST_KEPT: usize = 5;

/// What only some outputs need, and the others need not pay for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    /// Each collection's place on the page's plots.
    pub points: bool,
    pub forecasts: bool,
    /// Each collection's figures, from which a comparison learns the noise.
    pub samples: bool,
}

/// One collection on the plots. There can be millions, so it is small, and an unknown is NaN.
pub(crate) struct Point {
    pub time: Nanos,
    pub bytes_before: f32,
    pub bytes_after: f32,
    pub committed_bytes: f32,
    pub allocated_per_second: f32,
}

/// One of the heap's longest pauses.
pub(crate) struct LongPause {
    pub pause: Pause,
    pub reason: &'static str,
    /// Why it was slow, if it was. Only the longest pause of each collection is judged.
    pub slow: Option<SlowPause>,
}

/// The collections of one kind that had one reason.
#[derive(Default)]
pub(crate) struct Group {
    pub collections: u64,
    pub paused: Nanos,
}

#[derive(Default)]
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
    /// The mutators' thread time on the collector's work outside pauses.
    pub stalled: Nanos,
    /// Its longest step, and when its collection's last pause began.
    pub longest_stall: Option<(Duration, Nanos)>,
    pub time_to_safepoint: Option<Nanos>,
    pub groups: HashMap<(Kind, &'static str), Group>,
    pub pauses: Vec<Pause>,
    /// Whether some collection had more pauses than its line describes.
    pub has_estimated_pauses: bool,
    /// Longest first.
    pub longest: Vec<LongPause>,
    pub slow_pauses: SlowPauses,
    /// What the log says of a pause that never ended, and the time of the collection before it.
    pub hang: Option<(String, Nanos)>,
    pub phases: HashMap<&'static str, Steps>,
    /// The marking that is credited to the collections, so that each step counts once.
    pub marking: Steps,
    pub memory: Memory,
    /// These two are kept only if an output needs them.
    pub points: Option<Vec<Point>>,
    pub samples: Option<Samples>,
}

impl Statistics {
    pub(crate) fn new(label: HeapLabel, needs: Needs) -> Self {
        Self {
            label,
            start: Saturating(u64::MAX),
            sequences: [u64::MAX, 0],
            points: needs.points.then(Vec::new),
            samples: needs.samples.then(Samples::default),
            ..Self::default()
        }
    }

    pub(crate) fn add(&mut self, record: &Collection, extras: Extras, estimates: &Estimates) {
        self.given_name = record.heap_name;
        self.limit_bytes = record.heap_limit_bytes.or(self.limit_bytes);
        self.stalled += nanos(record.mutator_step_time);
        let before_pause = nanos(record.last_pause_end) - nanos(record.last_pause);
        let stall = record.longest_mutator_step.map(|length| (length, before_pause));
        self.longest_stall = self.longest_stall.max(stall);
        let previous_live = self.memory.add(record, extras);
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
        self.add_pauses(record, extras);
        // The first phase is marking, which is counted below. One without steps is a scope.
        for (name, steps) in record.phases.iter().skip(1).filter(|(_, steps)| steps.steps > 0) {
            *self.phases.entry(name).or_default() += steps;
            self.samples.iter_mut().for_each(|samples| samples.add_phase(name, steps.duration));
        }
        self.marking += record.credited_marking;
        if let Some(points) = &mut self.points {
            if let Some((previous, live)) = points.last_mut().zip(previous_live) {
                previous.bytes_after = live as f32;
            }
            let size = |bytes: Option<u64>| bytes.map_or(f32::NAN, |bytes| bytes as f32);
            let rate = estimates.allocation_rate();
            points.push(Point {
                time: nanos(record.last_pause_end),
                bytes_before: size(record.before.object_bytes),
                bytes_after: size(record.live_bytes.or(record.after.object_bytes)),
                committed_bytes: size(record.after.committed_bytes),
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

    /// There is a sentence for each thread that the pause waits for.
    pub(crate) fn add_hang(&mut self, sentence: &str) {
        const MOST_BYTES: usize = 1000;
        if !self.pauses.is_empty() && !self.memory.goes_on {
            let (text, _) = self.hang.get_or_insert_with(|| (String::new(), self.end));
            let room = MOST_BYTES.saturating_sub(text.len());
            text.extend([" ", sentence].into_iter().filter(|_| sentence.len() < room));
        }
    }

    /// The length of the heap's part of the log.
    pub(crate) fn span_ms(&self) -> f64 {
        in_ms(self.end - self.start)
    }

    /// The sum of its collections' pauses.
    pub(crate) fn paused(&self) -> Nanos {
        self.groups.values().fold(NO_TIME, |sum, group| sum + group.paused)
    }

    /// What a reader must know to trust the figures.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let collections: u64 = self.groups.values().map(|group| group.collections).sum();
        let missing =
            self.sequences[1].saturating_sub(self.sequences[0]).saturating_sub(collections - 1);
        // Each line rounds both times to a microsecond, so less than that per line means nothing.
        let unowned = self.paused_in_intervals - self.paused();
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

    fn add_pauses(&mut self, record: &Collection, extras: Extras) {
        self.has_estimated_pauses |= record.pauses > 2;
        let (mut unjudged, longest) = (Some(record), nanos(record.longest_pause));
        single_pauses(record, |pause| {
            self.pauses.push(pause);
            let record_to_judge = unjudged.take_if(|_| pause.each() >= longest);
            let slow = record_to_judge.and_then(|record| SlowPause::new(pause, record, extras));
            if let Some(slow) = slow {
                // The pause that hung has ended after all, and its own line says more.
                self.hang.take_if(|_| slow.explanation.cause == Cause::LateThread);
                self.slow_pauses.add(slow);
            }
            let long = || LongPause { pause, reason: record.reason, slow };
            let length_of = |kept: &LongPause| kept.pause.each();
            keep_longest(&mut self.longest, LONGEST_KEPT, pause.each(), length_of, long);
        });
    }
}
