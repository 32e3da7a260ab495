//! Programs that leave a live file behind. Their blocks are never touched.

use crate::parts::in_random_stack;
use gc_tracer::profile::DEFAULT_INTERVAL;
use std::hint::black_box;
use std::time::Instant;

fn block(bytes: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes))
}

/// Takes this many samples in a heap of 256 MiB. Every tenth has a stack that was never seen before.
pub fn long_run(samples: usize) {
    // All but one in 3,000 of these blocks are samples.
    let bytes = 8 * DEFAULT_INTERVAL as usize;
    let mut ring = Vec::from_iter((0..64).map(|_| block(bytes)));
    for sample in 0..samples + samples / 2000 {
        let stack = if sample % 10 == 0 { sample } else { sample % 1000 };
        in_random_stack(stack as u64, &mut || ring[sample % 64] = block(bytes));
    }
}

/// Leaves 65,536 samples in this many stacks. It needs an interval of 1.
pub fn many_stacks(stacks: usize) {
    (0..65_536).for_each(|sample| {
        in_random_stack((sample % stacks) as u64, &mut || std::mem::forget(block(64)))
    });
}

/// Holds this many MiB for as short a time as it can, and prints that in milliseconds.
pub fn spike(mebibytes: usize) {
    #[inline(never)]
    fn spikes(mebibytes: usize) -> Vec<Vec<u8>> {
        // As a tail call, this would leave no frame to name.
        black_box(Vec::from_iter((0..mebibytes).map(|_| block(1 << 20))))
    }
    let start = Instant::now();
    let spike = spikes(mebibytes);
    println!("{}", start.elapsed().as_secs_f64() * 1e3);
    drop(spike);
    (0..10_000_000).for_each(|_| drop(block(1000)));
}

/// Keeps a heap of this many MiB level, while it replaces the heap a thousand times over.
pub fn level(mebibytes: usize) {
    const BYTES: usize = 32 << 10;
    let mut ring = Vec::from_iter((0..(mebibytes << 20) / BYTES).map(|_| block(BYTES)));
    (0..1000).for_each(|_| ring.iter_mut().for_each(|entry| *entry = block(BYTES)));
}
