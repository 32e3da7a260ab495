//! A monitor's settings.

use super::errors::{self, Errors};
use super::heaps::WatchedHeaps;
use super::hung_pauses::HangReporter;
use super::inbox::Inbox;
use super::log_file::LogFile;
use super::looks::{Job, Looks};
use super::records::{BACKLOG, Delivery};
use super::worker::Worker;
use super::{Monitor, Status, Threads};
use crate::host::fork::ForkSafeMutex;
use crate::lockfree::sync::Arc;
use crate::{Collection, OpenPause};
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_millis(100);

pub(super) type Callback<T> = Box<dyn FnMut(&T) + Send>;

/// Builds a [`Monitor`].
///
/// Callbacks run on the monitor's threads. One that panics is reported to
/// [`on_error`](Self::on_error), and is called again the next time. A relative path is resolved
/// once, at the start.
#[must_use]
pub struct MonitorBuilder {
    period: Duration,
    on_period: Vec<Callback<Status>>,
    on_collection: Vec<Callback<Collection>>,
    on_error: Option<Callback<io::Error>>,
    log_files: Vec<PathBuf>,
    /// The log that the environment names, which has been checked already.
    pub(super) checked_log: Option<LogFile>,
    pub(super) on_hung_pause: Option<(Duration, Callback<OpenPause>)>,
    #[cfg(feature = "prometheus")]
    pub(super) metrics: super::metrics::MetricsSettings,
    #[cfg(feature = "timeline")]
    pub(super) slow_pauses: Option<super::slow_pauses::SlowPauseSettings>,
    #[cfg(feature = "profile")]
    pub(super) profiles: Option<super::profiles::ProfileSettings>,
    #[cfg(feature = "profile")]
    pub(super) live_files: Option<super::profiles::live::LiveFiles>,
}

impl MonitorBuilder {
    pub(super) fn new() -> Self {
        let builder = Self {
            period: Duration::from_secs(10),
            on_period: Vec::new(),
            on_collection: Vec::new(),
            on_error: None,
            log_files: Vec::new(),
            checked_log: None,
            on_hung_pause: None,
            #[cfg(feature = "prometheus")]
            metrics: Default::default(),
            #[cfg(feature = "timeline")]
            slow_pauses: None,
            #[cfg(feature = "profile")]
            profiles: None,
            #[cfg(feature = "profile")]
            live_files: None,
        };
        #[cfg(feature = "tracing")]
        let builder = builder.on_collection(Collection::emit_event);
        builder
    }

    /// Sets how often to export: every 10 s by default, and at most every millisecond. The monitor
    /// reads its heaps' counters every 100 ms, or every period if that is shorter.
    pub fn period(mut self, period: Duration) -> Self {
        self.period = period.max(Duration::from_millis(1));
        self
    }

    /// Also calls `export` each period, and once more when the monitor stops.
    pub fn on_period(mut self, export: impl FnMut(&Status) + Send + 'static) -> Self {
        self.on_period.push(Box::new(export));
        self
    }

    /// Also calls `receive` with each finished collection, on a thread that does no exports.
    ///
    /// Up to 8,192 records can wait, from all heaps together. More are counted in
    /// [`Sums::lost_records`](super::Sums::lost_records), as are those that still wait 5 s after
    /// the monitor was told to stop.
    pub fn on_collection(mut self, receive: impl FnMut(&Collection) + Send + 'static) -> Self {
        self.on_collection.push(Box::new(receive));
        self
    }

    /// Appends each finished collection's [name=value line](Collection::name_value_line) to the
    /// file at `path`, which is created if need be.
    ///
    /// The file can be rotated at any time, and several processes can share it. A line is written
    /// whole, or else counted in [`Sums::lost_records`](super::Sums::lost_records).
    pub fn log_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.log_files.push(path.into());
        self
    }

    /// Calls `report` when a file cannot be written or a callback panics, in place of printing to
    /// standard error. The monitor goes on either way.
    pub fn on_error(mut self, report: impl FnMut(&io::Error) + Send + 'static) -> Self {
        self.on_error = Some(Box::new(report));
        self
    }

    /// Starts the monitor.
    ///
    /// # Errors
    /// If a file or folder that was named cannot be written, a label is not valid, or a thread
    /// cannot be started.
    pub fn start(self) -> io::Result<Monitor> {
        let logs = self.log_files.iter().map(|path| LogFile::create(path));
        let logs: Vec<_> = logs.chain(self.checked_log.map(Ok)).collect::<io::Result<_>>()?;
        let wants_records = !(logs.is_empty() && self.on_collection.is_empty());
        let inbox = wants_records.then(|| Arc::new(Inbox::new(BACKLOG)));
        let heaps = Arc::new(ForkSafeMutex::new(WatchedHeaps::new(inbox.clone())));

        let errors = Arc::new(Errors::new(self.on_error.unwrap_or_else(errors::printer)));

        // The files come first, so that a slow callback does not make them stale.
        let mut jobs: Vec<Box<dyn Job>> = Vec::new();
        #[cfg(feature = "prometheus")]
        let metrics = self.metrics.start(&heaps, &mut jobs)?;
        #[cfg(feature = "timeline")]
        if let Some(settings) = self.slow_pauses {
            let hangs_to = self.on_hung_pause.is_none().then(|| Arc::clone(&errors));
            jobs.push(Box::new(settings.start(&heaps, hangs_to)?));
        }
        if let Some((threshold, report)) = self.on_hung_pause {
            heaps.with(|heaps| heaps.hung_pauses.threshold = Some(threshold));
            jobs.push(Box::new(HangReporter {
                heaps: Arc::clone(&heaps),
                report,
                errors: Arc::clone(&errors),
            }));
        }
        #[cfg(feature = "profile")]
        {
            let cgroup = super::memory::Cgroup::of_this_process;
            let saver =
                self.profiles.map(|settings| settings.start(&heaps, cgroup())).transpose()?;
            heaps.with(|heaps| heaps.profilers.start(saver.is_some()));
            jobs.extend(saver.map(|saver| Box::new(saver) as Box<dyn Job>));
            if let Some(files) = self.live_files {
                heaps.with(|heaps| heaps.profilers.live_files = Some(files));
                jobs.push(Box::new(super::profiles::live::FailureReporter(Arc::clone(&heaps))));
            }
        }
        jobs.extend(self.on_period.into_iter().map(|export| Box::new(export) as Box<dyn Job>));

        let interval = self.period.min(LONGEST_BETWEEN_LOOKS);
        let delivery = inbox.clone().map(|inbox| {
            let (callbacks, errors) = (self.on_collection, Arc::clone(&errors));
            let delivery = Delivery { inbox, logs, callbacks, errors, interval };
            Worker::spawn(c"gc-tracer log", move |stop| delivery.run(stop))
        });
        let delivery = delivery.transpose()?;
        let looks =
            Looks { heaps: Arc::clone(&heaps), jobs, errors, period: self.period, interval };
        let delivery_thread = delivery.as_ref().map(Worker::thread_id);
        let looks = Worker::spawn(c"gc-tracer monitor", move |stop| looks.run(stop, delivery))?;
        Ok(Monitor {
            heaps,
            inbox,
            threads: Some(Threads { looks, delivery_thread }),
            #[cfg(feature = "prometheus")]
            metrics,
        })
    }
}

impl fmt::Debug for MonitorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MonitorBuilder").field("period", &self.period).finish_non_exhaustive()
    }
}
