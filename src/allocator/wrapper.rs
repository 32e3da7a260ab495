//! The allocator that counts.

use super::thread_counts::{Flow, count, count_slowly, try_count};
use std::alloc::{GlobalAlloc, Layout};
use std::ptr::{self, NonNull};

/// Wraps a global allocator and counts its bytes, for [`usage`](crate::allocator::usage).
///
/// It is **wait-free**, apart from a thread's first call and those after its thread-locals are
/// gone, which are lock-free. It never calls the global allocator itself. All instances in a
/// process add to the same counts.
#[derive(Debug, Default)]
pub struct TracingAllocator<A> {
    inner: A,
}

impl<A> TracingAllocator<A> {
    /// Wraps `inner`.
    pub const fn new(inner: A) -> Self {
        Self { inner }
    }
}

impl<A: GlobalAlloc> TracingAllocator<A> {
    /// Out of line and complete, so that the usual `dealloc` needs no stack frame.
    ///
    /// # Safety
    /// As for [`GlobalAlloc::dealloc`].
    #[cold]
    #[inline(never)]
    unsafe fn dealloc_slowly(block: *mut u8, layout: Layout, inner: &A) {
        count_slowly(Flow::Freed, layout.size());
        // SAFETY: the same contract.
        unsafe { inner.dealloc(block, layout) }
    }
}

/// The slow path hands the block back, so that the usual one need not keep it across a call, and
/// as `NonNull`, so that the caller need not test it again.
#[inline]
fn count_if_allocated(block: *mut u8, bytes: usize) -> *mut u8 {
    #[cold]
    #[inline(never)]
    fn slowly(block: NonNull<u8>, bytes: usize) -> NonNull<u8> {
        count_slowly(Flow::Allocated, bytes);
        block
    }
    let Some(block) = NonNull::new(block) else { return ptr::null_mut() };
    if try_count(Flow::Allocated, bytes) { block } else { slowly(block, bytes) }.as_ptr()
}

// SAFETY: every call goes on to `inner` unchanged, and counting neither unwinds nor allocates
// from the global allocator.
unsafe impl<A: GlobalAlloc> GlobalAlloc for TracingAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same contract.
        count_if_allocated(unsafe { self.inner.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same contract.
        count_if_allocated(unsafe { self.inner.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the same contract, for both.
        unsafe {
            match try_count(Flow::Freed, layout.size()) {
                true => self.inner.dealloc(block, layout),
                false => Self::dealloc_slowly(block, layout, &self.inner),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the same contract.
        let moved = unsafe { self.inner.realloc(block, layout, new_size) };
        if !moved.is_null() {
            count(Flow::Allocated, new_size);
            count(Flow::Freed, layout.size());
        }
        moved
    }
}
