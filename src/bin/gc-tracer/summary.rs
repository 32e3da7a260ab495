//! The figures of a whole log. This is what `--json` prints, so a field keeps its name and meaning.

use crate::dates::Date;
use crate::findings::{self, Shape, ShapeKind, Story};
use crate::heaps::{HeapHistory, Log};
use crate::memory::Level;
use crate::pauses::{self, ByLength, Pause};
use crate::samples::Samples;
use crate::statistics::{self, Point, Statistics};
use crate::units::{NO_TIME, Nanos, in_ms, to_ms};
use gc_tracer::{Cause, Estimates, Kind, Rate, Steps};
use serde::Serialize;
use std::cmp::Reverse;
use std::num::Saturating;

#[derive(Serialize)]
pub(crate) struct Summary {
    pub lines_left_out: u64,
    pub broken_budgets: Vec<BrokenBudget>,
    pub heaps: Vec<HeapSummary>,
}

#[derive(Serialize)]
pub(crate) struct BrokenBudget {
    /// The option that set it.
    pub budget: &'static str,
    pub heap: String,
    pub text: String,
}

#[derive(Serialize)]
pub(crate) struct HeapSummary {
    /// Its process and heap, as in its lines' brackets.
    pub heap: String,
    /// The name that the host gave it.
    pub name: Option<String>,
    pub format: &'static str,
    pub shape: Shape,
    /// Worst first.
    #[serde(rename = "findings", serialize_with = "Story::serialize_each")]
    pub stories: Vec<Story>,
    /// Whether it had enough full collections to tell its shape.
    pub can_show_leak: bool,
    pub warnings: Vec<String>,
    pub start_ms: f64,
    pub end_ms: f64,
    pub collections: u64,
    pub young_collections: u64,
    pub full_collections: u64,
    pub reasons: Vec<Reason>,
    pub pauses: Pauses,
    pub young_pauses: Pauses,
    pub full_pauses: Pauses,
    pub time_to_safepoint_ms: Option<f64>,
    pub stalls: Stalls,
    pub some_pauses_are_estimated: bool,
    pub longest_pauses: Vec<LongPause>,
    pub slow_pauses: Vec<SlowPauses>,
    pub phases: Vec<Phase>,
    pub whole_log: Rates,
    /// The same rates over the last few collections.
    pub latest: Rates,
    pub mutator_utilization: Option<f64>,
    pub minimum_utilization: Vec<Window>,
    pub heap_after_full: Option<HeapTrend>,
    pub heap_limit_bytes: Option<u64>,
    /// The date at which its age was zero.
    #[serde(skip)]
    pub born: Option<Date>,
    #[serde(skip)]
    pub samples: Samples,
    #[serde(skip)]
    pub points: Vec<Point>,
    /// In the order of time.
    #[serde(skip)]
    pub single_pauses: Vec<Pause>,
}

#[derive(Serialize)]
pub(crate) struct Reason {
    pub kind: &'static str,
    pub reason: &'static str,
    pub collections: u64,
    pub paused_ms: f64,
}

#[derive(Serialize)]
pub(crate) struct Pauses {
    pub count: u64,
    pub total_ms: f64,
    pub p50_ms: Option<f64>,
    pub p90_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub p999_ms: Option<f64>,
    pub max_ms: Option<f64>,
}

#[derive(Serialize)]
pub(crate) struct LongPause {
    /// When it ended, as on its line.
    pub time_ms: f64,
    pub pause_ms: f64,
    pub kind: &'static str,
    pub reason: &'static str,
    pub cause: &'static str,
    /// The thread or the phase that the cause points at.
    pub thread: Option<String>,
    pub phase: Option<&'static str>,
    /// A sentence with the figures, if the pause was slow.
    pub explanation: Option<String>,
}

/// The slow pauses that had one cause.
#[derive(Serialize)]
pub(crate) struct SlowPauses {
    pub cause: &'static str,
    pub count: u64,
    pub total_ms: f64,
    pub max_ms: f64,
}

/// The thread time that mutators spent outside pauses on collecting, or on waiting for memory.
#[derive(Serialize)]
pub(crate) struct Stalls {
    pub total_ms: f64,
    pub longest_ms: Option<f64>,
}

#[derive(Serialize)]
pub(crate) struct Phase {
    pub name: &'static str,
    pub total_ms: f64,
    pub steps: Option<u64>,
    pub longest_ms: Option<f64>,
    pub bytes: Option<u64>,
}

/// The rate and the speeds are in bytes/ms.
#[derive(Serialize)]
pub(crate) struct Rates {
    pub allocation_rate: Option<f64>,
    pub young_speed: Option<f64>,
    pub full_speed: Option<f64>,
    pub marking_speed: Option<f64>,
    pub survival_percent: Option<f64>,
}

