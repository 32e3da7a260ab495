//! Keeps a C program's leak check clean.

/// Call it wherever gc-tracer asks Rust which thread it is on.
///
/// Rust then allocates a handle for the thread. It never frees the main thread's, and keeps only a
/// pointer into the middle of it, which valgrind reports. A clone points to its start.
pub(crate) fn keep_main_thread_reachable() {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes nothing and cannot fail.
    if unsafe { libc::syscall(libc::SYS_gettid) } as u32 == std::process::id() {
        use std::mem::ManuallyDrop;
        use std::thread::{self, Thread};
        // A static would need a lock, on which a forked child could hang.
        thread_local!(static KEPT: ManuallyDrop<Thread> = ManuallyDrop::new(thread::current()));
        KEPT.with(|_| ());
    }
}
