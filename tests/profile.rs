//! Allocation profiles, read back from their pprof form.

mod common;

#[path = "profile/decoded.rs"]
mod decoded;
#[path = "profile/guest.rs"]
mod guest;
#[cfg(target_os = "linux")]
#[path = "profile/host.rs"]
mod host;
#[cfg(target_os = "linux")]
#[path = "profile/live.rs"]
mod live;
#[cfg(target_os = "linux")]
#[path = "profile/live_damage.rs"]
mod live_damage;
#[cfg(all(target_os = "linux", feature = "prometheus"))]
#[path = "profile/monitored.rs"]
mod monitored;
#[path = "profile/native.rs"]
mod native;
#[cfg(target_os = "linux")]
#[path = "profile/processes.rs"]
mod processes;
#[cfg(target_os = "linux")]
#[path = "profile/stacks.rs"]
mod stacks;

use decoded::Profile;
use gc_tracer::profile::{ProfilingAllocator, SamplingAllocator};
use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;

#[global_allocator]
static HEAP: ProfilingAllocator<System> = ProfilingAllocator::new(System);

/// An allocator of one test's own, whose profile has exactly the blocks that the test asks for.
struct Own(SamplingAllocator<System>);

impl Own {
    fn new() -> Self {
        Self(SamplingAllocator::new(System))
    }

    /// A block that is certain to be a sample, and to stand for itself alone.
    #[inline(never)]
    fn sample(&self, bytes: usize) -> *mut u8 {
        // This restarts the thread's countdown, which the global allocator shares.
        self.0.start_sampling(1);
        // SAFETY: the tests' sizes are not zero.
        black_box(unsafe { self.0.alloc(Layout::array::<u8>(bytes).unwrap()) })
    }

    #[allow(clippy::not_unsafe_ptr_arg_deref, reason = "the tests pass what `sample` gave")]
    fn free(&self, block: *mut u8, bytes: usize) {
        // SAFETY: the block is from `sample`, with this size.
        unsafe { self.0.dealloc(block, Layout::array::<u8>(bytes).unwrap()) }
    }

    fn profile(&self) -> Profile {
        Profile::read(|out| self.0.write_profile(out))
    }
}
