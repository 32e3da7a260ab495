//! The monitor's threads, which leave the host's signals and `fork` alone.

use crate::host::fork::Generation;
use crate::host::with_default_floats;
use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{io, mem};

pub(super) use system::{ThreadId, current_thread};

/// A thread of the monitor. Dropping this tells the thread to finish, and does not wait for it.
pub(super) struct Worker {
    /// Nothing is ever sent: closing the channel is the request to stop.
    running: Sender<()>,
    thread: system::Thread,
    /// A forked child has only a copy of this handle, and no thread.
    started_in: Generation,
}

/// A thread's view of whether its [`Worker`] has told it to finish.
pub(super) struct StopRequest(Receiver<()>);

impl StopRequest {
    /// Sleeps for up to `timeout`, and returns whether the thread should finish.
    pub(super) fn wait(&self, timeout: Duration) -> bool {
        self.0.recv_timeout(timeout) != Err(RecvTimeoutError::Timeout)
    }
}

/// All that a thread does. It never unwinds.
type Work = Box<dyn FnOnce() -> io::Result<()> + Send>;

impl Worker {
    /// Runs `work` on a new thread, which has none of the host's signals or floating-point traps.
    pub(super) fn spawn(
        name: &'static CStr,
        work: impl FnOnce(&StopRequest) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Self> {
        let (running, stop) = mpsc::channel();
        let work = AssertUnwindSafe(move || work(&StopRequest(stop)));
        let panicked = |_| Err(io::Error::other("the monitor panicked"));
        let work = move || with_default_floats(|| catch_unwind(work)).unwrap_or_else(panicked);
        // A thread inherits its creator's mask. Were it to block signals itself, one could come first.
        #[cfg(unix)]
        let _blocked = crate::host::BlockedSignals::new();
        let thread = system::Thread::spawn(name, Box::new(work))?;
        Ok(Self { running, thread, started_in: Generation::current() })
    }

    pub(super) fn thread_id(&self) -> ThreadId {
        self.thread.id()
    }

    /// Tells the thread to finish, and returns its result. In a forked child it does nothing.
    pub(super) fn finish(self) -> io::Result<()> {
        if !self.is_in_this_process() {
            // The thread may have held the channel's lock at the fork, and will never release it.
            mem::forget(self);
            return Ok(());
        }
        drop(self.running);
        self.thread.join()
    }

    /// Whether this process has the thread, as a forked child does not.
    pub(super) fn is_in_this_process(&self) -> bool {
        self.started_in.is_current()
    }
}

/// The C library's threads. Each of the standard library's takes one process-wide lock as it starts
/// and ends, so none can start in a child that was forked at such a moment.
#[cfg(target_os = "linux")]
mod system {
    use super::{CStr, Work, io, mem};
    use std::ffi::c_void;
    use std::ptr;

    /// What Rust gives a thread. musl's default is too small for reading debug information.
    const LEAST_STACK_BYTES: usize = 2 << 20;

    /// A `pthread_t`, which is a pointer on musl.
    pub type ThreadId = usize;

    pub fn current_thread() -> ThreadId {
        // SAFETY: the call takes nothing and cannot fail.
        unsafe { libc::pthread_self() as ThreadId }
    }

    /// A thread that has been neither joined nor detached.
    pub struct Thread(ThreadId);

    /// Returns null, or a boxed error.
    extern "C" fn run(start: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` gave this box up for us.
        let (name, work) = *unsafe { Box::<(&CStr, Work)>::from_raw(start.cast()) };
        // SAFETY: the name ends in a zero byte, and the system cuts it to fit.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
        work().err().map_or(ptr::null_mut(), |error| Box::into_raw(Box::new(error)).cast())
    }

    impl Thread {
        pub fn spawn(name: &'static CStr, work: Work) -> io::Result<Self> {
            let start = Box::into_raw(Box::new((name, work)));
            // SAFETY: each pointer is to our own variable, and the box goes to the thread if that
            // starts, or else back to us.
            unsafe {
                let (mut thread, mut settings, mut stack_bytes) = (mem::zeroed(), mem::zeroed(), 0);
                libc::pthread_attr_init(&mut settings);
                libc::pthread_attr_getstacksize(&settings, &mut stack_bytes);
                libc::pthread_attr_setstacksize(&mut settings, stack_bytes.max(LEAST_STACK_BYTES));
                let error = libc::pthread_create(&mut thread, &settings, run, start.cast());
                libc::pthread_attr_destroy(&mut settings);
                if error != 0 {
                    drop(Box::from_raw(start));
                    return Err(io::Error::from_raw_os_error(error));
                }
                Ok(Self(thread as ThreadId))
            }
        }

        pub fn id(&self) -> ThreadId {
            self.0
        }

        pub fn join(self) -> io::Result<()> {
            let (thread, mut error) = (mem::ManuallyDrop::new(self), ptr::null_mut());
            // SAFETY: the thread can still be joined, and its result is what `run` returns.
            unsafe {
                libc::pthread_join(thread.0 as libc::pthread_t, &mut error);
                if error.is_null() {
                    Ok(())
                } else {
                    Err(*Box::<io::Error>::from_raw(error.cast()))
                }
            }
        }
    }

    impl Drop for Thread {
        fn drop(&mut self) {
            // SAFETY: it has been neither joined nor detached.
            unsafe { libc::pthread_detach(self.0 as libc::pthread_t) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{CStr, Work, io, mpsc};
    use std::thread::{self, JoinHandle};

    pub use std::thread::ThreadId;

    pub fn current_thread() -> ThreadId {
        thread::current().id()
    }

    pub struct Thread(JoinHandle<io::Result<()>>);

    impl Thread {
        pub fn spawn(name: &'static CStr, work: Work) -> io::Result<Self> {
            let (starting, started) = mpsc::channel::<()>();
            let thread =
                thread::Builder::new().name(name.to_string_lossy().into()).spawn(|| {
                    drop(starting);
                    work()
                })?;
            // A starting thread holds locks of the standard library, which a fork must not leave held.
            let _ = started.recv();
            Ok(Self(thread))
        }

        pub fn id(&self) -> ThreadId {
            self.0.thread().id()
        }

        pub fn join(self) -> io::Result<()> {
            self.0.join().expect("the work does not unwind")
        }
    }
}
