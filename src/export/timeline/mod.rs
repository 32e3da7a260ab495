//! The flight recorder's events as a Chrome trace.

mod chrome;
mod layout;

use crate::{Recorders, Tracer, TracerId};
use std::fmt;
use std::io::{self, Write};

impl Tracer {
    /// A handle to the flight recorder, if the tracer was built with
    /// [`timeline`](crate::TracerBuilder::timeline).
    pub fn timeline(&self) -> Option<Timeline> {
        let recorders = self.recorders();
        recorders.0.flight.is_some().then_some(Timeline(recorders))
    }
}

/// The latest pauses, steps and phases of each thread. Any thread can write them out at any time,
/// without delaying a recorder or a pause.
///
/// ```
/// use gc_tracer::{Phase, Tracer};
///
/// let tracer = Tracer::builder().timeline(4096).build();
/// let mut recorder = tracer.recorder();
/// recorder.set_name("marker");
/// drop(recorder.time(Phase::MARKING));
///
/// let mut trace = Vec::new();
/// let events = tracer.timeline().unwrap().write_chrome_trace(&mut trace)?;
/// assert_eq!((events.written, events.dropped), (1, 0));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct Timeline(Recorders);

/// What became of the steps and pauses recorded so far. Dropped ones still count in the totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimelineEvents {
    /// Those in the trace.
    pub written: u64,
    /// Those that newer ones had overwritten.
    pub dropped: u64,
}

impl Timeline {
    /// The tracer that it belongs to.
    pub fn tracer_id(&self) -> TracerId {
        self.0.0.id
    }

    /// Writes a trace that Chrome's DevTools and Perfetto open: a track for the pauses, one for
    /// each thread, and a heap-size counter. A slow pause has its cause, and one that is still
    /// open has the mutators that it is waiting for.
    ///
    /// Steps that the host reported in a batch are drawn one after another, up to the time of the
    /// report. A step that partly overlaps another of its thread goes on a further track.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_chrome_trace(&self, out: impl Write) -> io::Result<TimelineEvents> {
        chrome::write(&self.0, false, out)
    }
}

#[cfg(all(feature = "monitor", not(gc_tracer_loom)))]
impl Timeline {
    /// Writes a trace that also has the events that the recorder holds for a slow pause.
    pub(crate) fn write_with_held_events(&self, out: impl Write) -> io::Result<()> {
        chrome::write(&self.0, true, out).map(drop)
    }

    pub(crate) fn flight(&self) -> &crate::record::flight::Flight {
        self.0.0.flight.as_ref().expect("only a tracer with a flight recorder gives a timeline")
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Timeline").field(&self.0.0.id).finish()
    }
}
