//! The monitor's main loop.
//!
//! A *look* is one pass over the watched heaps, usually every 100 ms. It samples their rates and
//! lets go of those that were dropped. An *export* comes once a period, right after a look.

use super::Status;
use super::builder::Callback;
use super::errors::Errors;
use super::heaps::{SharedHeaps, WatchedHeaps};
use super::worker::{StopRequest, Worker};
use crate::lockfree::sync::Arc;
use std::io;
use std::time::{Duration, Instant};

/// Something that the loop does again and again. It runs outside the heaps' lock, and an error or
/// a panic in it is reported and stops nothing.
pub(super) trait Job: Send {
    /// Runs after each look.
    fn after_look(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Runs each period, and when the monitor stops.
    fn export(&mut self, _status: &Status) -> io::Result<()> {
        Ok(())
    }

    /// Runs once, after the last export.
    fn before_stop(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Job for Callback<Status> {
    fn export(&mut self, status: &Status) -> io::Result<()> {
        self(status);
        Ok(())
    }
}

pub(super) struct Looks {
    pub heaps: SharedHeaps,
    pub jobs: Vec<Box<dyn Job>>,
    pub errors: Arc<Errors>,
    /// The time between two exports.
    pub period: Duration,
    /// The longest time between two looks.
    pub interval: Duration,
}

impl Looks {
    /// Runs until told to stop, and then stops `delivery`, the thread that hands out records.
    /// Returns an error of the last round, or else any panic that there has been.
    pub(super) fn run(mut self, stop: &StopRequest, delivery: Option<Worker>) -> io::Result<()> {
        let mut last_export = Instant::now();
        while !stop.wait(self.period.saturating_sub(last_export.elapsed()).min(self.interval)) {
            // Errors have been reported, and the next round tries again.
            let _ = self.look();
            if last_export.elapsed() >= self.period {
                last_export = Instant::now();
                let _ = self.export();
            }
        }
        // The records come first, so that the last export counts all that were lost.
        let delivered = delivery.map_or(Ok(()), Worker::finish);
        let looked = self.look();
        let exported = self.export().and(self.for_each_job(|job| job.before_stop()));
        exported.and(looked).and(delivered).and(self.errors.check_panics())
    }

    fn look(&mut self) -> io::Result<()> {
        self.heaps.with(WatchedHeaps::look);
        self.for_each_job(|job| job.after_look())
    }

    fn export(&mut self) -> io::Result<()> {
        if self.jobs.is_empty() {
            return Ok(());
        }
        let status = self.heaps.status();
        self.for_each_job(|job| job.export(&status))
    }

    /// Runs every job, whatever the earlier ones did, and returns the first error.
    fn for_each_job(&mut self, run: impl Fn(&mut dyn Job) -> io::Result<()>) -> io::Result<()> {
        let mut result = Ok(());
        for job in &mut self.jobs {
            result = result.and(self.errors.attempt(|| run(&mut **job)));
        }
        result
    }
}
