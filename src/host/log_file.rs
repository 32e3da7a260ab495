//! Appends whole lines to a file that may be rotated, shared or full.
//!
//! The file is opened anew for each append. That follows every kind of rotation, and never writes
//! to an old descriptor, which a daemon may have closed and used again. An append raises no signal
//! and waits for no pipe or lock, so one of the host's own threads can make it.

use super::output::{without_waiting, write_without_signals};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{self, Path, PathBuf};

/// The one writer of log lines, for the monitor and the libgc adapter.
#[derive(Debug)]
pub struct LogFile {
    path: PathBuf,
    /// Whether we left a piece of a line in a stream, from which nothing can be taken back.
    is_mid_line: bool,
    #[cfg(unix)]
    descriptors: unix::Descriptors,
}

impl LogFile {
    /// Checks that the file can be written, and creates it if need be.
    pub fn create(path: &Path) -> io::Result<Self> {
        let path = path::absolute(path)?;
        #[cfg(not(unix))]
        open(&path)?;
        Ok(Self {
            #[cfg(unix)]
            descriptors: unix::Descriptors::new(&path)?,
            path,
            is_mid_line: false,
        })
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Appends `lines` until one fails, and leaves in it those that were not written.
    ///
    /// # Errors
    /// `WouldBlock` if a pipe, socket or terminal is full, or else whatever the system says.
    pub fn append(&mut self, lines: &mut &str) -> io::Result<()> {
        #[cfg(unix)]
        if let Some(shared) = self.descriptors.shared_with_host() {
            return append_each(lines, &mut self.is_mid_line, |bytes| shared.write(bytes));
        }
        let file = open(&self.path)?;
        if !file.metadata()?.is_file() {
            let write = |bytes: &[u8]| write_without_signals(&file, bytes);
            return append_each(lines, &mut self.is_mid_line, write);
        }
        let file = SharedFile::new(file);
        // Another process's line can be seen half written, so it takes a second look to be sure.
        let is_torn = || ends_mid_line(&self.path).unwrap_or(false);
        let mut is_mid_line = is_torn() && file.is_ours_alone() && is_torn();
        append_each(lines, &mut is_mid_line, |bytes| file.write(bytes))
    }
}

fn open(path: &Path) -> io::Result<File> {
    without_waiting().append(true).create(true).open(path)
}

/// Each line takes one call, which the system keeps apart from other processes' writes.
fn append_each(
    lines: &mut &str,
    is_mid_line: &mut bool,
    write: impl Fn(&[u8]) -> io::Result<usize>,
) -> io::Result<()> {
    for line in lines.split_inclusive('\n') {
        if *is_mid_line {
            write(b"\n")?;
            *is_mid_line = false;
        }
        if write(line.as_bytes())? < line.len() {
            *is_mid_line = true;
            return Err(io::ErrorKind::StorageFull.into());
        }
        *lines = &lines[line.len()..];
    }
    Ok(())
}

/// Whether the last line lacks its end, as after a crash. The next line must not be joined to it.
fn ends_mid_line(path: &Path) -> io::Result<bool> {
    let (mut file, mut last) = (without_waiting().read(true).open(path)?, [0]);
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last != *b"\n")
}

/// A regular file, to which other processes may be appending.
///
/// Each writer holds a shared advisory lock, and mends the file's end only if it can make that lock
/// exclusive. Lines stay apart without the lock, so nobody waits for it. Outside Unix a lock is
/// mandatory, and would shut readers out, so there is none.
struct SharedFile(File);

impl SharedFile {
    fn new(file: File) -> Self {
        #[cfg(unix)]
        let _ = file.try_lock_shared();
        Self(file)
    }

    fn is_ours_alone(&self) -> bool {
        cfg!(not(unix)) || !matches!(self.0.try_lock(), Err(std::fs::TryLockError::WouldBlock))
    }

    /// Takes a piece of a line back, since a reader could mistake a cut number for a whole one.
    fn write(&self, line: &[u8]) -> io::Result<usize> {
        let mut file = &self.0;
        let written = write_without_signals(file, line)?;
        if written < line.len() && self.is_ours_alone() {
            let end = file.stream_position()?;
            if file.metadata()?.len() == end {
                file.set_len(end.saturating_sub(written as u64))?;
            }
        }
        Ok(written)
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        // Closing would not release the lock if a child was forked meanwhile.
        let _ = self.0.unlock();
    }
}

#[cfg(unix)]
mod unix {
    use super::super::output::{Descriptor, number_named_by, without_waiting};
    use std::io;
    use std::os::fd::IntoRawFd;
    use std::os::unix::fs::FileTypeExt;
    use std::path::Path;

    /// The descriptor that outlasts an append, for the few logs that have one.
    #[derive(Debug)]
    pub(super) enum Descriptors {
        None,
        /// The path names one of the host's, as `/dev/stderr` does. Once the host has replaced
        /// that, the path leads to a file that is not for us, and lines are lost.
        Named(Descriptor),
        /// The host's output goes to the same file, and would overwrite what others append.
        SameFile(Descriptor),
        /// We keep a named pipe open, or its reader would see an end and leave. We never write to this.
        Pipe(Descriptor),
    }

    impl Descriptors {
        pub(super) fn new(path: &Path) -> io::Result<Self> {
            if let Some(named) = number_named_by(path).and_then(Descriptor::new) {
                return match flags(named) & libc::O_ACCMODE {
                    libc::O_RDONLY => Err(io::Error::from_raw_os_error(libc::EBADF)),
                    _ => Ok(Self::Named(named)),
                };
            }
            if path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
                // A pipe opens for writing only while it has a reader, so for a moment we are one.
                let _reader = without_waiting().read(true).open(path);
                let pipe = Descriptor::new(super::open(path)?.into_raw_fd());
                return Ok(pipe.map_or(Self::None, Self::Pipe));
            }
            let file = super::open(path)?.metadata()?;
            let outputs = [libc::STDOUT_FILENO, libc::STDERR_FILENO].map(Descriptor::new);
            let overwrites =
                |output: &Descriptor| output.had(&file) && flags(*output) & libc::O_APPEND == 0;
            Ok(outputs.into_iter().flatten().find(overwrites).map_or(Self::None, Self::SameFile))
        }

        /// The descriptor to write to in place of the path, if any.
        pub(super) fn shared_with_host(&self) -> Option<Descriptor> {
            match *self {
                Self::Named(shared) => Some(shared),
                Self::SameFile(shared) => shared.file().map(|_| shared),
                Self::None | Self::Pipe(_) => None,
            }
        }
    }

    impl Drop for Descriptors {
        fn drop(&mut self) {
            if let Self::Pipe(pipe) = *self
                && pipe.file().is_some()
            {
                // SAFETY: we opened it, and it is still that pipe.
                unsafe { libc::close(pipe.number) };
            }
        }
    }

    fn flags(descriptor: Descriptor) -> libc::c_int {
        // SAFETY: it only reads the flags.
        unsafe { libc::fcntl(descriptor.number, libc::F_GETFL) }
    }
}
