//! Predicts the next value of a series of positive numbers.
//!
//! Five simple *guessers* each make a prediction: the last value, a quick mean, the mean since the
//! last jump, a median, and the value of one season ago. The forecast is their mean, weighted
//! towards those that have lately been right. A *jump* is a change too large to be the usual scatter.
//!
//! It works on logarithms, so that twice too high and twice too low are the same error, and every
//! threshold is a multiple of the series' own scatter. That leaves nothing for a host to tune.

use bytemuck::{Pod, Zeroable};
use std::f64::consts::LN_2;

/// How many values the slowest guesser averages.
const LONG: f64 = 32.0;
/// A steady program's collections often repeat in twos or threes, as its semi-spaces fill and are
/// promoted. Both patterns repeat after this many values.
const SEASON: usize = 6;
const GUESSERS: usize = 5;
/// Each guesser's errors are multiplied by this. On a steady load a quick guesser leads only by
/// luck, so it must lead clearly.
const HANDICAPS: [f64; GUESSERS] = [1.1, 1.06, 1.0, 1.03, 1.1];
/// What is left of a guesser's past errors after each value.
const ERROR_MEMORY: f64 = 0.97;
/// A guesser whose errors are 5% worse than the best one's gets under half its weight.
const SHARPNESS: i32 = 16;
/// How many typical errors make a jump.
const JUMP: f64 = 4.0;
/// A miss widens the margin by `WIDEN`, and a hit narrows it. They balance at just under 5% misses.
const WIDEN: f64 = 1.154;
const NARROW: f64 = 0.9928;
/// The margin, in typical errors: at first that of a normal distribution, and then within these.
const FIRST_WIDTH: f64 = 2.3;
const WIDTHS: (f64, f64) = (1.0, 30.0);
/// The cautious value stays within twice a peak that fades by this much a value. On a load that
/// switches on and off, the typical error is so large that a multiple of it means nothing.
const PEAK_FADE: f64 = 0.01;
/// This lets the typical error grow again after a series that never varied.
const LEAST_ERROR: f64 = 0.002;

/// A forecast, as logarithms. It is all zeros until there has been a value.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Outlook {
    pub expected: f64,
    /// The next value is above `expected + margin` once in twenty times. Above 0 in any forecast.
    pub margin: f64,
    /// The latest value and the one before. Advice allows for both, so that it heeds a turn for
    /// the worse at once, and a turn for the better only when that has lasted.
    recent: [f64; 2],
}

impl Outlook {
    /// The expected value, not as a logarithm.
    #[inline]
    pub(super) fn likely(self) -> Option<f64> {
        self.value(self.expected)
    }

    #[inline]
    pub(super) fn cautious(self) -> Option<f64> {
        self.value(self.expected + self.margin)
    }

    pub(super) fn likely_or_latest(self) -> Option<f64> {
        self.value(self.expected.max(self.recent[0]))
    }

    pub(super) fn likely_or_recent(self) -> Option<f64> {
        self.value(self.recent.into_iter().fold(self.expected, f64::max))
    }

    pub(super) fn cautious_or_recent(self) -> Option<f64> {
        self.value(self.recent.into_iter().fold(self.expected + self.margin, f64::max))
    }

    /// The same forecast, but with advice that also allows for `value`.
    pub(super) fn allowing_for(mut self, value: f64) -> Self {
        self.recent[0] = self.recent[0].max(value.ln());
        self
    }

    #[inline]
    fn value(self, logarithm: f64) -> Option<f64> {
        (self.margin > 0.0).then(|| logarithm.clamp(-100.0, 100.0).exp())
    }
}

#[derive(Default)]
pub(super) struct Forecaster {
    /// How many values it has learnt.
    seen: f64,
    /// The current forecast.
    outlook: Outlook,
    /// The recent mean distance between a forecast and the value that followed.
    typical_error: f64,
    /// The cautious margin, as a multiple of `typical_error`.
    width: f64,
    /// The highest value so far, which fades a little with each new one.
    peak: f64,
    /// Each guesser's prediction of the next value.
    guesses: [f64; GUESSERS],
    /// Each guesser's past errors, summed so that older ones count less. They are above 0.
    errors: [f64; GUESSERS],
    /// The mean of about the last three values.
    quick_mean: f64,
    since_jump: Level,
    /// The latest values, newest first.
    latest: [f64; SEASON],
}

