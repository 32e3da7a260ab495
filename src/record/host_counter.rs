//! Readings of a counter that the host already keeps.

use std::num::Wrapping;
use std::ops::Sub;

/// Turns readings of the host's own wrapping `u32` or `u64` byte counter into gains.
///
/// Read the counter at least once per wrap: every 4 GiB for a `u32`.
///
/// ```
/// use gc_tracer::{HostCounter, Space, Tracer};
///
/// let mut tracer = Tracer::new();
/// let mut recorder = tracer.recorder();
/// let mut counter = HostCounter::new(u32::MAX - 499);
///
/// recorder.allocated(Space::Young, counter.advance_to(500));
/// tracer.sample();
/// assert_eq!(tracer.totals().allocated_bytes, 1000);
/// ```
#[derive(Clone, Debug)]
pub struct HostCounter<T> {
    last: T,
}

impl<T: Copy + Into<u64>> HostCounter<T>
where
    Wrapping<T>: Sub<Output = Wrapping<T>>,
{
    /// Starts from the counter's present reading.
    pub fn new(reading: T) -> Self {
        Self { last: reading }
    }

    /// Returns the bytes gained since the previous reading.
    #[inline]
    #[must_use = "pass the gain to `Recorder::allocated`"]
    pub fn advance_to(&mut self, reading: T) -> u64 {
        let last = std::mem::replace(&mut self.last, reading);
        (Wrapping(reading) - Wrapping(last)).0.into()
    }
}
