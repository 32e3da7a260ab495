//! A box that is filled at most once, without a lock.

use crate::lockfree::sync::{Acquire, AtomicPtr, Relaxed, Release, const_fn};
use std::alloc::{self, Allocator, Layout};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

pub(crate) use std::alloc::Global;

/// Where a box's memory comes from. The allocator wrappers cannot use the global allocator.
pub trait Memory: Allocator + Default + Send + Sync {}

impl<M: Allocator + Default + Send + Sync> Memory for M {}

/// A type that can be made in place from zeroed memory, however large it is.
///
/// # Safety
/// All zeroes must be a valid value.
#[cfg(any(feature = "profile", gc_tracer_models))]
pub(crate) unsafe trait Zeroed {
    /// That value, since loom's atomics have to be constructed.
    #[cfg(gc_tracer_loom)]
    fn zeroed() -> Self;
}

/// The value must be `Send` and `Sync`, because any thread may fill, read or drop it. See the loom
/// model `racing_registrations_get_a_buffer_each`.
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
        self.get().unwrap_or_else(|| self.fill_with(make))
    }

    /// Fills an empty box with zeroes, which takes no room on the stack. It fails without memory.
    #[cfg(any(feature = "profile", gc_tracer_models))]
    #[inline]
    pub(crate) fn get_or_zeroed(&self) -> Option<&T>
    where
        T: Zeroed,
    {
        #[cfg(gc_tracer_loom)]
        return Some(self.get_or_init(T::zeroed));
        #[cfg(not(gc_tracer_loom))]
        self.get().or_else(|| {
            let ours = M::default().allocate_zeroed(Layout::new::<T>()).ok()?;
            // SAFETY: it is a fresh block from `M`, and zeroes are a value.
            Some(unsafe { self.fill(ours.cast()) })
        })
    }

    #[cold]
    fn fill_with(&self, make: impl FnOnce() -> T) -> &T {
        let (value, layout) = (make(), Layout::new::<T>());
        let ours =
            M::default().allocate(layout).unwrap_or_else(|_| alloc::handle_alloc_error(layout));
        // SAFETY: it is a fresh block from `M` with `T`'s layout, which gets a value.
        unsafe {
            ours.cast::<T>().write(value);
            self.fill(ours.cast())
        }
    }

    /// Racing callers each bring a value, and all return the one that won.
    ///
    /// # Safety
    /// `ours` is a block from `M` with a value, and nothing else refers to it.
    #[cold]
    unsafe fn fill(&self, ours: NonNull<T>) -> &T {
        let ours = ours.as_ptr();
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
        // SAFETY: it is not null, and is initialised, unshared, and from `M` with this layout.
        unsafe {
            value.drop_in_place();
            M::default().deallocate(NonNull::new_unchecked(value).cast(), Layout::new::<T>());
        }
    }
}

impl<T: Send + Sync, M: Memory> Drop for OnceBox<T, M> {
    fn drop(&mut self) {
        self.clear_after(|_| ());
    }
}
