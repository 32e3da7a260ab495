//! Which allocations are sampled, and what each sample stands for.

use crate::lockfree::sync::{AtomicU64, Relaxed};
use std::cell::Cell;

/// While sampling is off, a thread looks at the switch about this often, in bytes.
const IDLE_INTERVAL: u64 = 64 << 10;
/// An interval fits in this many bits: 1 TiB at most.
pub(super) const INTERVAL_BITS: u32 = 40;

/// Whether to sample, and how often. Relaxed: a thread may follow it late, and nothing else
/// hangs on it.
#[derive(Debug, Default)]
pub(super) struct Switch {
    interval: AtomicU64,
    /// The last interval that was on, for the profile's header.
    period: AtomicU64,
}

impl Switch {
    pub(super) const fn new() -> Self {
        Self { interval: AtomicU64::new(0), period: AtomicU64::new(0) }
    }

    pub(super) fn start(&self, interval: u64) {
        let interval = interval.clamp(1, (1 << INTERVAL_BITS) - 1);
        self.period.store(interval, Relaxed);
        self.interval.store(interval, Relaxed);
    }

    pub(super) fn stop(&self) {
        self.interval.store(0, Relaxed);
    }

    pub(super) fn period(&self) -> u64 {
        self.period.load(Relaxed)
    }
}

/// One thread's distance to its next sample.
#[derive(Debug)]
pub(super) struct Countdown {
    bytes_left: Cell<u64>,
    /// The interval that `bytes_left` was drawn with, or 0 before the first draw. A sample is
    /// weighed by this and not by the switch, which keeps a change of interval unbiased.
    interval: Cell<u64>,
    random_state: Cell<u64>,
}

impl Countdown {
    pub(super) const fn new() -> Self {
        Self { bytes_left: Cell::new(0), interval: Cell::new(0), random_state: Cell::new(0) }
    }

    /// Whether these bytes pass without a call to [`expire`](Self::expire). They are under 2^63.
    #[inline]
    pub(super) fn passes(&self, bytes: u64) -> bool {
        // By the sign and not the carry, which the compiler does not always keep to one instruction.
        self.bytes_left.set(self.bytes_left.get().wrapping_sub(bytes));
        self.bytes_left.get().cast_signed() >= 0
    }

    /// Takes no sample until [`reset`](Self::reset).
    pub(super) fn suspend(&self) {
        self.bytes_left.set(u64::MAX >> 1);
    }

    /// Forgets the current draw, so that the next allocation follows the switch.
    pub(super) fn reset(&self) {
        self.bytes_left.set(0);
        self.interval.set(0);
    }

    /// Draws again. Returns the interval to weigh the allocation by, if it is a sample.
    #[cold]
    pub(super) fn expire(&self, bytes: u64, switch: &Switch) -> Option<u64> {
        static SEEDS: AtomicU64 = AtomicU64::new(0);
        let wanted = switch.interval.load(Relaxed);
        let next = if wanted == 0 { IDLE_INTERVAL } else { wanted };
        if self.interval.get() == 0 {
            // Relaxed: only distinctness matters.
            let seed = fastrand::Rng::with_seed(SEEDS.fetch_add(1, Relaxed)).u64(..);
            self.random_state.set(seed);
            self.draw(next);
            if self.passes(bytes) {
                return None;
            }
        }
        let drawn_with = self.interval.get();
        self.draw(next);
        (wanted != 0).then_some(drawn_with)
    }

    fn draw(&self, interval: u64) {
        let mut random = fastrand::Rng::with_seed(self.random_state.get());
        let distance = -(1.0 - random.f64()).ln() * interval as f64;
        self.random_state.set(random.get_seed());
        self.bytes_left.set(distance as u64);
        self.interval.set(interval);
    }
}

/// What one sample stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Weight {
    /// In units of `1 / OBJECT_SCALE`, since rounding each sample to whole objects is biased.
    pub objects: u64,
    pub bytes: u64,
}

impl Weight {
    pub(super) const OBJECT_SCALE: f64 = 4096.0;

    pub(super) fn of(bytes: u64, interval: u64) -> Self {
        let objects = -1.0 / (-(bytes as f64) / interval as f64).exp_m1();
        Self {
            objects: (objects * Self::OBJECT_SCALE).round() as u64,
            bytes: (objects * bytes as f64).round() as u64,
        }
    }
}
