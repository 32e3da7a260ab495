//! Result codes, their messages, and the guards that keep our side effects out of C.

use gc_tracer::host::{keeping_errno, with_default_floats};
use std::cell::{Cell, UnsafeCell};
use std::ffi::{CStr, c_char};
use std::fmt::Display;
use std::io::{self, Write};
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What a call returns. An error is negative, and `gct_last_error` then says what to do.
pub type gct_result = i32;

/// The call did what was asked.
pub const GCT_OK: gct_result = 0;
/// The call went well, but has nothing to give: no collection was finished, or no pause is open.
pub const GCT_NONE: gct_result = 1;
/// A pointer that is needed was null.
pub const GCT_ERROR_NULL: gct_result = -1;
/// An argument has a value that is not allowed.
pub const GCT_ERROR_INVALID: gct_result = -2;
/// The buffer is too small for the text.
pub const GCT_ERROR_TOO_SMALL: gct_result = -3;
/// A file could not be written, or a thread could not be started.
pub const GCT_ERROR_IO: gct_result = -4;
/// There is a fault in gc-tracer. Free the handles that the call was given.
pub const GCT_ERROR_INTERNAL: gct_result = -5;

const MESSAGE_BYTES: usize = 512;

// Neither has a destructor, since the first use of a thread-local that has one may allocate.
thread_local! {
    /// It points to a literal, or to `FORMATTED`.
    static LAST_ERROR: Cell<*const c_char> = const { Cell::new(c"".as_ptr()) };
    static FORMATTED: UnsafeCell<[u8; MESSAGE_BYTES]> = const { UnsafeCell::new([0; MESSAGE_BYTES]) };
}

/// A result other than `GCT_OK`, whose message, if it has one, is already stored.
/// Since it is never 0, a `Result` of nothing else is just the code.
pub(crate) struct Failure(NonZero<gct_result>);

pub(crate) type Result<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    pub(crate) const NONE: Self = Self::of(GCT_NONE);

    #[inline]
    const fn of(code: gct_result) -> Self {
        Self(NonZero::new(code).expect("no failure has the code GCT_OK"))
    }

    /// This is one store, so a signal handler may do it.
    #[inline]
    pub(crate) fn new(code: gct_result, message: &'static CStr) -> Self {
        store_message(message);
        Self::of(code)
    }

    #[inline]
    pub(crate) fn invalid(message: &'static CStr) -> Self {
        Self::new(GCT_ERROR_INVALID, message)
    }

    /// A message that is too long is cut.
    pub(crate) fn formatted(code: gct_result, message: impl Display) -> Self {
        let mut text = [0; MESSAGE_BYTES];
        let _ = write!(&mut text[..MESSAGE_BYTES - 1], "{message}");
        FORMATTED.with(|buffer| {
            // SAFETY: only this thread has the buffer, and no reference to it exists.
            unsafe { buffer.get().write(text) };
            LAST_ERROR.set(buffer.get().cast());
        });
        Self::of(code)
    }
}

/// It is out of line, so that a call that succeeds does not prepare for finding the thread-local.
#[cold]
#[inline(never)]
fn store_message(message: &'static CStr) {
    LAST_ERROR.set(message.as_ptr());
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let is_invalid = error.kind() == io::ErrorKind::InvalidInput;
        Self::formatted(if is_invalid { GCT_ERROR_INVALID } else { GCT_ERROR_IO }, error)
    }
}

/// Runs the body of a function that C has called, and leaves the thread as it was.
#[inline(always)]
pub(crate) fn guard(body: impl FnOnce() -> Result) -> gct_result {
    keeping_errno(|| without_cancellation(|| with_default_floats(|| light_guard(body))))
}

/// Puts off `pthread_cancel`. Acting on it in one of our system calls would unwind through Rust,
/// which aborts the process.
#[inline(always)]
fn without_cancellation(work: impl FnOnce() -> gct_result) -> gct_result {
    cfg_select! {
        target_os = "linux" => {
            use std::ffi::c_int;
            const PTHREAD_CANCEL_DISABLE: c_int = 1;
            unsafe extern "C" {
                safe fn pthread_setcancelstate(state: c_int, previous: &mut c_int) -> c_int;
            }
            let mut hosts = 0;
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut hosts);
            let result = work();
            pthread_setcancelstate(hosts, &mut 0);
            result
        }
        _ => work(),
    }
}

/// For a frequent call that uses no floating point, and makes no system call but to read a clock.
/// It only keeps a panic out of C, which costs nothing.
#[inline(always)]
pub(crate) fn light_guard(body: impl FnOnce() -> Result) -> gct_result {
    match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(panicked(panic))) {
        Ok(()) => GCT_OK,
        Err(Failure(code)) => code.get(),
    }
}

#[cold]
#[inline(never)]
fn panicked(_: Box<dyn std::any::Any + Send>) -> Failure {
    Failure::new(GCT_ERROR_INTERNAL, c"gc-tracer panicked: report what it wrote to standard error")
}

/// Drops what C has given back.
pub(crate) fn release<T>(handle: Option<T>) {
    guard(|| {
        drop(handle);
        Ok(())
    });
}

/// What was wrong in this thread's latest call that returned an error, and what to do about it. The
/// text is valid until the thread's next error.
///
/// Threads: any. Signal handler: yes. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_last_error() -> *const c_char {
    LAST_ERROR.get()
}
