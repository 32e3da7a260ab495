//! The figures that a comparison sets side by side.

use super::noise::{Verdict, by_factor, judge, judge_counts};
use super::outliers::Outliers;
use crate::pauses::{ByLength, Pause};
use crate::samples::{Figure, Fraction};
use crate::summary::{HeapSummary, Rates};
use crate::units::in_ms;
use gc_tracer::Kind;
use serde::Serialize;

/// Two runs of one program can differ by these factors throughout: in whatever depends on the
/// machine's speed, and in sizes.
const TIME_NOISE: f64 = 1.25;
const SIZE_NOISE: f64 = 1.1;
/// A size has changed by this factor, however much it scatters within a log.
const SIZE_BEYOND_DOUBT: f64 = 1.5;
/// A phase with less than this share of the time paused is mostly the log's rounding.
const LEAST_PHASE_SHARE: f64 = 0.02;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Group {
    Pauses,
    Totals,
    Utilization,
    Heap,
    Rates,
    Phases,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Unit {
    Ms,
    Count,
    Bytes,
    BytesPerMs,
    /// From 0 to 1.
    Share,
    Percent,
}

#[derive(Serialize)]
pub(super) struct Change {
    pub group: Group,
    pub name: &'static str,
    pub unit: Unit,
    pub before: Option<f64>,
    pub after: Option<f64>,
    pub change_percent: Option<f64>,
    pub verdict: Verdict,
    pub stands_out: bool,
    /// The evidence, if the verdict rests on a few long pauses.
    pub note: Option<String>,
}

fn pooled(samples: &[Fraction]) -> f64 {
    let sum = |part: usize| samples.iter().map(|sample| f64::from(sample[part])).sum::<f64>();
    sum(0) / sum(1)
}

fn highest(samples: &[Fraction]) -> f64 {
    samples.iter().map(|sample| f64::from(sample[0])).fold(f64::NAN, f64::max)
}

/// The two heaps, and the changes found so far.
struct Comparison<'a> {
    heaps: [&'a HeapSummary; 2],
    changes: Vec<Change>,
}

pub(super) fn changes(heaps: [&HeapSummary; 2]) -> Vec<Change> {
    let mut comparison = Comparison { heaps, changes: Vec::new() };
    comparison.pauses();
    comparison.totals();
    comparison.utilization();
    comparison.heap();
    comparison.rates();
    comparison.phases();
    comparison.changes
}

impl<'a> Comparison<'a> {
    fn add(
        &mut self,
        (group, name, unit): (Group, &'static str, Unit),
        values: [f64; 2],
        verdict: Verdict,
    ) {
        let known = |value: f64| Some(value).filter(|value| value.is_finite());
        let [before, after] = values.map(known);
        if before.or(after).is_some() {
            let verdict =
                if before.and(after).is_some() { verdict } else { Verdict::TooFewSamples };
            let change_percent = known(100.0 * (values[1] / values[0] - 1.0));
            let (stands_out, note) = (verdict.stands_out(), None);
            self.changes.push(Change {
                group,
                name,
                unit,
                before,
                after,
                change_percent,
                verdict,
                stands_out,
                note,
            });
        }
    }

    fn samples(&self, figure: Figure) -> [&'a [Fraction]; 2] {
        self.heaps.map(|heap| heap.samples.by_figure.get(&figure).map_or(&[][..], Vec::as_slice))
    }

    fn pauses(&mut self) {
        let outliers = Outliers::find(self.heaps.map(|heap| &heap.single_pauses[..]));
        for (name, kind, percent) in [
            ("median", None, 50.0),
            ("90%", None, 90.0),
            ("99%", None, 99.0),
            ("longest", None, 100.0),
            ("young, median", Some(Kind::Young), 50.0),
            ("full, median", Some(Kind::Full), 50.0),
        ] {
            let is_wanted = |pause: &Pause| kind.is_none_or(|kind| kind == pause.kind);
            let pauses: [Vec<_>; 2] = self
                .heaps
                .map(|heap| heap.single_pauses.iter().copied().filter(is_wanted).collect());
            let pauses = pauses.each_ref().map(Vec::as_slice);
            let percentile = |pauses: &[Pause]| {
                ByLength::new(pauses).percentiles(None, [percent])[0].map_or(f64::NAN, in_ms)
            };
            let (values, verdict) = (pauses.map(percentile), judge(pauses, TIME_NOISE, percentile));
            let outliers = outliers.as_ref().filter(|_| verdict == Verdict::Noise);
            let by_outliers = outliers.and_then(|outliers| outliers.verdict(values));
            self.add((Group::Pauses, name, Unit::Ms), values, by_outliers.unwrap_or(verdict));
            if let Some(change) = self.changes.last_mut().filter(|_| by_outliers.is_some()) {
                change.note = outliers.map(Outliers::text);
            }
        }
    }

    fn totals(&mut self) {
        for (name, counts) in [
            ("collections", self.heaps.map(|heap| heap.collections)),
            ("young collections", self.heaps.map(|heap| heap.young_collections)),
            ("full collections", self.heaps.map(|heap| heap.full_collections)),
        ] {
            if counts != [0, 0] {
                let counts = counts.map(|count| count as f64);
                self.add(
                    (Group::Totals, name, Unit::Count),
                    counts,
                    judge_counts(counts, TIME_NOISE),
                );
            }
        }
        let pauses = self.heaps.map(|heap| &heap.single_pauses[..]);
        let sum = |pauses: &[Pause]| pauses.iter().map(|pause| in_ms(pause.length)).sum();
        let totals = self.heaps.map(|heap| heap.pauses.total_ms);
        self.add((Group::Totals, "total pause", Unit::Ms), totals, judge(pauses, TIME_NOISE, sum));
    }

    fn utilization(&mut self) {
        // From 99% to 98% is a small change, but the time paused has doubled, so that is judged.
        let verdict = match judge(self.samples(Figure::Paused), TIME_NOISE, pooled) {
            Verdict::Higher => Verdict::Lower,
            Verdict::Lower => Verdict::Higher,
            other => other,
        };
        let values = self.heaps.map(|heap| heap.mutator_utilization.unwrap_or(f64::NAN));
        self.add((Group::Utilization, "mutator utilization", Unit::Share), values, verdict);
        let stalled = self.samples(Figure::Stalled);
        if self.heaps.iter().any(|heap| heap.stalls.total_ms > 0.0) {
            let row = (Group::Utilization, "stalled thread time", Unit::Share);
            self.add(row, stalled.map(pooled), judge(stalled, TIME_NOISE, pooled));
        }
    }

    fn heap(&mut self) {
        let peak = self.size("peak", self.samples(Figure::HeapBefore), highest);
        let live = self.heaps.map(|heap| &heap.samples.live[..]);
        self.size("after full collections, mean", live, pooled);
        // A few full collections can fall at any point of a job, so they need the peak on their side.
        if let Some(live) =
            self.changes.last_mut().filter(|live| live.verdict == Verdict::TooFewSamples)
            && let (Some(before), Some(after)) = (live.before, live.after)
            && peak.stands_out()
            && by_factor([before, after], SIZE_BEYOND_DOUBT) == peak
        {
            (live.verdict, live.stands_out) = (peak, true);
        }
    }

    fn size(
        &mut self,
        name: &'static str,
        samples: [&[Fraction]; 2],
        figure: fn(&[Fraction]) -> f64,
    ) -> Verdict {
        // Two heaps that start alike differ only in their later batches, which the test calls noise.
        let verdict = match judge(samples, SIZE_NOISE, figure) {
            Verdict::Noise => by_factor(samples.map(figure), SIZE_BEYOND_DOUBT),
            verdict => verdict,
        };
        self.add((Group::Heap, name, Unit::Bytes), samples.map(figure), verdict);
        verdict
    }

    fn rates(&mut self) {
        type Pick = fn(&Rates) -> Option<f64>;
        let rows: [(_, _, _, Pick); 5] = [
            ("allocation rate", Figure::AllocationRate, Unit::BytesPerMs, |all| {
                all.allocation_rate
            }),
            ("young speed", Figure::Speed(Kind::Young), Unit::BytesPerMs, |all| all.young_speed),
            ("full speed", Figure::Speed(Kind::Full), Unit::BytesPerMs, |all| all.full_speed),
            ("marking speed", Figure::MarkingSpeed, Unit::BytesPerMs, |all| all.marking_speed),
            ("survival", Figure::Survival, Unit::Percent, |all| all.survival_percent),
        ];
        for (name, figure, unit, pick) in rows {
            let values = self.heaps.map(|heap| pick(&heap.whole_log).unwrap_or(f64::NAN));
            let verdict = judge(self.samples(figure), TIME_NOISE, pooled);
            self.add((Group::Rates, name, unit), values, verdict);
        }
    }

    fn phases(&mut self) {
        let mut seen = foldhash::HashSet::default();
        for heap in self.heaps {
            let least_ms = LEAST_PHASE_SHARE * heap.pauses.total_ms;
            for phase in heap.phases.iter().filter(|phase| phase.total_ms >= least_ms) {
                if seen.insert(phase.name) {
                    let samples = self.samples(Figure::Phase(phase.name));
                    let verdict = judge(samples, TIME_NOISE, pooled);
                    self.add((Group::Phases, phase.name, Unit::Ms), samples.map(pooled), verdict);
                }
            }
        }
    }
}
