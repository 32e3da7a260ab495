//! The ids and names of the program's threads.

use gc_tracer::Thread;
use std::fs::{self, File};
use std::io::{self, Read, Write};

/// The system's id of a thread. It makes no system call, and is safe in a signal handler.
///
/// # Safety
/// The thread must not have exited.
pub(crate) unsafe fn id_of(thread: libc::pthread_t) -> u64 {
    let mut clock = 0;
    // SAFETY: the caller vouches for the thread, and the pointer is to our own variable.
    unsafe { libc::pthread_getcpuclockid(thread, &mut clock) };
    // Linux numbers a thread's CPU clock `!id << 3 | 6`.
    !(clock >> 3) as u64
}

pub(crate) fn own_id() -> u64 {
    // SAFETY: the calling thread has not exited.
    unsafe { id_of(libc::pthread_self()) }
}

/// It allocates nothing, since a stopped thread may hold the allocator's lock.
pub(crate) fn by_id(id: u64) -> Thread {
    let (mut path, mut name) = (io::Cursor::new([0; 48]), [0; 17]);
    let _ = write!(path, "/proc/self/task/{id}/comm");
    let path = str::from_utf8(&path.get_ref()[..path.position() as usize]).unwrap_or_default();
    let length = File::open(path).and_then(|mut file| file.read(&mut name)).unwrap_or(0);
    // The system may have cut the name in the middle of a character.
    let name = name[..length].trim_ascii_end().utf8_chunks().next();
    Thread::new(name.map_or("", |chunk| chunk.valid()), Some(id))
}

/// All threads of the process, and its main thread even if that has exited.
pub(crate) fn all() -> io::Result<impl Iterator<Item = Thread>> {
    let ids = fs::read_dir("/proc/self/task")?.flatten();
    Ok(ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(by_id))
}
