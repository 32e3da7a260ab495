//! The allocator that picks samples, and finds them again when they are freed.
//!
//! An allocation subtracts its size from its thread's countdown, and usually that is all. A free
//! must tell whether its block is a sample, at a cost that does not grow with the heap. So a small
//! sample is given a page's alignment, and a free looks up only the blocks that are so aligned, or
//! are large. Large blocks keep their alignment, which lets the system grow them in place.

use super::unwind::{self, Boundary, Frames};
use crate::lockfree::sync::{Arc, AtomicU64, Relaxed};
use crate::lockfree::{AddressMap, Lease, OnceBox};
use crate::profile::samples::Samples;
use crate::profile::sampling::{Countdown, Weight};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::mem::ManuallyDrop;

/// A block of this size or more is large.
const LARGE_BYTES: usize = 4096;
/// The most that a small sample is aligned to.
const PAGE_BYTES: u64 = 4096;
/// A thread follows a change of interval within this many bytes, however long the old one was.
const CHECKPOINT_BYTES: u64 = 4 << 20;

thread_local! {
    static COUNTDOWN: Countdown = const { Countdown::new() };
    /// Whether the thread is doing the profiler's own work, which no profile should show.
    static IS_UNSAMPLED: Cell<bool> = const { Cell::new(false) };
    /// Has no destructor, so that an allocation can look at it at any point of the thread's life.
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
    restart_countdown();
    drop(std::hint::black_box(Box::new(0_u8)));
    ManuallyDrop::into_inner(QUESTION.take()?).answer
}

pub(in crate::profile) fn restart_countdown() {
    COUNTDOWN.with(Countdown::restart);
}

pub(in crate::profile) fn start(samples: &Samples, interval: u64) {
    let _unsampled = Unsampled::new();
    unwind::prepare();
    samples.switch.start(interval);
    restart_countdown();
}

/// Keeps this thread's allocations out of profiles until it is dropped.
pub(super) struct Unsampled {
    was_unsampled: bool,
}

impl Unsampled {
    pub(super) fn new() -> Self {
        Self { was_unsampled: IS_UNSAMPLED.replace(true) }
    }
}

impl Drop for Unsampled {
    fn drop(&mut self) {
        IS_UNSAMPLED.set(self.was_unsampled);
    }
}

pub(super) struct Sampler<A> {
    inner: A,
    blocks: SampledBlocks,
}

/// The part of a sampler that does not depend on the allocator that it wraps.
struct SampledBlocks {
    /// The address bits that are zero in every small sample. It only ever loses bits. Relaxed: a
    /// sample lowers it first, and the program orders a block's allocation before its free.
    zero_bits: AtomicU64,
    /// From a sampled block to its [`Lease`], whose note is the log of the alignment that it got.
    leases: AddressMap,
    samples: OnceBox<Arc<Samples>, System>,
}

/// An allocation that is to be a sample.
struct Due<'a> {
    samples: &'a Samples,
    weight: Weight,
    /// The layout that lets a free find the block.
    layout: Layout,
}

impl<A> Sampler<A> {
    pub(super) const fn new(inner: A) -> Self {
        let zero_bits = AtomicU64::new(PAGE_BYTES - 1);
        let blocks =
            SampledBlocks { zero_bits, leases: AddressMap::new(), samples: OnceBox::new() };
        Self { inner, blocks }
    }

    pub(super) fn samples(&self) -> &Samples {
        self.blocks.samples.get_or_init(|| Arc::new(Samples::new()))
    }
}

impl SampledBlocks {
    #[inline]
    fn looks_sampled(&self, block: *mut u8, layout: Layout) -> bool {
        // One comparison is true of both an aligned block and a large one, and of few others.
        (block.addr() as u64 & self.zero_bits.load(Relaxed)) < layout.size() as u64
    }

    /// A closer look, which still makes no call.
    #[inline]
    fn may_be_sampled(&self, block: *mut u8, size: usize) -> bool {
        let address = block.addr() as u64;
        (address & self.zero_bits.load(Relaxed) == 0 || size >= LARGE_BYTES)
            && self.leases.may_contain(address)
    }

