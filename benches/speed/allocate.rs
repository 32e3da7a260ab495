//! Allocates and frees 64 bytes, for the benchmark `goals` to count the instructions.
//!
//! `--cfg allocator="…"` chooses the global allocator. The arguments are a form and a count.

use std::alloc::System;
use std::hint::black_box;

#[cfg(not(any(allocator = "tracing", allocator = "sampling", allocator = "peer")))]
#[global_allocator]
static HEAP: System = System;

#[cfg(allocator = "tracing")]
#[global_allocator]
static HEAP: gc_tracer::TracingAllocator<System> = gc_tracer::TracingAllocator::new(System);

#[cfg(allocator = "sampling")]
#[global_allocator]
static HEAP: gc_tracer::profile::ProfilingAllocator<System> =
    gc_tracer::profile::ProfilingAllocator::new(System);

#[cfg(allocator = "peer")]
#[global_allocator]
static HEAP: alloc_tracker::Allocator<System> = alloc_tracker::Allocator::system();

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    let [_, form, times] = &arguments[..] else { return };
    let Ok(times) = times.parse::<u64>() else { return };
    // On, but too sparse to take a sample: the goal is for the allocations in between.
    #[cfg(allocator = "sampling")]
    HEAP.start_sampling(u64::MAX);
    if form == "inlined" {
        (0..times).for_each(|_| drop(black_box(Box::<[u8; 64]>::new_uninit())));
    } else {
        // The standard library's own compiled code cannot inline the allocator.
        let text = "x".repeat(64);
        (0..times).for_each(|_| drop(black_box(black_box(&text).clone())));
    }
    #[cfg(any(allocator = "tracing", allocator = "sampling"))]
    assert!(gc_tracer::allocator::usage().freed_bytes >= 64 * times);
}
