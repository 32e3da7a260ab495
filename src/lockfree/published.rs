//! A pointer by which one thread shows others some memory that it has just mapped or filled.

use crate::lockfree::sync::{Acquire, AtomicPtr, Relaxed, Release, const_fn};

/// The pointer, which does not own what it leads to. Zeroes are a null one. See the loom model
/// `a_published_pointer_is_never_seen_before_its_memory`.
#[repr(transparent)]
pub struct Published<T>(AtomicPtr<T>);

impl<T> Published<T> {
    const_fn! {
        /// Its first value, which may be null.
        pub fn new(pointer: *mut T) -> Self {
            Self(AtomicPtr::new(pointer))
        }
    }

    /// Wait-free.
    #[inline]
    pub fn get(&self) -> *mut T {
        // Pairs with `replace`.
        self.0.load(Acquire)
    }

    /// Returns false if another thread has replaced `old` first. Wait-free.
    #[inline]
    pub fn replace(&self, old: *mut T, new: *mut T) -> bool {
        // Pairs with `get`: nobody sees the pointer before its memory.
        self.0.compare_exchange(old, new, Release, Relaxed).is_ok()
    }
}
