//! A wrapping running total with one writer, and a reader's place in it.
//!
//! A total says nothing of other memory, so its accesses are Relaxed: coherence alone lets a reader
//! see every addition that happens-before it, and never go back. The exception is a total that the
//! collector [publishes](Cursor::publish).

use crate::lockfree::sync::{Acquire, AtomicU64, Relaxed, Release, load_own};

/// A word that only the owner of the enclosing buffer writes. See the loom model
/// `counters_are_exact_through_wraparound`.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    /// Only the owner of the enclosing buffer may call this.
    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.0.store(load_own(&self.0).wrapping_add(amount), Relaxed);
    }

    /// Only the owner may call this.
    #[inline]
    pub(crate) fn set(&self, total: u64) {
        // Each store that changes nothing would double the schedules that loom must try.
        if !cfg!(gc_tracer_loom) || self.own() != total {
            self.0.store(total, Relaxed);
        }
    }

    /// For an owner that does what [`add`](Self::add) does, in another language.
    #[cfg(not(gc_tracer_loom))]
    pub(crate) fn as_ptr(&self) -> *mut u64 {
        self.0.as_ptr()
    }

    /// The total, for the owner.
    #[inline]
    pub(crate) fn own(&self) -> u64 {
        load_own(&self.0)
    }

    /// The total, for any thread.
    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A word that only the collector writes, mostly the last total that it saw in a [`Counter`].
/// See the loom model `counters_are_exact_through_wraparound`.
#[derive(Default)]
pub(crate) struct Cursor(AtomicU64);

impl Cursor {
    /// Moves to `total`, and returns the wrapping gain.
    #[inline]
    pub(crate) fn advance_to(&self, total: u64) -> u64 {
        let gain = total.wrapping_sub(self.position());
        self.0.store(total, Relaxed);
        gain
    }

    #[inline]
    pub(crate) fn set(&self, total: u64) {
        self.0.store(total, Relaxed);
    }

    #[inline]
    pub(crate) fn add(&self, amount: u64) {
        self.set(self.position().wrapping_add(amount));
    }

    /// The total, for the collector.
    #[inline]
    pub(crate) fn position(&self) -> u64 {
        load_own(&self.0)
    }

    /// Sets a total that also vouches for all that the collector has stored before.
    pub(crate) fn publish(&self, total: u64) {
        // Pairs with `published`: a monitor that sees a half of the flight recorder held also sees
        // the slow pause in it, and so does not release it unsaved.
        self.0.store(total, Release);
    }

    /// The total, for another thread that goes on to read what it vouches for.
    pub(crate) fn published(&self) -> u64 {
        // Pairs with `publish`.
        self.0.load(Acquire)
    }

    /// The total, for another thread.
    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
