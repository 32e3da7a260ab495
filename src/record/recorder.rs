//! A thread's handle for recording, and the handle that makes them.

use super::buffer::{Buffer, Role};
use super::flight::{StepEvent, Track};
use super::{Shared, Ticks, Timer};
use crate::lockfree::Claim;
use crate::lockfree::sync::Arc;
use crate::values::{Nanos, Phase, PhaseIds, Space, TracerId};
use std::fmt;
use std::time::Duration;

/// Records one thread's allocation and collector work.
///
/// Every recording method is **wait-free**: no lock, allocation, system call or panic. A recorder
/// can move between threads and outlive its tracer. Dropping it loses nothing, and frees its
/// buffer for the next thread.
///
/// ```
/// use gc_tracer::{Phase, Space, Tracer};
/// use std::time::Duration;
///
/// let mut tracer = Tracer::new();
/// let mut recorder = tracer.recorder();
/// recorder.allocated(Space::Young, 64);
/// recorder.marking_step(Duration::from_micros(120), 65_536); // timed by the host
/// recorder.time(Phase::MARKING).add_bytes(4096); // timed by a guard
///
/// tracer.sample();
/// assert_eq!(tracer.totals().marking.bytes, 69_632);
/// ```
///
/// A buffer has one writer, so a recorder cannot be cloned:
///
/// ```compile_fail,E0599
/// let recorder = gc_tracer::Tracer::new().recorder();
/// let second = recorder.clone();
/// ```
///
/// Nor can two threads record through one:
///
/// ```compile_fail,E0499
/// let mut recorder = gc_tracer::Tracer::new().recorder();
/// std::thread::scope(|scope| {
///     scope.spawn(|| recorder.allocated(gc_tracer::Space::Young, 1));
///     scope.spawn(|| recorder.allocated(gc_tracer::Space::Young, 1));
/// });
/// ```
pub struct Recorder {
    /// Declared before `shared`, so that it is dropped first.
    buffer: Claim<Buffer>,
    phase_ids: PhaseIds,
    lap_start: Ticks,
    /// A copy of what the buffer knows, which the compiler can test once for a whole loop.
    has_track: bool,
    shared: Arc<Shared>,
}

impl Recorder {
    pub(crate) fn new(shared: &Arc<Shared>, role: Role) -> Self {
        let track = || shared.flight.as_ref().map(|flight| Track::new(flight.events_per_track));
        let make = || Buffer::new(shared.phases.slots.len(), track());
        // SAFETY: the registry is inside `shared`, which we hold until the claim is gone.
        let buffer = unsafe { shared.buffers(role).claim(make) };
        if let Some(track) = buffer.track() {
            track.rename(std::thread::current().name().unwrap_or_default());
        }
        Self {
            has_track: buffer.track().is_some(),
            buffer,
            phase_ids: shared.phases.ids,
            lap_start: Ticks::NEVER,
            shared: Arc::clone(shared),
        }
    }

    /// Counts allocated bytes, per object or per allocation buffer.
    #[inline]
    pub fn allocated(&mut self, space: Space, bytes: u64) {
        self.buffer.allocate(space, bytes);
    }

    /// Records a step of [`Phase::MARKING`] that the host timed.
    #[inline]
    pub fn marking_step(&mut self, duration: Duration, bytes: u64) {
        self.step(Phase::MARKING, duration, bytes);
    }

    /// Records a step that the host timed, and the bytes that it processed.
    #[inline(always)]
    pub fn step(&mut self, phase: Phase, duration: Duration, bytes: u64) {
        self.record(phase, duration.into(), bytes, None);
    }

