//! The protocol of a ring that one writer overwrites while others read it.
//!
//! Entries are numbered, and entry `n` lives in slot `n % capacity`. The writer fills the slot
//! after the newest and then publishes its number, so a writer frozen midway has dirtied only a
//! slot that readers do not trust. A reader reads first, and then checks that it was not *lapped*,
//! that is, that the writer has not come round the ring to what it read.

use crate::lockfree::sync::{Acquire, AtomicU64, Relaxed, Release, fence, load_own};

/// The number of the newest entry. Entry 0 is the ring's initial content.
/// See the loom model `a_reader_gets_a_whole_value_or_keeps_its_copy`.
#[derive(Default)]
#[repr(transparent)]
pub(super) struct Sequence(AtomicU64);

impl Sequence {
    /// The newest number, for the writer.
    #[inline]
    pub(super) fn written(&self) -> u64 {
        load_own(&self.0)
    }

    /// Stores one word of an entry, inside [`publish`](Self::publish).
    #[inline(always)]
    pub(super) fn store(word: &AtomicU64, value: u64) {
        // Pairs with the fence in `oldest_intact`: a reader that saw this store also sees the
        // previous number, and so knows that it was lapped. One fence before all of an entry's
        // words would do too, but on aarch64 that is a full barrier.
        word.store(value, Release);
    }

    /// Runs `fill`, which [stores](Self::store) entry `number`, and publishes that entry.
    #[inline(always)]
    pub(super) fn publish(&self, number: u64, fill: impl FnOnce()) {
        fill();
        // Pairs with `newest`: the number is never seen before its entry.
        self.0.store(number, Release);
    }

    /// The newest number, for a reader.
    #[inline]
    pub(super) fn newest(&self) -> u64 {
        // Pairs with the store in `publish`: the entry is complete.
        self.0.load(Acquire)
    }

    /// The newest number, for a reader that only asks whether it has changed.
    #[inline]
    pub(super) fn peek(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Of the entries that the caller has just read, those from this number on were whole.
    #[inline]
    pub(super) fn oldest_intact(&self, capacity: u64) -> u64 {
        // Pairs with `store`: the load below is not older than what was read.
        fence(Acquire);
        let being_written = self.0.load(Relaxed).wrapping_add(1);
        being_written.saturating_sub(capacity - 1)
    }
}
