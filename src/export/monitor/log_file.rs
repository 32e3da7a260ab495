//! Appends whole lines to a file that may be rotated, shared or full.
//!
//! The file is opened anew for each batch of lines. That follows every kind of rotation, and
//! never writes to an old descriptor, which a daemon may have closed and used again.

use super::errors::{Errors, cannot_write};
use crate::Collection;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{self, Path, PathBuf};
use std::time::{Duration, Instant};

/// How long to wait for another process's batch. It may have been stopped in the middle.
const LONGEST_LOCK_WAIT: Duration = Duration::from_millis(100);

pub(super) struct LogFile {
    path: PathBuf,
    /// Why the latest batch failed, if it did. Only the first of a run of failures is reported.
    failure: Option<io::Error>,
    /// A named pipe also stays open between batches, or its reader would see an end and leave.
    #[cfg_attr(not(unix), expect(dead_code))]
    open_pipe: Option<File>,
}

impl LogFile {
    /// Checks that the file can be written, and creates it if need be. For a named pipe, this
    /// waits until it has a reader, as a shell does.
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let checked = path::absolute(path).and_then(|path| {
            let file = for_appending().open(&path)?;
            let open_pipe = is_named_pipe(&path).then_some(file);
            Ok(Self { path, failure: None, open_pipe })
        });
        checked.map_err(|error| cannot_write(path, &error))
    }

    /// Appends a line for each record until one fails, and returns how many were written.
    pub(super) fn append(&mut self, records: &[Collection], errors: &Errors) -> usize {
        let lines: Vec<_> =
            records.iter().map(|record| format!("{}\n", record.name_value_line())).collect();
        let mut written = 0;
        let result = self.open().and_then(|file| {
            let _turn = Turn::take(&file);
            if ends_mid_line(&self.path).unwrap_or(false) {
                append_whole(&file, "\n")?;
            }
            lines.iter().try_for_each(|line| append_whole(&file, line).map(|()| written += 1))
        });
        let failure = result.err().map(|error| cannot_write(&self.path, &error));
        if let (None, Some(error)) = (&self.failure, &failure) {
            errors.report(error);
        }
        self.failure = failure;
        written
    }

    /// How the latest batch went.
    pub(super) fn into_result(self) -> io::Result<()> {
        self.failure.map_or(Ok(()), Err)
    }

    /// Fails if a named pipe has lost its reader, since a wait for another might never end.
    fn open(&self) -> io::Result<File> {
        #[cfg(unix)]
        if self.open_pipe.is_some() {
            use std::os::{fd::AsRawFd, unix::fs::OpenOptionsExt};
            let pipe = for_appending().custom_flags(libc::O_NONBLOCK).open(&self.path)?;
            // Writes do wait, so that a reader that is merely slow gets whole lines.
            // SAFETY: it only changes the flags of a descriptor that we own.
            unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETFL, libc::O_APPEND) };
            return Ok(pipe);
        }
        for_appending().open(&self.path)
    }
}

fn for_appending() -> OpenOptions {
    File::options().append(true).create(true).clone()
}

/// A pipe without a name, as `/dev/stdout` may be, has no real path. The host keeps that one open.
#[cfg(unix)]
fn is_named_pipe(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;
    path.canonicalize().and_then(std::fs::metadata).is_ok_and(|file| file.file_type().is_fifo())
}

#[cfg(not(unix))]
fn is_named_pipe(_: &Path) -> bool {
    false
}

/// Whether the last line lacks its end, as after a crash. The next line must not be joined to it.
fn ends_mid_line(path: &Path) -> io::Result<bool> {
    // Reading from a pipe or a terminal would take someone else's input.
    if !path.is_file() {
        return Ok(false);
    }
    let (mut file, mut last) = (File::open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last != *b"\n")
}

/// Appends `line` in one call, which the system keeps apart from other processes' appends.
fn append_whole(mut file: &File, line: &str) -> io::Result<()> {
    let written = file.write(line.as_bytes())?;
    if written == line.len() {
        return Ok(());
    }
    // Take the piece back, since a reader could mistake a number that is cut short for a whole one.
    let end = file.stream_position()?;
    if file.metadata()?.len() == end {
        file.set_len(end.saturating_sub(written as u64))?;
    }
    Err(io::Error::new(io::ErrorKind::StorageFull, "there is no room for a whole line"))
}

/// An advisory lock on the file, so that no other monitor appends while a piece is taken back.
/// Lines stay apart without it, so a lock that cannot be had does not stop the log.
struct Turn<'a>(&'a File);

impl<'a> Turn<'a> {
    fn take(file: &'a File) -> Self {
        let began = Instant::now();
        // Elsewhere a lock is mandatory, and would shut readers out.
        while cfg!(unix)
            && matches!(file.try_lock(), Err(TryLockError::WouldBlock))
            && began.elapsed() < LONGEST_LOCK_WAIT
        {
            std::thread::sleep(Duration::from_micros(200));
        }
        Self(file)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        // Closing would not release the lock if a child was forked meanwhile.
        let _ = self.0.unlock();
    }
}
