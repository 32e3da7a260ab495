//! The figures of a whole log. This is what `--json` prints, so a field keeps its name and meaning.

use crate::heaps::HeapHistory;
use crate::pauses::{self, Pause};
use crate::statistics::{Point, Statistics};
use crate::units::{NO_TIME, Nanos, in_ms, nanos};
use gc_tracer::{Estimates, Kind, Rate, Steps};
use serde::Serialize;
use std::cmp::Reverse;
use std::num::Saturating;

#[derive(Serialize)]
pub(crate) struct Summary {
    pub lines_left_out: u64,
    pub heaps: Vec<HeapSummary>,
}

#[derive(Serialize)]
pub(crate) struct HeapSummary {
    pub heap: String,
    /// The name that the host gave it.
    pub name: Option<String>,
    pub format: &'static str,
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
    pub some_pauses_are_estimated: bool,
    pub longest_pauses: Vec<LongPause>,
    pub phases: Vec<Phase>,
    pub whole_log: Rates,
    pub latest: Rates,
    pub mutator_utilization: Option<f64>,
    pub minimum_utilization: Vec<Window>,
    pub heap_after_full: Option<HeapTrend>,
    #[serde(skip)]
    pub points: Vec<Point>,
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
}

#[derive(Serialize)]
pub(crate) struct Phase {
    pub name: &'static str,
    pub total_ms: f64,
    pub steps: Option<u64>,
    pub longest_ms: Option<f64>,
    pub bytes: Option<u64>,
}

/// In bytes/ms.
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
    pub(crate) fn new(histories: Vec<HeapHistory>, lines_left_out: u64) -> Self {
        Self { lines_left_out, heaps: histories.into_iter().map(HeapSummary::new).collect() }
    }
}

impl HeapSummary {
    fn new(history: HeapHistory) -> Self {
        let HeapHistory { mut statistics, replay, .. } = history;
        statistics.marking += replay.estimates().open_cycle_marking();
        pauses::put_in_order(&mut statistics.pauses);
        let [pauses, young_pauses, full_pauses] = Pauses::by_kind(&statistics.pauses);
        let span = statistics.end - statistics.start;
        let reasons = reasons(&statistics);
        let [young_collections, full_collections] = [Kind::Young, Kind::Full].map(|kind| {
            reasons
                .iter()
                .filter(|reason| reason.kind == kind.name())
                .map(|reason| reason.collections)
                .sum::<u64>()
        });
        let trend = &statistics.trend;
        Self {
            format: statistics.format,
            warnings: statistics.warnings(),
            time_to_safepoint_ms: statistics.time_to_safepoint.map(in_ms),
            start_ms: in_ms(statistics.start),
            end_ms: in_ms(statistics.end),
            collections: young_collections + full_collections,
            young_collections,
            full_collections,
            reasons,
            mutator_utilization: match statistics.has_whole_intervals {
                true => replay.whole_run().mutator_utilization(),
                false => (span > NO_TIME).then(|| (1.0 - pauses.total_ms / in_ms(span)).max(0.0)),
            },
            pauses,
            young_pauses,
            full_pauses,
            some_pauses_are_estimated: statistics.has_estimated_pauses,
            longest_pauses: statistics.longest.iter().map(LongPause::new).collect(),
            phases: phases(&statistics),
            whole_log: Rates::new(replay.whole_run()),
            latest: Rates::new(replay.estimates()),
            minimum_utilization: windows(&statistics.pauses, span),
            heap_after_full: (trend.count > 0).then(|| HeapTrend {
                collections: trend.count,
                first_bytes: trend.first_bytes,
                last_bytes: trend.last_bytes,
                bytes_per_second: trend.bytes_per_second(),
            }),
            name: statistics.given_name.map(|name| name.to_string()),
            heap: statistics.name,
            points: statistics.points.unwrap_or_default(),
            single_pauses: statistics.pauses,
        }
    }
}

impl Pauses {
    /// All, the young and the full.
    fn by_kind(pauses: &[Pause]) -> [Self; 3] {
        let mut sorted: Vec<_> =
            pauses.iter().map(|pause| (pause.each(), pause.count, pause.kind)).collect();
        sorted.sort_unstable_by_key(|&(length, ..)| length);
        [None, Some(Kind::Young), Some(Kind::Full)].map(|only| {
            let is_wanted = |kind| only.is_none_or(|only| only == kind);
            let wanted = sorted
                .iter()
                .filter(|pause| is_wanted(pause.2))
                .map(|&(length, count, _)| (length, count.into()));
            let count = wanted.clone().map(|(_, count)| count).sum();
            let total = pauses
                .iter()
                .filter(|pause| is_wanted(pause.kind))
                .fold(NO_TIME, |sum, pause| sum + pause.length);
            let [p50_ms, p90_ms, p99_ms, p999_ms, max_ms] =
                pauses::percentiles(wanted, count, [50.0, 90.0, 99.0, 99.9, 100.0])
                    .map(|length| length.map(in_ms));
            Self { count, total_ms: in_ms(total), p50_ms, p90_ms, p99_ms, p999_ms, max_ms }
        })
    }
}

impl LongPause {
    fn new(&(pause, reason): &(Pause, &'static str)) -> Self {
        Self {
            time_ms: in_ms(pause.end()),
            pause_ms: in_ms(pause.each()),
            kind: pause.kind.name(),
            reason,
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

/// Those that paused longest first.
fn reasons(statistics: &Statistics) -> Vec<Reason> {
    let mut groups: Vec<_> = statistics.groups.iter().collect();
    groups.sort_by_key(|&(key, group)| (Reverse(group.paused), key));
    let row = |(&(kind, reason), group): (&(Kind, _), &crate::statistics::Group)| Reason {
        kind: kind.name(),
        reason,
        collections: group.collections,
        paused_ms: in_ms(group.paused),
    };
    groups.into_iter().map(row).collect()
}

/// Those that took longest first.
fn phases(statistics: &Statistics) -> Vec<Phase> {
    let marking =
        Some(("marking", statistics.marking)).filter(|&(_, tally)| tally != Steps::default());
    let mut phases: Vec<_> =
        statistics.phases.iter().map(|(&name, &tally)| (name, tally)).chain(marking).collect();
    phases.sort_by_key(|&(name, tally)| (Reverse(tally.duration), name));
    let row = |(name, tally): (_, Steps)| Phase {
        name,
        total_ms: in_ms(nanos(tally.duration)),
        steps: Some(tally.steps).filter(|&steps| steps > 0),
        longest_ms: (!tally.longest.is_zero()).then(|| in_ms(nanos(tally.longest))),
        bytes: Some(tally.bytes).filter(|&bytes| bytes > 0),
    };
    phases.into_iter().map(row).collect()
}

/// 1, 2 and 5 times each power of ten, from 1 ms to 500 s or the length of the log.
fn windows(in_order: &[Pause], span: Nanos) -> Vec<Window> {
    let lengths = (0..6).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    // A piece that stands for several pauses is one solid block here, which only a long window hides.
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
