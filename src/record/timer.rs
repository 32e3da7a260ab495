//! The guard that times a step.

use super::{Recorder, Ticks};
use crate::values::Phase;
use std::ops::{Deref, DerefMut};

/// A step under way, from [`Recorder::time`]. It is recorded when this is dropped.
///
/// It dereferences to its recorder, so a nested phase is timed through it, on its own.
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
#[derive(Debug)]
#[must_use = "the step ends when the timer is dropped"]
pub struct Timer<'a> {
    recorder: &'a mut Recorder,
    phase: Phase,
    start: Ticks,
    bytes: u64,
}

impl<'a> Timer<'a> {
    #[inline]
    pub(super) fn new(recorder: &'a mut Recorder, phase: Phase, start: Ticks) -> Self {
        Self { recorder, phase, start, bytes: 0 }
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
        self.recorder.step_since(self.start, self.phase, self.bytes);
    }
}
