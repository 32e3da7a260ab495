//! The one source of atomics and locks: the real ones, or loom's under `--cfg gc_tracer_loom`.
//!
//! Both sides have the same names and orderings, so the models run the code that ships.

#[cfg(not(target_has_atomic = "64"))]
compile_error!("gc-tracer needs lock-free 64-bit atomics, which this target does not have");

#[cfg(all(target_family = "wasm", not(target_os = "emscripten")))]
compile_error!(
    "gc-tracer needs the system's time and a process id, which WebAssembly does not have"
);

#[cfg(all(gc_tracer_loom, not(feature = "loom")))]
compile_error!("`--cfg gc_tracer_loom` also needs gc-tracer's `loom` feature");

#[cfg(feature = "subscribe")]
pub(crate) use crossbeam_queue::ArrayQueue;
pub(crate) use crossbeam_utils::CachePadded;
pub(crate) use imp::*;
#[cfg(any(feature = "profile", gc_tracer_models))]
pub(crate) use std::sync::atomic::Ordering::SeqCst;
pub(crate) use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Keeps the compiler from moving memory accesses across it, for the sake of a signal handler on
/// the same thread. It orders nothing between threads, so no loom model can need it.
#[inline]
pub(crate) fn signal_fence() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
}

/// For state that orders nothing and that loom need not explore: ids, clocks and the names
/// that were read from logs.
pub(crate) mod unmodelled {
    pub(crate) use once_cell::race::{OnceBox, OnceRef};
    #[cfg(feature = "profile")]
    pub(crate) use std::sync::atomic::AtomicU8;
    pub use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};
    pub(crate) use std::sync::{Arc, Mutex};
}

#[cfg(not(gc_tracer_loom))]
mod imp {
    pub(crate) use atomic::Atomic;
    pub(crate) use parking_lot::Mutex;
    pub(crate) use std::sync::Arc;
    pub(crate) use std::sync::atomic::{AtomicPtr, AtomicU64, fence};
    pub(crate) use std::{mem::ManuallyDrop as LocalSlot, thread_local as const_thread_local};

    /// The standard cell, with the signature of loom's.
    #[cfg(feature = "monitor")]
    pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    #[cfg(feature = "monitor")]
    impl<T> UnsafeCell<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(value.into())
        }
        pub(crate) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
            access(self.0.get())
        }
    }

    /// A Relaxed load by the only thread that stores to `atomic`.
    #[inline]
    pub(crate) fn load_own(atomic: &AtomicU64) -> u64 {
        atomic.load(super::Relaxed)
    }

    /// Declares a `const fn`, where the atomics allow it.
    macro_rules! const_fn {
        ($(#[$meta:meta])* $vis:vis fn $($rest:tt)*) => { $(#[$meta])* $vis const fn $($rest)* };
    }
    pub(crate) use const_fn;
}

#[cfg(gc_tracer_loom)]
mod imp {
    use bytemuck::{CheckedBitPattern, NoUninit};
    pub(crate) use loom::cell::UnsafeCell;
    pub(crate) use loom::sync::Arc;
    pub(crate) use loom::sync::atomic::{AtomicPtr, AtomicU64, fence};
    use loom::sync::atomic::{AtomicU8, Ordering};
    use std::{marker::PhantomData, ops::DerefMut, sync::PoisonError};

    // loom takes all of a thread's locals away at once, so each must drop its own value.
    pub(crate) use std::boxed::Box as LocalSlot;

    /// Fails the model if another thread's store races with it, which proves the single writer.
    /// It also keeps loom searching: after an ordinary load here, loom would forget that another
    /// thread had read the value, and never try the next store before that read.
    pub(crate) fn load_own(atomic: &AtomicU64) -> u64 {
        // SAFETY: loom runs one thread at a time, and reports a race as a failure.
        unsafe { atomic.unsync_load() }
    }

    macro_rules! const_fn {
        ($item:item) => {
            $item
        };
    }
    macro_rules! const_thread_local {
        ($($(#[$meta:meta])* static $name:ident: $type:ty = const $value:block;)*) => {
            loom::thread_local! { $($(#[$meta])* static $name: $type = $value;)* }
        };
    }
    pub(crate) use {const_fn, const_thread_local};

    /// `atomic::Atomic` for one-byte values.
    pub(crate) struct Atomic<T>(AtomicU8, PhantomData<T>);

    impl<T: NoUninit + CheckedBitPattern> Atomic<T> {
        pub(crate) const fn is_lock_free() -> bool {
            atomic::Atomic::<T>::is_lock_free()
        }
        pub(crate) fn new(value: T) -> Self {
            Self(AtomicU8::new(bytemuck::cast(value)), PhantomData)
        }
        pub(crate) fn load(&self, order: Ordering) -> T {
            bytemuck::checked::cast(self.0.load(order))
        }
        pub(crate) fn store(&self, value: T, order: Ordering) {
            self.0.store(bytemuck::cast(value), order);
        }
    }

    /// loom's mutex with parking_lot's signature.
    pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }
        pub(crate) fn lock(&self) -> impl DerefMut<Target = T> + '_ {
            self.0.lock().unwrap_or_else(PoisonError::into_inner)
        }
    }
}