#[derive(Serialize)]
pub(crate) struct Window {
    pub window_ms: u64,
    pub utilization: f64,
}

#[derive(Serialize)]
pub(crate) struct HeapTrend {
    pub collections: u64,
    pub first_bytes: u64,
    pub last_bytes: u64,
    pub bytes_per_second: Option<f64>,
}

impl Summary {
    /// It has no broken budgets yet.
    pub(crate) fn new(log: Log) -> Self {
        let heaps = log.heaps.into_iter().map(HeapSummary::new).collect();
        Self { lines_left_out: log.lines_left_out, broken_budgets: Vec::new(), heaps }
    }
}

impl HeapSummary {
    fn new(mut history: HeapHistory) -> Self {
        let open_cycle = history.replay().estimates().open_cycle_marking();
        history.statistics.marking += open_cycle;
        pauses::put_in_order(&mut history.statistics.pauses);
        let mut samples = history.statistics.samples.take();
        let points = history.statistics.points.take().unwrap_or_default();
        let (statistics, replay) = (&history.statistics, history.replay());
        let [pauses, young_pauses, full_pauses] = Pauses::by_kind(&statistics.pauses);
        let span = statistics.end - statistics.start;
        let reasons = reasons(statistics);
        let [young_collections, full_collections] = [Kind::Young, Kind::Full].map(|kind| {
            reasons
                .iter()
                .filter(|reason| reason.kind == kind.name())
                .map(|reason| reason.collections)
                .sum::<u64>()
        });
        let levels = statistics.memory.levels();
        if let Some(samples) = &mut samples {
            samples.live = levels.iter().map(|level| [level.bytes as f32, 1.0]).collect();
        }
        let mutator_utilization = match statistics.label.form.has_whole_intervals {
            true => replay.whole_run().mutator_utilization(),
            false => (span > NO_TIME).then(|| (1.0 - pauses.total_ms / in_ms(span)).max(0.0)),
        };
        let (shape, stories) = findings::of(statistics, mutator_utilization);
        Self {
            format: statistics.label.form.name,
            can_show_leak: shape.kind != ShapeKind::Unknown,
            shape,
            stories,
            stalls: Stalls {
                total_ms: in_ms(statistics.stalled),
                longest_ms: statistics.longest_stall.map(|(length, _)| to_ms(length)),
            },
            slow_pauses: slow_pauses(statistics),
            heap_limit_bytes: statistics.limit_bytes,
            born: statistics.label.born,
            warnings: statistics.warnings(),
            time_to_safepoint_ms: statistics.time_to_safepoint.map(in_ms),
            start_ms: in_ms(statistics.start),
            end_ms: in_ms(statistics.end),
            collections: young_collections + full_collections,
            young_collections,
            full_collections,
            reasons,
            mutator_utilization,
            pauses,
            young_pauses,
            full_pauses,
            some_pauses_are_estimated: statistics.has_estimated_pauses,
            longest_pauses: statistics.longest.iter().map(LongPause::new).collect(),
            phases: phases(statistics),
            whole_log: Rates::new(replay.whole_run()),
            latest: Rates::new(replay.estimates()),
            minimum_utilization: windows(&statistics.pauses, span),
            heap_after_full: HeapTrend::new(&levels),
            name: statistics.given_name.map(|name| name.to_string()),
            heap: statistics.label.name.clone(),
            samples: samples.unwrap_or_default(),
            points,
            single_pauses: history.statistics.pauses,
        }
    }
}

impl HeapTrend {
    /// The slope is that of a least-squares line.
    fn new(levels: &[Level]) -> Option<Self> {
        let points = || levels.iter().map(|level| (level.time_ms / 1e3, level.bytes));
        let (first, last) = (levels.first()?, levels.last()?);
        let mean_seconds = points().map(|(seconds, _)| seconds).sum::<f64>() / levels.len() as f64;
        let offsets =
            || points().map(|(seconds, bytes)| (seconds - mean_seconds, bytes - first.bytes));
        let variance: f64 = offsets().map(|(seconds, _)| seconds * seconds).sum();
        let covariance: f64 = offsets().map(|(seconds, bytes)| seconds * bytes).sum();
        Some(Self {
            collections: levels.len() as u64,
            first_bytes: first.bytes as u64,
            last_bytes: last.bytes as u64,
            bytes_per_second: (last.time_ms > first.time_ms).then(|| covariance / variance),
        })
    }
}

