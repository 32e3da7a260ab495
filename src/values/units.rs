//! Time, bytes per space, and bytes per time.

use bytemuck::{Pod, Zeroable};
use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

/// A duration in one word. Its arithmetic saturates, at 584 years.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Nanos(pub u64);

impl Nanos {
    pub(crate) const ZERO: Self = Self(0);
}

impl From<Duration> for Nanos {
    #[inline]
    fn from(duration: Duration) -> Self {
        #[cold]
        fn saturating(duration: Duration) -> u64 {
            u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
        }
        // Steps last under a second, so recording skips the wide multiplication.
        Self(match duration.as_secs() {
            0 => duration.subsec_nanos().into(),
            _ => saturating(duration),
        })
    }
}

impl From<Nanos> for Duration {
    #[inline]
    fn from(nanos: Nanos) -> Self {
        Self::from_nanos(nanos.0)
    }
}

impl Add for Nanos {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Nanos {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Nanos {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// Where bytes were allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Space {
    /// The nursery.
    Young,
    /// The old generation, or the whole heap of a collector without generations.
    Old,
    /// Memory outside the heap that heap objects keep alive.
    External,
}

impl Space {
    pub(crate) const COUNT: usize = 3;
    const NAMES: [(Self, &str); Self::COUNT] =
        [(Self::Young, "young"), (Self::Old, "old"), (Self::External, "external")];
}

/// The name in lower case, as metrics label it.
impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

/// Bytes allocated, per [`Space`]. Sums saturate.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Allocated(pub(crate) [u64; Space::COUNT]);

impl Allocated {
    /// The bytes of one space.
    pub fn get(&self, space: Space) -> u64 {
        self.0[space as usize]
    }

    /// The same, but with `bytes` in one space.
    #[must_use]
    pub fn with(mut self, space: Space, bytes: u64) -> Self {
        self.0[space as usize] = bytes;
        self
    }

    /// The bytes of all spaces.
    pub fn total(&self) -> u64 {
        self.0.into_iter().fold(0, u64::saturating_add)
    }

    /// Every space with its bytes.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Space, u64)> + use<> {
        Space::NAMES.into_iter().map(|(space, _)| space).zip(self.0)
    }

    pub(crate) fn wrapping_add(self, other: Self) -> Self {
        Self(std::array::from_fn(|space| self.0[space].wrapping_add(other.0[space])))
    }

    #[inline]
    pub(crate) fn wrapping_total(self) -> u64 {
        self.0.into_iter().fold(0, u64::wrapping_add)
    }

    /// The gain of wrapping totals since `earlier`.
    pub(crate) fn wrapping_sub(self, earlier: Self) -> Self {
        Self(std::array::from_fn(|space| self.0[space].wrapping_sub(earlier.0[space])))
    }

    #[inline]
    pub(crate) fn merge(&mut self, other: Self) {
        self.0 = std::array::from_fn(|space| self.0[space].saturating_add(other.0[space]));
    }
}

impl fmt::Debug for Allocated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// Bytes per unit of time: an allocation rate or a collector's speed. Finite and not negative.
///
/// It displays as MiB/s, to one decimal unless the format gives a precision.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Rate {
    bytes_per_ms: f64,
}

impl Rate {
    /// The rate in bytes per millisecond, the unit of the logs.
    pub fn bytes_per_ms(self) -> f64 {
        self.bytes_per_ms
    }

    /// The rate in bytes per second.
    pub fn bytes_per_second(self) -> f64 {
        self.bytes_per_ms * 1e3
    }

    #[inline]
    pub(crate) fn from_bytes_per_ms(bytes_per_ms: f64) -> Self {
        Self { bytes_per_ms }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mebibytes = self.bytes_per_second() / f64::from(1 << 20);
        write!(f, "{mebibytes:.*} MiB/s", f.precision().unwrap_or(1))
    }
}

/// The upper bounds of the exported pause histogram: 1, 2.5 and 5 times each power of ten from
/// 10 µs, up to 10 s. They are fixed, so that the histograms of a fleet add up.
pub(crate) const PAUSE_BUCKETS: [Nanos; 19] = {
    let (mut bounds, mut index) = ([Nanos::ZERO; 19], 0);
    while index < bounds.len() {
        bounds[index] = Nanos([10_000, 25_000, 50_000][index % 3] * 10_u64.pow(index as u32 / 3));
        index += 1;
    }
    bounds
};
