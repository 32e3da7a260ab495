//! What each forecaster learns from, and the forecasts as users get them.

use super::allocation_forecaster::AllocationForecaster;
use super::forecaster::{Forecaster, Outlook};
use super::old_generation::{OldGeneration, OldOutlook};
use super::{Estimates, Interval, SHORTEST_SAMPLE};
use crate::values::{Collection, Kind, Nanos, Rate, Tally};
use bytemuck::{Pod, Zeroable};
use std::mem::take;
use std::time::Duration;

/// A thread that has lost its CPU waits at least about this many nanoseconds for it.
const SHORTEST_WAIT: f64 = 1e6;

/// What the next interval, marking or pause will be like.
///
/// Unlike the rings' means, it follows a change of load within a sample or two.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Forecast<T> {
    /// The real value is about as often above this as below.
    pub expected: T,
    /// The real value is worse than this about once in twenty times: a higher allocation rate,
    /// slower marking or a longer pause.
    pub cautious: T,
}

/// Every forecaster predicts a cost, so that "cautious" always means "higher". For marking, that
/// cost is time per byte.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Outlooks {
    pub bytes_per_nano: Outlook,
    pub old: OldOutlook,
    nanos_per_marked_byte: Outlook,
    pause_nanos: [Outlook; Kind::ALL.len()],
}

impl Outlook {
    #[inline]
    fn forecast<T>(self, unit: impl Fn(f64) -> T) -> Option<Forecast<T>> {
        Some(Forecast { expected: unit(self.likely()?), cautious: unit(self.cautious()?) })
    }
}

fn as_rate(bytes_per_nano: f64) -> Rate {
    Rate::from_bytes_per_ms(bytes_per_nano * 1e6)
}

fn as_speed(nanos_per_byte: f64) -> Rate {
    Rate::from_bytes_per_ms(1e6 / nanos_per_byte)
}

fn as_duration(nanos: f64) -> Duration {
    Duration::from_nanos(nanos.round() as u64)
}

impl Estimates {
    /// The allocation rate, in all spaces, until the next sample or collection.
    pub fn allocation_forecast(&self) -> Option<Forecast<Rate>> {
        self.0.outlooks.bytes_per_nano.forecast(as_rate)
    }

    /// One thread's speed in the marking that comes next.
    pub fn marking_speed_forecast(&self) -> Option<Forecast<Rate>> {
        self.0.outlooks.nanos_per_marked_byte.forecast(as_speed)
    }

    /// The longest pause of the next collection of this kind.
    pub fn pause_forecast(&self, kind: Kind) -> Option<Forecast<Duration>> {
        self.0.outlooks.pause_nanos[kind as usize].forecast(as_duration)
    }

    /// The expected allocation rate, or the latest if that is higher.
    pub(crate) fn current_allocation_rate(&self) -> Option<Rate> {
        self.0.outlooks.bytes_per_nano.likely_or_latest().map(as_rate)
    }

    /// The cautious marking speed, or the slower of the last two if that is lower.
    pub(crate) fn safe_marking_speed(&self) -> Option<Rate> {
        self.0.outlooks.nanos_per_marked_byte.cautious_or_recent().map(as_speed)
    }

    /// The expected marking speed, or the slower of the last two if that is lower.
    pub(crate) fn recent_marking_speed(&self) -> Option<Rate> {
        self.0.outlooks.nanos_per_marked_byte.likely_or_recent().map(as_speed)
    }

    /// The cautious pause, or the longer of the last two if that is longer.
    pub(crate) fn safe_pause(&self, kind: Kind) -> Option<Duration> {
        self.0.outlooks.pause_nanos[kind as usize].cautious_or_recent().map(as_duration)
    }
}

#[derive(Default)]
pub(super) struct Forecasts {
    allocation: AllocationForecaster,
    old_generation: OldGeneration,
    /// Whether the forecasters have already learnt from part of the open interval.
    has_sampled_interval: bool,
    marking: Forecaster,
    /// The part of the open cycle's marking that the marking forecaster has learnt from.
    marking_learnt: Tally,
    /// The time per byte of a sample that may have waited for a CPU, and is not learnt yet.
    doubtful_marking: Option<f64>,
    pauses: [Forecaster; Kind::ALL.len()],
}

impl Forecasts {
    pub(super) fn extend(&mut self, interval: Interval) {
        self.allocation.extend(interval.allocated.total(), interval.mutator);
        self.old_generation.extend(interval);
    }

    pub(super) fn end_sample(&mut self, open_cycle: Tally, outlooks: &mut Outlooks) {
        self.has_sampled_interval = true;
        self.learn_allocation(SHORTEST_SAMPLE, outlooks);
        self.learn_marking(open_cycle, true, outlooks);
    }

    pub(super) fn close_interval(&mut self, outlooks: &mut Outlooks) {
        // What is left after a sample can be too short to have a rate, and then joins the next.
        let shortest =
            if take(&mut self.has_sampled_interval) { SHORTEST_SAMPLE } else { Nanos(1) };
        self.learn_allocation(shortest, outlooks);
    }

    pub(super) fn add_collection(
        &mut self,
        collection: &Collection,
        open_cycle: Tally,
        outlooks: &mut Outlooks,
    ) {
        self.old_generation.add_collection(collection, &mut outlooks.old);
        if collection.kind == Kind::Full {
            self.learn_marking(collection.marking.into(), false, outlooks);
            self.marking_learnt = Tally::default();
        } else {
            self.learn_marking(open_cycle, false, outlooks);
        }
        // A pause of no time is the clock's doing.
        if let (kind, nanos @ 1..) =
            (collection.kind as usize, Nanos::from(collection.longest_pause).0)
        {
            outlooks.pause_nanos[kind] = self.pauses[kind].add(nanos as f64);
        }
    }

    fn learn_allocation(&mut self, shortest: Nanos, outlooks: &mut Outlooks) {
        self.allocation.learn(shortest, &mut outlooks.bytes_per_nano);
        self.old_generation.learn(shortest, &mut outlooks.old);
    }

    /// A step's time includes any wait for a CPU, which a smaller step would not shorten. So a
    /// sample that is much slower than expected is learnt only if the next one is slow too. Until
    /// then, the advice allows for it.
    fn learn_marking(&mut self, cycle: Tally, is_sample: bool, outlooks: &mut Outlooks) {
        let bytes = cycle.bytes.saturating_sub(self.marking_learnt.bytes) as f64;
        let nanos = (cycle.time - self.marking_learnt.time).0 as f64;
        if bytes == 0.0 || nanos == 0.0 {
            return;
        }
        self.marking_learnt = cycle;
        let (outlook, cost) = (&mut outlooks.nanos_per_marked_byte, nanos / bytes);
        let expected = if is_sample { outlook.likely().unwrap_or(cost) } else { cost };
        let is_slow = cost >= 2.0 * expected;
        match self.doubtful_marking.take() {
            None if is_slow && nanos - expected * bytes >= SHORTEST_WAIT => {
                (self.doubtful_marking, *outlook) = (Some(cost), outlook.allowing_for(cost));
                return;
            }
            Some(earlier) if is_slow => _ = self.marking.add(earlier),
            _ => {}
        }
        *outlook = self.marking.add(cost);
    }
}
