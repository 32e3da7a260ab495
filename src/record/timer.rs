//! The guard that times a step.

use super::Recorder;
use super::recorder::Timed;
use std::fmt;
use std::ops::{Deref, DerefMut};

/// A step under way, from [`Recorder::time`]. It is recorded when this is dropped.
///
/// It dereferences to its recorder, so another step can be timed inside it. A phase's time includes
/// the other phases nested in it. A timer inside one of its own phase adds a step and bytes, but
/// no time, and [`mutator_step_time`](crate::Totals::mutator_step_time) counts each moment once.
///
/// ```
/// # use gc_tracer::{Phase, PhaseClass, Tracer};
/// let mut builder = Tracer::builder();
/// let weak = builder.phase("weak_refs", PhaseClass::Pause)?;
/// let mut recorder = builder.build().recorder();
///
/// let mut marking = recorder.time(Phase::MARKING);
/// marking.add_bytes(4096);
/// let _nested = marking.time(weak);
/// # Ok::<(), gc_tracer::PhaseError>(())
/// ```
#[must_use = "the step ends when the timer is dropped"]
pub struct Timer<'a> {
    recorder: &'a mut Recorder,
    timed: Timed,
    bytes: u64,
}

impl<'a> Timer<'a> {
    #[inline]
    pub(super) fn new(recorder: &'a mut Recorder, timed: Timed) -> Self {
        Self { recorder, timed, bytes: 0 }
    }

    /// Adds to the bytes that the step processed.
    #[inline]
    pub fn add_bytes(&mut self, bytes: u64) {
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

impl Deref for Timer<'_> {
    type Target = Recorder;

    #[inline]
    fn deref(&self) -> &Recorder {
        self.recorder
    }
}

impl DerefMut for Timer<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Recorder {
        self.recorder
    }
}

impl Drop for Timer<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.recorder.end_timer(self.timed, self.bytes);
    }
}

impl fmt::Debug for Timer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timer").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}
