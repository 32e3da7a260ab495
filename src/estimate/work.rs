//! The sums of which speeds and means are ratios.

use crate::values::{Nanos, Rate, Tally};
use bytemuck::{Pod, Zeroable};
use std::ops::Add;
use std::time::Duration;

/// Bytes and the time that they took. They are in floating point, so that huge sums keep their ratio.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Work {
    pub bytes: f64,
    pub nanos: f64,
}

impl Work {
    /// If the bytes are unknown, the result is empty, so that the time does not lower a speed.
    pub(super) fn new(bytes: Option<u64>, time: impl Into<Nanos>) -> Self {
        let nanos = time.into().0 as f64;
        bytes.map_or(Self::default(), |bytes| Self { bytes: bytes as f64, nanos })
    }

    /// Steps that report no bytes say nothing about speed.
    pub(super) fn of_steps(bytes: u64, time: impl Into<Nanos>) -> Self {
        Self::new(Some(bytes).filter(|&bytes| bytes > 0), time)
    }

    #[inline]
    pub(super) fn rate(self) -> Option<Rate> {
        (self.nanos > 0.0).then(|| Rate::from_bytes_per_ms(self.bytes * 1e6 / self.nanos))
    }
}

impl From<Tally> for Work {
    fn from(tally: Tally) -> Self {
        Self::of_steps(tally.bytes, tally.time)
    }
}

impl Add for Work {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, nanos: self.nanos + other.nanos }
    }
}

/// Some pauses or steps: how many, their sum and the longest.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Durations {
    count: f64,
    nanos: f64,
    longest: Nanos,
}

impl Durations {
    pub(super) fn new(count: u64, sum: impl Into<Nanos>, longest: impl Into<Nanos>) -> Self {
        Self { count: count as f64, nanos: sum.into().0 as f64, longest: longest.into() }
    }

    pub(super) fn mean(self) -> Option<Duration> {
        (self.count > 0.0).then(|| Duration::from_nanos((self.nanos / self.count) as u64))
    }

    pub(super) fn longest(self) -> Option<Duration> {
        (self.count > 0.0).then(|| self.longest.into())
    }
}

impl From<Tally> for Durations {
    fn from(tally: Tally) -> Self {
        Self::new(tally.steps, tally.time, tally.longest)
    }
}

impl Add for Durations {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            nanos: self.nanos + other.nanos,
            longest: self.longest.max(other.longest),
        }
    }
}
