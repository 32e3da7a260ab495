//! Which allocations are sampled, and what each sample stands for.

use super::table::format::mix;
use super::table::now_nanos;
use crate::host::fork::Generation;
use crate::lockfree::sync::{AtomicU64, Relaxed};
use std::cell::Cell;
use std::ops::{AddAssign, Sub};
use std::ptr;

/// While sampling is off, a thread looks at the switch about this often, in bytes.
const IDLE_INTERVAL: u64 = 64 << 10;
const LONGEST_INTERVAL: u64 = 1 << 40;

/// Whether to sample, and how often. A thread may follow it late, and nothing else hangs on it, so
/// it needs no loom model.
#[derive(Debug, Default)]
pub(super) struct Switch {
    /// The mean bytes between samples, or 0 while sampling is off.
    interval: AtomicU64,
    /// The last interval that was on, for the profile's header.
    pub period: AtomicU64,
}

impl Switch {
    pub(super) fn start(&self, interval: u64) {
        let interval = interval.clamp(1, LONGEST_INTERVAL);
        self.period.store(interval, Relaxed);
        self.interval.store(interval, Relaxed);
    }

    pub(super) fn stop(&self) {
        self.interval.store(0, Relaxed);
    }

    /// The interval, while sampling is on.
    pub(super) fn interval(&self) -> Option<u64> {
        Some(self.interval.load(Relaxed)).filter(|&interval| interval != 0)
    }

    pub(super) fn period(&self) -> u64 {
        self.period.load(Relaxed)
    }
}

/// One thread's distance to its next sample.
///
/// A long distance is cut short at a *checkpoint*, where the thread looks at the switch, notices
/// a fork and draws again. That adds no bias, since the exponential distribution has no memory.
///
/// All zeroes are a new one.
#[derive(Debug)]
#[repr(C)]
pub(super) struct Countdown {
    /// The bytes to the next sample or checkpoint. It is negative once that has been passed.
    bytes_left: Cell<i64>,
    /// The interval that `bytes_left` was drawn with, or 0. A sample is weighed by this and not by
    /// the switch, which keeps a change of interval unbiased.
    drawn_with: Cell<u64>,
    random_state: Cell<u64>,
    /// The [`Generation`] in which `random_state` was seeded for sampling, or 0.
    seeded_in: Cell<u32>,
    ends_at_sample: Cell<bool>,
}

impl Countdown {
    pub(super) const fn new() -> Self {
        Self {
            bytes_left: Cell::new(0),
            drawn_with: Cell::new(0),
            random_state: Cell::new(0),
            seeded_in: Cell::new(0),
            ends_at_sample: Cell::new(false),
        }
    }

    /// Whether these bytes pass without a call to [`expire`](Self::expire). They are under 2^63.
    #[inline]
    pub(super) fn passes(&self, bytes: u64) -> bool {
        // Testing the sign takes one instruction after the subtraction. A test of the carry, as in
        // `checked_sub`, does not always compile to so little.
        self.bytes_left.set(self.bytes_left.get().wrapping_sub_unsigned(bytes));
        !self.has_run_out()
    }

    #[inline]
    pub(super) fn has_run_out(&self) -> bool {
        self.bytes_left.get() < 0
    }

    /// Forgets the current draw, so that the next allocation follows the switch.
    pub(super) fn restart(&self) {
        self.bytes_left.set(0);
        self.ends_at_sample.set(false);
        self.drawn_with.set(0);
    }

    /// Draws again after running out, with the `wanted` interval and a checkpoint at most
    /// `checkpoint_bytes` away. If the allocation is a sample, it returns the interval to weigh it by.
    #[cold]
    pub(super) fn expire(&self, wanted: Option<u64>, checkpoint_bytes: u64) -> Option<u64> {
        // While sampling is off, the draws only space the checkpoints, and any seed will do.
        if wanted.is_some()
            && self.seeded_in.replace(Generation::current().to_bits()) != self.seeded_in.get()
        {
            // The address sets threads apart, and the other two runs and forked children.
            let thread = mix(self.random_state.get(), ptr::from_ref(self).addr() as u64);
            self.random_state.set(mix(mix(thread, std::process::id().into()), now_nanos()));
        }
        let next = wanted.unwrap_or(IDLE_INTERVAL);
        let drawn_with =
            Some(self.drawn_with.replace(next)).filter(|&bytes| bytes != 0).unwrap_or(next);
        // The allocation's bytes beyond a checkpoint have not had their chance yet.
        let is_sample = self.ends_at_sample.get()
            || self.draw(drawn_with) < self.bytes_left.get().unsigned_abs();
        let distance = self.draw(next);
        self.ends_at_sample.set(distance < checkpoint_bytes);
        self.bytes_left.set(distance.min(checkpoint_bytes).cast_signed());
        (is_sample && wanted.is_some()).then_some(drawn_with)
    }

    fn draw(&self, interval: u64) -> u64 {
        let mut random = fastrand::Rng::with_seed(self.random_state.get());
        let distance = -(1.0 - random.f64()).ln() * interval as f64;
        self.random_state.set(random.get_seed());
        distance as u64
    }
}

/// What some samples stand for. It is rounded only in a profile, since rounding each sample to
/// whole objects is biased.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "it is hidden from the public API")]
pub struct Weight {
    pub objects: f64,
    pub bytes: f64,
}

impl Weight {
    pub(super) fn from_bits([objects, bytes]: [u64; 2]) -> Self {
        Self { objects: f64::from_bits(objects), bytes: f64::from_bits(bytes) }
    }

    pub(super) fn of_sample(bytes: u64, interval: u64) -> Self {
        let objects = -1.0 / (-(bytes as f64) / interval as f64).exp_m1();
        Self { objects, bytes: objects * bytes as f64 }
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.objects += other.objects;
        self.bytes += other.bytes;
    }
}

impl Sub for Weight {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { objects: self.objects - other.objects, bytes: self.bytes - other.bytes }
    }
}
