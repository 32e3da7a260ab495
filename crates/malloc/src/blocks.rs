//! Tells the sampler of the blocks that come and go.

use crate::thread;
use gc_tracer::profile::SampleToken;
use gc_tracer::profile::foreign::Sampler;
use std::ffi::c_void;

pub(crate) type Block = *mut c_void;

pub(crate) static SAMPLER: Sampler = Sampler::new();

/// Counts the block that `next` returns, unless it has come through another of our hooks.
///
/// Some forms of `new` call `malloc`, and `reallocarray` may call `realloc`. Which of them do
/// depends on the allocator and its version, so the countdown is asked each time.
#[inline(always)]
pub(crate) fn allocate(bytes: usize, next: impl FnOnce() -> Block) -> Block {
    let before = thread::countdown();
    let block = next();
    if block.is_null() || thread::countdown() != before || thread::state().passes(bytes) {
        return block;
    }
    offer(block, bytes)
}

/// Samples a new block, if the countdown has run out.
#[cold]
#[inline(never)]
pub(crate) fn offer(block: Block, bytes: usize) -> Block {
    if block.is_null() {
        thread::state().restart();
    } else if let Some(token) = SAMPLER.sample(thread::state(), bytes) {
        // The last block at this address may have been freed unseen, as by jemalloc's `sdallocx`.
        // SAFETY: the block is still ours alone.
        unsafe { release(block) };
        SAMPLER.track(block.addr(), token);
    }
    block
}

/// Ends a block's sample, if it has one. A second call does nothing, so `delete` may call `free`.
///
/// # Safety
/// The caller owns the block, if it is not null, and has not freed it yet.
#[inline(always)]
pub(crate) unsafe fn release(block: Block) {
    #[cold]
    #[inline(never)]
    unsafe fn release_slowly(block: Block) {
        // SAFETY: the same contract.
        drop(unsafe { take_sample(block) });
    }

    if SAMPLER.may_be_tracked(block.addr()) {
        // SAFETY: the same contract.
        unsafe { release_slowly(block) }
    }
}

/// Ends the sample of a block that `next` resizes, unless that fails. `next` counts the new block.
///
/// # Safety
/// As for [`release`].
#[inline(always)]
pub(crate) unsafe fn resize(block: Block, bytes: usize, next: impl FnOnce() -> Block) -> Block {
    // SAFETY: the same contract. Once `next` has run, the address could be another thread's.
    let old = SAMPLER.may_be_tracked(block.addr()).then(|| unsafe { take_sample(block) }).flatten();
    let moved = next();
    // A size of 0 frees the block, and may return null too.
    if let Some(old) = old.filter(|_| moved.is_null() && bytes != 0) {
        SAMPLER.track(block.addr(), old);
    }
    moved
}

#[inline(never)]
unsafe fn take_sample(block: Block) -> Option<SampleToken> {
    // SAFETY: the callers have the same contract.
    unsafe { SAMPLER.untrack(block.addr()) }
}
