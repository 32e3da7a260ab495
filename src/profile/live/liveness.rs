//! Tells whether a live file's process still keeps it.
//!
//! A process id cannot tell, since ids are reused, and differ in containers. So the process locks
//! its file, and the lock lasts as long as the mapping. The exception is overlayfs, as under
//! Docker, where the mapping holds only the file underneath. There we look for the mapping itself.

use arrayvec::ArrayString;
use rustix::fd::{AsRawFd, BorrowedFd};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result, read};
use std::fmt::Write;
use std::mem;

pub(super) fn lock(file: BorrowedFd<'_>) -> Result<()> {
    whole_file_lock(file, libc::F_OFD_SETLK).map(drop)
}

/// `processes` gives those that may have the file mapped. This takes nothing from `malloc`.
pub(super) fn is_kept<P: IntoIterator<Item = u32>>(
    file: BorrowedFd<'_>,
    name: &str,
    processes: impl FnOnce() -> P,
) -> bool {
    const OVERLAYFS: u32 = 0x794c_7630;
    match fs::fstatfs(file) {
        Ok(system) if system.f_type as u32 == OVERLAYFS => {
            processes().into_iter().any(|id| has_mapped(id, name))
        }
        _ => whole_file_lock(file, libc::F_OFD_GETLK).is_ok_and(|kind| kind != libc::F_UNLCK),
    }
}

/// Takes or tests a lock, and returns the kind of lock that stands in its way. It belongs to the
/// open file, as an `flock` does, but can be tested without being taken.
fn whole_file_lock(file: BorrowedFd<'_>, command: libc::c_int) -> Result<libc::c_int> {
    // SAFETY: zeroes describe the whole file, and the call uses only that description.
    unsafe {
        let mut lock = libc::flock { l_type: libc::F_WRLCK as _, ..mem::zeroed() };
        match libc::fcntl(file.as_raw_fd(), command, &raw mut lock) {
            0 => Ok(lock.l_type.into()),
            _ => Err(Errno::from_raw_os_error(errno::errno().0)),
        }
    }
}

fn has_mapped(process_id: u32, name: &str) -> bool {
    let mut path = ArrayString::<32>::new();
    let _ = write!(path, "/proc/{process_id}/maps");
    let Ok(maps) = fs::open(&*path, OFlags::CLOEXEC, Mode::empty()) else { return false };
    let (mut buffer, mut kept) = ([0; 8192], 0);
    while let Ok(bytes @ 1..) = read(&maps, &mut buffer[kept..]) {
        let end = kept + bytes;
        if buffer[..end].windows(name.len()).any(|text| text == name.as_bytes()) {
            return true;
        }
        // The name may go on in the next piece.
        kept = end.min(name.len());
        buffer.copy_within(end - kept..end, 0);
    }
    false
}
