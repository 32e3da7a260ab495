//! The flight recorder's memory: the latest steps of each thread, and the latest pauses.
//!
//! A busy thread overwrites its steps within milliseconds, long before the monitor could save
//! those of a slow pause. So every list of events is a double buffer, of which one *half* is being
//! written. The end of a slow pause switches all writers to the other half, with a single store.
//! That *holds* the first half as it is, until the monitor has saved it and releases it.
#![cfg_attr(not(all(feature = "timeline", feature = "monitor")), allow(dead_code))]

use super::{Shared, Ticks};
use crate::lockfree::sync::{Relaxed, unmodelled::AtomicU64};
use crate::lockfree::{Cursor, Journal};
use crate::values::{
    Cause, Collection, Explanation, Kind, NameWords, Nanos, PhaseTable, Thread, ThreadWords,
};
use bytemuck::{Pod, Zeroable};
use std::time::Duration;

/// How many of a buffer's successive owners keep their names.
const NAMES: usize = 8;
/// How many of the latest slow pauses keep their verdicts.
const VERDICTS: usize = 128;

/// An entry of a [`DoubleBuffer`].
pub(crate) trait Event: Pod {
    /// Its place among the events of both halves, counted from 1.
    fn number(&self) -> u64;
}

/// The latest events of one writer, in two halves.
pub(crate) struct DoubleBuffer<T>([Journal<T>; 2]);

impl<T: Event> DoubleBuffer<T> {
    fn new(keep: usize) -> Self {
        Self([Journal::new(keep), Journal::new(keep)])
    }

    /// Appends the event that `make` builds around its number. Only the writer may call this.
    #[inline(always)]
    pub(crate) fn push(&self, flight: &Flight, make: impl FnOnce(u64) -> T) {
        let number = self.0[0].written() + self.0[1].written() + 1;
        self.0[(flight.switches.get() % 2) as usize].push(&make(number));
    }

    /// The latest events, oldest first, and the count of all that were ever recorded.
    /// With `with_held`, also those that were the latest when a half was held.
    pub(crate) fn latest(&self, flight: &Flight, with_held: bool) -> (Vec<T>, u64) {
        let halves = self.0.each_ref().map(|half| half.after(0));
        let recorded = halves[0].1 + halves[1].1;
        let held = flight.held_half().filter(|_| with_held);
        let last_held = held.and_then(|half| halves[half].0.last()).map(|(_, last)| last.number());
        let leads_up_to = |last: u64, event: &T| {
            last.checked_sub(event.number()).is_some_and(|age| age < flight.events_per_track as u64)
        };
        let mut events: Vec<_> =
            halves.into_iter().flat_map(|(events, _)| events).map(|(_, event)| event).collect();
        events.retain(|event| {
            leads_up_to(recorded, event) || last_held.is_some_and(|last| leads_up_to(last, event))
        });
        events.sort_by_key(T::number);
        (events, recorded)
    }

    /// The events that are new since the last call with `seen`, which keeps a place in each half.
    fn unseen(&self, seen: &mut [u64; 2]) -> impl Iterator<Item = T> {
        self.0.iter().zip(seen).flat_map(|(half, seen)| {
            let events;
            (events, *seen) = half.after(*seen);
            events.into_iter().map(|(_, event)| event)
        })
    }
}

/// One step of one thread.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct StepEvent {
    number: u64,
    /// When it ended or the host reported it, in the tracer's time.
    pub end: Nanos,
    pub time: Nanos,
    pub bytes: u64,
    /// Its phase's place in the tracer's table.
    pub slot: u16,
    /// 1 if the host timed it, so that it may have ended well before `end`.
    pub is_host_timed: u16,
    /// The low bits of the number of its thread's name in [`Track::names`].
    pub name: u32,
}

impl Event for StepEvent {
    fn number(&self) -> u64 {
        self.number
    }
}

/// One buffer's events. Only the buffer's owner writes them.
pub(crate) struct Track {
    pub steps: DoubleBuffer<StepEvent>,
    /// The names that its owners have had.
    pub names: Journal<NameWords>,
}

impl Track {
    pub(super) fn new(events: usize) -> Self {
        Self { steps: DoubleBuffer::new(events), names: Journal::new(NAMES) }
    }

    pub(super) fn rename(&self, name: &str) {
        self.names.push(&NameWords::new(name));
    }