impl Forecaster {
    /// Learns a value, which must be above 0 and finite.
    pub(super) fn add(&mut self, value: f64) -> Outlook {
        let value = value.ln();
        if self.seen == 0.0 {
            (self.width, self.peak, self.errors) = (FIRST_WIDTH, value, [f64::EPSILON; GUESSERS]);
            (self.outlook.recent[0], self.latest) = (value, [value; SEASON]);
        } else {
            self.judge(value);
        }
        self.seen += 1.0;
        let jump =
            if self.seen > 3.0 { JUMP * self.typical_error + LEAST_ERROR } else { f64::INFINITY };
        self.quick_mean += (value - self.quick_mean) / self.seen.min(3.0);
        let [a, b, c, d, e, _] = self.latest;
        self.latest = [value, a, b, c, d, e];
        let (level, median) = (self.since_jump.add(value, jump), median([value, a, b, c, d]));
        self.guesses = [value, self.quick_mean, level, median, e];
        // The first few errors say little about the next, so the margin starts wide.
        let margin = self.width * self.typical_error + 1.0 / (self.seen * self.seen);
        self.peak = value.max(self.peak - PEAK_FADE);
        let expected = self.weighted_guess().min(self.peak + LN_2 / 2.0);
        let margin = margin.min(self.peak + LN_2 - expected);
        self.outlook = Outlook { expected, margin, recent: [value, self.outlook.recent[0]] };
        self.outlook
    }

    /// Notes that the latest value may really have been as high as `value`.
    pub(super) fn raise_latest(&mut self, value: f64) -> Outlook {
        self.outlook = self.outlook.allowing_for(value);
        self.outlook
    }

    /// Scores the forecast and each guess against the value that came.
    fn judge(&mut self, value: f64) {
        let error = value - self.outlook.expected;
        let factor = if error > self.outlook.margin { WIDEN } else { NARROW };
        self.width = (self.width * factor).clamp(WIDTHS.0, WIDTHS.1);
        // The error is capped, so that one jump or absurd value is soon forgotten.
        let cap = if self.seen > 3.0 { 3.0 * self.typical_error + LEAST_ERROR } else { 3.0 };
        self.typical_error +=
            (error.abs().min(cap) - self.typical_error) / self.seen.min(LONG / 2.0);
        for ((errors, guess), handicap) in self.errors.iter_mut().zip(self.guesses).zip(HANDICAPS) {
            *errors =
                *errors * ERROR_MEMORY + handicap * (value - guess).abs().min(4.0) + f64::EPSILON;
        }
    }

    fn weighted_guess(&self) -> f64 {
        let best = self.errors.into_iter().fold(f64::INFINITY, f64::min);
        let weights = self.errors.map(|errors| (best / errors).max(0.01).powi(SHARPNESS));
        let weighted: f64 =
            weights.iter().zip(self.guesses).map(|(weight, guess)| weight * guess).sum();
        weighted / weights.iter().sum::<f64>()
    }
}

/// Neither the least nor the greatest of four values can be the median of five.
fn median([a, b, c, d, e]: [f64; 5]) -> f64 {
    let (one, other) = (a.min(b).max(c.min(d)), a.max(b).min(c.max(d)));
    e.max(one.min(other)).min(one.max(other))
}

/// The mean of the values since the last jump.
#[derive(Default)]
struct Level {
    mean: f64,
    /// How many values the mean is over, up to a limit that lets it follow a slow drift.
    count: f64,
    /// How far off the previous value was, if it looked like a jump.
    suspicion: f64,
}

impl Level {
    /// It takes two values in a row to make a jump, and a lone outlier is left out.
    fn add(&mut self, value: f64, jump: f64) -> f64 {
        let (offset, earlier) = (value - self.mean, std::mem::take(&mut self.suspicion));
        if offset.abs() <= jump {
            self.count = (self.count + 1.0).min(LONG);
            self.mean += offset / self.count;
        } else if offset * earlier <= 0.0 {
            self.suspicion = offset;
        } else {
            (self.mean, self.count) = (value, 1.0);
        }
        self.mean
    }
}
