//! The flight recorder's events as a Chrome trace.

use crate::lockfree::sync::Arc;
use crate::record::flight::{Flight, PauseEvent, Track};
use crate::record::{Role, Shared};
use crate::values::Nanos;
use crate::{Tracer, TracerId};
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufWriter, Write};

impl Tracer {
    /// A handle to the flight recorder, if the tracer was built with
    /// [`timeline`](crate::TracerBuilder::timeline).
    pub fn timeline(&self) -> Option<Timeline> {
        let shared = self.recorders().0;
        shared.flight.is_some().then_some(Timeline(shared))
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
pub struct Timeline(Arc<Shared>);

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
        self.0.id
    }

    /// Writes a trace that Chrome's DevTools and Perfetto open: a track for the pauses, one for
    /// each thread, and a heap-size counter.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write_chrome_trace(&self, out: impl Write) -> io::Result<TimelineEvents> {
        let mut trace =
            Trace { out: BufWriter::new(out), events: TimelineEvents::default(), tracks: 0 };
        let process = json!({"name": format!("gc-tracer {}", self.0.id)});
        trace.out.write_all(br#"{"displayTimeUnit":"ms","traceEvents":["#)?;
        trace.write("", json!({"ph": "M", "name": "process_name", "ts": 0, "args": process}))?;
        if let Some(flight) = &self.0.flight {
            trace.pauses(flight)?;
        }
        for (role, track) in self.0.tracks() {
            trace.steps(&self.0, role, track)?;
        }
        let other = json!({"tracer": self.0.id.0, "dropped_events": trace.events.dropped});
        writeln!(trace.out, "\n],\"otherData\":{other}}}")?;
        trace.out.flush()?;
        Ok(trace.events)
    }

    /// The longest pause after the one numbered `seen`, which moves on to the newest.
    #[cfg(feature = "monitor")]
    pub(crate) fn longest_pause_since(&self, seen: &mut u64) -> Option<Nanos> {
        let (pauses, newest) = self.0.flight.as_ref()?.pauses.after(*seen);
        *seen = newest;
        pauses.into_iter().map(|(_, pause)| pause.length).max()
    }
}

impl fmt::Debug for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Timeline").field(&self.0.id).finish()
    }
}

struct Trace<W> {
    out: W,
    events: TimelineEvents,
    /// Also the id of the track that is being written.
    tracks: u64,
}

impl<W: Write> Trace<W> {
    fn pauses(&mut self, flight: &Flight) -> io::Result<()> {
        let (pauses, recorded) = flight.pauses.after(0);
        self.count(pauses.len(), recorded);
        self.begin_track("pauses")?;
        for (_, pause) in pauses {
            if !pause.title.text().is_empty() {
                self.span(
                    pause.title.text(),
                    pause.start,
                    pause.length,
                    json!({"reason": pause.reason.text()}),
                )?;
            }
            if pause.time_to_safepoint > Nanos::ZERO {
                self.span("time to safepoint", pause.start, pause.time_to_safepoint, json!({}))?;
            }
            for (at, bytes) in [pause.start, pause.start + pause.length].into_iter().zip(pause.heap)
            {
                if bytes != PauseEvent::UNKNOWN {
                    self.write(",", json!({"ph": "C", "name": "heap", "ts": micros(at), "args": {"bytes": bytes}}))?;
                }
            }
        }
        Ok(())
    }

    /// Each owner of the buffer gets a track of its own.
    fn steps(&mut self, shared: &Shared, role: Role, track: &Track) -> io::Result<()> {
        let (mut steps, recorded) = track.steps.after(0);
        let names: BTreeMap<_, _> = track
            .names
            .after(0)
            .0
            .into_iter()
            .map(|(number, name)| (number as u32, name))
            .collect();
        self.count(steps.len(), recorded);
        // A viewer nests spans in the order that it reads them, and an outer one ends last.
        steps.sort_by_key(|(_, step)| (step.name, step.end - step.time, Reverse(step.time)));
        for owned in steps.chunk_by(|(_, one), (_, next)| one.name == next.name) {
            self.begin_track(match names.get(&owned[0].1.name).map(|name| name.text()) {
                None => "earlier thread",
                Some("") if role == Role::Mutator => "mutator",
                Some("") => "worker",
                Some(name) => name,
            })?;
            for (_, step) in owned {
                let phase = shared.phases.slots[step.slot as usize].0;
                let start = step.end - step.time;
                self.span(phase, start, step.end - start, json!({"bytes": step.bytes}))?;
            }
        }
        Ok(())
    }

    fn count(&mut self, kept: usize, recorded: u64) {
        self.events.written += kept as u64;
        self.events.dropped += recorded - kept as u64;
    }

    fn begin_track(&mut self, name: &str) -> io::Result<()> {
        self.tracks += 1;
        self.write(",", json!({"ph": "M", "name": "thread_name", "ts": 0, "args": {"name": name}}))
    }

    fn span(&mut self, name: &str, start: Nanos, length: Nanos, args: Value) -> io::Result<()> {
        self.write(",", json!({"ph": "X", "name": name, "ts": micros(start), "dur": micros(length), "args": args}))
    }

    fn write(&mut self, separator: &str, mut event: Value) -> io::Result<()> {
        (event["cat"], event["pid"], event["tid"]) =
            ("gc".into(), std::process::id().into(), self.tracks.into());
        writeln!(self.out, "{separator}")?;
        Ok(serde_json::to_writer(&mut self.out, &event)?)
    }
}

fn micros(time: Nanos) -> f64 {
    time.0 as f64 / 1e3
}