    /// Adds a step that ended at `end`, or with `None`, one that the host timed and reports now.
    #[inline(always)]
    pub(super) fn add_step(
        &self,
        shared: &Shared,
        slot: usize,
        time: Nanos,
        bytes: u64,
        end: Option<Ticks>,
    ) {
        let Some(flight) = &shared.flight else { return };
        let reading = end.unwrap_or_else(|| shared.timebase.now());
        let (slot, is_host_timed) = (slot as u16, end.is_none().into());
        let name = self.names.written() as u32;
        let push = move |end| {
            let event = |number| StepEvent { number, end, time, bytes, slot, is_host_timed, name };
            self.steps.push(flight, event);
        };
        match flight.time_since_drain(shared, reading) {
            Ok(end) => push(end),
            // Nothing is left to do after the call, so the usual path need save no registers.
            Err(_) => seldom(move || push(flight.tracer_time(shared, reading))),
        }
    }
}

#[cold]
#[inline(never)]
fn seldom(work: impl FnOnce()) {
    work();
}

/// A pause, or the end of a sweep, which takes no time.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct PauseEvent {
    pub number: u64,
    /// In the tracer's time.
    pub start: Nanos,
    pub length: Nanos,
    pub time_to_safepoint: Nanos,
    /// Object bytes before and after, or `UNKNOWN`.
    pub heap: [u64; 2],
    /// Empty for the end of a sweep.
    pub title: NameWords,
    pub reason: NameWords,
}

impl PauseEvent {
    pub(crate) const UNKNOWN: u64 = u64::MAX;
}

impl Event for PauseEvent {
    fn number(&self) -> u64 {
        self.number
    }
}

/// The verdict on a collection whose pause was slow.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct VerdictEvent {
    /// The collection's pauses lie between these times.
    span: [Nanos; 2],
    pause: Nanos,
    usual_pause: Nanos,
    evidence: [f64; 2],
    thread: ThreadWords,
    /// The place of the cause among those of slow pauses, and that of the kind.
    cause: u16,
    kind: u16,
    has_thread: u8,
    /// 0 if it is unknown, 1 for no and 2 for yes.
    ran: u8,
    /// The phase's slot, or one past every slot if there is none.
    slot: u16,
}

impl VerdictEvent {
    fn new(record: &Collection) -> Self {
        let found = record.explanation();
        let slot = record.phases.iter().position(|(name, _)| Some(name) == found.phase);
        Self {
            span: [record.start, record.last_pause_end].map(Nanos::from),
            pause: found.pause,
            usual_pause: found.usual_pause,
            evidence: found.evidence,
            thread: found.thread.map_or(Zeroable::zeroed(), |thread| thread.0),
            cause: found.cause as u16,
            kind: found.kind as u16,
            has_thread: found.thread.is_some().into(),
            ran: found.ran.map_or(0, |ran| 1 + u8::from(ran)),
            slot: slot.map_or(u16::MAX, |slot| slot as u16),
        }
    }

    /// The verdict, if it is about this pause.
    pub(crate) fn of(&self, pause: &PauseEvent, phases: &PhaseTable) -> Option<Explanation> {
        let is_within = self.span[0] <= pause.start && pause.start + pause.length <= self.span[1];
        (is_within && pause.length == self.pause).then(|| Explanation {
            cause: Cause::OF_SLOW_PAUSES[usize::from(self.cause)],
            thread: (self.has_thread != 0).then_some(Thread(self.thread)),
            phase: phases.slots.get(usize::from(self.slot)).map(|&(name, _)| name),
            ran: (self.ran != 0).then_some(self.ran == 2),
            kind: Kind::ALL[usize::from(self.kind)],
            pause: self.pause,
            usual_pause: self.usual_pause,
            evidence: self.evidence,
        })
    }
}

/// A tracer's part of the flight recorder.
pub struct Flight {
    pub(crate) events_per_track: usize,
    pub(crate) pauses: DoubleBuffer<PauseEvent>,
    pub(crate) verdicts: Journal<VerdictEvent>,
    /// How often the collector has switched halves. Its lowest bit is the half being written.
    /// See the loom model `a_monitor_that_sees_a_half_held_sees_the_pause_that_it_is_held_for`.
    switches: Cursor,
    /// The value of `switches` that the monitor has dealt with. While it lags, a half is held. A
    /// collector that sees an old value only holds no further half, so it needs no loom model.
    released: AtomicU64,
    /// The nanoseconds that a pause must exceed to hold a half. It is a setting that says nothing
    /// of other memory, so it needs no loom model.
    slow_pause_nanos: AtomicU64,
    clock: ClockAlignment,
}

