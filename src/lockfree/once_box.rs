//! A box that is filled at most once, without a lock.

use crate::lockfree::sync::{Acquire, AtomicPtr, Relaxed, Release, const_fn};
use std::alloc::{self, GlobalAlloc, Layout};
use std::marker::PhantomData;
use std::ptr;

/// Where a box's memory comes from. The allocator wrapper cannot use the global allocator.
pub(crate) trait Memory: GlobalAlloc + Default + Send + Sync {}

impl<M: GlobalAlloc + Default + Send + Sync> Memory for M {}

/// The program's global allocator.
#[derive(Default)]
pub(crate) struct Global;

// SAFETY: both calls go straight to the global allocator, with the caller's guarantees.
unsafe impl GlobalAlloc for Global {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same contract.
        unsafe { alloc::alloc(layout) }
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { alloc::dealloc(block, layout) }
    }
}

/// The value must be `Send` and `Sync`, because any thread may fill, read or drop it.
pub(crate) struct OnceBox<T: Send + Sync, M: Memory> {
    /// Null, or a block from `M` with a value that lives until the box is dropped.
    value: AtomicPtr<T>,
    owns: PhantomData<(Box<T>, M)>,
}

impl<T: Send + Sync, M: Memory> OnceBox<T, M> {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self { value: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        // Pairs with the exchange in `fill`: the value is initialised.
        let value = self.value.load(Acquire);
        // SAFETY: null, or initialised and alive for as long as `self`.
        unsafe { value.as_ref() }
    }

    #[inline]
    pub(crate) fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| self.fill(make))
    }

    /// Racing callers each make a value, and all return the one that won.
    #[cold]
    fn fill(&self, make: impl FnOnce() -> T) -> &T {
        const { assert!(size_of::<T>() > 0) };
        let (value, layout) = (make(), Layout::new::<T>());
        // SAFETY: the size is not zero.
        let ours = unsafe { M::default().alloc(layout) }.cast::<T>();
        if ours.is_null() {
            alloc::handle_alloc_error(layout);
        }
        // SAFETY: a fresh block with `T`'s layout.
        unsafe { ours.write(value) };
        // Success pairs with `get`, and failure with the winner's success: nobody sees the
        // pointer before the value.
        let winner = match self.value.compare_exchange(ptr::null_mut(), ours, Release, Acquire) {
            Ok(_) => ours,
            Err(theirs) => {
                // SAFETY: `ours` was never shared.
                unsafe { Self::free(ours) };
                theirs
            }
        };
        // SAFETY: the box now holds `winner`, until it is dropped.
        unsafe { &*winner }
    }

    /// Empties the box and drops its value, after `last_use` has had it.
    pub(super) fn clear_after<R>(&mut self, last_use: impl FnOnce(&mut T) -> R) -> Option<R> {
        // Relaxed: `&mut self` comes after every other access.
        let value = self.value.swap(ptr::null_mut(), Relaxed);
        // SAFETY: null, or a value that only the box referred to.
        let result = last_use(unsafe { value.as_mut() }?);
        // SAFETY: from `fill`, and no longer in the box.
        unsafe { Self::free(value) };
        Some(result)
    }

    /// # Safety
    /// `value` comes from `fill`, and nothing else refers to it.
    unsafe fn free(value: *mut T) {
        // SAFETY: it is initialised, unshared, and from `M` with this layout.
        unsafe {
            value.drop_in_place();
            M::default().dealloc(value.cast(), Layout::new::<T>());
        }
    }
}

impl<T: Send + Sync, M: Memory> Drop for OnceBox<T, M> {
    fn drop(&mut self) {
        self.clear_after(|_| ());
    }
}
