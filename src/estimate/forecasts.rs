//! What each forecaster learns from, and the forecasts as users get them.

use super::forecaster::{Forecaster, Outlook};
use super::{Estimates, Interval, SHORTEST_SAMPLE};
use crate::values::{Collection, Kind, Nanos, Rate, Tally};
use bytemuck::{Pod, Zeroable};
use std::mem::take;
use std::time::Duration;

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

/// Each is of something for which more is worse, so marking's is of time per byte.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Outlooks {
    bytes_per_nano: Outlook,
    nanos_per_marked_byte: Outlook,
    pause_nanos: [Outlook; Kind::ALL.len()],
}

impl Outlook {
    #[inline]
    fn forecast<T>(self, unit: impl Fn(f64) -> T) -> Option<Forecast<T>> {
        let value = |logarithm: f64| unit(logarithm.clamp(-100.0, 100.0).exp());
        (self.margin > 0.0).then(|| Forecast {
            expected: value(self.expected),
            cautious: value(self.expected + self.margin),
        })
    }
}

impl Estimates {
    /// The allocation rate, in all spaces, until the next sample or collection.
    pub fn allocation_forecast(&self) -> Option<Forecast<Rate>> {
        self.0.outlooks.bytes_per_nano.forecast(|rate| Rate::from_bytes_per_ms(rate * 1e6))
    }

    /// One thread's speed in the marking that comes next.
    pub fn marking_speed_forecast(&self) -> Option<Forecast<Rate>> {
        self.0.outlooks.nanos_per_marked_byte.forecast(|cost| Rate::from_bytes_per_ms(1e6 / cost))
    }

    /// The longest pause of the next collection of this kind.
    pub fn pause_forecast(&self, kind: Kind) -> Option<Forecast<Duration>> {
        self.0.outlooks.pause_nanos[kind as usize]
            .forecast(|nanos| Duration::from_nanos(nanos.round() as u64))
    }
}

#[derive(Default)]
pub(super) struct Forecasts {
    allocation: Forecaster,
    /// Since the allocation forecaster last learnt.
    stretch: Interval,
    /// How long the last stretch with any bytes was.
    usual_stretch: Nanos,
    has_sampled_interval: bool,
    marking: Forecaster,
    /// The part of the open cycle that the marking forecaster has had.
    marking_learnt: Tally,
    pauses: [Forecaster; Kind::ALL.len()],
}

impl Forecasts {
    pub(super) fn extend(&mut self, interval: Interval) {
        self.stretch.merge(interval);
    }

    pub(super) fn end_sample(&mut self, open_cycle: Tally, outlooks: &mut Outlooks) {
        self.has_sampled_interval = true;
        self.learn_allocation(outlooks);
        self.learn_marking(open_cycle, outlooks);
    }

    pub(super) fn close_interval(&mut self, outlooks: &mut Outlooks) {
        // What is left after a sample can be too short to have a rate, and then joins the next.
        let shortest =
            if take(&mut self.has_sampled_interval) { SHORTEST_SAMPLE } else { Nanos(1) };
        if self.stretch.mutator >= shortest {
            self.learn_allocation(outlooks);
        }
    }

    pub(super) fn add_collection(
        &mut self,
        collection: &Collection,
        open_cycle: Tally,
        outlooks: &mut Outlooks,
    ) {
        if collection.kind == Kind::Full {
            self.learn_marking(collection.marking.into(), outlooks);
            self.marking_learnt = Tally::default();
        } else {
            self.learn_marking(open_cycle, outlooks);
        }
        // A pause of no time is the clock's doing.
        if let (kind, nanos @ 1..) =
            (collection.kind as usize, Nanos::from(collection.longest_pause).0)
        {
            outlooks.pause_nanos[kind] = self.pauses[kind].add(nanos as f64, 1.0);
        }
    }

    fn learn_allocation(&mut self, outlooks: &mut Outlooks) {
        let (bytes, time) = (self.stretch.allocated.total(), self.stretch.mutator);
        if bytes > 0 {
            self.usual_stretch = time;
        } else if time.0 / 2 <= self.usual_stretch.0 {
            // Hosts count whole allocation buffers, so a short silence is not yet idleness.
            return;
        }
        self.stretch = Interval::default();
        outlooks.bytes_per_nano = self.allocation.add(bytes.max(1) as f64, time.0 as f64);
    }

    fn learn_marking(&mut self, cycle: Tally, outlooks: &mut Outlooks) {
        let (bytes, time) = (
            cycle.bytes.saturating_sub(self.marking_learnt.bytes),
            cycle.time - self.marking_learnt.time,
        );
        if bytes > 0 && time > Nanos::ZERO {
            self.marking_learnt = cycle;
            outlooks.nanos_per_marked_byte = self.marking.add(time.0 as f64, bytes as f64);
        }
    }
}
