//! The folder that a run writes to, which may hold the files of earlier runs.

use anyhow::{Context, Result};
use gc_tracer::profile::live::SUFFIX;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path, PathBuf};

pub(super) struct Folder {
    /// As the user knows it.
    pub name: PathBuf,
    /// For a program that changes its current folder.
    absolute: PathBuf,
    is_our_choice: bool,
    earlier_files: BTreeSet<PathBuf>,
    /// The name of this run's own log, so that its findings are not an earlier run's.
    log: PathBuf,
}

impl Folder {
    pub(super) fn new(out: Option<&Path>, program: &Path) -> Result<Self> {
        let name = match out {
            Some(out) => {
                fs::create_dir_all(out)
                    .with_context(|| format!("cannot create {}", out.display()))?;
                out.to_owned()
            }
            None => {
                let stem =
                    format!("gc-tracer-{}", program.file_name().unwrap_or_default().display());
                create_numbered(&stem, "", |name| fs::create_dir(name)).context(
                    "cannot create a folder in the current one, so name another with --out",
                )?
            }
        };
        let log = create_numbered("gc", ".log", |log| File::create_new(name.join(log)).map(drop))
            .with_context(|| format!("cannot write in {}", name.display()))?;
        Ok(Self {
            absolute: path::absolute(&name)?,
            is_our_choice: out.is_none(),
            earlier_files: live_files(&name)?,
            name,
            log,
        })
    }

    pub(super) fn variables(&self) -> [(&'static str, OsString); 2] {
        // In these variables, a percent sign is written twice.
        let escaped = |path: &Path| {
            let pieces: Vec<_> = path.as_os_str().as_bytes().split(|&byte| byte == b'%').collect();
            OsString::from_vec(pieces.join(&b"%%"[..]))
        };
        let log = self.absolute.join(&self.log);
        [("GC_TRACER_LIVE", escaped(&self.absolute)), ("GC_TRACER_LOG", escaped(&log))]
    }

    pub(super) fn new_live_files(&self) -> Result<Vec<PathBuf>> {
        Ok(live_files(&self.name)?.difference(&self.earlier_files).cloned().collect())
    }

    pub(super) fn written_log(&self) -> Option<PathBuf> {
        Some(self.name.join(&self.log)).filter(|log| log.metadata().is_ok_and(|log| log.len() > 0))
    }

    /// Most programs write no log. A daemon that starts one later creates it again.
    pub(super) fn remove_if_unused(&self) {
        if self.written_log().is_none() {
            let _ = fs::remove_file(self.name.join(&self.log));
        }
        if self.is_our_choice {
            // This fails unless the folder is empty.
            let _ = fs::remove_dir(&self.name);
        }
    }
}

/// Creates the first of `stem`, `stem-2`, `stem-3` and so on that is not there yet.
fn create_numbered(
    stem: &str,
    suffix: &str,
    create: impl Fn(&Path) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let (mut name, mut number) = (PathBuf::from(format!("{stem}{suffix}")), 1_u64);
    loop {
        match create(&name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            result => return result.map(|()| name),
        }
        name = format!("{stem}-{number}{suffix}").into();
    }
}

fn live_files(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let paths = entries.flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| path.as_os_str().as_bytes().ends_with(SUFFIX.as_bytes())).collect())
}
