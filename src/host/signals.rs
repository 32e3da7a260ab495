//! Keeps the host's signals away from a thread for a while.

use std::marker::PhantomData;
use std::{mem, ptr};

/// Blocks signals on the calling thread while it lives. A thread that is started meanwhile
/// inherits that.
#[derive(Debug)]
pub struct BlockedSignals {
    previous: libc::sigset_t,
    /// A mask belongs to its thread.
    stays_on_its_thread: PhantomData<*const ()>,
}

impl BlockedSignals {
    /// Blocks all but the signals of the thread's own faults. Those must still reach the host's
    /// handlers, since the kernel kills a process that faults with the signal blocked.
    #[allow(clippy::new_without_default, reason = "making one changes the thread")]
    pub fn new() -> Self {
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        // SAFETY: a signal set is plain data, and each call gets pointers to our own.
        unsafe {
            let (mut blocked, mut previous) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut blocked);
            for fault in [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP] {
                libc::sigdelset(&mut blocked, fault);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut previous);
            Self { previous, stays_on_its_thread: PhantomData }
        }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the set is the one that the system filled in.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.previous, ptr::null_mut()) };
    }
}
