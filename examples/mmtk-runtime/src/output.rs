//! What the program prints: a line per collection, a summary, and errors.

use gc_tracer::{Collection, Kind, Tracer};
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

pub fn log(collection: &Collection) {
    let written = match TRACE.get() {
        Some(Trace::Nvp) => writeln!(io::stdout(), "{}", collection.name_value_line()),
        _ => writeln!(io::stdout(), "{collection}"),
    };
    exit_if_unwritten(written);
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
    Ok(())
}

fn shown(value: Option<impl Display>) -> String {
    value.map_or_else(|| "no data".to_owned(), |value| value.to_string())
}

fn time(duration: Option<Duration>) -> String {
    shown(duration.map(|duration| format!("{:.2} ms", duration.as_secs_f64() * 1e3)))
}
