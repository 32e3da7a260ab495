//! A tracer behind a lock, for hooks that take `&self`.

use super::Tracer;
use crate::lockfree::sync::{Arc, Mutex};
use std::fmt;
use std::ops::DerefMut;

/// A cloneable handle to a [`Tracer`] that several collector threads drive in turn.
///
/// Only threads that are never suspended may take its lock. A host that stops threads by signal
/// keeps a plain `Tracer` under its own GC lock. [`Recorders`](crate::Recorders) and
/// [`Reader`](crate::Reader)s never touch the lock, so take them before sharing.
///
/// ```
/// use gc_tracer::{Outcome, SharedTracer, Tracer};
///
/// let tracer = SharedTracer::new(Tracer::new());
/// tracer.lock().begin_pause();
///
/// let worker = std::thread::spawn(move || tracer.lock().end_pause(Outcome::full()));
/// assert_eq!(worker.join().unwrap().unwrap().pauses, 1);
/// ```
#[derive(Clone)]
pub struct SharedTracer(Arc<Mutex<Tracer>>);

impl SharedTracer {
    /// Puts the tracer behind a lock.
    pub fn new(tracer: Tracer) -> Self {
        Self(Arc::new(Mutex::new(tracer)))
    }

    /// Waits for the tracer. A panic elsewhere does not poison it.
    pub fn lock(&self) -> impl DerefMut<Target = Tracer> + '_ {
        self.0.lock()
    }
}

impl fmt::Debug for SharedTracer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedTracer").finish_non_exhaustive()
    }
}
