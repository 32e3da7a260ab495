//! Threads and a lock that leave the host's signals and `fork` alone.

use crate::lockfree::sync::Relaxed;
use crate::lockfree::sync::unmodelled::{AtomicU64, Mutex};
use std::sync::PoisonError;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::Duration;
use std::{io, mem, process};

/// A thread of the monitor. Dropping this tells the thread to finish, and does not wait for it.
pub(super) struct Worker {
    /// Nothing is ever sent: closing the channel is the request to stop.
    running: Sender<()>,
    thread: JoinHandle<io::Result<()>>,
    /// The process that has the thread. A forked child has only a copy of this handle.
    process: u32,
}

/// A thread's view of whether its [`Worker`] has told it to finish.
pub(super) struct StopRequest(Receiver<()>);

impl StopRequest {
    /// Sleeps for up to `timeout`, and returns whether the thread should finish.
    pub(super) fn wait(&self, timeout: Duration) -> bool {
        self.0.recv_timeout(timeout) != Err(RecvTimeoutError::Timeout)
    }
}

/// Runs `work` on a new thread, which takes none of the host's signals.
pub(super) fn spawn(
    name: &str,
    work: impl FnOnce(&StopRequest) -> io::Result<()> + Send + 'static,
) -> io::Result<Worker> {
    let (running, stop) = mpsc::channel();
    // A thread inherits its creator's mask. Were it to block signals itself, one could come first.
    #[cfg(unix)]
    let _blocked = crate::host::BlockedSignals::new();
    let (starting, started) = mpsc::channel::<()>();
    let thread = thread::Builder::new().name(name.into()).spawn(move || {
        drop(starting);
        work(&StopRequest(stop))
    })?;
    // A starting thread holds locks of the standard library, which a fork must not leave held.
    let _ = started.recv();
    Ok(Worker { running, thread, process: process::id() })
}

impl Worker {
    pub(super) fn thread_id(&self) -> ThreadId {
        self.thread.thread().id()
    }

    /// Tells the thread to finish, and returns its result. In a forked child it does nothing.
    pub(super) fn finish(self) -> io::Result<()> {
        if !self.is_in_this_process() {
            // The thread may have held the channel's lock at the fork, and will never release it.
            mem::forget(self);
            return Ok(());
        }
        drop(self.running);
        self.thread.join().unwrap_or_else(|_| Err(io::Error::other("the monitor panicked")))
    }

    /// Whether this process has the thread, as a forked child does not.
    pub(super) fn is_in_this_process(&self) -> bool {
        self.process == process::id()
    }
}

/// A mutex on which a forked child never hangs.
///
/// If a thread holds a mutex at a fork, the child's copy stays locked for good, and the value may
/// be half changed. This one knows when that has happened, and refuses.
pub(super) struct ForkSafeMutex<T> {
    /// The standard library's, since parking_lot's share a table of locks across the process.
    value: Mutex<T>,
    /// How many threads hold or await the lock (low half), and their process's id (high half).
    /// Relaxed: a child reads only the copy that the fork made.
    users: AtomicU64,
}

impl<T> ForkSafeMutex<T> {
    pub(super) fn new(value: T) -> Self {
        Self { value: Mutex::new(value), users: AtomicU64::new(0) }
    }

    /// Runs `work` under the lock, unless this process was forked while the lock was in use.
    pub(super) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let process = u64::from(process::id());
        let enter = |users: u64| {
            let count = users & u64::from(u32::MAX);
            (count == 0 || users >> 32 == process).then_some(process << 32 | (count + 1))
        };
        self.users.try_update(Relaxed, Relaxed, enter).ok()?;
        let result = work(&mut self.value.lock().unwrap_or_else(PoisonError::into_inner));
        self.users.fetch_sub(1, Relaxed);
        Some(result)
    }
}
