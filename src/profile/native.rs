//! The allocator that samples, with native stacks.

use super::DEEPEST_STACK;
use super::pprof::ProfileBuilder;
use super::sampling::{Countdown, INTERVAL_BITS, Switch, Weight};
use super::sites::{SiteId, Sites};
use super::symbols::{Symbols, add_mappings};
use crate::TracingAllocator;
use crate::lockfree::sync::{AtomicU8, AtomicU64, Relaxed};
use crate::lockfree::{AddressMap, OnceBox};
use arrayvec::ArrayVec;
use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt;
use std::io::{self, Write};
use std::ptr::{self, NonNull};

/// Samples that can be in use at once: 100 GiB of heap at the default interval.
const LIVE_SAMPLES: usize = 1 << 18;

type Stack = ArrayVec<usize, DEEPEST_STACK>;

thread_local! {
    static COUNTDOWN: Countdown = const { Countdown::new() };
}

/// A [`TracingAllocator`] that can also sample allocations with their stacks.
///
/// A sampled allocation takes no lock of ours, and names are looked up only by
/// [`write_profile`](Self::write_profile). From the first start it holds 4 MiB, and at most 17 MiB
/// more for 16,384 stacks. Further stacks are summed as one.
///
/// ```no_run
/// use gc_tracer::profile::{DEFAULT_INTERVAL, ProfilingAllocator};
/// use std::{alloc::System, fs::File};
///
/// #[global_allocator]
/// static HEAP: ProfilingAllocator<System> = ProfilingAllocator::new(System);
///
/// HEAP.start_sampling(DEFAULT_INTERVAL);
/// // ... run ...
/// HEAP.write_profile(File::create("heap.pb.gz")?)?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct ProfilingAllocator<A> {
    /// How many live samples have each pattern of low address bits, so that a free rules itself
    /// out with one load. A count that reaches the maximum stays there. Relaxed: the program
    /// orders a block's allocation before its free.
    suspects: [AtomicU8; 1 << u16::BITS],
    counted: TracingAllocator<A>,
    switch: Switch,
    tables: OnceBox<Tables, System>,
}

struct Tables {
    sites: Sites<Stack>,
    /// From a sampled block to its site, above the interval that it was drawn with.
    live: AddressMap,
    /// Samples for which `live` had no room.
    untracked: AtomicU64,
}

impl<A> ProfilingAllocator<A> {
    /// Wraps `inner`, with sampling off.
    pub const fn new(inner: A) -> Self {
        Self {
            suspects: [const { AtomicU8::new(0) }; 1 << u16::BITS],
            counted: TracingAllocator::new(inner),
            switch: Switch::new(),
            tables: OnceBox::new(),
        }
    }

    /// Samples once per `interval` bytes on average, or changes the interval.
    pub fn start_sampling(&self, interval: u64) {
        self.tables();
        self.switch.start(interval);
        COUNTDOWN.with(Countdown::reset);
    }

    /// Takes no more samples. Those already taken still leave the in-use figures when freed.
    pub fn stop_sampling(&self) {
        self.switch.stop();
    }

