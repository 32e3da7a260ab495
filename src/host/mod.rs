//! What a guest in someone else's process must leave as it found it, and how it survives a `fork`.
//!
//! The library, the C library and the preloaded libraries share this. It is not part of the
//! public API, and can change in any release.

pub mod environment;
mod float_environment;
pub mod fork;
mod held_file;
mod interner;
mod log_file;
pub(crate) mod output;
#[cfg(unix)]
pub mod preload;
#[cfg(any(feature = "monitor", feature = "profile"))]
pub(crate) mod resident;
#[cfg(unix)]
mod signals;

pub use float_environment::with_default_floats;
pub(crate) use held_file::HeldFile;
pub use interner::Interner;
pub use log_file::LogFile;
#[cfg(unix)]
pub use signals::{BlockedSignals, without_write_signals};

/// Without Unix's signals, a write that fails only returns an error.
#[cfg(not(unix))]
pub fn without_write_signals<T>(write: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<T> {
    write()
}

/// The shim's plain atomics, for our other crates. loom does not model these.
pub mod atomic {
    pub use crate::lockfree::sync::unmodelled::{AtomicPtr, AtomicU64, Relaxed};
}

/// Runs `work`, and then gives the thread its `errno` back.
#[inline(always)]
pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    let saved = errno::errno();
    let result = work();
    errno::set_errno(saved);
    result
}
