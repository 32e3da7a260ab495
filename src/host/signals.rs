//! Keeps the host's signals away from a thread, and ours away from the host.

use libc::{c_int, sigset_t};
use std::marker::PhantomData;
use std::{io, mem, ptr};

/// Blocks signals on the calling thread while it lives. A thread that is started meanwhile
/// inherits that.
#[derive(Debug)]
pub struct BlockedSignals {
    previous: sigset_t,
    /// A mask belongs to its thread.
    stays_on_its_thread: PhantomData<*const ()>,
}

impl BlockedSignals {
    /// Blocks all but the signals of the thread's own faults. Those must still reach the host's
    /// handlers, since the kernel kills a process that faults with the signal blocked.
    #[allow(clippy::new_without_default, reason = "making one changes the thread")]
    pub fn new() -> Self {
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        // SAFETY: a signal set is plain data, and each call gets a pointer to our own.
        unsafe {
            let mut blocked = mem::zeroed();
            libc::sigfillset(&mut blocked);
            for fault in [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP] {
                libc::sigdelset(&mut blocked, fault);
            }
            Self::only(&blocked)
        }
    }

    fn only(blocked: &sigset_t) -> Self {
        let mut previous = set_of([]);
        // SAFETY: both pointers are to valid sets.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, blocked, &mut previous) };
        Self { previous, stays_on_its_thread: PhantomData }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        // SAFETY: the set is the one that the system filled in.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.previous, ptr::null_mut()) };
    }
}

/// Runs `write`, whose failures then raise no `SIGPIPE` or `SIGXFSZ`. Either would kill the host.
///
/// Other signals still arrive, so a slow write does not hold up a collector that stops threads.
pub fn without_write_signals<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    const RAISED_BY_WRITES: [c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];
    let _blocked = BlockedSignals::only(&set_of(RAISED_BY_WRITES));
    // A signal that was pending before is the host's own, and stays.
    let hosts = pending(RAISED_BY_WRITES);
    write().inspect_err(|_| {
        for (signal, hosts) in pending(RAISED_BY_WRITES).into_iter().zip(hosts) {
            signal.filter(|_| hosts.is_none()).into_iter().for_each(discard);
        }
    })
}

fn set_of<const N: usize>(signals: [c_int; N]) -> sigset_t {
    // SAFETY: a signal set is plain data, and each call gets a pointer to our own.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

/// Each of `signals`, if it is pending.
fn pending<const N: usize>(signals: [c_int; N]) -> [Option<c_int>; N] {
    let mut set = set_of([]);
    // SAFETY: each call gets a pointer to our own set.
    unsafe {
        libc::sigpending(&mut set);
        signals.map(|signal| (libc::sigismember(&set, signal) == 1).then_some(signal))
    }
}

/// Takes a signal that is blocked and pending. macOS has only the call with no time limit.
fn discard(signal: c_int) {
    // SAFETY: each pointer is to a value of our own, and zeroes are a valid time.
    unsafe {
        cfg_select! {
            target_os = "linux" => libc::sigtimedwait(&set_of([signal]), ptr::null_mut(), &mem::zeroed()),
            _ => libc::sigwait(&set_of([signal]), &mut 0),
        }
    };
}