    /// Writes all samples so far as gzipped pprof, while the program runs on. Looking up the names
    /// takes some tens of megabytes, which it frees again.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_profile(&self, out: impl Write) -> io::Result<()> {
        let tables = self.tables();
        let _unsampled = Unsampled::new();
        let samples: Vec<_> = tables.sites.values().collect();
        let mut profile = ProfileBuilder::new(self.switch.period(), tables.sites.created);
        add_mappings(&mut profile);
        let mut symbols = Symbols::default();
        for (stack, values) in samples {
            let locations = stack.map(|stack| symbols.locations(stack, &mut profile));
            profile.sample(locations, values);
        }
        if let untracked @ 1.. = tables.untracked.load(Relaxed) {
            profile.comment(&format!(
                "the in-use figures lack {untracked} samples: use a larger interval"
            ));
        }
        profile.write(out)
    }

    fn tables(&self) -> &Tables {
        let (sites, live) = (Sites::new, || AddressMap::new(LIVE_SAMPLES));
        self.tables.get_or_init(|| Tables {
            sites: sites(),
            live: live(),
            untracked: AtomicU64::new(0),
        })
    }

    #[inline]
    fn suspects(&self, block: *mut u8) -> &AtomicU8 {
        &self.suspects[usize::from((block.addr() >> 4) as u16)]
    }

    #[inline]
    fn may_be_sampled(&self, block: *mut u8) -> bool {
        self.suspects(block).load(Relaxed) != 0
    }

    #[inline]
    fn offer(&self, block: *mut u8, bytes: usize) -> *mut u8 {
        let Some(block) = NonNull::new(block) else { return ptr::null_mut() };
        let passes = COUNTDOWN.with(|countdown| countdown.passes(bytes as u64));
        if passes { block } else { self.sample(block, bytes) }.as_ptr()
    }

    #[cold]
    #[inline(never)]
    fn sample(&self, block: NonNull<u8>, bytes: usize) -> NonNull<u8> {
        let interval = COUNTDOWN.with(|countdown| countdown.expire(bytes as u64, &self.switch));
        if let (Some(interval), Some(tables)) = (interval, self.tables.get()) {
            let mut stack = Stack::new();
            // SAFETY: the unwinders of Unix and of 64-bit Windows, which alone this feature builds
            // for, are thread-safe. The locking variant could deadlock with a thread that prints.
            unsafe {
                backtrace::trace_unsynchronized(|frame| stack.try_push(frame.ip().addr()).is_ok())
            };
            let site = tables.sites.allocate(&stack, Weight::of(bytes as u64, interval));
            self.track(block.as_ptr(), bytes, (site.0 as u64) << INTERVAL_BITS | interval);
        }
        block
    }

    fn track(&self, block: *mut u8, bytes: usize, sample: u64) {
        let Some(tables) = self.tables.get() else { return };
        if tables.live.insert(block.addr() as u64, sample) {
            let (site, weight) = unpack(sample, bytes);
            tables.sites.hold(site, weight);
            let _ =
                self.suspects(block).fetch_update(Relaxed, Relaxed, |count| count.checked_add(1));
        } else {
            tables.untracked.fetch_add(1, Relaxed);
        }
    }

    /// Comes before the block is freed, since another thread may then get its address.
    #[cold]
    fn untrack(&self, block: *mut u8, bytes: usize) -> Option<u64> {
        let tables = self.tables.get()?;
        let sample = tables.live.remove(block.addr() as u64)?;
        let (site, weight) = unpack(sample, bytes);
        tables.sites.release(site, weight);
        let fewer = |count: u8| count.checked_sub(1).filter(|_| count < u8::MAX);
        let _ = self.suspects(block).fetch_update(Relaxed, Relaxed, fewer);
        Some(sample)
    }
}

/// Keeps the work of writing a profile out of the next one.
struct Unsampled;

impl Unsampled {
    fn new() -> Self {
        COUNTDOWN.with(Countdown::suspend);
        Self
    }
}

impl Drop for Unsampled {
    fn drop(&mut self) {
        COUNTDOWN.with(Countdown::reset);
    }
}

fn unpack(sample: u64, bytes: usize) -> (SiteId, Weight) {
    (
        SiteId((sample >> INTERVAL_BITS) as usize),
        Weight::of(bytes as u64, sample % (1 << INTERVAL_BITS)),
    )
}

impl<A: GlobalAlloc> ProfilingAllocator<A> {
    /// Out of line and complete, so that the usual `dealloc` needs no stack frame.
    ///
    /// # Safety
    /// As for [`GlobalAlloc::dealloc`].
    #[cold]
    #[inline(never)]
    unsafe fn dealloc_suspect(block: *mut u8, layout: Layout, this: &Self) {
        this.untrack(block, layout.size());
        // SAFETY: the same contract.
        unsafe { this.counted.dealloc(block, layout) }
    }
}

// SAFETY: every call goes on to `counted` unchanged, and sampling neither unwinds nor allocates
// from the global allocator.
unsafe impl<A: GlobalAlloc> GlobalAlloc for ProfilingAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same contract.
        self.offer(unsafe { self.counted.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same contract.
        self.offer(unsafe { self.counted.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the same contract, for both.
        unsafe {
            match self.may_be_sampled(block) {
                false => self.counted.dealloc(block, layout),
                true => Self::dealloc_suspect(block, layout, self),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let sample =
            self.may_be_sampled(block).then(|| self.untrack(block, layout.size())).flatten();
        // SAFETY: the same contract.
        let moved = unsafe { self.counted.realloc(block, layout, new_size) };
        if let (Some(sample), true) = (sample, moved.is_null()) {
            self.track(block, layout.size(), sample);
        }
        self.offer(moved, new_size)
    }
}

impl<A> fmt::Debug for ProfilingAllocator<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProfilingAllocator").field("switch", &self.switch).finish_non_exhaustive()
    }
}
