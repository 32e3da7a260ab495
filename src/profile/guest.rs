//! Sampling of a runtime's own heap, with the stacks of the language that it runs.

use super::deep_stacks::{LONGEST_WALK, TRUNCATED, WHOLE_STACK, place_in_ring, put_in_order};
use super::pprof::{Frame, Header, Map, ProfileWriter, Rounding};
use super::samples::Samples;
use super::sampling::{Countdown, Weight};
use crate::lockfree::Lease;
use crate::lockfree::sync::{Arc, Relaxed};
use crate::values::TracerId;
use std::io::{self, Write};
use std::{fmt, iter};

/// A `fork` cannot reach a sampler to restart its countdown, so the child shares its parent's
/// draw for up to this many bytes.
const CHECKPOINT_BYTES: u64 = 32 << 10;

/// The allocation profile of one heap. Clones share it.
///
/// Every sample that is in use keeps its stack: whole up to 512 frames, and both ends beyond that.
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
pub struct GuestProfiler {
    pub(super) heap: TracerId,
    pub(super) samples: Arc<Samples>,
}

impl GuestProfiler {
    /// A profiler, with sampling off, whose profiles carry this tracer's id.
    pub fn new(heap: TracerId) -> Self {
        Self { heap, samples: Arc::new(Samples::new()) }
    }

    /// Samples once per `interval` bytes on average, or changes the interval.
    pub fn start_sampling(&self, interval: u64) {
        self.samples.switch.start(interval);
    }

    /// Takes no more samples. Tokens already given still count until dropped.
    pub fn stop_sampling(&self) {
        self.samples.switch.stop();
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
        write(self.heap, &self.samples, out)
    }
}

pub(super) fn write(heap: TracerId, samples: &Samples, out: impl Write) -> io::Result<()> {
    let snapshot = samples.snapshot();
    let mut header = Header::of(&snapshot);
    header.comments.insert(0, format!("tracer {heap}"));
    let mut profile = ProfileWriter::new(&header, out);
    let (mut locations, mut rounding) = (Map::<Box<[u8]>, u64>::default(), Rounding::default());
    snapshot.for_each(|stack, row| {
        for packed in packed_frames(stack) {
            let location = locations.get(packed).copied().unwrap_or_else(|| {
                let location = profile.location(0, 0, &[unpack(packed)]);
                locations.insert(packed.into(), location);
                location
            });
            profile.push_location(location);
        }
        profile.end_sample(rounding.values(row))
    })?;
    profile.folded(rounding.values_of_freed(snapshot.folded))?;
    profile.finish()
}

impl fmt::Debug for GuestProfiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GuestProfiler").field(&self.heap).finish()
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
    /// An unsampled object costs a subtraction and a branch. A sampled one allocates, and never
    /// waits for another thread.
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
        let samples = &self.profiler.samples;
        let interval = self.countdown.expire(samples.switch.interval(), CHECKPOINT_BYTES)?;
        Some(sample(samples, stack().into_iter(), Weight::of_sample(bytes, interval)))
    }
}

#[cold]
fn sample(samples: &Samples, stack: impl Iterator<Item = Frame>, weight: Weight) -> SampleToken {
    let (mut frames, mut depth) = (Vec::new(), 0);
    for frame in stack.take(LONGEST_WALK) {
        match depth {
            ..WHOLE_STACK => frames.push(frame),
            _ => frames[place_in_ring(depth, WHOLE_STACK)] = frame,
        }
        depth += 1;
    }
    if let Some(gap) = put_in_order(&mut frames, depth) {
        frames.insert(gap, Frame::new(TRUNCATED, "", 0));
        samples.truncated.fetch_add(1, Relaxed);
    }
    SampleToken { _lease: samples.add(&pack(&frames), weight, 0) }
}

/// Keeps a sampled object in the in-use figures until it is dropped, on any thread.
///
/// Dropping it is one store. That is **wait-free** and frees nothing, also after its profiler is
/// gone, so a pause may do it.
#[derive(Debug)]
pub struct SampleToken {
    _lease: Lease,
}

/// Ends each of a packed frame's two texts. UTF-8 never has this byte.
const END_OF_TEXT: u8 = 0xff;

/// A stack as bytes. Each frame is its line in four bytes, then its function and its file.
fn pack(frames: &[Frame]) -> Vec<u8> {
    let bytes = frames.iter().map(|frame| 6 + frame.function.len() + frame.file.len()).sum();
    let mut packed = Vec::with_capacity(bytes);
    for frame in frames {
        packed.extend(frame.line.to_ne_bytes());
        for text in [&frame.function, &frame.file] {
            packed.extend(text.as_bytes());
            packed.push(END_OF_TEXT);
        }
    }
    packed
}

fn packed_frames(mut stack: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let (end, _) =
            stack.iter().enumerate().skip(4).filter(|(_, b)| **b == END_OF_TEXT).nth(1)?;
        stack.split_off(..=end)
    })
}

fn unpack(packed: &[u8]) -> Frame {
    let (line, texts) = packed.split_at(4);
    let mut texts = texts.split(|&byte| byte == END_OF_TEXT).map(String::from_utf8_lossy);
    let [function, file] = [(); 2].map(|()| texts.next().unwrap_or_default());
    Frame::new(&function, &file, bytemuck::pod_read_unaligned(line))
}
