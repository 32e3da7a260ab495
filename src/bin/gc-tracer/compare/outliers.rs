//! A few pauses in one log that are far longer than any in the other.
//!
//! They fall into few batches, so the test in `noise` cannot see them.

use super::noise::Verdict;
use crate::pauses::Pause;
use crate::units::{FELT_MS, in_ms, show};

/// An outlier is this many times as long as the other log's longest pause.
const FACTOR: f64 = 5.0;
/// A busy machine adds a few milliseconds to any pause, so one too short to be felt needs this.
const FACTOR_IF_SHORT: f64 = 15.0;
/// The logs round their times, so nothing under this is an outlier.
const SHORTEST_MS: f64 = 1.0;
/// If both runs had such pauses alike, the chance that all fell in one log must be under this.
/// With logs of equal length that takes three, and a log that is much longer needs more.
const MOST_CHANCE: f64 = 0.2;

pub(super) struct Outliers {
    /// The place of their log: 0 before the change, and 1 after it.
    log: usize,
    count: u64,
    /// How many pauses each log has.
    pauses: [u64; 2],
    /// A pause of this length or more is an outlier.
    least_ms: f64,
    others_longest_ms: f64,
}

impl Outliers {
    pub(super) fn find(logs: [&[Pause]; 2]) -> Option<Self> {
        let count_from = |log: &[Pause], least_ms: f64| -> u64 {
            let long = log.iter().filter(|pause| in_ms(pause.each()) >= least_ms);
            long.map(|pause| u64::from(pause.count)).sum()
        };
        let pauses = logs.map(|log| count_from(log, 0.0));
        (0..2).find_map(|log| {
            let others_longest_ms = in_ms(logs[1 - log].iter().map(Pause::each).max()?);
            let least_ms = FELT_MS
                .clamp(FACTOR * others_longest_ms, FACTOR_IF_SHORT * others_longest_ms)
                .max(SHORTEST_MS);
            let count = count_from(logs[log], least_ms);
            (count > 0).then_some(Self { log, count, pauses, least_ms, others_longest_ms })
        })
    }

    /// The verdict on a percentile of the pauses with these values, if it is one of the outliers.
    pub(super) fn verdict(&self, values_ms: [f64; 2]) -> Option<Verdict> {
        let share = self.pauses[self.log] as f64 / (self.pauses[0] + self.pauses[1]) as f64;
        let is_beyond_chance = self.count >= 3 && share.powf(self.count as f64) < MOST_CHANCE;
        (values_ms[self.log] >= self.least_ms).then_some(match is_beyond_chance {
            true => [Verdict::Lower, Verdict::Higher][self.log],
            false => Verdict::TooFewSamples,
        })
    }

    pub(super) fn text(&self) -> String {
        let [here, there] = [self.log, 1 - self.log].map(|log| ["before", "after"][log]);
        format!(
            "{} of the {} pauses {here} took {} or more, and none {there} took over {}",
            self.count,
            self.pauses[self.log],
            show::time(self.least_ms),
            show::time(self.others_longest_ms),
        )
    }
}
