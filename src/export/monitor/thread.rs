//! The monitor's loop. Callbacks and files are dealt with outside the lock.

use super::Status;
use super::heaps::{Feed, Heaps};
use crate::Collection;
use crate::lockfree::sync::Mutex;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_millis(100);

type Export = Box<dyn FnMut(&Status) -> io::Result<()> + Send>;
type Callback<T> = Box<dyn FnMut(&T) + Send>;

pub(super) struct Jobs {
    pub period: Duration,
    /// Run once by the caller, so that a bad path is its error.
    pub at_start: Vec<Export>,
    pub on_period: Vec<Export>,
    pub on_collection: Vec<Callback<Collection>>,
    pub on_error: Callback<io::Error>,
    #[cfg(feature = "timeline")]
    pub slow_pauses: Option<super::slow_pauses::SlowPauses>,
}

impl Jobs {
    pub(super) fn new() -> Self {
        Self {
            period: Duration::from_secs(10),
            at_start: Vec::new(),
            on_period: Vec::new(),
            on_collection: Vec::new(),
            // `eprintln!` would panic if the disk under standard error is the one that is full.
            on_error: Box::new(|error| drop(writeln!(io::stderr(), "gc-tracer: {error}"))),
            #[cfg(feature = "timeline")]
            slow_pauses: None,
        }
    }

    /// Runs until `stopped` closes, and returns an error of the last round, if it had any.
    pub(super) fn run(mut self, heaps: &Mutex<Heaps>, stopped: &Receiver<()>) -> io::Result<()> {
        let (mut feeds, mut last_export) = (Vec::new(), Instant::now());
        loop {
            let until_export = self.period.saturating_sub(last_export.elapsed());
            let wait = stopped.recv_timeout(until_export.min(LONGEST_BETWEEN_LOOKS));
            let is_last = wait != Err(RecvTimeoutError::Timeout);
            let mut errors = Vec::new();

            feeds.extend(heaps.lock().look());
            feeds.retain_mut(|feed| {
                // Read first: whatever came before the last snapshot is then in the feed.
                let is_dropped = feed.reader.read().is_final();
                errors.extend(self.follow(feed).err());
                !is_dropped
            });
            if is_last || last_export.elapsed() >= self.period {
                last_export = Instant::now();
                if !self.on_period.is_empty() {
                    let status = heaps.lock().status();
                    errors.extend(
                        self.on_period.iter_mut().filter_map(|export| export(&status).err()),
                    );
                }
            }
            errors.iter().for_each(&mut self.on_error);
            if is_last {
                return errors.pop().map_or(Ok(()), Err);
            }
        }
    }

    fn follow(&mut self, feed: &mut Feed) -> io::Result<()> {
        if let Some(subscriber) = &mut feed.subscriber {
            // At most a queue's worth, so that a slow callback cannot starve the exports.
            for collection in
                std::iter::from_fn(|| subscriber.try_recv()).take(super::heaps::QUEUE_CAPACITY)
            {
                self.on_collection.iter_mut().for_each(|receive| receive(&collection));
            }
        }
        #[cfg(feature = "timeline")]
        if let (Some(slow_pauses), Some(timeline)) = (&mut self.slow_pauses, &mut feed.timeline) {
            slow_pauses.check(timeline)?;
        }
        Ok(())
    }
}
