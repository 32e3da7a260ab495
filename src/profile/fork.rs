//! What the profilers do around a `fork`, so that a child has whole tables and samples of its own.

use crate::lockfree::sync::{AtomicU64, Relaxed};

/// Relaxed: it changes only in a child that still has one thread.
static GENERATION: AtomicU64 = AtomicU64::new(1);

/// A number above 0 that differs between a process and each of its ancestors.
pub(super) fn generation() -> u64 {
    GENERATION.load(Relaxed)
}

#[cfg(not(unix))]
pub(super) fn install_handlers() {}

/// Only the first call has an effect.
#[cfg(unix)]
pub(super) fn install_handlers() {
    use super::samples::{TABLES, Tables};
    use crate::lockfree::Turn;
    use std::cell::Cell;
    use std::mem::ManuallyDrop;

    thread_local! {
        /// The forking thread has the turn, so that no other is halfway through a change.
        /// It has no destructor, so that a thread can fork at any point of its life.
        static TURN: Cell<Option<ManuallyDrop<Turn<'static, Tables>>>> = const { Cell::new(None) };
    }

    extern "C" fn before() {
        TURN.set(Some(ManuallyDrop::new(TABLES.wait())));
    }

    extern "C" fn in_parent() {
        drop(TURN.take().map(ManuallyDrop::into_inner));
    }

    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
        super::native::restart_countdown();
        TABLES.forget_waiting_threads();
        in_parent();
    }

    // Not a `Once`, on which a child would wait for ever if the fork came in the middle.
    static INSTALLED: AtomicU64 = AtomicU64::new(0);
    if INSTALLED.swap(1, Relaxed) == 0 {
        // SAFETY: the handlers are plain functions, which do not unwind.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }
}
