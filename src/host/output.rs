//! Writes that cost the host nothing when they fail: they raise no signal, and wait for no reader.

use std::fs::File;
use std::io::{self, Write};
use std::iter;
use std::path::{Path, PathBuf};

/// One `write`, after which the host gets no `SIGPIPE` or `SIGXFSZ` that the write raised.
pub(crate) fn write_without_signals(mut file: &File, bytes: &[u8]) -> io::Result<usize> {
    super::without_write_signals(|| file.write(bytes))
}

/// `path`, and then the target of each symbolic link in turn, which need not exist. If the last is
/// still a link, there are more in a row than the system would follow.
#[cfg_attr(not(unix), allow(dead_code))]
pub(crate) fn link_chain(path: &Path) -> impl Iterator<Item = PathBuf> {
    /// As many as Linux follows.
    const MOST_LINKS: usize = 40;
    let target = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    iter::successors(Some(path.to_owned()), target).take(1 + MOST_LINKS)
}

#[cfg(unix)]
pub(crate) use descriptors::*;

#[cfg(unix)]
mod descriptors {
    use super::{link_chain, write_without_signals};
    use crate::host::HeldFile;
    use arrayvec::ArrayString;
    use std::fmt::Write;
    use std::fs::{File, Metadata};
    use std::io;
    use std::mem::ManuallyDrop;
    use std::os::fd::{FromRawFd, RawFd};
    use std::os::unix::fs::{FileTypeExt, MetadataExt};
    use std::path::Path;

    /// A descriptor that the host can close and use again, with the file that it had when we met it.
    #[derive(Clone, Copy, Debug)]
    pub struct Descriptor {
        number: RawFd,
        device_and_inode: (u64, u64),
    }

    impl Descriptor {
        /// `None` if it is not open.
        pub fn new(number: RawFd) -> Option<Self> {
            let file = borrow(number).metadata().ok()?;
            Some(Self { number, device_and_inode: (file.dev(), file.ino()) })
        }

        /// The descriptor N, if `path` leads to `/dev/fd/N` by any symbolic links, and that is open.
        pub fn named_by(path: &Path) -> Option<Self> {
            let descriptors = Path::new("/dev/fd").canonicalize().ok()?;
            let is_ours = |folder: &Path| folder.canonicalize().is_ok_and(|it| it == descriptors);
            let entry = link_chain(path).find(|step| step.parent().is_some_and(is_ours))?;
            // The standard library panics on the descriptor -1, which a script's failed `open` can give.
            Self::new(entry.file_name()?.to_str()?.parse().ok().filter(|&number| number >= 0)?)
        }

        /// The host's standard output and standard error, where they are open.
        pub fn outputs() -> impl Iterator<Item = Self> {
            [libc::STDOUT_FILENO, libc::STDERR_FILENO].into_iter().filter_map(Self::new)
        }

        /// Its access mode and status flags.
        pub fn flags(self) -> libc::c_int {
            // SAFETY: it only reads the flags.
            unsafe { libc::fcntl(self.number, libc::F_GETFL) }
        }

        pub fn had(self, file: &Metadata) -> bool {
            self.device_and_inode == (file.dev(), file.ino())
        }

        /// Its file, unless the host has closed or replaced that.
        pub fn file(self) -> Option<Metadata> {
            borrow(self.number).metadata().ok().filter(|file| self.had(file))
        }

        /// The controlling side of a pseudo-terminal does not count, since opening that makes a new one.
        fn is_terminal(self, file: &Metadata) -> bool {
            io::IsTerminal::is_terminal(&*borrow(self.number))
                && !Path::new("/dev/ptmx").metadata().is_ok_and(|ptmx| ptmx.rdev() == file.rdev())
        }

        /// Writes at the offset that the host's own writes use, so that neither overwrites the other.
        pub fn write(self, bytes: &[u8]) -> io::Result<usize> {
            let file = self.file().ok_or(io::Error::from_raw_os_error(libc::EBADF))?;
            // The descriptor's flags are the host's, so a pipe or a terminal is opened again with ours.
            if cfg!(target_os = "linux")
                && (file.file_type().is_fifo()
                    || file.file_type().is_char_device() && self.is_terminal(&file))
            {
                let mut path = ArrayString::<32>::new();
                let _ = write!(path, "/proc/self/fd/{}", self.number);
                if let Ok(own) = HeldFile::open(File::options().write(true), Path::new(&*path)) {
                    return write_without_signals(own.get()?, bytes);
                }
            }
            // That cannot be done for a socket, or after `setuid`, so we ask whether there is room.
            let mut request = libc::pollfd { fd: self.number, events: libc::POLLOUT, revents: 0 };
            // SAFETY: the pointer is to one request of our own.
            match unsafe { libc::poll(&mut request, 1, 0) } {
                1 => write_without_signals(&borrow(self.number), bytes),
                _ => Err(io::ErrorKind::WouldBlock.into()),
            }
        }
    }

    fn borrow(number: RawFd) -> ManuallyDrop<File> {
        // SAFETY: the file is never dropped, so it closes nothing. A call on a closed one only fails.
        ManuallyDrop::new(unsafe { File::from_raw_fd(number) })
    }
}
