//! A profiler of either kind, as something that watches it sees it.
#![cfg_attr(not(feature = "monitor"), allow(dead_code))]

use super::guest::{self, GuestProfiler};
use super::live::Source;
use super::native::{self, Names};
use super::samples::{Figures, Samples};
use crate::lockfree::sync::Arc;
use crate::values::TracerId;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Weak;

/// It does not keep a guest's profiler alive. Once that is dropped, it has no figures.
#[derive(Clone)]
pub(crate) struct WatchedProfiler {
    samples: Weak<Samples>,
    /// The heap of a guest's profiler, or `None` for the global allocator's.
    pub heap: Option<TracerId>,
}

impl WatchedProfiler {
    /// The global allocator's, if it is one that samples.
    pub(crate) fn of_global_allocator() -> Option<Self> {
        Some(Self { samples: Arc::downgrade(&native::global_samples()?), heap: None })
    }

    pub(crate) fn of_guest(profiler: &GuestProfiler) -> Self {
        Self { samples: Arc::downgrade(&profiler.samples), heap: Some(profiler.heap) }
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.samples.ptr_eq(&other.samples)
    }

    pub(crate) fn is_dropped(&self) -> bool {
        self.samples.strong_count() == 0
    }

    /// Samples at the default interval, unless the program has already chosen one.
    pub(crate) fn start_unless_started(&self) {
        match (self.samples.upgrade().filter(|samples| samples.switch.period() == 0), self.heap) {
            (Some(samples), Some(_)) => samples.start(super::DEFAULT_INTERVAL),
            (Some(samples), None) => native::start(&samples, super::DEFAULT_INTERVAL),
            (None, _) => {}
        }
    }

    /// `None` if the profiler was dropped, or its sampling was never started.
    pub(crate) fn figures(&self) -> Option<Figures> {
        Some(self.samples.upgrade().filter(|samples| samples.switch.period() != 0)?.figures())
    }

    /// Keeps a live file in `folder`, and starts sampling unless the program has.
    pub(crate) fn keep_live_file(&self, folder: &Path) -> io::Result<()> {
        match (self.samples.upgrade(), self.heap) {
            (Some(samples), Some(heap)) => guest::keep_live_file(heap, &samples, folder),
            (Some(samples), None) => native::keep_live_file(&samples, folder, Source::Allocator),
            (None, _) => Ok(()),
        }
    }

    /// Writes the profile, with the debug information that can be read in `spare_bytes` of memory.
    pub(crate) fn write(&self, spare_bytes: u64, out: impl Write) -> io::Result<()> {
        let samples = self.samples.upgrade().ok_or(io::ErrorKind::NotFound)?;
        match self.heap {
            Some(heap) => guest::write(heap, &samples, out),
            None => native::write(&samples, Names::Within { spare_bytes }, out),
        }
    }
}
