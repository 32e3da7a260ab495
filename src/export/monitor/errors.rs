//! Keeps the monitor alive through failures and panics, and tells the host of them.

use super::builder::Callback;
use crate::lockfree::sync::unmodelled::Mutex;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{OnceLock, PoisonError};

/// Where both of the monitor's threads report their errors.
pub(super) struct Errors {
    on_error: Mutex<Callback<io::Error>>,
    /// The message of the first panic, which [`Monitor::stop`](super::Monitor::stop) returns.
    first_panic: OnceLock<String>,
}

impl Errors {
    pub(super) fn new(on_error: Callback<io::Error>) -> Self {
        Self { on_error: Mutex::new(on_error), first_panic: OnceLock::new() }
    }

    /// Runs `work`. If it fails or panics, reports that and returns it.
    pub(super) fn attempt(&self, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.catch(work).flatten().inspect_err(|error| self.report(error))
    }

    /// Calls one of the host's callbacks. A panic in it is reported, and stops nothing.
    pub(super) fn call<T>(&self, callback: &mut Callback<T>, argument: &T) {
        let _ = self.catch(|| callback(argument)).inspect_err(|error| self.report(error));
    }

    pub(super) fn report(&self, error: &io::Error) {
        let mut on_error = self.on_error.lock().unwrap_or_else(PoisonError::into_inner);
        // If the handler itself panics, there is nobody left to tell until the monitor stops.
        let _ = self.catch(|| on_error(error));
    }

    /// An error if any callback has ever panicked.
    pub(super) fn check_panics(&self) -> io::Result<()> {
        self.first_panic.get().map_or(Ok(()), |message| Err(io::Error::other(message.clone())))
    }

    fn catch<R>(&self, work: impl FnOnce() -> R) -> io::Result<R> {
        catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
            let formatted = payload.downcast_ref::<String>().map(String::as_str);
            let text = formatted.or(payload.downcast_ref().copied()).unwrap_or("no message");
            let message = format!("a callback of the monitor panicked: {text}");
            // The payload is the host's value, so dropping it can panic too.
            std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
            self.first_panic.get_or_init(|| message.clone());
            io::Error::other(message)
        })
    }
}

/// The default handler, which prints to standard error while that is the file that it is now.
pub(super) fn printer() -> Callback<io::Error> {
    // The descriptor avoids standard error's lock, which a fork could leave held.
    #[cfg(unix)]
    let out = crate::host::output::Descriptor::new(libc::STDERR_FILENO);
    Box::new(move |error| {
        let line = format!("gc-tracer: {error}\n");
        #[cfg(unix)]
        let _ = out.map(|out| out.write(line.as_bytes()));
        #[cfg(not(unix))]
        let _ = io::Write::write_all(&mut io::stderr(), line.as_bytes());
    })
}

/// Adds the path to an error from writing there.
pub(super) fn cannot_write(path: &std::path::Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
