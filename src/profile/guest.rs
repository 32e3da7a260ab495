//! Sampling of a runtime's own heap, with the stacks of the language that it runs.

use super::DEEPEST_STACK;
use super::pprof::{Frame, ProfileBuilder};
use super::sampling::{Countdown, Switch, Weight};
use super::sites::{SiteId, Sites};
use crate::lockfree::sync::Arc;
use crate::values::TracerId;
use std::io::{self, Write};
use std::{fmt, slice};

struct State {
    heap: TracerId,
    switch: Switch,
    sites: Sites<Box<[Frame]>>,
}

/// The allocation profile of one heap. Clones share it.
///
/// It keeps up to 16,384 stacks, each of up to 128 frames. Further stacks are summed as one.
///
/// ```
/// use gc_tracer::profile::{Frame, GuestProfiler};
///
/// let tracer = gc_tracer::Tracer::new();
/// let profiler = GuestProfiler::new(tracer.id());
/// profiler.start_sampling(1024);
///
/// let mut sampler = profiler.sampler(); // one per thread
/// let stack = || [Frame::new("parse", "app.lua", 12), Frame::new("main", "app.lua", 40)];
/// let token = sampler.allocated(1 << 20, stack); // keep it with the object
/// drop(token); // the object died
///
/// profiler.write_profile(Vec::new())?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct GuestProfiler(Arc<State>);

impl GuestProfiler {
    /// A profiler, with sampling off, whose profiles carry this tracer's id.
    pub fn new(heap: TracerId) -> Self {
        Self(Arc::new(State { heap, switch: Switch::new(), sites: Sites::new() }))
    }

    /// Samples once per `interval` bytes on average, or changes the interval.
    pub fn start_sampling(&self, interval: u64) {
        self.0.switch.start(interval);
    }

    /// Takes no more samples. Tokens already given still count until dropped.
    pub fn stop_sampling(&self) {
        self.0.switch.stop();
    }

    /// A sampler for one thread.
    pub fn sampler(&self) -> GuestSampler {
        GuestSampler { countdown: Countdown::new(), profiler: self.clone() }
    }

    /// Writes all samples so far as gzipped pprof, while the program runs on.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_profile(&self, out: impl Write) -> io::Result<()> {
        let mut profile = ProfileBuilder::new(self.0.switch.period(), self.0.sites.created);
        profile.comment(&format!("tracer {}", self.0.heap));
        for (stack, values) in self.0.sites.values() {
            let mut locate = |frame| profile.location(0, slice::from_ref(frame));
            let locations = stack.map(|stack| stack.iter().map(&mut locate).collect());
            profile.sample(locations, values);
        }
        profile.write(out)
    }
}

impl fmt::Debug for GuestProfiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GuestProfiler").field(&self.0.heap).finish()
    }
}

/// Picks the samples among one thread's allocations.
#[derive(Debug)]
pub struct GuestSampler {
    countdown: Countdown,
    profiler: GuestProfiler,
}

impl GuestSampler {
    /// Offers one object. If it is sampled, this calls `stack` for its frames, innermost first,
    /// and returns a token to drop when the object dies.
    ///
    /// An unsampled object costs a subtraction and a branch. A sampled one allocates.
    #[inline]
    #[must_use = "dropping the token says that the object died"]
    pub fn allocated<S>(&mut self, bytes: u64, stack: impl FnOnce() -> S) -> Option<SampleToken>
    where
        S: IntoIterator<Item = Frame>,
    {
        let bytes = bytes.min(u64::MAX >> 1);
        if self.countdown.passes(bytes) {
            return None;
        }
        let interval = self.countdown.expire(bytes, &self.profiler.0.switch)?;
        let stack = stack().into_iter().take(DEEPEST_STACK).collect();
        let (sites, weight) = (&self.profiler.0.sites, Weight::of(bytes, interval));
        let site = sites.allocate(&stack, weight);
        sites.hold(site, weight);
        Some(SampleToken { profiler: self.profiler.clone(), site, weight })
    }
}

/// Keeps a sampled object in the in-use figures until it is dropped, on any thread.
///
/// Dropping it is **wait-free** while its profiler or a sampler lives, so a pause may do it.
#[derive(Debug)]
pub struct SampleToken {
    profiler: GuestProfiler,
    site: SiteId,
    weight: Weight,
}

impl Drop for SampleToken {
    fn drop(&mut self) {
        self.profiler.0.sites.release(self.site, self.weight);
    }
}
