//! Our open files, whose descriptors another of the host's threads may take with `closefrom`.
//!
//! Each use first checks that the descriptor is still ours. No check can cover the moment between
//! itself and the use, but that is far shorter than an `open` or a write.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;
use std::path::Path;
#[cfg(unix)]
use {super::output::Descriptor, std::os::fd::AsRawFd, std::os::unix::fs::OpenOptionsExt};

/// A file that is neither used nor closed once its descriptor has become the host's.
pub(crate) struct HeldFile {
    file: ManuallyDrop<File>,
    #[cfg(unix)]
    descriptor: Descriptor,
}

impl HeldFile {
    /// Opening and writing wait for no pipe, and no terminal becomes the host's own.
    pub(crate) fn open(options: &mut OpenOptions, path: &Path) -> io::Result<Self> {
        // The descriptor can be lost before `open` has even returned, so we mark it. Linux keeps
        // `O_ASYNC` among its flags, and otherwise ignores it there.
        #[cfg(unix)]
        let mark = libc::O_NONBLOCK | if cfg!(target_os = "linux") { libc::O_ASYNC } else { 0 };
        #[cfg(unix)]
        options.custom_flags(mark | libc::O_NOCTTY);
        let file = ManuallyDrop::new(options.open(path)?);
        Ok(Self {
            #[cfg(unix)]
            descriptor: Descriptor::new(file.as_raw_fd())
                .filter(|ours| ours.flags() & mark == mark)
                .ok_or_else(lost)?,
            file,
        })
    }

    pub(crate) fn open_to_read(path: &Path) -> io::Result<Self> {
        Self::open(File::options().read(true), path)
    }

    /// The text of a small file, such as one in `/proc`. It need not be UTF-8.
    #[cfg(any(feature = "monitor", feature = "profile"))]
    pub(crate) fn read_text(path: impl AsRef<Path>) -> Option<String> {
        let mut bytes = Vec::with_capacity(4096);
        Self::open_to_read(path.as_ref()).ok()?.read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(crate) fn get(&self) -> io::Result<&File> {
        #[cfg(unix)]
        self.descriptor.file().ok_or_else(lost)?;
        Ok(&self.file)
    }
}

#[cfg(unix)]
fn lost() -> io::Error {
    io::Error::from_raw_os_error(libc::EBADF)
}

impl Read for HeldFile {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.get()?.read(bytes)
    }
}

impl Write for HeldFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.get()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for HeldFile {
    fn drop(&mut self) {
        if self.get().is_ok() {
            // SAFETY: nothing uses the file after this.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}
