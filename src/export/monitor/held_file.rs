//! A file that stays open for a while, during which the host may call `closefrom`.

use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
#[cfg(unix)]
use {crate::host::output::Descriptor, std::os::fd::AsRawFd};

/// A file that is neither written nor closed once its descriptor has become the host's.
pub(super) struct HeldFile {
    file: ManuallyDrop<File>,
    #[cfg(unix)]
    descriptor: Option<Descriptor>,
}

impl HeldFile {
    pub(super) fn new(file: File) -> Self {
        Self {
            #[cfg(unix)]
            descriptor: Descriptor::new(file.as_raw_fd()),
            file: ManuallyDrop::new(file),
        }
    }

    pub(super) fn get(&self) -> io::Result<&File> {
        #[cfg(unix)]
        self.descriptor
            .and_then(Descriptor::file)
            .ok_or(io::Error::from_raw_os_error(libc::EBADF))?;
        Ok(&self.file)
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

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::export::monitor::files::replace;
    use std::os::fd::FromRawFd;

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
