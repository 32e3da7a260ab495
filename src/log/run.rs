//! The run id, by which a reader tells apart processes that have the same process id.

use crate::host::fork::Generation;
use crate::lockfree::sync::{Relaxed, unmodelled::AtomicU64};
use crate::values::TracerId;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

/// Few enough that a script which reads the id as a float keeps every digit.
const RANDOM_BITS: u32 = 48;
const RANDOM_MASK: u64 = (1 << RANDOM_BITS) - 1;

/// This process's random number, below the low bits of the generation that drew it. It needs no
/// loom model, since the word publishes only itself.
static DRAWN: AtomicU64 = AtomicU64::new(0);

/// The same number for as long as the process lives, and another in a forked child.
pub(super) fn id(tracer: TracerId) -> u64 {
    let stamp = u64::from(Generation::current().to_bits()) << RANDOM_BITS;
    let draw_if_inherited = |word| (word & !RANDOM_MASK != stamp).then(|| stamp | draw());
    let _ = DRAWN.try_update(Relaxed, Relaxed, draw_if_inherited);
    DRAWN.load(Relaxed).wrapping_add(tracer.into()) & RANDOM_MASK
}

#[cold]
fn draw() -> u64 {
    // The children of one parent inherit the hasher's keys, and differ only in what is hashed.
    RandomState::new().hash_one((std::process::id(), SystemTime::now())) & RANDOM_MASK
}
