//! Allocated, freed and live bytes of a program that has no collector.
//!
//! ```
//! use gc_tracer::{TracingAllocator, allocator};
//! use std::alloc::System;
//!
//! #[global_allocator]
//! static HEAP: TracingAllocator<System> = TracingAllocator::new(System);
//!
//! let before = allocator::usage();
//! let kept = std::hint::black_box(vec![0_u8; 4096]);
//! assert_eq!(allocator::usage().live_bytes() - before.live_bytes(), 4096);
//! ```

mod sampled_rate;
mod thread_counts;
pub(crate) mod wrapper;

pub(crate) use sampled_rate::SampledRate;

use crate::values::{Allocated, Rate};
use std::fmt;
use std::time::Instant;

/// What has gone through the [`TracingAllocator`](crate::TracingAllocator)s of this process, in bytes as requested.
///
/// A `realloc` frees the old size and allocates the new. A failed call counts as nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The bytes allocated so far. It wraps at 2^64.
    pub allocated_bytes: u64,
    /// The bytes freed so far. It wraps at 2^64.
    pub freed_bytes: u64,
}

impl Usage {
    /// The bytes allocated and not yet freed.
    pub fn live_bytes(&self) -> u64 {
        // A reading that overlaps other threads' work can see a free before its allocation.
        self.allocated_bytes.wrapping_sub(self.freed_bytes).cast_signed().max(0).cast_unsigned()
    }
}

/// Sums the counts of all threads, past and present. **Wait-free**, and never allocates.
///
/// It has every call that happens-before it, and may have some that overlap it.
pub fn usage() -> Usage {
    thread_counts::sum()
}

/// The process's allocation rate, over the latest ten samples that the caller takes.
///
/// ```
/// let mut meter = gc_tracer::allocator::RateMeter::new();
/// std::thread::sleep(std::time::Duration::from_millis(10));
/// println!("{}", meter.sample().unwrap());
/// ```
pub struct RateMeter {
    origin: Instant,
    rate: SampledRate,
}

impl RateMeter {
    /// Starts measuring from now.
    pub fn new() -> Self {
        Self { rate: SampledRate::new(Self::allocated()), origin: Instant::now() }
    }

    /// Takes a sample, unless the last was under 1 ms ago, and returns the rate.
    pub fn sample(&mut self) -> Option<Rate> {
        self.rate.sample(Self::allocated(), self.origin.elapsed().into())
    }

    fn allocated() -> Allocated {
        Allocated([0, 0, usage().allocated_bytes])
    }
}

impl Default for RateMeter {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for RateMeter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateMeter").finish_non_exhaustive()
    }
}
