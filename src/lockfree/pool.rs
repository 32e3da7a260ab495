//! An object pool: a few slots from which threads borrow pointers, without waiting.

use crate::lockfree::sync::{Acquire, AtomicPtr, Relaxed, Release, const_fn};
use std::ptr::{self, NonNull};

/// The pool, which does not own what its pointers lead to. See the loom model
/// `a_borrower_from_a_pool_comes_after_the_last`.
pub struct Pool<T, const SLOTS: usize>([AtomicPtr<T>; SLOTS]);

impl<T, const SLOTS: usize> Pool<T, SLOTS> {
    const_fn! {
        /// An empty pool.
        #[allow(clippy::new_without_default, reason = "it is only made in constants")]
        pub fn new() -> Self {
            #[cfg(gc_tracer_loom)]
            return Self(std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())));
            #[cfg(not(gc_tracer_loom))]
            Self([const { AtomicPtr::new(ptr::null_mut()) }; SLOTS])
        }
    }

    /// Wait-free.
    pub fn take(&self) -> Option<NonNull<T>> {
        let mut full = self.0.iter().filter(|slot| !slot.load(Relaxed).is_null());
        // Pairs with `give`: we come after the last borrower's work.
        full.find_map(|slot| NonNull::new(slot.swap(ptr::null_mut(), Acquire)))
    }

    /// Returns false if the pool is full. Wait-free.
    pub fn give(&self, object: NonNull<T>) -> bool {
        let mut empty = self.0.iter().filter(|slot| slot.load(Relaxed).is_null());
        // Pairs with `take`.
        empty.any(|slot| {
            slot.compare_exchange(ptr::null_mut(), object.as_ptr(), Release, Relaxed).is_ok()
        })
    }
}
