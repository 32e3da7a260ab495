//! The global allocator. An interval of 0 leaves its sampling off.

#![allow(unused, reason = "each build uses one allocator")]

use gc_tracer::profile::{ProfilingAllocator, SamplingAllocator};
use std::fs::File;
use tikv_jemallocator::Jemalloc;

/// Declares an allocator, and what starts its sampling.
macro_rules! allocators {
    ($($name:literal: $type:ty = $value:expr, $start:expr;)*) => {
        $(
            #[cfg(allocator = $name)]
            #[global_allocator]
            static HEAP: $type = $value;
        )*

        pub fn start_sampling(interval: u64) {
            $(
                #[cfg(allocator = $name)]
                if interval > 0 {
                    ($start)(interval);
                }
            )*
        }
    };
}

allocators! {
    // Its own profiler is switched on by the environment.
    "jemalloc": Jemalloc = Jemalloc, drop;
    "sampling": SamplingAllocator<Jemalloc> = SamplingAllocator::new(Jemalloc),
        |interval| {
            HEAP.start_sampling(interval);
            std::env::var_os("GC_TRACER_LIVE").inspect(|folder| HEAP.keep_live_file(folder).unwrap());
        };
    "profiling": ProfilingAllocator<Jemalloc> = ProfilingAllocator::new(Jemalloc),
        |interval| HEAP.start_sampling(interval);
    "rpprof": rpprof::alloc::AllocProfiler<Jemalloc> = rpprof::alloc::AllocProfiler::new(Jemalloc),
        |interval| {
            rpprof::alloc::set_sample_rate(interval as usize);
            rpprof::alloc::start();
        };
    "libdd": libdd_profiling_heap_allocator::SampledAllocator<Jemalloc> =
        libdd_profiling_heap_allocator::SampledAllocator::new(Jemalloc),
        libdd_profiling_heap_allocator::set_default_sampling_distance;
    "system": std::alloc::System = std::alloc::System, drop;
    // It samples every 512 KiB from the start. Its jemalloc would add statistics to everyone's.
    "pprof-alloc": pprof_alloc::PprofAlloc = pprof_alloc::PprofAlloc::new().with_pprof(), drop;
    "mimalloc": mimalloc_pprof::MiMalloc = mimalloc_pprof::MiMalloc,
        |interval| assert!(mimalloc_pprof::prof::start(interval as usize));
}

pub fn write_without_names(file: File) {
    #[cfg(allocator = "sampling")]
    return HEAP.write_profile_without_names(file).unwrap();
    panic!("only `SamplingAllocator`'s profile is timed");
}
