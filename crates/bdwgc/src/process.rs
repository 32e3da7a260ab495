//! All that we record in one process. A forked child abandons its copy, and makes its own.

use crate::arrivals::Arrivals;
use crate::heap::Heap;
use crate::keeper;
use crate::libgc::Queries;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// It is null or leaked. Its users hold libgc's lock, or were signalled by a thread that does.
static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

pub(crate) struct Process {
    /// Only the thread that holds libgc's lock and the keeper use it. Neither is ever stopped.
    heap: Mutex<Heap>,
    /// It is outside the mutex, since a signal handler uses it.
    pub arrivals: &'static Arrivals,
}

impl Process {
    /// There is none before the process's first collection.
    pub(crate) fn get() -> Option<&'static Self> {
        // SAFETY: it is never freed, and libgc's lock orders its creation before this.
        unsafe { CURRENT.load(Relaxed).as_ref() }
    }

    /// Call it under libgc's lock, while all threads run.
    pub(crate) fn get_or_create(libgc: Queries) -> &'static Self {
        Self::get().unwrap_or_else(|| {
            let (heap, arrivals) = Heap::new(libgc);
            let process = Box::into_raw(Box::new(Self { heap: Mutex::new(heap), arrivals }));
            CURRENT.store(process, Relaxed);
            // SAFETY: it is never freed.
            unsafe { &*process }
        })
    }

    pub(crate) fn heap(&self) -> MutexGuard<'_, Heap> {
        self.heap.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Most children soon `exec`, so a child starts nothing until it collects.
    pub(crate) fn forget_at_fork() {
        extern "C" fn in_child() {
            CURRENT.store(ptr::null_mut(), Relaxed);
            keeper::forget();
        }
        // SAFETY: the handler takes no lock of ours, and does not unwind.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}
