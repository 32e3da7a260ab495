//! How a mutator says that it has stopped for a pause.

use super::buffer::Buffer;
use super::pause_state::PauseState;
use super::{Shared, Ticks};
use crate::lockfree::sync::{Arc, AtomicU64, Relaxed};
use std::fmt;
use std::ptr::NonNull;

const TICK_BITS: u32 = 42;
const EPOCH_BITS: u32 = 6;
const TICK_MASK: u64 = (1 << TICK_BITS) - 1;

/// When a mutator last stopped. From its highest bits down, the word holds the low bits of the
/// pause's number, of the owner's epoch, and of the clock. Those of the clock cover
/// over ten minutes.
///
/// It is one word, so that it is whole even if a signal handler writes it. It is Relaxed, with no
/// partner, since the host's handshake orders it before `world_stopped`. See the loom model
/// `a_mutator_that_has_stopped_is_named_and_one_that_has_not_is_awaited`.
#[derive(Default)]
pub(super) struct Arrival(AtomicU64);

/// What [`Arrival`] held for one pause.
#[derive(Clone, Copy)]
pub(super) struct Stamp(u64);

impl Arrival {
    #[inline]
    pub(super) fn stamp(&self, shared: &Shared, epoch: u64) {
        let label = shared.pause.number() << EPOCH_BITS | (epoch % (1 << EPOCH_BITS));
        self.0.store(label << TICK_BITS | shared.timebase.now().0 & TICK_MASK, Relaxed);
    }

    /// The stamp, if the mutator has stopped since the pause before this one ended.
    #[inline]
    pub(super) fn at(&self, pause: &PauseState) -> Option<Stamp> {
        let word = self.0.load(Relaxed);
        let is_of_pause =
            (word ^ pause.number << (EPOCH_BITS + TICK_BITS)) >> (EPOCH_BITS + TICK_BITS) == 0;
        (word != 0 && is_of_pause).then_some(Stamp(word))
    }
}

impl Stamp {
    /// The ticks from the pause's begin. A thread that stopped before it began is not late.
    pub(super) fn lateness(self, pause: &PauseState) -> u64 {
        let since_begin = |Ticks(ticks)| ticks.wrapping_sub(pause.began.0);
        let late = since_begin(Ticks(self.0)) & TICK_MASK;
        let wait = since_begin(pause.stopped);
        if late <= wait && wait <= TICK_MASK { late } else { 0 }
    }

    pub(super) fn is_by(self, epoch: u64) -> bool {
        ((self.0 >> TICK_BITS) ^ epoch).is_multiple_of(1 << EPOCH_BITS)
    }
}

/// A handle for [`Recorder::at_safepoint`](crate::Recorder::at_safepoint) that does not borrow the
/// recorder, from [`Recorder::safepoint`](crate::Recorder::safepoint).
///
/// Use it in a signal handler, which may interrupt the recorder's own calls. The collector can
/// also use it for a mutator that it need not wait for, such as one in native code. Once the
/// recorder is dropped, it does nothing.
#[derive(Clone)]
pub struct Safepoint {
    buffer: NonNull<Buffer>,
    epoch: u64,
    shared: Arc<Shared>,
}

// SAFETY: the handle acts as a shared reference to the buffer, which is `Sync`.
unsafe impl Send for Safepoint {}
// SAFETY: as above.
unsafe impl Sync for Safepoint {}

impl Safepoint {
    /// # Safety
    /// `buffer` must be one of `shared`'s.
    pub(super) unsafe fn new(buffer: &Buffer, epoch: u64, shared: &Arc<Shared>) -> Self {
        Self { buffer: buffer.into(), epoch, shared: Arc::clone(shared) }
    }

    /// Says that the mutator has stopped for the open pause. **Wait-free**, and safe in a signal
    /// handler: it reads the clock and stores one word.
    #[inline]
    pub fn at_safepoint(&self) {
        // SAFETY: `shared` keeps its buffers for as long as it lives.
        let buffer = unsafe { self.buffer.as_ref() };
        if buffer.owner.is_still(self.epoch) {
            buffer.arrival.stamp(&self.shared, self.epoch);
        }
    }
}

impl fmt::Debug for Safepoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Safepoint").field("tracer", &self.shared.id).finish_non_exhaustive()
    }
}
