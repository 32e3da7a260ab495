//! Files that a reader never sees half written, in folders that do not grow without end.
// Each of these features needs a part of this.
#![cfg_attr(
    not(all(feature = "prometheus", any(feature = "profile", feature = "timeline"))),
    allow(dead_code)
)]

use super::errors::cannot_write;
use crate::host::output::link_chain;
use crate::host::{HeldFile, without_write_signals};
use std::fs::{self, File};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

const DRAFT_PREFIX: &str = ".gc-tracer-";
const DRAFT_SUFFIX: &str = ".tmp";

/// Replaces the file at the absolute `path` in one step, or leaves it as it was. A symbolic link
/// stays, and its target is replaced. An error names the path.
pub(super) fn replace(
    path: &Path,
    write: impl FnOnce(&mut HeldFile) -> io::Result<()>,
) -> io::Result<()> {
    let replaced = || {
        let (mut draft, target) = draft_for(path)?;
        if let Ok(old) = fs::metadata(path) {
            // Whoever could read the old file can read the new one, as far as we may arrange it.
            #[cfg(unix)]
            let _ = std::os::unix::fs::fchown(draft.as_file().get()?, None, Some(old.gid()));
            let _ = draft.as_file().get()?.set_permissions(old.permissions());
        }
        write(draft.as_file_mut())?;
        draft.persist(target).map(drop).map_err(io::Error::from)
    };
    without_write_signals(replaced).map_err(|error| cannot_write(path, &error))
}

/// As [`replace`], for a file in a folder of ours. Something that tidies old files may have removed
/// that since the start, so it is made again.
pub(super) fn save(
    path: &Path,
    write: impl FnOnce(&mut HeldFile) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(|error| cannot_write(folder, &error))?;
    replace(path, write)
}

/// Checks that [`replace`] can be expected to work, and leaves the absolute `path` as it is.
pub(super) fn check_replaceable(path: &Path) -> io::Result<()> {
    draft_for(path).map(drop)
}

/// Makes the folder if need be, checks that it takes files, and returns its absolute path.
pub(super) fn writable_folder(folder: &Path) -> io::Result<PathBuf> {
    let checked = std::path::absolute(folder).and_then(|folder| {
        fs::create_dir_all(&folder)?;
        without_write_signals(|| io::Write::write_all(&mut draft_in(&folder)?, b"{}"))?;
        Ok(folder)
    });
    checked.map_err(|error| cannot_write(folder, &error))
}

/// Files called `{prefix}{Unix time in ms}-{pid}-{source}{ending}`, of which a folder keeps only
/// the newest, whichever processes wrote them.
pub(super) struct Series {
    pub prefix: &'static str,
    pub ending: &'static str,
    pub most_kept: usize,
}

impl Series {
    /// `source` says whose file it is, and has no `-` in it.
    pub(super) fn new_path(&self, folder: &Path, source: impl std::fmt::Display) -> PathBuf {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let Self { prefix, ending, .. } = self;
        folder.join(format!("{prefix}{now}-{}-{source}{ending}", std::process::id()))
    }

    /// Removes the oldest files beyond the bound, but never `newest`, whatever the clock has done.
    /// Another process may be doing the same, so a file that is gone is no error.
    pub(super) fn prune(&self, folder: &Path, newest: &Path) {
        /// A draft of this age was left by a process that died while it wrote.
        const ABANDONED_AFTER: std::time::Duration = std::time::Duration::from_secs(3600);
        let mut others = Vec::new();
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(name) = entry.file_name().into_string() else { continue };
            let is_draft = name.starts_with(DRAFT_PREFIX) && name.ends_with(DRAFT_SUFFIX);
            let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            if let Some(time) = self.time_in(&name).filter(|_| entry.path() != newest) {
                others.push((time, entry.path()));
            } else if is_draft && age() > Some(ABANDONED_AFTER) {
                let _ = fs::remove_file(entry.path());
            }
        }
        others.sort_unstable();
        for (_, path) in others.iter().rev().skip(self.most_kept - 1) {
            let _ = fs::remove_file(path);
        }
    }

    /// The time in a name that [`new_path`](Self::new_path) made. Any other file is not ours.
    fn time_in(&self, name: &str) -> Option<u64> {
        let fields = name.strip_prefix(self.prefix)?.strip_suffix(self.ending)?;
        let [time, process, _] = fields.split('-').collect::<Vec<_>>()[..] else { return None };
        process.parse::<u32>().and(time.parse()).ok()
    }
}

/// A hidden file in `folder`, which is removed when it is dropped.
fn draft_in(folder: &Path) -> io::Result<NamedTempFile<HeldFile>> {
    // tempfile's own files are private, but a node exporter usually runs as another user.
    let create = |path: &Path| HeldFile::open(File::options().write(true).create_new(true), path);
    tempfile::Builder::new().prefix(DRAFT_PREFIX).suffix(DRAFT_SUFFIX).make_in(folder, create)
}

/// A draft, and the path that it is to take: the one to which `path` leads.
fn draft_for(path: &Path) -> io::Result<(NamedTempFile<HeldFile>, PathBuf)> {
    let target = link_chain(path).last().filter(|last| !last.is_symlink());
    let target = target.ok_or_else(|| io::Error::other("too many levels of symbolic links"))?;
    Ok((draft_in(target.parent().unwrap_or(&target))?, target))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use std::io::Write;
    use std::os::fd::{AsRawFd, FromRawFd};

    #[test]
    fn a_save_neither_writes_nor_closes_a_descriptor_that_the_host_took_meanwhile() {
        let (folder, hosts) = (tempfile::tempdir().unwrap(), tempfile::tempfile().unwrap());
        let mut number = -1;
        let saved = replace(&folder.path().join("saved"), |draft| {
            // SAFETY: the draft is made to survive this.
            number = unsafe { libc::dup2(hosts.as_raw_fd(), draft.get()?.as_raw_fd()) };
            draft.write_all(b"ours")
        });
        // SAFETY: the descriptor is ours now.
        unsafe { File::from_raw_fd(number) }.write_all(b"the host's").unwrap();
        assert_eq!((saved.is_err(), hosts.metadata().unwrap().len()), (true, 10));
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
