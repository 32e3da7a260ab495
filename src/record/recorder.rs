//! A thread's handle for recording, and the handle that makes them.

use super::buffer::{Buffer, Role};
use super::flight::Track;
use super::nesting::{Nesting, Start};
use super::{Shared, Ticks, Timer};
use crate::lockfree::sync::{Arc, CachePadded};
use crate::lockfree::{Claim, Shortcut};
use crate::values::{Allocated, Nanos, PHASE_SLOTS, Phase, PhaseIds, Space, TracerId};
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
    buffer: Claim<CachePadded<Buffer>>,
    /// It is closed if there is a timeline, and gives notice of steps while a timer or lap runs.
    shortcut: Shortcut,
    phase_ids: PhaseIds,
    nesting: Nesting,
    lap_start: Start,
    shared: Arc<Shared>,
}

impl Recorder {
    pub(crate) fn new(shared: &Arc<Shared>, role: Role) -> Self {
        let track = || shared.flight.as_ref().map(|flight| Track::new(flight.events_per_track));
        let make = || Buffer::new(shared.phases.slots.len(), track()).into();
        // SAFETY: the registry is inside `shared`, which we hold until the claim is gone.
        let buffer = unsafe { shared.buffers(role).claim(make) };
        if let Some(track) = buffer.track() {
            track.rename(std::thread::current().name().unwrap_or_default());
        }
        let mut recorder = Self {
            // SAFETY: the rings are the buffer's, which we hold for as long as the shortcut.
            shortcut: unsafe { Shortcut::to(&buffer.steps) },
            buffer,
            phase_ids: shared.phases.ids,
            nesting: Nesting::default(),
            lap_start: Start::NONE,
            shared: Arc::clone(shared),
        };
        if recorder.buffer.track().is_some() {
            recorder.shortcut.close();
        }
        recorder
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
        let (slot, time) = (self.phase_ids.slot(phase), Nanos::from(duration));
        if !self.shortcut.push(slot, time.0, bytes, || self.nesting.count(time)) {
            step_without_shortcut(&self.buffer, &self.shared, slot, time, bytes);
        }
    }

    /// Starts a step that is recorded when the guard is dropped.
    #[inline]
    pub fn time(&mut self, phase: Phase) -> Timer<'_> {
        let slot = self.phase_ids.slot(phase);
        let outer_phases = self.nesting.timed_phases;
        self.shortcut.want_notice(true);
        self.nesting.timed_phases |= bit_of(slot);
        let start = self.nesting.start(self.shared.timebase.now());
        Timer::new(self, Timed { slot, start, outer_phases })
    }

    /// Starts the clock for the next [`lap`](Self::lap).
    #[inline]
    pub fn start_lap(&mut self) {
        self.begin_lap(self.shared.timebase.now());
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
        let end = self.step_since(self.lap_start, self.phase_ids.slot(phase), bytes, false);
        self.begin_lap(end);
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

    #[inline(always)]
    fn begin_lap(&mut self, now: Ticks) {
        // Nothing says when the last lap has been, so from now on one is always running.
        self.shortcut.want_notice(true);
        self.lap_start = self.nesting.start(now);
    }

    /// Records the step of a timer that is being dropped.
    #[inline(always)]
    pub(super) fn end_timer(&mut self, Timed { slot, start, outer_phases }: Timed, bytes: u64) {
        self.nesting.timed_phases = outer_phases;
        self.shortcut.want_notice(outer_phases != 0 || self.lap_start.ticks != Ticks::NEVER);
        self.step_since(start, slot, bytes, outer_phases & bit_of(slot) != 0);
    }

    /// Records a step that ends now, and returns that time. A step inside a timer of its own
    /// phase adds no time, because that timer's step will.
    #[inline(always)]
    fn step_since(&mut self, start: Start, slot: usize, bytes: u64, is_inside_own: bool) -> Ticks {
        let timebase = &self.shared.timebase;
        let end = timebase.now();
        let time = timebase.between(start.ticks, end).unwrap_or_else(|| {
            self.buffer.clock_reversed();
            Nanos::ZERO
        });
        let added = if is_inside_own { Nanos::ZERO } else { time };
        self.buffer.step(slot, added, self.nesting.count_since(start, added), bytes);
        if self.buffer.track().is_some() {
            add_to_track(&self.buffer, &self.shared, slot, time, bytes, Some(end));
        }
        end
    }
}

/// What a [`Timer`] keeps until its step ends.
#[derive(Clone, Copy)]
pub(super) struct Timed {
    slot: usize,
    start: Start,
    /// The phases of the timers around it, as in [`Nesting::timed_phases`].
    outer_phases: u64,
}

/// Another tracer's phase has no bit.
#[inline]
fn bit_of(slot: usize) -> u64 {
    if slot < PHASE_SLOTS { 1 << slot } else { 0 }
}

/// This takes the recorder's parts and not the recorder, so that the compiler knows that the
/// shortcut cannot change in a loop of steps.
#[cold]
#[inline(never)]
fn step_without_shortcut(buffer: &Buffer, shared: &Shared, slot: usize, time: Nanos, bytes: u64) {
    buffer.step(slot, time, Nanos::ZERO, bytes);
    if buffer.track().is_some() {
        add_to_track(buffer, shared, slot, time, bytes, None);
    }
}

#[cold]
#[inline(never)]
fn add_to_track(
    buffer: &Buffer,
    shared: &Shared,
    slot: usize,
    time: Nanos,
    bytes: u64,
    end: Option<Ticks>,
) {
    // Another tracer's phase has no name here.
    let Some(track) = buffer.track().filter(|_| slot < shared.phases.slots.len()) else { return };
    track.add_step(shared, slot, time, bytes, end);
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

    /// The bytes that all recorders have ever counted, drained or not, wrapping at 2^64 in each
    /// space. It has every count that happens-before it. **Wait-free**, and never delays a pause.
    pub fn allocated(&self) -> Allocated {
        self.0.running_allocation()
    }
}

impl fmt::Debug for Recorders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Recorders").field(&self.0.id).finish()
    }
}
