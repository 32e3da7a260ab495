//! Profiles with native stacks.
//!
//! `wrapper` is the Rust allocator. It stands on `sampler`, which takes the samples and, with
//! `filter`, finds them again when they are freed. `unwind` gets their stacks, and `loader` says
//! whose code each frame is in. The rest runs only when a profile is written: `modules` lists that
//! code, `symbols` names its addresses, and `write` puts those together. `resolve` does the same
//! later, for a profile without names.

mod filter;
#[cfg(target_os = "linux")]
mod loader;
mod modules;
mod resolve;
mod sampler;
mod symbols;
mod unwind;
mod wrapper;
mod write;

pub use modules::Module;
pub(super) use modules::{Modules, mark_of};
pub use resolve::resolve_names;
pub use sampler::{Sampler, ThreadState};
pub(super) use wrapper::{global_samples, keep_live_file, start};
pub(super) use write::{Names, write};

use super::live::Source;
use crate::TracingAllocator;
use std::alloc::{GlobalAlloc, Layout};
use std::fmt;
use std::io::{self, Write};
use std::path::Path;
use wrapper::Wrapper;

/// Wraps a global allocator, and samples its allocations with their stacks.
///
/// It is the cheapest way to get profiles. [`ProfilingAllocator`] also counts every byte.
///
/// Each request reaches the wrapped allocator unchanged. A sample takes no lock and calls no
/// allocator, and names are looked up only when a profile is written.
///
/// ```no_run
/// use gc_tracer::profile::{DEFAULT_INTERVAL, SamplingAllocator};
/// use std::{alloc::System, fs::File};
///
/// #[global_allocator]
/// static HEAP: SamplingAllocator<System> = SamplingAllocator::new(System);
///
/// HEAP.start_sampling(DEFAULT_INTERVAL);
/// // ... run ...
/// HEAP.write_profile(File::create("heap.pb.gz")?)?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct SamplingAllocator<A>(Wrapper<A>);

impl<A> SamplingAllocator<A> {
    /// Wraps `inner`, with sampling off.
    pub const fn new(inner: A) -> Self {
        Self(Wrapper::new(inner))
    }
}

/// A [`SamplingAllocator`] around a [`TracingAllocator`]: profiles, and exact counts of bytes.
///
/// ```no_run
/// use gc_tracer::profile::{DEFAULT_INTERVAL, ProfilingAllocator};
/// use std::{alloc::System, fs::File};
///
/// #[global_allocator]
/// static HEAP: ProfilingAllocator<System> = ProfilingAllocator::new(System);
///
/// HEAP.start_sampling(DEFAULT_INTERVAL);
/// // ... run ...
/// println!("{} bytes are live", gc_tracer::allocator::usage().live_bytes());
/// HEAP.write_profile(File::create("heap.pb.gz")?)?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct ProfilingAllocator<A>(Wrapper<TracingAllocator<A>>);

impl<A> ProfilingAllocator<A> {
    /// Wraps `inner`, with sampling off.
    pub const fn new(inner: A) -> Self {
        Self(Wrapper::new(TracingAllocator::new(inner)))
    }
}

/// Gives both wrappers the same methods.
macro_rules! sampling_wrappers {
    ($($wrapper:ident),*) => {$(
        impl<A> $wrapper<A> {
            /// Samples once per `interval` bytes on average, or changes the interval.
            pub fn start_sampling(&self, interval: u64) {
                start(self.0.samples(), interval);
            }

            /// Keeps the samples in a [live file](crate::manual::profiling) in `folder` too, from
            /// which `gc-tracer profile` reads them at any time, even after a kill. It starts
            /// sampling at the default interval, unless that was started before.
            ///
            /// # Errors
            /// If the folder cannot be created or written, the profiler already has a file in
            /// another, or the system is not Linux 5.14 or later.
            pub fn keep_live_file(&self, folder: impl AsRef<Path>) -> io::Result<()> {
                keep_live_file(self.0.samples(), folder.as_ref(), Source::Allocator)
            }

            /// Takes no more samples. Those already taken still leave the in-use figures when freed.
            pub fn stop_sampling(&self) {
                self.0.samples().switch.stop();
            }

            /// Writes all samples so far as gzipped pprof, while the program runs on. Reading debug
            /// information can take some tens of megabytes, which it frees again.
            ///
            /// # Errors
            /// Those of `out`.
            pub fn write_profile(&self, out: impl Write) -> io::Result<()> {
                write(self.0.samples(), Names::Within { spare_bytes: u64::MAX }, out)
            }

            /// Writes the profile with addresses and build ids in place of names, which is quicker
            /// and takes little memory. pprof or [`resolve_names`] can name them later.
            ///
            /// # Errors
            /// Those of `out`.
            pub fn write_profile_without_names(&self, out: impl Write) -> io::Result<()> {
                write(self.0.samples(), Names::None, out)
            }
        }

        // SAFETY: every call goes on to the sampler unchanged.
        unsafe impl<A: GlobalAlloc> GlobalAlloc for $wrapper<A> {
            #[inline]
            unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
                // SAFETY: the same contract.
                unsafe { self.0.alloc(layout) }
            }

            #[inline]
            unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
                // SAFETY: the same contract.
                unsafe { self.0.alloc_zeroed(layout) }
            }

            #[inline]
            unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
                // SAFETY: the same contract.
                unsafe { self.0.dealloc(block, layout) }
            }

            #[inline]
            unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
                // SAFETY: the same contract.
                unsafe { self.0.realloc(block, layout, new_size) }
            }
        }

        impl<A> fmt::Debug for $wrapper<A> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($wrapper)).finish_non_exhaustive()
            }
        }
    )*};
}

sampling_wrappers!(SamplingAllocator, ProfilingAllocator);
