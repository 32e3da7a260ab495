//! The names of saved profiles, and the bound on their number.

use crate::export::monitor::files;
use crate::values::TracerId;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The folder keeps this many files for each reason. A bound for each means that a restarted
/// process's routine files never push out the one that its predecessor saved at the limit.
const KEPT_IN_FOLDER: usize = 32;
/// A draft of this age was left by a process that died while it wrote.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

/// Why a profile is saved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Period,
    Growth,
    Limit,
    Stop,
}

impl Reason {
    fn ending(self) -> &'static str {
        match self {
            Self::Period => "-period.pb.gz",
            Self::Growth => "-growth.pb.gz",
            Self::Limit => "-limit.pb.gz",
            Self::Stop => "-stop.pb.gz",
        }
    }
}

pub(super) fn new_path(folder: &Path, heap: Option<TracerId>, reason: Reason) -> PathBuf {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    let source = heap.map_or("allocator".into(), |heap| heap.to_string());
    folder.join(format!("heap-{now}-{}-{source}{}", std::process::id(), reason.ending()))
}

/// The time in a name that [`new_path`] made for this reason. Any other file is not ours.
fn time_in(name: &str, reason: Reason) -> Option<u64> {
    let fields = name.strip_prefix("heap-")?.strip_suffix(reason.ending())?;
    let [time, process, _] = fields.split('-').collect::<Vec<_>>()[..] else { return None };
    process.parse::<u32>().and(time.parse()).ok()
}

/// Removes the oldest files of this reason beyond the bound, but never `newest`, whatever the clock
/// has done. Another process may be doing the same, so a file that is gone is no error.
pub(super) fn prune(folder: &Path, reason: Reason, newest: &Path) {
    let mut others = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(name) = entry.file_name().into_string() else { continue };
        let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
        if let Some(time) = time_in(&name, reason).filter(|_| entry.path() != newest) {
            others.push((time, entry.path()));
        } else if files::is_draft(&name) && age() > Some(ABANDONED_AFTER) {
            let _ = fs::remove_file(entry.path());
        }
    }
    others.sort_unstable();
    for (_, path) in others.iter().rev().skip(KEPT_IN_FOLDER - 1) {
        let _ = fs::remove_file(path);
    }
}
