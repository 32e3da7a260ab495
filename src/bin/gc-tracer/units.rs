//! Time as the report keeps it. A long log has millions of pauses, so each time is one word.

use std::num::Saturating;
use std::time::Duration;

/// A duration in nanoseconds.
pub(crate) type Nanos = Saturating<u64>;

pub(crate) const NO_TIME: Nanos = Saturating(0);

#[inline]
pub(crate) fn nanos(time: Duration) -> Nanos {
    Saturating(time.as_secs()) * Saturating(1_000_000_000) + Saturating(time.subsec_nanos().into())
}

pub(crate) fn in_ms(time: Nanos) -> f64 {
    time.0 as f64 / 1e6
}

#[inline]
pub(crate) fn from_ms(millis: f64) -> Duration {
    Duration::from_nanos((millis * 1e6 + 0.5) as u64)
}
