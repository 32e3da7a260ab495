//! A thread that watches any number of heaps, keeps their rates current and exports on a period.
//!
//! ```
//! use gc_tracer::{Space, Tracer, monitor::Monitor};
//!
//! let monitor = Monitor::builder().on_collection(|collection| eprintln!("{collection}")).start()?;
//! let mut tracer = Tracer::new();
//! monitor.watch(&mut tracer);
//!
//! tracer.recorder().allocated(Space::Young, 64);
//! assert_eq!(monitor.status().sums.allocated.total(), 64); // with no drain
//! # Ok::<(), std::io::Error>(())
//! ```

mod builder;
#[cfg(any(feature = "prometheus", feature = "timeline"))]
mod files;
mod heaps;
#[cfg(feature = "prometheus")]
mod metrics;
#[cfg(feature = "timeline")]
mod slow_pauses;
mod status;
mod thread;

pub use builder::MonitorBuilder;
#[cfg(feature = "prometheus")]
pub use metrics::Metrics;
pub use status::{HeapStatus, Status, Sums};

use crate::Tracer;
use crate::lockfree::sync::{Arc, Mutex};
use heaps::Heaps;
use std::sync::mpsc::Sender;
use std::thread::JoinHandle;
use std::{fmt, io};

/// The running monitor. Dropping it exports once more, and stops its thread.
///
/// It reads what tracers publish and their threads' running totals, so it never delays a pause
/// or a recorder. It also reports the [`TracingAllocator`](crate::TracingAllocator), if one is in use.
#[must_use = "the monitor stops when it is dropped"]
pub struct Monitor {
    heaps: Arc<Mutex<Heaps>>,
    /// Closing the channel tells the thread to finish.
    thread: Option<(Sender<()>, JoinHandle<io::Result<()>>)>,
}

impl Monitor {
    /// Starts on a monitor. With no settings, it only keeps its [`status`](Self::status) current.
    pub fn builder() -> MonitorBuilder {
        MonitorBuilder::new()
    }

    /// Watches a heap until its tracer is dropped. The sums then keep what it counted.
    /// Watching it again changes nothing.
    pub fn watch(&self, tracer: &mut Tracer) {
        self.heaps.lock().watch(tracer);
    }

    /// The state of every heap, right now.
    pub fn status(&self) -> Status {
        self.heaps.lock().status()
    }

    /// A handle that gives the status as Prometheus metrics.
    #[cfg(feature = "prometheus")]
    pub fn metrics(&self) -> Metrics {
        Metrics(Arc::clone(&self.heaps))
    }

    /// Does what dropping does, and says how the last export went.
    ///
    /// # Errors
    /// If a file could not be written, or a callback has panicked.
    pub fn stop(mut self) -> io::Result<()> {
        self.finish()
    }

    fn finish(&mut self) -> io::Result<()> {
        let Some((running, thread)) = self.thread.take() else { return Ok(()) };
        drop(running);
        thread
            .join()
            .unwrap_or_else(|_| Err(io::Error::other("a callback of the monitor panicked")))
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        // The error handler or the panic hook has already had any error.
        let _ = self.finish();
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").finish_non_exhaustive()
    }
}
