//! A thread's handle for recording.

use super::attribution::PhaseAccounts;
use super::buffer::{Buffer, Role};
use super::flight::Track;
use super::nesting::{Nesting, Start};
use super::pause_state::MutatorClock;
use super::{Safepoint, Shared, Ticks, Timer, system};
use crate::lockfree::sync::{Arc, CachePadded};
use crate::lockfree::{Claim, Shortcut};
use crate::values::{Nanos, PHASE_SLOTS, Phase, PhaseIds, Space, Thread, TracerId};
use std::fmt;
use std::time::Duration;

/// Records one thread's allocation and collector work.
///
/// Every recording method is **wait-free**, with no lock, allocation, system call or panic. A recorder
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
    /// This is declared before `shared`, which it points into, so that it is dropped first.
    buffer: Claim<CachePadded<Buffer>>,
    /// The fast path to the rings. It is closed if there is a timeline. While a timer or lap runs,
    /// it tells `nesting` of each step.
    shortcut: Shortcut<PhaseAccounts>,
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
        let thread = system::current_thread();
        buffer.owner.arrive(&buffer, thread);
        if let Some(track) = buffer.track() {
            track.rename(thread.name());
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

    /// The address of the wrapping total that [`allocated`](Self::allocated) adds to, for code that
    /// cannot inline Rust, such as C or a JIT compiler's output.
    ///
    /// It is valid until the recorder is dropped, also if the recorder moves. Only the thread that
    /// is using the recorder may use it: load the total, add, and write the sum with one relaxed
    /// atomic store.
    #[cfg(not(gc_tracer_loom))]
    pub fn allocated_ptr(&mut self, space: Space) -> *mut u64 {
        self.buffer.allocated_ptr(space)
    }

    /// Records a step of [`Phase::MARKING`] that the host timed.
    #[inline]
    pub fn marking_step(&mut self, duration: Duration, bytes: u64) {
        self.step(Phase::MARKING, duration, bytes);
    }

    /// Records a step that the host timed, and the bytes that it processed.
    #[inline(always)]
    pub fn step(&mut self, phase: Phase, duration: Duration, bytes: u64) {
        self.step_nanos(phase, Nanos::from(duration).0, bytes);
    }

    /// The same for the C library, which would have to divide its nanoseconds to make a `Duration`.
    #[doc(hidden)]
    #[inline(always)]
    pub fn step_nanos(&mut self, phase: Phase, nanos: u64, bytes: u64) {
        let (slot, time) = (self.phase_ids.slot(phase), Nanos(nanos));
        let notice = || {
            if !self.shared.pause.clock().is_paused() {
                self.nesting.count(time);
            }
        };
        if !self.shortcut.push_with_notice(slot, time.0, bytes, notice) {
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
        let start = self.nesting.start(self.shared.timebase.now(), self.shared.pause.clock());
        Timer::new(self, Timed { slot, start, outer_phases })
    }

    /// Starts the clock for the next [`lap`](Self::lap).
    #[inline]
    pub fn start_lap(&mut self) {
        self.begin_lap(self.shared.timebase.now(), self.shared.pause.clock());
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
        let (end, clock) = self.step_since(self.lap_start, self.phase_ids.slot(phase), bytes);
        self.begin_lap(end, clock);
    }

    /// Records the time since the previous lap or [`start_lap`](Self::start_lap) as a wait for
    /// memory, and starts the next lap. The part of it that was outside pauses counts in a mutator's
    /// [`mutator_step_time`](crate::Collection::mutator_step_time), and in no phase.
    pub fn lap_stalled(&mut self) {
        let end = self.shared.timebase.now();
        match self.shared.timebase.between(self.lap_start.ticks, end) {
            Some(time) => {
                stall(&self.buffer, &self.shared, &mut self.nesting, self.lap_start, end, time)
            }
            None => self.buffer.clock_reversed(),
        }
        self.begin_lap(end, self.shared.pause.clock());
    }

    /// Says that this mutator has stopped for the open pause, or for the one that it has asked for.
    /// Call it just before telling the collector. The record then names the last one to stop.
    ///
    /// In a signal handler, use a [`Safepoint`] or [`local::at_safepoint`](crate::local::at_safepoint).
    #[inline]
    pub fn at_safepoint(&mut self) {
        self.buffer.arrival.stamp(&self.shared, self.buffer.owner.epoch());
    }

    /// A handle for `at_safepoint` that does not borrow the recorder.
    pub fn safepoint(&self) -> Safepoint {
        // SAFETY: we claimed the buffer from `shared`.
        unsafe { Safepoint::new(&self.buffer, self.buffer.owner.epoch(), &self.shared) }
    }

    /// Gives the recorder up to 63 bytes of `name`, and the calling thread's id. Records and the
    /// timeline name it so. Until then it has the name and id of the thread that made it, or that
    /// [registered](crate::local::register) it. Getting the id is a system call.
    pub fn set_name(&mut self, name: &str) {
        self.set_thread(Thread::new(name, system::thread_id()));
    }

    /// The same for a recorder that stands for another thread than the calling one.
    pub fn set_thread(&mut self, thread: Thread) {
        self.identify_as(thread, true);
    }

    /// Takes the calling thread's id, and its name unless the host has chosen one.
    pub(super) fn move_to_this_thread(&mut self) {
        let here = system::current_thread();
        let chosen =
            self.buffer.owner.read(|owner| owner.is_named_by_host().then(|| owner.thread()));
        let thread = chosen.map_or(here, |chosen| Thread::new(chosen.name(), here.os_id()));
        self.identify_as(thread, chosen.is_some());
    }

    fn identify_as(&mut self, thread: Thread, is_named_by_host: bool) {
        let previous = self.buffer.owner.read(|owner| Some(*owner));
        let is_renamed = previous.is_none_or(|owner| owner.thread().name() != thread.name());
        // A name that the host chose and keeps is that of a task, which may move between threads.
        let is_handed_over = previous.is_some_and(|owner| {
            owner.thread().os_id() != thread.os_id() && (is_renamed || !owner.is_named_by_host())
        });
        match is_handed_over {
            true => self.buffer.owner.take_over(&self.buffer, thread, is_named_by_host),
            false => self.buffer.owner.rename(thread, is_named_by_host),
        }
        if let Some(track) = self.buffer.track().filter(|_| is_renamed) {
            track.rename(thread.name());
        }
    }

    /// The tracer that this records into.
    pub fn tracer_id(&self) -> TracerId {
        self.shared.id
    }

    #[inline(always)]
    fn begin_lap(&mut self, now: Ticks, clock: MutatorClock) {
        // Laps have no call that stops them, so from now on any step may lie inside one.
        self.shortcut.want_notice(true);
        self.lap_start = self.nesting.start(now, clock);
    }

    /// Records the step of a timer that is being dropped.
    #[inline(always)]
    pub(super) fn end_timer(&mut self, Timed { slot, start, outer_phases }: Timed, bytes: u64) {
        self.nesting.timed_phases = outer_phases;
        self.shortcut.want_notice(outer_phases != 0 || self.lap_start.ticks != Ticks::NEVER);
        self.step_since(start, slot, bytes);
    }

    /// Records a step that ends now, and returns that time and the mutators' clock.
    #[inline(always)]
    fn step_since(&mut self, start: Start, slot: usize, bytes: u64) -> (Ticks, MutatorClock) {
        let (end, clock) = (self.shared.timebase.now(), self.shared.pause.clock());
        if let Some(time) = self.shared.timebase.between(start.ticks, end)
            && clock == start.mutator_clock
            && self.nesting.is_apart(start, slot)
            && self.shortcut.push(slot, time.0, bytes)
        {
            if !clock.is_paused() {
                self.nesting.count(time);
            }
            if self.shortcut.is_closed() {
                add_to_track(&self.buffer, &self.shared, slot, time, bytes, end);
            }
        } else {
            // The copy is made only here, so the usual path keeps `start` in registers.
            self.unusual_step(&{ start }, end, slot, bytes);
        }
        (end, clock)
    }

    /// Records any step: also one that overlaps a pause or other steps. A
    /// step inside a timer of its own phase adds no time, because that timer's step will.
    #[cold]
    #[inline(never)]
    fn unusual_step(&mut self, &start: &Start, end: Ticks, slot: usize, bytes: u64) {
        let time = self.shared.timebase.between(start.ticks, end).unwrap_or_else(|| {
            self.buffer.clock_reversed();
            Nanos::ZERO
        });
        let is_inside_own = self.nesting.timed_phases & bit_of(slot) != 0;
        let added = if is_inside_own { Nanos::ZERO } else { time };
        let clock = self.shared.pause.clock();
        let counted_apart = if clock != start.mutator_clock {
            // A pause began or ended meanwhile, so the drain cannot tell on which side it lay.
            stall(&self.buffer, &self.shared, &mut self.nesting, start, end, added);
            self.buffer.expect_step_across_pause(slot, added);
            added
        } else if clock.is_paused() {
            Nanos::ZERO
        } else {
            self.nesting.count_since(start, added)
        };
        self.buffer.step(slot, added, counted_apart, bytes);
        add_to_track(&self.buffer, &self.shared, slot, time, bytes, end);
    }
}

/// Counts as a stall the part of `time`, from `start` to `end`, that was outside pauses and steps.
#[cold]
#[inline(never)]
fn stall(
    buffer: &Buffer,
    shared: &Shared,
    nesting: &mut Nesting,
    start: Start,
    end: Ticks,
    time: Nanos,
) {
    let ticks = shared.pause.clock().ticks_since(end, start.mutator_clock, start.ticks);
    let outside = shared.nanos(Ticks(ticks)).min(time);
    buffer.stall(outside - nesting.count_since(start, outside));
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
    if let Some(track) = buffer.track_for(slot) {
        track.add_step(shared, slot, time, bytes, None);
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
    end: Ticks,
) {
    if let Some(track) = buffer.track_for(slot) {
        track.add_step(shared, slot, time, bytes, Some(end));
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("tracer", &self.shared.id).finish_non_exhaustive()
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.buffer.owner.leave();
    }
}
