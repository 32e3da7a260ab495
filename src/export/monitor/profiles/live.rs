//! The live files that `GC_TRACER_LIVE` asks for. The profilers keep them, and we only say where.

use crate::export::monitor::heaps::SharedHeaps;
use crate::export::monitor::looks::Job;
use crate::export::monitor::{environment, files};
use crate::profile::WatchedProfiler;
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};

pub(in crate::export::monitor) struct LiveFiles {
    folder: PathBuf,
    /// Why a guest got no file, until that is reported. The call that watches it returns nothing.
    failure: Option<io::Error>,
}

impl LiveFiles {
    /// Checks the folder, and gives the global allocator its file.
    pub(in crate::export::monitor) fn start(folder: &Path) -> io::Result<Self> {
        use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        let folder = files::writable_folder(folder).or_else(|error| match error.kind() {
            // Lack of room costs only data.
            FileTooLarge | QuotaExceeded | StorageFull => path::absolute(folder),
            _ => Err(error),
        })?;
        if let Some(allocator) = WatchedProfiler::of_global_allocator() {
            keep(&allocator, &folder)?;
        }
        Ok(Self { folder, failure: None })
    }

    pub(super) fn add(&mut self, guest: &WatchedProfiler) {
        if let Err(error) = keep(guest, &self.folder) {
            self.failure = Some(environment::naming(environment::LIVE, &error));
        }
    }
}

/// A profiler that has a folder keeps it. A forked child's has its parent's, also if `%p` names another.
fn keep(profiler: &WatchedProfiler, folder: &Path) -> io::Result<()> {
    match profiler.keep_live_file(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && folder.is_dir() => Ok(()),
        result => result,
    }
}

/// Passes a failure on to `on_error`, which runs only on the monitor's threads.
pub(in crate::export::monitor) struct FailureReporter(pub SharedHeaps);

impl Job for FailureReporter {
    fn after_look(&mut self) -> io::Result<()> {
        let failure = self.0.with(|heaps| heaps.profilers.live_files.as_mut()?.failure.take());
        failure.flatten().map_or(Ok(()), Err)
    }
}