    /// Starts a step that is recorded when the guard is dropped.
    #[inline]
    pub fn time(&mut self, phase: Phase) -> Timer<'_> {
        let start = self.shared.timebase.now();
        Timer::new(self, phase, start)
    }

    /// Starts the clock for the next [`lap`](Self::lap).
    #[inline]
    pub fn start_lap(&mut self) {
        self.lap_start = self.shared.timebase.now();
    }

    /// Records the time since the previous lap or [`start_lap`](Self::start_lap) as a step, and
    /// starts the next lap, with one read of the clock.
    ///
    /// ```
    /// # use gc_tracer::{Phase, PhaseClass, Tracer};
    /// let mut builder = Tracer::builder();
    /// let roots = builder.phase("roots", PhaseClass::Pause)?;
    /// let mut recorder = builder.build().recorder();
    ///
    /// recorder.start_lap();
    /// // ... scan the roots ...
    /// recorder.lap(roots, 0);
    /// // ... mark ...
    /// recorder.lap(Phase::MARKING, 1 << 20);
    /// # Ok::<(), gc_tracer::PhaseError>(())
    /// ```
    #[inline(always)]
    pub fn lap(&mut self, phase: Phase, bytes: u64) {
        self.lap_start = self.step_since(self.lap_start, phase, bytes);
    }

    /// Names this recorder's track in the timeline, if there is one, with up to 63 bytes of `name`.
    /// Until then, the track has the name of the thread that got the recorder.
    pub fn set_name(&mut self, name: &str) {
        if let Some(track) = self.buffer.track() {
            track.rename(name);
        }
    }

    /// The tracer that this records into.
    pub fn tracer_id(&self) -> TracerId {
        self.shared.id
    }

    /// Records a step that ends now, and returns that time.
    #[inline(always)]
    pub(super) fn step_since(&mut self, start: Ticks, phase: Phase, bytes: u64) -> Ticks {
        let timebase = &self.shared.timebase;
        let end = timebase.now();
        let time = timebase.between(start, end).unwrap_or_else(|| {
            self.buffer.clock_reversed();
            Nanos::ZERO
        });
        self.record(phase, time, bytes, Some(end));
        end
    }

    #[inline(always)]
    fn record(&self, phase: Phase, time: Nanos, bytes: u64, end: Option<Ticks>) {
        let slot = self.phase_ids.slot(phase);
        if cfg!(feature = "timeline") && self.has_track {
            record_with_track(&self.buffer, &self.shared, slot, time, bytes, end);
        } else {
            self.buffer.step(slot, time, bytes);
        }
    }
}

/// Out of line and complete, so that a step without a timeline keeps nothing across a call.
#[cold]
#[inline(never)]
fn record_with_track(
    buffer: &Buffer,
    shared: &Shared,
    slot: usize,
    time: Nanos,
    bytes: u64,
    end: Option<Ticks>,
) {
    buffer.step(slot, time, bytes);
    // Another tracer's phase has no name here.
    let Some(track) = buffer.track().filter(|_| slot < shared.phases.slots.len()) else { return };
    let timebase = &shared.timebase;
    let end = timebase.between(shared.created, end.unwrap_or_else(|| timebase.now()));
    let (slot, name) = (slot as u32, track.names.written() as u32);
    track.steps.push(&StepEvent { end: end.unwrap_or_default(), time, bytes, slot, name });
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("tracer", &self.shared.id).finish_non_exhaustive()
    }
}

/// A cheap, cloneable handle from which any thread gets a [`Recorder`].
///
/// Getting one is **lock-free**. It may allocate, but reuses the buffers of dropped recorders.
///
/// ```
/// let mut tracer = gc_tracer::Tracer::new();
/// let recorders = tracer.recorders();
/// std::thread::spawn(move || recorders.mutator().allocated(gc_tracer::Space::Old, 32))
///     .join()
///     .unwrap();
/// tracer.sample();
/// assert_eq!(tracer.totals().allocated_bytes, 32);
/// ```
#[derive(Clone)]
pub struct Recorders(pub(crate) Arc<Shared>);

impl Recorders {
    /// A recorder for a thread that runs the program. Its steps outside pauses also count as
    /// [`mutator_step_time`](crate::Totals::mutator_step_time).
    pub fn mutator(&self) -> Recorder {
        Recorder::new(&self.0, Role::Mutator)
    }

    /// A recorder for a background thread of the collector.
    pub fn worker(&self) -> Recorder {
        Recorder::new(&self.0, Role::Worker)
    }
}

impl fmt::Debug for Recorders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Recorders").field(&self.0.id).finish()
    }
}
