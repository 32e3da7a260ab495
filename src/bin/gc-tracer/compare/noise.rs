//! Whether a change between two logs stands out from their noise.
//!
//! Neighbouring collections are alike, so a test on single samples would find a change in
//! everything. Each log's samples are therefore split into a few *batches*, in order, and the
//! figure is worked out for each. A batch is compared with the one at the same place in the other
//! log, which takes out the program's own stages. A real change then shows in nearly every pair.

use serde::Serialize;

const MOST_BATCHES: usize = 8;
const FEWEST_BATCHES: usize = 5;
/// Student's t for a two-sided chance of 0.5%, with 5 to 8 pairs. A comparison has some twenty
/// figures, so a laxer test would find a change in most.
const CRITICAL_T: [f64; MOST_BATCHES - FEWEST_BATCHES + 1] = [5.60, 4.77, 4.32, 4.03];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Higher,
    Lower,
    /// The change is no more than two runs of one program can show.
    Noise,
    TooFewSamples,
}

impl Verdict {
    pub(super) fn stands_out(self) -> bool {
        matches!(self, Self::Higher | Self::Lower)
    }
}

/// Judges by the size of the change alone.
pub(super) fn by_factor([before, after]: [f64; 2], least_factor: f64) -> Verdict {
    match after / before {
        factor if factor >= least_factor => Verdict::Higher,
        factor if factor <= least_factor.recip() => Verdict::Lower,
        _ => Verdict::Noise,
    }
}

/// Counts of chance events scatter by their square root, and the change must be beyond that.
pub(super) fn judge_counts(counts @ [before, after]: [f64; 2], least_factor: f64) -> Verdict {
    /// The normal distribution's counterpart of [`CRITICAL_T`].
    const CRITICAL_Z: f64 = 2.81;
    match (after - before).abs() > CRITICAL_Z * (before + after).sqrt() {
        true => by_factor(counts, least_factor),
        false if before.min(after) < FEWEST_BATCHES as f64 => Verdict::TooFewSamples,
        false => Verdict::Noise,
    }
}

/// `figure` gives the value of some samples. The change must also be at least `least_factor`, up
/// or down: a whole run can be faster than the next, and no scatter inside it shows that.
pub(super) fn judge<T>(
    logs: [&[T]; 2],
    least_factor: f64,
    figure: impl Fn(&[T]) -> f64,
) -> Verdict {
    let batches = logs[0].len().min(logs[1].len()).min(MOST_BATCHES);
    if batches < FEWEST_BATCHES {
        return Verdict::TooFewSamples;
    }
    let [before, after] = logs.map(&figure);
    // A little is added to both sides of each ratio, so that a zero has one too.
    let little = 0.001 * (before + after) + f64::MIN_POSITIVE;
    let change = |before: f64, after: f64| ((after + little) / (before + little)).ln();
    let change_in = |batch: usize| {
        let edge = |log: &[T], batch: usize| batch * log.len() / batches;
        let [before, after] = logs.map(|log| figure(&log[edge(log, batch)..edge(log, batch + 1)]));
        change(before, after)
    };
    let (changes, count): (Vec<_>, _) = ((0..batches).map(change_in).collect(), batches as f64);
    let mean = changes.iter().sum::<f64>() / count;
    let variance =
        changes.iter().map(|change| (change - mean).powi(2)).sum::<f64>() / (count - 1.0);
    let is_consistent =
        mean.abs() > CRITICAL_T[batches - FEWEST_BATCHES] * (variance / count).sqrt();
    let (whole, least) = (change(before, after), least_factor.ln());
    match is_consistent {
        true if mean.min(whole) >= least => Verdict::Higher,
        true if mean.max(whole) <= -least => Verdict::Lower,
        _ => Verdict::Noise,
    }
}
