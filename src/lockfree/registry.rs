//! Hands out per-thread buffers, and lets the collector find them, without a lock.
//!
//! A thread *claims* a buffer, is then its only writer, and *releases* it when it is done. A buffer
//! is never freed before its registry, and its next owner continues its running totals. So a thread
//! that exits has nothing to flush: the collector reads the buffer one more time.
//!
//! Buffers sit in the slots of *chunks*, which form a list that only grows. Each chunk has two
//! bitmaps, so that the collector's *drain* can skip idle buffers. Here a chunk has 4 slots (it
//! really has 64):
//!
//! ```text
//! first --> slot       0      1        2       3        next --> (another chunk)
//!           buffer     yes    yes      yes     none
//!           owned      1      0        0       0
//!           released   0      1        0       0
//!                      in     to be    idle    never
//!                      use    drained          used
//! ```
//!
//! A drain visits the slots that have either bit, and clears the `released` bits.
//!
//! # A race
//!
//! A thread releases slot 1 while a drain is reading the bitmaps. The thread sets `released` before
//! it clears `owned`, and the drain reads them in the opposite order:
//!
//! ```text
//! collector                               thread
//!                                         counts its last bytes
//!                                         sets released[1]
//!                                         clears owned[1]
//! loads owned: slot 1 is clear
//! takes released: slot 1 is set
//! visits slot 1, and finds those bytes
//! ```
//!
//! Had the drain loaded `owned` any earlier, it would have found the bit set there. With either
//! order reversed, it could find the slot in neither bitmap, and miss bytes that were counted before
//! the pause began.

use super::Cursor;
use super::once_box::{Global, Memory, OnceBox};
use crate::lockfree::sync::{Acquire, AtomicPtr, AtomicU64, Relaxed, Release, const_fn};
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::{iter, mem};

/// A chunk is smaller under loom, which must explore the state of each slot.
const CHUNK_SLOTS: usize = if cfg!(gc_tracer_loom) { 2 } else { 64 };

/// See the loom model `an_exit_during_a_drain_loses_nothing`.
#[repr(C)]
struct Chunk<T: Send + Sync, M: Memory> {
    /// A bit for each slot that has an owner.
    owned: AtomicU64,
    /// A bit for each slot that was released since the last drain.
    released: AtomicU64,
    /// A bit for each slot that was drained since the last `revisit`, or that its callback kept.
    visited: Cursor,
    next: OnceBox<Self, M>,
    slots: [OnceBox<T, M>; CHUNK_SLOTS],
}

impl<T: Send + Sync, M: Memory> Chunk<T, M> {
    fn new() -> Self {
        Self {
            owned: AtomicU64::new(0),
            released: AtomicU64::new(0),
            visited: Cursor::default(),
            next: OnceBox::new(),
            slots: std::array::from_fn(|_| OnceBox::new()),
        }
    }

    /// Takes the lowest free slot. It retries only because another thread got one.
    fn take_slot(&self) -> Option<usize> {
        loop {
            // This can be Relaxed, because it is only a guess that the update below checks.
            let slot = self.owned.load(Relaxed).trailing_ones() as usize;
            if slot >= CHUNK_SLOTS {
                return None;
            }
            // Pairs with the clearing in `Claim::drop`: we continue from the last owner's totals.
            if self.owned.fetch_or(1 << slot, Acquire) & (1 << slot) == 0 {
                return Some(slot);
            }
        }
    }

    /// The slots that may hold something undrained.
    #[inline]
    fn take_active(&self) -> u64 {
        // Pairs with the clearing in `Claim::drop`: a slot that is no longer owned shows as
        // released, so it cannot slip between the two bitmaps.
        let owned = self.owned.load(Acquire);
        // This can be Relaxed, because it only saves the swap when nothing was released.
        if self.released.load(Relaxed) == 0 {
            return owned;
        }
        // Pairs with the setting in `Claim::drop`: the visit that uses up a bit sees the last
        // record made before it.
        owned | self.released.swap(0, Acquire)
    }
}

pub(crate) struct Registry<T: Send + Sync, M: Memory = Global> {
    first: OnceBox<Chunk<T, M>, M>,
    /// Null, or one of our chunks that lately had a free slot. A claim tries that one first.
    /// See the loom model `racing_registrations_get_a_buffer_each`.
    hint: AtomicPtr<Chunk<T, M>>,
}

