//! A signal that something has ended, which its sender gives without waiting or freeing.
//!
//! A [`Lease`] and its [`LeaseWatch`] share a few bytes from `System`. Dropping the lease is one
//! store. The watch frees those bytes later, on a thread that may.

use crate::lockfree::sync::{Acquire, AtomicU64, Release, load_own};
use std::alloc::{self, GlobalAlloc, Layout, System};
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

/// The shared word holds the lease's note until it holds this.
const ENDED: u64 = u64::MAX;
const LAYOUT: Layout = Layout::new::<AtomicU64>();

/// Lasts until it is dropped, which is wait-free.
#[derive(Debug)]
pub struct Lease(NonNull<AtomicU64>);

/// Sees the end of one lease. If it is dropped before that, it leaks the shared word.
pub struct LeaseWatch(NonNull<AtomicU64>);

// SAFETY: each of the two acts as a shared reference to an atomic.
unsafe impl Send for Lease {}
// SAFETY: as above.
unsafe impl Sync for Lease {}
// SAFETY: as above.
unsafe impl Send for LeaseWatch {}

impl Lease {
    /// A lease that carries a note for its holder.
    pub fn new(note: u32) -> (Self, LeaseWatch) {
        // SAFETY: the size is not zero.
        let word = NonNull::new(unsafe { System.alloc(LAYOUT) }.cast::<AtomicU64>());
        let word = word.unwrap_or_else(|| alloc::handle_alloc_error(LAYOUT));
        // SAFETY: a fresh block with the atomic's layout.
        unsafe { word.write(AtomicU64::new(note.into())) };
        (Self(word), LeaseWatch(word))
    }

    /// The note that it was made with.
    pub fn note(&self) -> u32 {
        // SAFETY: the word is freed only after the lease has ended.
        load_own(unsafe { self.0.as_ref() }) as u32
    }

    /// Turns the lease into a number that an atomic can hold, without ending it.
    pub fn into_bits(self) -> u64 {
        ManuallyDrop::new(self).0.as_ptr().expose_provenance() as u64
    }

    /// # Safety
    /// `bits` come from [`into_bits`](Self::into_bits), and are used only once.
    pub unsafe fn from_bits(bits: u64) -> Self {
        // SAFETY: they are the address of a lease's word, which is not null.
        Self(unsafe { NonNull::new_unchecked(ptr::with_exposed_provenance_mut(bits as usize)) })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // SAFETY: the word is freed only after this store.
        let word = unsafe { self.0.as_ref() };
        // Pairs with `has_ended`: the holder has read its note before the word is freed.
        word.store(ENDED, Release);
    }
}

impl LeaseWatch {
    /// Wait-free.
    pub fn has_ended(&self) -> bool {
        // SAFETY: only this watch's drop frees the word.
        let word = unsafe { self.0.as_ref() };
        // Pairs with the store in `Lease::drop`.
        word.load(Acquire) == ENDED
    }
}

impl Drop for LeaseWatch {
    fn drop(&mut self) {
        if self.has_ended() {
            // SAFETY: it is from `System` with this layout, and the lease has finished with it.
            unsafe { System.dealloc(self.0.as_ptr().cast(), LAYOUT) }
        }
    }
}
