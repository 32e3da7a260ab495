//! Appends whole lines to a file that may be rotated, shared or full.
//!
//! The file is opened anew for each append. That follows every kind of rotation, and never writes
//! to an old descriptor, which a daemon may have closed and used again. An append raises no signal
//! and waits for no pipe or lock, so one of the host's own threads can make it.

use super::HeldFile;
use super::output::write_without_signals;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{self, Path, PathBuf};

/// The one writer of log lines, for the monitor and the libgc adapter.
#[allow(missing_debug_implementations, reason = "it is hidden from the public API")]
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
        if !file.get()?.metadata()?.is_file() {
            let write = |bytes: &[u8]| write_without_signals(file.get()?, bytes);
            return append_each(lines, &mut self.is_mid_line, write);
        }
        let file = SharedFile::new(file);
        // Another process's line can be seen half written, so it takes a second look to be sure.
        let is_torn = || ends_mid_line(&self.path).unwrap_or(false);
        let mut is_mid_line = is_torn() && file.is_ours_alone() && is_torn();
        append_each(lines, &mut is_mid_line, |bytes| file.write(bytes))
    }
}

fn open(path: &Path) -> io::Result<HeldFile> {
    HeldFile::open(File::options().append(true).create(true), path)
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
            return Err(io::ErrorKind::WouldBlock.into());
        }
        *lines = &lines[line.len()..];
    }
    Ok(())
}

/// Whether the last line lacks its end, as after a crash. The next line must not be joined to it.
fn ends_mid_line(path: &Path) -> io::Result<bool> {
    let (mut file, mut last) = (HeldFile::open_to_read(path)?, [0]);
    file.get()?.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last != *b"\n")
}

/// A regular file, to which other processes may be appending.
///
/// Each writer holds a shared advisory lock, and mends the file's end only if it can make that lock
/// exclusive. Lines stay apart without the lock, so nobody waits for it. Outside Unix a lock is
/// mandatory, and would shut readers out, so there is none.
struct SharedFile(HeldFile);

impl SharedFile {
    fn new(file: HeldFile) -> Self {
        #[cfg(unix)]
        let _ = file.get().map(File::try_lock_shared);
        Self(file)
    }

    fn is_ours_alone(&self) -> bool {
        let lock = || self.0.get().map(File::try_lock);
        cfg!(not(unix)) || !matches!(lock(), Ok(Err(std::fs::TryLockError::WouldBlock)))
    }

    /// Takes a piece of a line back, since a reader could mistake a cut number for a whole one.
    fn write(&self, line: &[u8]) -> io::Result<usize> {
        let written = write_without_signals(self.0.get()?, line)?;
        if written == line.len() {
            return Ok(written);
        }
        let mut file = self.0.get()?;
        let end = file.stream_position()?;
        if self.is_ours_alone() && file.metadata()?.len() == end {
            file.set_len(end.saturating_sub(written as u64))?;
        }
        Err(io::ErrorKind::StorageFull.into())
    }
}

impl Drop for SharedFile {
    fn drop(&mut self) {
        // Closing would not release the lock if a child was forked meanwhile.
        let _ = self.0.get().map(File::unlock);
    }
}

#[cfg(unix)]
mod unix {
    use crate::host::HeldFile;
    use crate::host::output::Descriptor;
    use std::io;
    use std::os::unix::fs::FileTypeExt;
    use std::path::Path;

    /// The descriptor that outlasts an append, for the few logs that have one.
    pub(super) enum Descriptors {
        None,
        /// The path names one of the host's, as `/dev/stderr` does. Once the host has replaced
        /// that, the path leads to a file that is not for us, and lines are lost.
        Named(Descriptor),
        /// The host's output goes to the same file, and would overwrite what others append.
        SameFile(Descriptor),
        /// We keep a named pipe open, or its reader would see an end and leave. We never write to this.
        Pipe {
            _held: HeldFile,
        },
    }

    impl Descriptors {
        pub(super) fn new(path: &Path) -> io::Result<Self> {
            if let Some(named) = Descriptor::named_by(path) {
                return match named.flags() & libc::O_ACCMODE {
                    libc::O_RDONLY => Err(io::Error::from_raw_os_error(libc::EBADF)),
                    _ => Ok(Self::Named(named)),
                };
            }
            if path.metadata().is_ok_and(|file| file.file_type().is_fifo()) {
                // A pipe opens for writing only while it has a reader, so for a moment we are one.
                let _reader = HeldFile::open_to_read(path);
                return Ok(Self::Pipe { _held: super::open(path)? });
            }
            let file = super::open(path)?.get()?.metadata()?;
            let overwrites =
                |output: &Descriptor| output.had(&file) && output.flags() & libc::O_APPEND == 0;
            Ok(Descriptor::outputs().find(overwrites).map_or(Self::None, Self::SameFile))
        }

        /// The descriptor to write to in place of the path, if any.
        pub(super) fn shared_with_host(&self) -> Option<Descriptor> {
            match *self {
                Self::Named(shared) => Some(shared),
                Self::SameFile(shared) => shared.file().map(|_| shared),
                Self::None | Self::Pipe { .. } => None,
            }
        }
    }
}
