//! Watches any number of heaps in the background: keeps their rates current, logs their
//! collections and exports on a period.
//!
//! ```
//! use gc_tracer::{Space, Tracer, monitor::Monitor};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("gc.log");
//! let monitor = Monitor::builder().log_file(path).start()?;
//! let mut tracer = Tracer::new();
//! monitor.watch(&mut tracer);
//!
//! tracer.recorder().allocated(Space::Young, 64);
//! assert_eq!(monitor.status().sums.allocated.total(), 64); // with no drain
//! # Ok::<(), std::io::Error>(())
//! ```

mod builder;
mod environment;
mod errors;
#[cfg(feature = "prometheus")]
mod families;
mod files;
mod gauges;
mod heaps;
mod hung_pauses;
mod inbox;
mod log_file;
mod looks;
mod memory;
#[cfg(feature = "prometheus")]
mod metrics;
#[cfg(feature = "prometheus")]
mod metrics_file;
mod mutator_rate;
#[cfg(feature = "profile")]
mod profiles;
mod records;
#[cfg(feature = "timeline")]
mod slow_pauses;
mod status;
mod worker;

pub use builder::MonitorBuilder;
#[cfg(feature = "prometheus")]
pub use metrics::Metrics;
pub use status::{HeapStatus, Status, Sums};

use crate::Tracer;
use crate::lockfree::sync::Arc;
use heaps::SharedHeaps;
use inbox::Inbox;
use std::{fmt, io};
use worker::{ThreadId, Worker};

/// The running monitor. Dropping it exports once more, and stops its threads.
///
/// It reads what tracers publish and their threads' running totals, so it never delays a pause
/// or a recorder. It also reports the [`TracingAllocator`](crate::TracingAllocator), if one is in use.
///
/// Its threads take none of the host's signals. A forked child does not have them, so there the
/// monitor exports nothing and dropping it does nothing. The child can start one of its own.
#[must_use = "the monitor stops when it is dropped"]
pub struct Monitor {
    heaps: SharedHeaps,
    /// Where the heaps send their records, if any log or callback wants them.
    inbox: Option<Arc<Inbox>>,
    /// `None` once it has stopped.
    threads: Option<Threads>,
    #[cfg(feature = "prometheus")]
    metrics: Metrics,
}

struct Threads {
    /// The main loop, which in turn stops the thread that delivers records.
    looks: Worker,
    delivery_thread: Option<ThreadId>,
}

impl Monitor {
    /// Starts on a monitor. With no settings, it only keeps its [`status`](Self::status) current.
    pub fn builder() -> MonitorBuilder {
        MonitorBuilder::new()
    }

    /// Watches a heap until its tracer is dropped. The sums then keep what it counted.
    /// Watching it again changes nothing.
    pub fn watch(&self, tracer: &mut Tracer) {
        self.heaps.with(|heaps| heaps.watch(tracer));
    }

    /// The state of every heap, right now.
    pub fn status(&self) -> Status {
        self.heaps.status()
    }

    /// A handle that gives the status as Prometheus metrics.
    #[cfg(feature = "prometheus")]
    pub fn metrics(&self) -> Metrics {
        self.metrics.clone()
    }

    /// Adds to [`Sums::lost_records`], for the libgc adapter, which writes its own log.
    #[doc(hidden)]
    pub fn count_lost_records(&self, records: u64) {
        self.heaps.with(|heaps| heaps.count_lost_records(records));
    }

    /// Does what dropping does, and says how the last export went.
    ///
    /// # Errors
    /// If a file could not be written, or a callback has panicked.
    pub fn stop(mut self) -> io::Result<()> {
        self.finish()
    }

    fn finish(&mut self) -> io::Result<()> {
        let Some(Threads { looks, delivery_thread }) = self.threads.take() else { return Ok(()) };
        // Heaps that outlive the monitor stop sending to it.
        self.inbox.iter().for_each(|inbox| inbox.close());
        let ours = [Some(looks.thread_id()), delivery_thread];
        if looks.is_in_this_process() && ours.contains(&Some(worker::current_thread())) {
            // A callback is dropping its own monitor, and must not wait for itself.
            return Ok(());
        }
        looks.finish()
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
