//! Writes the flight recorder's events in Chrome's trace format.

use super::{TimelineEvents, layout};
use crate::record::flight::{PauseEvent, StepEvent, Track};
use crate::record::{Recorders, Role, Shared};
use crate::values::{Explanation, Nanos, Thread};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

/// Writes a whole trace. With `with_held`, it includes the events held for a slow pause.
pub(super) fn write(
    recorders: &Recorders,
    with_held: bool,
    out: impl Write,
) -> io::Result<TimelineEvents> {
    let mut trace = Trace {
        out: BufWriter::new(out),
        events: TimelineEvents::default(),
        process: std::process::id(),
        track: 0,
    };
    let shared = &*recorders.0;
    let (id, heap) = (shared.id, shared.name.as_deref());
    let title =
        heap.map_or_else(|| format!("gc-tracer {id}"), |heap| format!("gc-tracer {id}: {heap}"));
    trace.out.write_all(br#"{"displayTimeUnit":"ms","traceEvents":["#)?;
    trace
        .write("", json!({"ph": "M", "name": "process_name", "ts": 0, "args": {"name": title}}))?;
    if let Some(flight) = &shared.flight {
        let (pauses, recorded) = flight.pauses.latest(flight, with_held);
        trace.count(pauses.len(), recorded);
        let (verdicts, _) = flight.verdicts.after(0);
        trace.pauses(&pauses, |pause| {
            verdicts.iter().find_map(|(_, verdict)| verdict.of(pause, &shared.phases))
        })?;
        if let Some(open) = recorders.open_pause() {
            // It cannot have begun before the last one ended, however the two readings round.
            let earliest =
                pauses.iter().map(|pause| pause.start + pause.length).max().unwrap_or_default();
            let now = flight.tracer_time(shared, shared.timebase.now()).max(earliest);
            let not_stopped: Vec<_> = open.not_stopped.iter().map(ToString::to_string).collect();
            trace.slice(
                "open pause",
                (now - open.length.into()).max(earliest),
                now,
                json!({"not_stopped": not_stopped}),
            )?;
        }
        for (role, track) in
            shared.all_buffers().filter_map(|(role, buffer)| Some((role, buffer.track()?)))
        {
            let (steps, recorded) = track.steps.latest(flight, with_held);
            trace.count(steps.len(), recorded);
            trace.steps(shared, role, track, &steps)?;
        }
    }
    let other = json!({"tracer": id.0, "heap": heap, "dropped_events": trace.events.dropped});
    writeln!(trace.out, "\n],\"otherData\":{other}}}")?;
    trace.out.flush()?;
    Ok(trace.events)
}

struct Trace<W> {
    out: W,
    events: TimelineEvents,
    process: u32,
    /// The id of the track that is being written. The format calls it a thread.
    track: u64,
}

impl<W: Write> Trace<W> {
    fn pauses(
        &mut self,
        pauses: &[PauseEvent],
        verdict: impl Fn(&PauseEvent) -> Option<Explanation>,
    ) -> io::Result<()> {
        self.begin_track("pauses")?;
        for pause in pauses {
            let (start, end) = (pause.start, pause.start + pause.length);
            if !pause.title.text().is_empty() {
                let mut args = json!({"reason": pause.reason.text()});
                if let Some(found) = verdict(pause) {
                    (args["cause"], args["explanation"]) =
                        (found.cause.name().into(), found.to_string().into());
                    (args["thread"], args["phase"]) =
                        (found.thread.as_ref().map(Thread::name).into(), found.phase.into());
                }
                self.slice(pause.title.text(), start, end, args)?;
            }
            if pause.time_to_safepoint > Nanos::ZERO {
                self.slice("time to safepoint", start, start + pause.time_to_safepoint, json!({}))?;
            }
            for (at, bytes) in [start, end].into_iter().zip(pause.heap) {
                if bytes != PauseEvent::UNKNOWN {
                    let (at, size) = (micros(at), json!({"bytes": bytes}));
                    self.write(",", json!({"ph": "C", "name": "heap", "ts": at, "args": size}))?;
                }
            }
        }
        Ok(())
    }

    /// Each of the buffer's latest owners gets a track of its own. Those whose names are no longer
    /// kept share one, since there can be as many of them as there are steps.
    fn steps(
        &mut self,
        shared: &Shared,
        role: Role,
        track: &Track,
        steps: &[StepEvent],
    ) -> io::Result<()> {
        let (names, _) = track.names.after(0);
        let names: BTreeMap<_, _> =
            names.iter().map(|(number, name)| (*number as u32, name.text())).collect();
        let owner = |step: &StepEvent| names.get_key_value(&step.name);
        for owned in steps.chunk_by(|one, next| owner(one) == owner(next)) {
            let thread = match names.get(&owned[0].name).copied() {
                None => "earlier thread",
                Some("") if role == Role::Mutator => "mutator",
                Some("") => "worker",
                Some(name) => name,
            };
            for (place, lane) in layout::lanes(owned).into_iter().enumerate() {
                let suffix = if place == 0 { "" } else { " (overlapping)" };
                self.begin_track(&format!("{thread}{suffix}"))?;
                for layout::Slice { step, start, end } in lane.slices {
                    let phase = shared.phases.slots[step.slot as usize].0;
                    // A host that does not know a step's bytes gives 0.
                    let args =
                        if step.bytes > 0 { json!({"bytes": step.bytes}) } else { json!({}) };
                    self.slice(phase, start, end, args)?;
                }
            }
        }
        Ok(())
    }

    fn count(&mut self, kept: usize, recorded: u64) {
        self.events.written += kept as u64;
        self.events.dropped += recorded - kept as u64;
    }

    fn begin_track(&mut self, name: &str) -> io::Result<()> {
        self.track += 1;
        self.write(",", json!({"ph": "M", "name": "thread_name", "ts": 0, "args": {"name": name}}))
    }

    fn slice(&mut self, name: &str, start: Nanos, end: Nanos, args: Value) -> io::Result<()> {
        let (start, length) = (micros(start), micros(end) - micros(start));
        self.write(",", json!({"ph": "X", "name": name, "ts": start, "dur": length, "args": args}))
    }

    fn write(&mut self, separator: &str, mut event: Value) -> io::Result<()> {
        (event["cat"], event["pid"], event["tid"]) =
            ("gc".into(), self.process.into(), self.track.into());
        writeln!(self.out, "{separator}")?;
        Ok(serde_json::to_writer(&mut self.out, &event)?)
    }
}

/// Microseconds, to the nearest 1/1024. A viewer finds a slice's end by adding two floats. With
/// binary fractions that sum is exact, where thousandths would make neighbours overlap.
fn micros(time: Nanos) -> f64 {
    ((u128::from(time.0) * 1024 + 500) / 1000) as f64 / 1024.0
}
