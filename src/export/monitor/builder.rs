//! A monitor's settings.

use super::heaps::Heaps;
use super::thread::Jobs;
use super::{Monitor, Status};
use crate::Collection;
use crate::lockfree::sync::{Arc, Mutex};
use std::sync::mpsc;
use std::time::Duration;
use std::{fmt, io, thread};

/// Builds a [`Monitor`]. Callbacks run on its thread, and add to any given before.
#[must_use]
pub struct MonitorBuilder {
    pub(super) jobs: Jobs,
}

impl MonitorBuilder {
    pub(super) fn new() -> Self {
        let builder = Self { jobs: Jobs::new() };
        #[cfg(feature = "tracing")]
        let builder = builder.on_collection(Collection::emit_event);
        builder
    }

    /// Sets how often to export: every 10 s by default, and at most every millisecond. The monitor
    /// looks at its heaps every 100 ms, or every period if that is shorter.
    pub fn period(mut self, period: Duration) -> Self {
        self.jobs.period = period.max(Duration::from_millis(1));
        self
    }

    /// Calls `export` each period, and once more when the monitor stops.
    pub fn on_period(mut self, mut export: impl FnMut(&Status) + Send + 'static) -> Self {
        self.jobs.on_period.push(Box::new(move |status| {
            export(status);
            Ok(())
        }));
        self
    }

    /// Calls `receive` with each finished collection. Up to 128 per heap can wait between two
    /// looks; more are counted in [`Sums::lost_records`](super::Sums::lost_records).
    pub fn on_collection(mut self, receive: impl FnMut(&Collection) + Send + 'static) -> Self {
        self.jobs.on_collection.push(Box::new(receive));
        self
    }

    /// Calls `report` when a file cannot be written, in place of printing to standard error.
    /// The monitor goes on either way.
    pub fn on_error(mut self, report: impl FnMut(&io::Error) + Send + 'static) -> Self {
        self.jobs.on_error = Box::new(report);
        self
    }

    /// Starts the monitor's thread.
    ///
    /// # Errors
    /// If a file or folder that was named cannot be written, or the thread cannot be started.
    pub fn start(self) -> io::Result<Monitor> {
        let mut jobs = self.jobs;
        let mut heaps = Heaps::new(!jobs.on_collection.is_empty());
        let status = heaps.status();
        jobs.at_start.drain(..).try_for_each(|mut check| check(&status))?;
        let heaps = Arc::new(Mutex::new(heaps));
        let (shared, (running, stopped)) = (Arc::clone(&heaps), mpsc::channel());
        let builder = thread::Builder::new().name("gc-tracer monitor".to_owned());
        let thread = builder.spawn(move || jobs.run(&shared, &stopped))?;
        Ok(Monitor { heaps, thread: Some((running, thread)) })
    }
}

impl fmt::Debug for MonitorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MonitorBuilder").field("period", &self.jobs.period).finish_non_exhaustive()
    }
}
