//! What the program prints: a line per collection, a summary, and errors.

use crate::faults;
use gc_tracer::{Cause, Collection, Explanation, Kind, Tracer};
use parking_lot::Mutex;
use std::cmp::Reverse;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::time::Duration;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Trace {
    /// A short line, for people
    Line,
    /// A name=value line, for `gc-tracer report`
    Nvp,
}

pub static TRACE: OnceLock<Trace> = OnceLock::new();

/// The longest of the pauses that were slow for their kind, longest first.
static SLOWEST: Mutex<Vec<(Duration, Explanation)>> = Mutex::new(Vec::new());
const SLOWEST_KEPT: usize = 3;

/// `verdict` is a line about a fault that was planted in the collection.
pub fn log(collection: &Collection, verdict: Option<String>) {
    if collection.explanation().cause != Cause::Usual {
        let mut slowest = SLOWEST.lock();
        slowest.push((collection.longest_pause, *collection.explanation()));
        slowest.sort_by_key(|&(pause, _)| Reverse(pause));
        slowest.truncate(SLOWEST_KEPT);
    }
    let written = match TRACE.get() {
        Some(Trace::Nvp) => writeln!(io::stdout(), "{}", collection.name_value_line()),
        _ => writeln!(io::stdout(), "{collection}"),
    };
    exit_if_unwritten(written);
    verdict.iter().for_each(|line| exit_if_unwritten(writeln!(io::stdout(), "{line}")));
}

pub fn exit_if_unwritten(written: io::Result<()>) {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
        Err(error) => fail(format_args!("cannot write to standard output: {error}")),
        Ok(()) => {}
    }
}

pub fn fail(message: impl Display) -> ! {
    eprintln!("error: {message}");
    std::process::exit(1)
}

pub fn summary(out: &mut impl Write, tracer: &Tracer) -> io::Result<()> {
    let (totals, estimates) = (tracer.totals(), tracer.estimates());
    let (young, full) = (totals.young_collections, totals.full_collections);
    let share = |share: Option<f64>| shown(share.map(|share| format!("{:.1}%", 100.0 * share)));
    let pauses = tracer
        .pause_percentiles()
        .map_or([None; 3], |all| [all.p50, all.p99, totals.longest_pause].map(Some));
    let mut row =
        |name: &str, value: String| writeln!(out, "{}", format!("{name:<26}{value}").trim_end());

    row("\nWhole run", String::new())?;
    row("  time", time(Some(totals.elapsed)))?;
    row("  allocated", format!("{} bytes", totals.allocated_bytes))?;
    row("  collections", format!("{young} young, {full} full, in {} pauses", totals.pauses))?;
    row("  paused", time(Some(totals.paused)))?;
    row("  time to safepoint", time(Some(totals.time_to_safepoint)))?;
    row("  pause: median, 99%, max", pauses.map(time).join(", "))?;
    row("  stalls outside pauses", time(Some(totals.mutator_step_time)))?;
    row("  mutator utilization", share(totals.mutator_utilization()))?;
    row("  anomalies", format!("{}", totals.anomalies.total()))?;
    row("Latest collections", String::new())?;
    row("  allocation rate", shown(estimates.allocation_rate()))?;
    row("  young speed", shown(estimates.young_speed()))?;
    row("  full speed", shown(estimates.full_speed()))?;
    row("  marking speed, a thread", shown(estimates.marking_speed()))?;
    row("  marking speed, together", shown(estimates.parallel_marking_speed()))?;
    row("  survival", share(estimates.survival_percent().map(|percent| percent / 100.0)))?;
    for kind in [Kind::Young, Kind::Full] {
        row(&format!("  mean {kind} pause"), time(estimates.mean_pause(kind)))?;
    }
    row("Time per phase", String::new())?;
    for (name, steps) in totals.phases.iter().filter(|(_, steps)| steps.steps > 0) {
        let (sum, longest) = (time(Some(steps.duration)), time(Some(steps.longest)));
        row(&format!("  {name}"), format!("{sum} in {} steps, longest {longest}", steps.steps))?;
    }
    let slow = Cause::OF_SLOW_PAUSES.iter().map(|&cause| (cause, totals.slow_pauses(cause)));
    let slow: Vec<_> = slow
        .filter(|&(_, count)| count > 0)
        .map(|(cause, count)| format!("{count} {cause}"))
        .collect();
    row("Slow pauses", if slow.is_empty() { "none".into() } else { slow.join(", ") })?;
    for (_, explanation) in SLOWEST.lock().iter() {
        row(&format!("  {explanation}"), String::new())?;
    }
    for (fault, (struck, right)) in faults::scores() {
        row(&format!("Faults, {fault:?}"), format!("{right} of {struck} explained"))?;
    }
    Ok(())
}

fn shown(value: Option<impl Display>) -> String {
    value.map_or_else(|| "no data".to_owned(), |value| value.to_string())
}

fn time(duration: Option<Duration>) -> String {
    shown(duration.map(|duration| format!("{:.2} ms", duration.as_secs_f64() * 1e3)))
}
