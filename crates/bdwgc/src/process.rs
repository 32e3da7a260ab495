//! All that we record in one process. A forked child abandons its copy, and makes its own.

use crate::arrivals::Arrivals;
use crate::heap::Heap;
use crate::keeper::Keeper;
use gc_tracer::host::atomic::{AtomicPtr, Relaxed};
use gc_tracer::host::fork::Generation;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// It is null or leaked. It needs no loom model, since libgc's lock orders it: its users hold that
/// lock or were signalled by a thread that does, apart from the one that loads or ends the program.
static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

pub(crate) struct Process {
    generation: Generation,
    /// Only the thread that holds libgc's lock and the keeper use it. Neither is ever stopped.
    heap: Mutex<Heap>,
    /// It is outside the mutex, since a signal handler uses it.
    pub arrivals: &'static Arrivals,
    pub keeper: Keeper,
}

impl Process {
    /// Most children soon `exec`, so a child has none until it collects.
    pub(crate) fn get() -> Option<&'static Self> {
        // SAFETY: it is never freed.
        unsafe { CURRENT.load(Relaxed).as_ref() }.filter(|process| process.generation.is_current())
    }

    /// Call it while all threads run, under libgc's lock or before libgc has our callbacks.
    pub(crate) fn get_or_create() -> &'static Self {
        Self::get().unwrap_or_else(|| {
            let heap = Heap::new();
            let arrivals = heap.stand_ins.arrivals;
            let (generation, keeper) = (Generation::current(), Keeper::default());
            let process =
                &*Box::leak(Box::new(Self { generation, heap: heap.into(), arrivals, keeper }));
            CURRENT.store(ptr::from_ref(process).cast_mut(), Relaxed);
            Keeper::start(process);
            process
        })
    }

    pub(crate) fn heap(&self) -> MutexGuard<'_, Heap> {
        self.heap.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
