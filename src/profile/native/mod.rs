//! Profiles of a Rust program, with native stacks.
//!
//! `sampler` picks the samples and finds them again when they are freed, and `unwind` gets their
//! stacks. The rest runs only when a profile is written: `modules` lists the loaded code, `symbols`
//! names its addresses, and `write` puts those together. `resolve`
//! does the same later, for a profile without names.

mod modules;
mod resolve;
mod sampler;
mod symbols;
mod unwind;
mod write;

pub use modules::Module;
pub use resolve::resolve_names;
#[cfg(unix)]
pub(super) use sampler::restart_countdown;
pub(super) use sampler::{global_samples, start};
pub(super) use write::{Names, write};

use crate::TracingAllocator;
use sampler::Sampler;
use std::alloc::{GlobalAlloc, Layout};
use std::fmt;
use std::io::{self, Write};

/// Wraps a global allocator, and samples its allocations with their stacks.
///
/// It is the cheapest way to get profiles. [`ProfilingAllocator`] also counts every byte.
///
/// A sample never waits for another thread or calls the global allocator, and names are looked up
/// only when a profile is written. The wrapped allocator is asked to align a sampled block of under
/// 4 KiB to as much as 4 KiB, which is how a free tells that a block is not a sample.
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
pub struct SamplingAllocator<A>(Sampler<A>);

impl<A> SamplingAllocator<A> {
    /// Wraps `inner`, with sampling off.
    pub const fn new(inner: A) -> Self {
        Self(Sampler::new(inner))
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
pub struct ProfilingAllocator<A>(Sampler<TracingAllocator<A>>);

impl<A> ProfilingAllocator<A> {
    /// Wraps `inner`, with sampling off.
    pub const fn new(inner: A) -> Self {
        Self(Sampler::new(TracingAllocator::new(inner)))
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