/// How the clock's readings relate to the tracer's time, as of the last drain. Old values only
/// shift a step on the timeline, so these need no loom model.
#[derive(Default)]
struct ClockAlignment {
    /// The tracer's time then, in nanoseconds.
    drained_at: AtomicU64,
    /// How far the tracer's time is ahead of its clock, in wrapping nanoseconds. That time is a
    /// sum of rounded differences which skips any step back, so the two drift apart.
    offset: AtomicU64,
}

impl Flight {
    pub(crate) fn new(events_per_track: usize) -> Self {
        Self {
            events_per_track,
            pauses: DoubleBuffer::new(events_per_track),
            verdicts: Journal::new(VERDICTS.min(events_per_track)),
            switches: Cursor::default(),
            released: AtomicU64::new(0),
            slow_pause_nanos: AtomicU64::new(u64::MAX),
            clock: ClockAlignment::default(),
        }
    }

    /// Notes that the clock read `now` at the tracer's time `elapsed`, which keeps later steps
    /// beside their pauses. Only the collector may call this.
    pub(crate) fn align_clock(&self, shared: &Shared, now: Ticks, elapsed: Nanos) {
        self.clock.offset.store(elapsed.0.wrapping_sub(shared.nanos(now).0), Relaxed);
        self.clock.drained_at.store(elapsed.0, Relaxed);
    }

    /// Converts a reading of the clock to the time in which pauses are given.
    pub(crate) fn tracer_time(&self, shared: &Shared, reading: Ticks) -> Nanos {
        // A step may end just before a drain. But if even a fresh reading lies before it, the
        // clock has gone back, and the tracer's time stands still until the next drain.
        self.time_since_drain(shared, reading).unwrap_or_else(|early| {
            match self.time_since_drain(shared, shared.timebase.now()) {
                Ok(_) => early,
                Err(_) => Nanos(self.clock.drained_at.load(Relaxed)),
            }
        })
    }

    /// The tracer's time at `reading`, as an error if that lies before the last drain.
    #[inline(always)]
    fn time_since_drain(&self, shared: &Shared, reading: Ticks) -> Result<Nanos, Nanos> {
        let time = shared.nanos(reading).0.wrapping_add(self.clock.offset.load(Relaxed));
        let is_early = time.wrapping_sub(self.clock.drained_at.load(Relaxed)).cast_signed() < 0;
        if is_early { Err(Nanos(time)) } else { Ok(Nanos(time)) }
    }

    /// Only the collector may call this.
    pub(crate) fn add_verdict(&self, record: &Collection) {
        if record.explanation().cause != Cause::Usual {
            self.verdicts.push(&VerdictEvent::new(record));
        }
    }

    /// Holds the half that has a pause's events, if the pause was slow and no half is held yet.
    /// Only the collector may call this.
    pub(crate) fn hold_if_slow(&self, pause: Nanos) {
        if pause.0 > self.slow_pause_nanos.load(Relaxed) && self.held_half().is_none() {
            self.switches.publish(self.switches.position() + 1);
        }
    }

    /// From now on, a pause longer than `threshold` holds a half.
    pub fn hold_pauses_over(&self, threshold: Duration) {
        self.slow_pause_nanos.fetch_min(Nanos::from(threshold).0, Relaxed);
        self.release(self.switches.get());
    }

    /// The count of switches so far, and the longest pause since the last call with `seen`. Every
    /// pause that caused one of those switches is among those of this call or an earlier one.
    pub fn new_pauses(&self, seen: &mut [u64; 2]) -> (u64, Option<Duration>) {
        let switches = self.switches.published();
        (switches, self.pauses.unseen(seen).map(|pause| pause.length.into()).max())
    }

    /// Releases the half that was held when [`new_pauses`](Self::new_pauses) gave this count.
    pub(crate) fn release(&self, switches: u64) {
        self.released.fetch_max(switches, Relaxed);
    }

    fn held_half(&self) -> Option<usize> {
        let switches = self.switches.get();
        (switches > self.released.load(Relaxed)).then(|| ((switches - 1) % 2) as usize)
    }
}

#[cfg(gc_tracer_models)]
impl super::Recorders {
    /// The flight recorder, for the loom models, which have no monitor to look at it.
    pub fn flight(&self) -> Option<&Flight> {
        self.0.flight.as_ref()
    }
}