    /// Whether the allocation that was last taken off the countdown is a sample.
    fn due(&self, mut layout: Layout) -> Option<Due<'_>> {
        if !COUNTDOWN.with(Countdown::has_run_out) {
            return None;
        }
        if let Some(mut question) = QUESTION.take() {
            question.answer = Some(self.samples.get_or_init(|| question.spare.clone()).clone());
            QUESTION.set(Some(question));
        }
        let samples = self.samples.get();
        let wanted = samples.and_then(|samples| samples.switch.interval());
        let interval = COUNTDOWN.with(|countdown| countdown.expire(wanted, CHECKPOINT_BYTES));
        let interval = interval.filter(|_| !IS_UNSAMPLED.get())?;
        if layout.size() < LARGE_BYTES {
            // With frequent samples, a page for each would multiply the heap.
            let affordable_bits = (wanted? / 16).next_power_of_two() - 1;
            let mut zero_bits = self.zero_bits.load(Relaxed);
            if affordable_bits < zero_bits {
                self.zero_bits.fetch_min(affordable_bits, Relaxed);
                zero_bits = affordable_bits;
            }
            layout = layout.align_to(zero_bits as usize + 1).ok()?;
        }
        Some(Due {
            samples: samples?,
            weight: Weight::of_sample(layout.size() as u64, interval),
            layout,
        })
    }

    /// Gets a block from `allocate`, and samples it if that is due. It is inlined so that
    /// `boundary` lies in the outermost frame that is ours.
    #[inline(always)]
    fn allocate(&self, layout: Layout, allocate: impl Fn(Layout) -> *mut u8) -> *mut u8 {
        let Some(due) = self.due(layout) else { return allocate(layout) };
        let mut block = allocate(due.layout);
        if !block.is_null() {
            let boundary = Boundary::default();
            self.track(block, &due, &boundary);
        } else if due.layout != layout {
            // The program must not fail for an alignment that only we wanted.
            block = allocate(layout);
            due.samples.lost.fetch_add(u64::from(!block.is_null()), Relaxed);
        }
        block
    }

    #[inline(never)]
    fn track(&self, block: *mut u8, due: &Due<'_>, boundary: &Boundary) {
        let mut frames = Frames::default();
        unwind::capture(boundary, &mut frames);
        if frames.finish() {
            due.samples.truncated.fetch_add(1, Relaxed);
        }
        let lease = due.samples.add(frames.as_bytes(), due.weight, due.layout.align().ilog2());
        self.leases.insert(block.addr() as u64, lease.into_bits());
    }

    /// Takes a block's lease, if it has one, with the layout that the block really has. This comes
    /// before the block is freed, since another thread may then get its address.
    fn untrack(&self, block: *mut u8, layout: Layout) -> (Option<Lease>, Layout) {
        let Some(bits) = self.leases.remove(block.addr() as u64) else { return (None, layout) };
        // SAFETY: the map holds only leases, and gives each back once. The block was allocated
        // with this size and alignment, so they make a layout.
        unsafe {
            let lease = Lease::from_bits(bits);
            let layout = Layout::from_size_align_unchecked(layout.size(), 1 << lease.note());
            (Some(lease), layout)
        }
    }
}

// Each of these is out of line and complete, so that the usual path ends in a jump and needs no
// stack frame. `this` comes last, so that the other arguments stay in their registers.
// Each has the contract of its namesake in `GlobalAlloc`.
impl<A: GlobalAlloc> Sampler<A> {
    #[cold]
    #[inline(never)]
    unsafe fn alloc_slowly(size: usize, align: usize, this: &Self) -> *mut u8 {
        // SAFETY: they are the parts of a layout.
        let layout = unsafe { Layout::from_size_align_unchecked(size, align) };
        // SAFETY: the size is the caller's.
        this.blocks.allocate(layout, |layout| unsafe { this.inner.alloc(layout) })
    }

    #[cold]
    #[inline(never)]
    unsafe fn alloc_zeroed_slowly(layout: Layout, this: &Self) -> *mut u8 {
        // SAFETY: the size is the caller's.
        this.blocks.allocate(layout, |layout| unsafe { this.inner.alloc_zeroed(layout) })
    }

    /// Most blocks that get here only look sampled, and leave after one quick test.
    #[cold]
    #[inline(never)]
    unsafe fn dealloc_slowly(block: *mut u8, size: usize, align: usize, this: &Self) {
        // SAFETY: they are the parts of the block's layout, and the contract is the same.
        unsafe {
            let layout = Layout::from_size_align_unchecked(size, align);
            match this.blocks.may_be_sampled(block, size) {
                false => this.inner.dealloc(block, layout),
                true => Self::dealloc_after_search(block, layout, this),
            }
        }
    }

    #[inline(never)]
    unsafe fn dealloc_after_search(block: *mut u8, layout: Layout, this: &Self) {
        let (_lease, layout) = this.blocks.untrack(block, layout);
        // SAFETY: this is the layout that `inner` gave the block.
        unsafe { this.inner.dealloc(block, layout) }
    }

    /// The old block's sample ends, and the new block has its own chance of being one.
    #[cold]
    #[inline(never)]
    unsafe fn realloc_slowly(block: *mut u8, asked: Layout, size: usize, this: &Self) -> *mut u8 {
        let (lease, old) = this.blocks.untrack(block, asked);
        // SAFETY: `old` is the layout that `inner` gave the block, and `new` has the caller's size.
        // A new block is apart from the old, and both hold the bytes that are copied.
        let reallocate = |new: Layout| unsafe {
            if new.align() == old.align() {
                return this.inner.realloc(block, old, size);
            }
            let moved = this.inner.alloc(new);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, old.size().min(size));
                this.inner.dealloc(block, old);
            }
            moved
        };
        // SAFETY: the caller promises that the new size makes a layout with the old alignment.
        let new = unsafe { Layout::from_size_align_unchecked(size, asked.align()) };
        let moved = this.blocks.allocate(new, reallocate);
        if let Some(lease) = lease.filter(|_| moved.is_null()) {
            this.blocks.leases.insert(block.addr() as u64, lease.into_bits());
        }
        moved
    }
}

#[inline]
fn passes(bytes: usize) -> bool {
    COUNTDOWN.with(|countdown| countdown.passes(bytes as u64))
}

// SAFETY: every block comes from `inner` with the size and at least the alignment that was asked
// for, and goes back with the layout that it got. Sampling neither unwinds nor calls the global
// allocator.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Sampler<A> {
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
        // SAFETY: the same contract, for both. A block that does not look sampled is not.
        unsafe {
            match self.blocks.looks_sampled(block, layout) {
                false => self.inner.dealloc(block, layout),
                true => Self::dealloc_slowly(block, layout.size(), layout.align(), self),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the same contract, for both. A block that does not look sampled is not.
        unsafe {
            match passes(new_size) && !self.blocks.looks_sampled(block, layout) {
                true => self.inner.realloc(block, layout, new_size),
                false => Self::realloc_slowly(block, layout, new_size, self),
            }
        }
    }
}
