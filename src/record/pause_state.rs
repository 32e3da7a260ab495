//! What the collector tells other threads about its pauses.

use super::Ticks;
use crate::lockfree::Journal;
use crate::lockfree::sync::{AtomicU64, Relaxed};
use bytemuck::{Pod, Zeroable};

/// A clock that stands still during pauses, in one word. While a pause is open, the lowest bit is
/// set and the rest is the clock's reading. Otherwise the rest is all the ticks of earlier pauses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct MutatorClock(u64);

impl MutatorClock {
    pub(super) const START: Self = Self(0);

    #[inline]
    pub(super) fn is_paused(self) -> bool {
        self.0 & 1 == 1
    }

    /// The reading at `now`, doubled so that it wraps as the word does.
    fn doubled_reading(self, now: Ticks) -> u64 {
        if self.is_paused() { self.0 - 1 } else { (now.0 << 1).wrapping_sub(self.0) }
    }

    /// The ticks outside pauses from `start`, when the clock was `earlier`, until `now`.
    pub(super) fn ticks_since(self, now: Ticks, earlier: Self, start: Ticks) -> u64 {
        let doubled = self.doubled_reading(now).wrapping_sub(earlier.doubled_reading(start));
        doubled.cast_signed().max(0).cast_unsigned() / 2
    }
}

/// The latest pause.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct PauseState {
    /// How many pauses had ended before it began.
    pub number: u64,
    pub began: Ticks,
    /// When the world was stopped, if `stage` says that it was.
    pub stopped: Ticks,
    /// One of the constants below.
    pub stage: u64,
}

impl PauseState {
    pub(crate) const ENDED: u64 = 0;
    pub(crate) const STOPPING: u64 = 1;
    pub(crate) const STOPPED: u64 = 2;
}

/// The state of the pause, for other threads to read. Only the collector writes it.
///
/// The two atomics are Relaxed and have no partners. They say nothing about other memory, and the
/// host's own handshake orders them for the threads that it stops and resumes.
pub(crate) struct SharedPause {
    /// The word of a [`MutatorClock`]. Any value of it is whole, so it needs no loom model.
    clock: AtomicU64,
    /// The number of the open pause, or else of the next. See the loom model
    /// `a_mutator_that_has_stopped_is_named_and_one_that_has_not_is_awaited`.
    number: AtomicU64,
    state: Journal<PauseState>,
}

impl SharedPause {
    pub(super) fn new() -> Self {
        Self { clock: AtomicU64::new(0), number: AtomicU64::new(0), state: Journal::new(1) }
    }

    #[inline]
    pub(super) fn clock(&self) -> MutatorClock {
        MutatorClock(self.clock.load(Relaxed))
    }

    #[inline]
    pub(super) fn number(&self) -> u64 {
        self.number.load(Relaxed)
    }

    /// The open pause, unless the collector is racing through pauses faster than this can read.
    pub(crate) fn open_pause(&self) -> Option<PauseState> {
        let mut state = PauseState::default();
        self.state.refresh(0, &mut state);
        (state.stage != PauseState::ENDED).then_some(state)
    }

    /// `pause` is the collector's own copy of the state, here and below.
    pub(crate) fn begin(&self, pause: &mut PauseState, now: Ticks) {
        if pause.stage != PauseState::ENDED {
            // The host missed its end, so it counts as never begun.
            self.end(pause, pause.began);
        }
        self.clock.store(self.clock().doubled_reading(now) | 1, Relaxed);
        *pause = PauseState {
            number: self.number(),
            began: now,
            stopped: now,
            stage: PauseState::STOPPING,
        };
        self.state.push(pause);
    }

    pub(crate) fn world_stopped(&self, pause: &mut PauseState, now: Ticks) {
        (pause.stopped, pause.stage) = (now, PauseState::STOPPED);
        self.state.push(pause);
    }

    pub(crate) fn end(&self, pause: &mut PauseState, now: Ticks) {
        self.clock.store((now.0 << 1).wrapping_sub(self.clock().doubled_reading(now)), Relaxed);
        self.number.store(pause.number + 1, Relaxed);
        if pause.stage == PauseState::STOPPING {
            pause.stopped = now;
        }
        pause.stage = PauseState::ENDED;
        self.state.push(pause);
    }
}