impl Pauses {
    /// The figures of all the pauses, of the young ones, and of the full ones.
    fn by_kind(pauses: &[Pause]) -> [Self; 3] {
        let sorted = ByLength::new(pauses);
        [None, Some(Kind::Young), Some(Kind::Full)].map(|only| {
            let wanted = pauses.iter().filter(|pause| only.is_none_or(|only| only == pause.kind));
            let (count, total) =
                (sorted.count(only), wanted.fold(NO_TIME, |sum, pause| sum + pause.length));
            let [p50_ms, p90_ms, p99_ms, p999_ms, max_ms] = sorted
                .percentiles(only, [50.0, 90.0, 99.0, 99.9, 100.0])
                .map(|length| length.map(in_ms));
            Self { count, total_ms: in_ms(total), p50_ms, p90_ms, p99_ms, p999_ms, max_ms }
        })
    }
}

impl LongPause {
    fn new(&statistics::LongPause { pause, reason, slow }: &statistics::LongPause) -> Self {
        let explanation = slow.filter(|slow| slow.remark.is_none()).map(|slow| slow.explanation);
        let thread = explanation.and_then(|explanation| explanation.thread);
        Self {
            time_ms: in_ms(pause.end()),
            pause_ms: in_ms(pause.each()),
            kind: pause.kind.name(),
            reason,
            cause: slow.map_or(Cause::Usual.name(), |slow| slow.cause()),
            thread: thread.and_then(|thread| match thread.name() {
                "" => thread.os_id().map(|id| id.to_string()),
                name => Some(name.to_owned()),
            }),
            phase: explanation.and_then(|explanation| explanation.phase),
            explanation: slow.map(|slow| slow.to_string()),
        }
    }
}

impl Rates {
    pub(crate) fn new(estimates: &Estimates) -> Self {
        Self {
            allocation_rate: estimates.allocation_rate().map(Rate::bytes_per_ms),
            young_speed: estimates.young_speed().map(Rate::bytes_per_ms),
            full_speed: estimates.full_speed().map(Rate::bytes_per_ms),
            marking_speed: estimates.marking_speed().map(Rate::bytes_per_ms),
            survival_percent: estimates.survival_percent(),
        }
    }
}

/// The causes of the slow pauses, with those that paused longest first.
fn slow_pauses(statistics: &Statistics) -> Vec<SlowPauses> {
    let mut groups: Vec<_> = statistics.slow_pauses.by_cause.iter().collect();
    groups.sort_by_key(|group| Reverse(group.paused));
    let rows = groups.into_iter().map(|group| SlowPauses {
        cause: group.worst.cause(),
        count: group.count,
        total_ms: in_ms(group.paused),
        max_ms: in_ms(group.worst.pause.length),
    });
    rows.collect()
}

/// The reasons of the collections, with those that paused longest first.
fn reasons(statistics: &Statistics) -> Vec<Reason> {
    let mut groups: Vec<_> = statistics.groups.iter().collect();
    groups.sort_by_key(|&(key, group)| (Reverse(group.paused), key));
    let row = |(&(kind, reason), group): (&(Kind, _), &statistics::Group)| Reason {
        kind: kind.name(),
        reason,
        collections: group.collections,
        paused_ms: in_ms(group.paused),
    };
    groups.into_iter().map(row).collect()
}

/// The phases, with those that took longest first.
fn phases(statistics: &Statistics) -> Vec<Phase> {
    let marking =
        Some(("marking", statistics.marking)).filter(|&(_, tally)| tally != Steps::default());
    let mut phases: Vec<_> =
        statistics.phases.iter().map(|(&name, &tally)| (name, tally)).chain(marking).collect();
    phases.sort_by_key(|&(name, tally)| (Reverse(tally.duration), name));
    let row = |(name, tally): (_, Steps)| Phase {
        name,
        total_ms: to_ms(tally.duration),
        steps: Some(tally.steps).filter(|&steps| steps > 0),
        longest_ms: (!tally.longest.is_zero()).then(|| to_ms(tally.longest)),
        bytes: Some(tally.bytes).filter(|&bytes| bytes > 0),
    };
    phases.into_iter().map(row).collect()
}

/// The minimum utilization in windows of 1, 2 and 5 times each power of ten, from 1 ms up to 500 s
/// or the length of the log.
fn windows(in_order: &[Pause], span: Nanos) -> Vec<Window> {
    let lengths = (0..6).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    // A piece that stands for several pauses counts as one solid pause here. That would make short
    // windows look worse than they were, so those are left out.
    let coarsest = in_order
        .iter()
        .filter(|pause| pause.count > 1)
        .map(|pause| pause.length)
        .max()
        .unwrap_or_default();
    let lengths = lengths.filter(|window_ms| window_ms * 1_000_000 / 50 >= coarsest.0);
    let window = |window_ms| {
        let window = Some(Saturating(window_ms * 1_000_000)).filter(|&window| window <= span)?;
        Some(Window { window_ms, utilization: pauses::minimum_utilization(in_order, window) })
    };
    lengths.map_while(window).collect()
}