impl<T: Send + Sync, M: Memory> Registry<T, M> {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { first: OnceBox::new(), hint: AtomicPtr::new(ptr::null_mut()) }
        }
    }

    /// Becomes the one owner of an idle buffer, or of a new one from `make`. Lock-free.
    ///
    /// # Safety
    /// The registry must neither move nor be dropped while the claim exists.
    pub(crate) unsafe fn claim(&self, make: impl FnOnce() -> T) -> Claim<T, M> {
        // Pairs with `suggest`: the chunk is initialised.
        let hint = self.hint.load(Acquire);
        // SAFETY: null, or a chunk that lives as long as `self`.
        let hinted = unsafe { hint.as_ref() }.and_then(|chunk| Some((chunk, chunk.take_slot()?)));
        let (chunk, slot) = hinted.unwrap_or_else(|| self.search());
        Claim {
            buffer: chunk.slots[slot].get_or_init(make).into(),
            registry: self.into(),
            chunk: chunk.into(),
            bit: 1 << slot,
        }
    }

    fn search(&self) -> (&Chunk<T, M>, usize) {
        let mut link = &self.first;
        loop {
            let chunk = link.get_or_init(Chunk::new);
            if let Some(slot) = chunk.take_slot() {
                self.suggest(chunk);
                return (chunk, slot);
            }
            link = &chunk.next;
        }
    }

    fn suggest(&self, chunk: &Chunk<T, M>) {
        // Pairs with `claim`, which reaches the chunk without following the links.
        self.hint.store(ptr::from_ref(chunk).cast_mut(), Release);
    }

    /// Visits each buffer that has an owner or lost one since the last call. Wait-free.
    /// Only the collector may call this.
    #[inline]
    pub(crate) fn for_each_active(&self, mut visit: impl FnMut(&T)) {
        for chunk in self.chunks() {
            let active = chunk.take_active();
            chunk.visited.set(chunk.visited.position() | active);
            // A slot is empty while its first owner is still making its buffer.
            set_bits(active).filter_map(|slot| chunk.slots[slot].get()).for_each(&mut visit);
        }
    }

    /// Visits each buffer that was active since the last call, or for which `keep` then returned
    /// `true`. Wait-free. Only the collector may call this.
    #[inline]
    pub(crate) fn revisit<'a>(&'a self, mut keep: impl FnMut(&'a T) -> bool) {
        for chunk in self.chunks() {
            let mut kept = 0;
            for slot in set_bits(chunk.visited.position()) {
                kept |= u64::from(chunk.slots[slot].get().is_some_and(&mut keep)) << slot;
            }
            chunk.visited.set(kept);
        }
    }

    /// Every buffer, owned or idle, for readers that keep no cursors in them. Wait-free.
    pub(crate) fn all(&self) -> impl Iterator<Item = &T> {
        self.chunks().flat_map(|chunk| chunk.slots.iter().filter_map(OnceBox::get))
    }

    fn chunks(&self) -> impl Iterator<Item = &Chunk<T, M>> {
        iter::successors(self.first.get(), |chunk| chunk.next.get())
    }
}

impl<T: Send + Sync, M: Memory> Drop for Registry<T, M> {
    fn drop(&mut self) {
        // One link at a time, since recursion could overflow a small stack.
        let unlink = |chunk: &mut Chunk<T, M>| mem::replace(&mut chunk.next, OnceBox::new());
        while let Some(rest) = self.first.clear_after(unlink) {
            self.first = rest;
        }
    }
}

/// The places of the bits that are set, from the lowest.
#[inline]
pub(crate) fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}

/// The right to write one buffer. The pointers are valid by the contract of [`Registry::claim`].
pub(crate) struct Claim<T: Send + Sync, M: Memory = Global> {
    buffer: NonNull<T>,
    registry: NonNull<Registry<T, M>>,
    chunk: NonNull<Chunk<T, M>>,
    /// The slot's bit in its chunk's bitmaps.
    bit: u64,
}

// SAFETY: a claim acts as shared references to atomics and to a `T: Sync`.
unsafe impl<T: Send + Sync, M: Memory> Send for Claim<T, M> {}
// SAFETY: `&Claim` gives only `&T`.
unsafe impl<T: Send + Sync, M: Memory> Sync for Claim<T, M> {}

impl<T: Send + Sync, M: Memory> Deref for Claim<T, M> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the registry outlives the claim, and keeps its buffers.
        unsafe { self.buffer.as_ref() }
    }
}

impl<T: Send + Sync, M: Memory> Drop for Claim<T, M> {
    fn drop(&mut self) {
        // SAFETY: the registry outlives the claim, and keeps its chunks.
        let (registry, chunk) = unsafe { (self.registry.as_ref(), self.chunk.as_ref()) };
        // Pairs with the swap in `take_active`: our last records are not missed for good.
        chunk.released.fetch_or(self.bit, Release);
        // Pairs with `take_slot`, for our totals, and the load in `take_active`, for the bit above.
        chunk.owned.fetch_and(!self.bit, Release);
        registry.suggest(chunk);
    }
}
