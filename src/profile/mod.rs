//! Sampled allocation profiles, written as gzipped pprof.
//!
//! [`SamplingAllocator`] and [`ProfilingAllocator`] sample a Rust program with native stacks.
//! [`GuestProfiler`] samples a runtime's own heap, with the stacks of the language that it runs.
//! All are off until started. The manual's page on [heap profiles](crate::manual::profiling) has
//! the rest.
//!
//! Samples fall on allocated bytes as a Poisson process. An object of `size` bytes is sampled with
//! probability `1 - exp(-size / interval)` and stands for the inverse of that, so every estimate
//! is unbiased whatever the mix of sizes. A figure that rests on `n` samples is off by about
//! `1 / sqrt(n)` of itself.

#[cfg(not(any(unix, all(windows, target_pointer_width = "64"))))]
compile_error!(
    "gc-tracer's `profile` feature needs the thread-safe unwinder of Unix or 64-bit Windows"
);

mod deep_stacks;
mod guest;
#[doc(hidden)]
pub mod live;
mod names;
mod native;
mod pages;
mod pprof;
mod samples;
mod sampling;
mod sites;
mod table;
mod watched;
mod workspace;

pub use guest::{GuestProfiler, GuestSampler};
pub use native::{ProfilingAllocator, SamplingAllocator, resolve_names};
pub use pprof::Frame;
pub use table::SampleToken;
#[cfg_attr(not(feature = "monitor"), allow(unused_imports))]
pub(crate) use {samples::Figures, watched::WatchedProfiler};

/// What the command shares with the library. It is outside the promise of compatibility.
#[doc(hidden)]
pub mod reading {
    pub use super::names::libraries::Origin;
    pub use super::native::Module;
    pub use super::pprof::whole::{Location, Profile, Sample};
    pub use super::pprof::{Header, RESIDENT, SAMPLE_TYPES};
}

/// What the C library and the preloaded libraries sample with. It is outside the promise of
/// compatibility.
#[doc(hidden)]
pub mod foreign {
    pub use super::deep_stacks::GuestFrames;
    pub use super::native::{Sampler, ThreadState};
}

/// A mean distance between samples, in bytes, that is cheap enough to leave on: 512 KiB.
pub const DEFAULT_INTERVAL: u64 = 512 << 10;
