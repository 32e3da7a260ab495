//! Sampling of a runtime's own heap, with the stacks of the language that it runs.

use super::deep_stacks::GuestFrames;
use super::live::Source;
use super::pprof::{Frame, Header, Map, ProfileWriter, Rounding};
use super::samples::Samples;
use super::sampling::{Countdown, Weight};
use super::sites::Snapshot;
use super::table::format::Kind;
use super::table::{SampleToken, Table};
use super::workspace::Workspace;
use crate::host::{keeping_errno, with_default_floats};
use crate::lockfree::sync::Arc;
use crate::values::TracerId;
use std::fmt;
use std::io::{self, Write};
use std::path::Path;

/// A `fork` cannot reach a sampler to restart its countdown, so the child shares its parent's
/// draw for up to this many bytes.
const CHECKPOINT_BYTES: u64 = 32 << 10;
/// The most that a countdown can take at once.
const LARGEST_BYTES: u64 = u64::MAX >> 1;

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
        self.samples.start(interval);
    }

    /// Takes no more samples. Tokens already given still count until dropped.
    pub fn stop_sampling(&self) {
        self.samples.switch.stop();
    }

    /// Keeps the samples in a [live file](crate::manual::profiling) in `folder` too, from which
    /// `gc-tracer profile` reads them at any time, even after a kill. It starts sampling at the
    /// default interval, unless that was started before.
    ///
    /// # Errors
    /// If the folder cannot be created or written, the profiler already has a file in another, or
    /// the system is not Linux 5.14 or later.
    pub fn keep_live_file(&self, folder: impl AsRef<Path>) -> io::Result<()> {
        keep_live_file(self.heap, &self.samples, folder.as_ref())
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

pub(super) fn keep_live_file(heap: TracerId, samples: &Samples, folder: &Path) -> io::Result<()> {
    samples.keep_live_file(folder, Source::Guest(heap.into()))?;
    if samples.switch.period() == 0 {
        samples.start(super::DEFAULT_INTERVAL);
    }
    Ok(())
}

pub(super) fn write(heap: TracerId, samples: &Samples, out: impl Write) -> io::Result<()> {
    let snapshot = Snapshot::of(samples);
    let mut header = Header::of(&snapshot);
    header.comments.insert(0, format!("tracer {heap}"));
    let mut profile = ProfileWriter::new(&header, out);
    let (mut locations, mut rounding) = (Map::<Box<[u8]>, u64>::default(), Rounding::default());
    snapshot.for_each(Kind::Stack, |_, stack, row| {
        for packed in GuestFrames::split(stack) {
            let location = locations.get(packed).copied().unwrap_or_else(|| {
                let location = profile.location(0, 0, &[GuestFrames::unpack(packed)]);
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
    /// An unsampled object costs a subtraction and a branch. A sampled one takes no lock, and
    /// allocates only what `stack` does.
    #[inline]
    #[must_use = "dropping the token says that the object died"]
    pub fn allocated<S>(&mut self, bytes: u64, stack: impl FnOnce() -> S) -> Option<SampleToken>
    where
        S: IntoIterator<Item = Frame>,
    {
        if self.passes(bytes) {
            return None;
        }
        self.sample(bytes, |frames| {
            stack().into_iter().all(|Frame { function, file, line, .. }| {
                frames.push(function.as_bytes(), file.as_bytes(), line)
            });
        })
    }

    /// The first half of [`allocated`](Self::allocated): whether the object needs no more.
    #[doc(hidden)]
    #[inline]
    pub fn passes(&mut self, bytes: u64) -> bool {
        self.countdown.passes(bytes.min(LARGEST_BYTES))
    }

    /// The second half, for a C host: it borrows its frames, and keeps `errno` and the
    /// floating-point environment. `stack` must not unwind.
    #[doc(hidden)]
    pub fn sample_with(
        &mut self,
        bytes: u64,
        stack: impl FnOnce(&mut GuestFrames<'_>),
    ) -> Option<SampleToken> {
        with_default_floats(|| self.sample(bytes, stack))
    }

    #[cold]
    fn sample(
        &mut self,
        bytes: u64,
        stack: impl FnOnce(&mut GuestFrames<'_>),
    ) -> Option<SampleToken> {
        let table: &Table = &self.profiler.samples;
        let interval = self.countdown.expire(table.switch.interval(), CHECKPOINT_BYTES)?;
        let add = || {
            let mut workspace = Workspace::borrow()?;
            let mut frames = GuestFrames::new(&mut workspace.bytes);
            stack(&mut frames);
            let (stack, has_gap) = frames.finish()?;
            if has_gap {
                table.count_truncated();
            }
            table.add(stack, Weight::of_sample(bytes.min(LARGEST_BYTES), interval))
        };
        let token = keeping_errno(add);
        if token.is_none() {
            table.count_lost();
        }
        token
    }
}
