//! A cache whose entries are replaced at random, which is what fragments a heap.

use crate::parts::status_mebibytes;
use gc_tracer::profile::SamplingAllocator;
use std::alloc::{GlobalAlloc, Layout, System};

const ENTRIES: usize = 49_152;
const REPLACEMENTS: usize = 40_000_000;

/// Prints the most MiB that were resident. Entries have from 512 to `largest_bytes`.
pub fn run(allocator: &str, largest_bytes: usize, interval: u64) {
    match allocator {
        "glibc" => over(System, largest_bytes, interval),
        "jemalloc" => over(tikv_jemallocator::Jemalloc, largest_bytes, interval),
        "mimalloc" => over(mimalloc_pprof::MiMalloc, largest_bytes, interval),
        _ => panic!("no allocator is called {allocator}"),
    }
    println!("{}", status_mebibytes("VmHWM:"));
}

fn over(allocator: impl GlobalAlloc, largest_bytes: usize, interval: u64) {
    if interval == 0 {
        return churn(&allocator, largest_bytes);
    }
    let sampling = SamplingAllocator::new(allocator);
    sampling.start_sampling(interval);
    churn(&sampling, largest_bytes);
}

fn churn(heap: &impl GlobalAlloc, largest_bytes: usize) {
    let (mut sizes, mut victims) = (fastrand::Rng::with_seed(1), fastrand::Rng::with_seed(2));
    let mut entry = || {
        let layout = Layout::array::<u8>(sizes.usize(512..=largest_bytes)).unwrap();
        // SAFETY: the size is not zero, and each of the block's pages is touched within it.
        unsafe {
            let block = heap.alloc(layout);
            [0, layout.size() / 2, layout.size() - 1]
                .into_iter()
                .for_each(|place| block.add(place).write_volatile(1));
            (block, layout)
        }
    };
    let mut cache = Vec::from_iter((0..ENTRIES).map(|_| entry()));
    for _ in 0..REPLACEMENTS {
        let (block, layout) = std::mem::replace(&mut cache[victims.usize(..ENTRIES)], entry());
        // SAFETY: the block is freed once, with its layout.
        unsafe { heap.dealloc(block, layout) };
    }
}
