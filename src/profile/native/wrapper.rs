//! The Rust allocator that samples.
//!
//! An allocation subtracts its size from its thread's countdown, and a free looks at one byte of the
//! filter. Usually that is all.

use super::sampler::{self, Sampler, ThreadState};
use crate::lockfree::sync::Arc;
use crate::profile::live::Source;
use crate::profile::samples::Samples;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::io;
use std::mem::ManuallyDrop;
use std::path::Path;

// Neither has a destructor, so that an allocation can use them at any point of the thread's life.
thread_local! {
    static THREAD: ThreadState = const { ThreadState::new() };
    static QUESTION: Cell<Option<ManuallyDrop<Question>>> = const { Cell::new(None) };
}

/// Asks the sampler that gets the thread's next allocation for its samples.
struct Question {
    /// For a sampler that has none yet, since it cannot call the global allocator to make them.
    spare: Arc<Samples>,
    answer: Option<Arc<Samples>>,
}

/// The samples of the global allocator, if it is a sampler or has one inside it. Rust gives no way
/// to reach that allocator but to allocate.
pub(in crate::profile) fn global_samples() -> Option<Arc<Samples>> {
    let question = Question { spare: Arc::new(Samples::new()), answer: None };
    QUESTION.set(Some(ManuallyDrop::new(question)));
    THREAD.with(ThreadState::restart);
    drop(std::hint::black_box(Box::new(0_u8)));
    ManuallyDrop::into_inner(QUESTION.take()?).answer
}

#[inline(never)]
fn answer_question(sampler: &Sampler) {
    if let Some(mut question) = QUESTION.take() {
        question.answer = Some(sampler.samples.get_or_init(|| question.spare.clone()).clone());
        QUESTION.set(Some(question));
    }
}

pub(in crate::profile) fn start(samples: &Samples, interval: u64) {
    starting(|| sampler::start(samples, interval));
}

pub(in crate::profile) fn keep_live_file(
    samples: &Samples,
    folder: &Path,
    source: Source,
) -> io::Result<()> {
    starting(|| sampler::keep_live_file(samples, folder, source))
}

/// Runs `start`, after which this thread follows the switch at once.
fn starting<R>(start: impl FnOnce() -> R) -> R {
    let _unsampled = Unsampled::new();
    // This is not about surviving a fork, which `host::fork` sees to. Without it, all children
    // would take their first sample at the same byte, since the usual path looks at nothing else.
    #[cfg(unix)]
    {
        use crate::lockfree::sync::unmodelled::{AtomicU64, Relaxed};
        extern "C" fn in_child() {
            THREAD.with(ThreadState::restart);
        }
        /// It publishes nothing, so it needs no loom model.
        static IS_INSTALLED: AtomicU64 = AtomicU64::new(0);
        if IS_INSTALLED.swap(1, Relaxed) == 0 {
            // SAFETY: the handler is a plain function, which does not unwind.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
    }
    let result = start();
    THREAD.with(ThreadState::restart);
    result
}

/// Keeps this thread's allocations out of profiles until it is dropped.
pub(super) struct Unsampled {
    was_unsampled: bool,
}

impl Unsampled {
    pub(super) fn new() -> Self {
        Self { was_unsampled: THREAD.with(|thread| thread.is_unsampled.replace(true)) }
    }
}

impl Drop for Unsampled {
    fn drop(&mut self) {
        THREAD.with(|thread| thread.is_unsampled.set(self.was_unsampled));
    }
}

pub(super) struct Wrapper<A> {
    inner: A,
    sampler: Sampler,
}

impl<A> Wrapper<A> {
    pub(super) const fn new(inner: A) -> Self {
        Self { inner, sampler: Sampler::new() }
    }

    pub(super) fn samples(&self) -> &Samples {
        self.sampler.samples()
    }

    /// Samples a new block, if that is due. It is inlined, so that the stack starts at the caller
    /// of the outermost function that is ours.
    #[inline(always)]
    fn offer(&self, block: *mut u8, bytes: usize) -> *mut u8 {
        answer_question(&self.sampler);
        // SAFETY: the state has no destructor, so it lasts as long as this thread. A closure around
        // the rest could become a frame of its own.
        let thread = unsafe { &*THREAD.with(std::ptr::from_ref) };
        if block.is_null() {
            thread.restart();
        } else if let Some(token) = self.sampler.sample(thread, bytes) {
            self.sampler.track(block.addr(), token);
        }
        block
    }
}

// Each of these is out of line and complete, so that the usual path ends in a jump and needs no
// stack frame. `this` comes last, so that the other arguments stay in their registers.
// Each has the contract of its namesake in `GlobalAlloc`.
impl<A: GlobalAlloc> Wrapper<A> {
    #[cold]
    #[inline(never)]
    unsafe fn alloc_slowly(size: usize, align: usize, this: &Self) -> *mut u8 {
        // SAFETY: they are the parts of the caller's layout.
        this.offer(
            unsafe { this.inner.alloc(Layout::from_size_align_unchecked(size, align)) },
            size,
        )
    }

    #[cold]
    #[inline(never)]
    unsafe fn alloc_zeroed_slowly(layout: Layout, this: &Self) -> *mut u8 {
        // SAFETY: the same contract.
        this.offer(unsafe { this.inner.alloc_zeroed(layout) }, layout.size())
    }

    #[cold]
    #[inline(never)]
    unsafe fn dealloc_slowly(block: *mut u8, size: usize, align: usize, this: &Self) {
        // SAFETY: the caller owns the block until the second call, and these are its layout's parts.
        unsafe {
            drop(this.sampler.untrack(block.addr()));
            this.inner.dealloc(block, Layout::from_size_align_unchecked(size, align));
        }
    }

    /// The old block's sample ends, and the new block has its own chance of being one.
    #[cold]
    #[inline(never)]
    unsafe fn realloc_slowly(block: *mut u8, layout: Layout, size: usize, this: &Self) -> *mut u8 {
        // SAFETY: the caller owns the block until the second call, which has the same contract.
        let (old, moved) = unsafe {
            (this.sampler.untrack(block.addr()), this.inner.realloc(block, layout, size))
        };
        if let Some(old) = old.filter(|_| moved.is_null()) {
            this.sampler.track(block.addr(), old);
        }
        this.offer(moved, size)
    }
}

#[inline]
fn passes(bytes: usize) -> bool {
    THREAD.with(|thread| thread.passes(bytes))
}

// SAFETY: every call goes on to `inner` unchanged. Sampling neither unwinds nor calls the global
// allocator.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Wrapper<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same contract, for both.
        unsafe {
            match passes(layout.size()) {
                true => self.inner.alloc(layout),
                false => Self::alloc_slowly(layout.size(), layout.align(), self),
            }
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same contract, for both.
        unsafe {
            match passes(layout.size()) {
                true => self.inner.alloc_zeroed(layout),
                false => Self::alloc_zeroed_slowly(layout, self),
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the same contract, for both.
        unsafe {
            match self.sampler.may_be_tracked(block.addr()) {
                false => self.inner.dealloc(block, layout),
                true => Self::dealloc_slowly(block, layout.size(), layout.align(), self),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the same contract, for both.
        unsafe {
            match passes(new_size) && !self.sampler.may_be_tracked(block.addr()) {
                true => self.inner.realloc(block, layout, new_size),
                false => Self::realloc_slowly(block, layout, new_size, self),
            }
        }
    }
}
