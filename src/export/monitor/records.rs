//! Hands finished collections to the log files and callbacks.
//!
//! This has a thread of its own, so that a slow callback cannot delay the rates or the exports.

use super::builder::Callback;
use super::errors::Errors;
use super::inbox::Inbox;
use super::log_file::LogFile;
use super::worker::StopRequest;
use crate::Collection;
use crate::lockfree::sync::Arc;
use std::io;
use std::time::{Duration, Instant};

/// How many records can wait. At 5,000 a second, that lets this thread be 1.6 s late.
pub(super) const BACKLOG: usize = 8192;
/// How many records are written for each opening of a log file.
const BATCH: usize = 64;
const _: () = assert!((BACKLOG + BATCH) * size_of::<Collection>() <= 32 << 20);

/// How long slow callbacks may keep the host waiting for the monitor to stop.
const LONGEST_FLUSH: Duration = Duration::from_secs(5);

pub(super) struct Delivery {
    pub inbox: Arc<Inbox>,
    pub logs: Vec<LogFile>,
    pub callbacks: Vec<Callback<Collection>>,
    pub errors: Arc<Errors>,
    /// How long to sleep between two rounds. A pause never wakes this thread.
    pub interval: Duration,
}

impl Delivery {
    /// Runs until told to stop. Returns an error if a log's latest lines could not be written.
    pub(super) fn run(mut self, stop: &StopRequest) -> io::Result<()> {
        let mut stopping_since = None;
        let mut is_out_of_time = || {
            stop.wait(Duration::ZERO)
                && stopping_since.get_or_insert_with(Instant::now).elapsed() > LONGEST_FLUSH
        };
        let mut sleep = self.interval;
        while !stop.wait(sleep) {
            let began = Instant::now();
            self.deliver_waiting(&mut is_out_of_time);
            sleep = self.interval.saturating_sub(began.elapsed());
        }
        self.deliver_waiting(&mut is_out_of_time);
        self.logs.into_iter().try_for_each(LogFile::into_result)
    }

    fn deliver_waiting(&mut self, is_out_of_time: &mut impl FnMut() -> bool) {
        let (mut waiting, mut batch) = (self.inbox.receive(), Vec::new());
        loop {
            batch.clear();
            batch.extend(waiting.by_ref().take(BATCH));
            if batch.is_empty() {
                return;
            }
            // A record counts as lost once, however many logs and callbacks miss it.
            let logged = self.logs.iter_mut().map(|log| log.append(&batch, &self.errors));
            let mut delivered = logged.min().unwrap_or(batch.len());
            for (place, record) in batch.iter().enumerate() {
                if !self.callbacks.is_empty() && is_out_of_time() {
                    delivered = delivered.min(place);
                    break;
                }
                for receive in &mut self.callbacks {
                    self.errors.call(receive, record);
                }
            }
            self.inbox.count_lost((batch.len() - delivered) as u64);
        }
    }
}
