//! `gc-tracer compare`: two logs side by side.

mod figures;
mod noise;
mod outliers;

use crate::output::{self, printable, table::Table, tables, warn};
use crate::period::Period;
use crate::statistics::Needs;
use crate::summary::HeapSummary;
use crate::units::show;
use crate::{budgets, input, reading};
use anyhow::{Context, Result};
use figures::{Change, Group, Unit};
use noise::Verdict;
use serde::Serialize;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The log from before the change
    before: PathBuf,
    /// The log from after it
    after: PathBuf,
    /// Print the comparison as JSON
    #[arg(long)]
    json: bool,
    /// Exit with 3 if a figure of the pauses is higher, or if there are too few to judge
    #[arg(long)]
    fail_if_longer: bool,
    #[command(flatten)]
    period: Period,
}

/// This is what `--json` prints, so a field keeps its name and meaning.
#[derive(Serialize)]
struct Comparison {
    changes: Vec<Change>,
    before: HeapSummary,
    after: HeapSummary,
}

pub(crate) fn run(options: &Options) -> Result<ExitCode> {
    let before = main_heap(&options.before, options.period)?;
    let after = main_heap(&options.after, options.period)?;
    if before.format != after.format {
        let (before, after) = (before.format, after.format);
        warn(format_args!("the forms differ, and so may what they count: {before} and {after}"));
    }
    let comparison = Comparison { changes: figures::changes([&before, &after]), before, after };
    match options.json {
        true => output::print_json(&comparison),
        false => output::print(|out| comparison.write(out)),
    }?;
    let failures = if options.fail_if_longer { comparison.failures() } else { Vec::new() };
    Ok(budgets::announce(failures.iter()).unwrap_or(ExitCode::SUCCESS))
}

/// The heap of a log that paused longest.
fn main_heap(path: &PathBuf, period: Period) -> Result<HeapSummary> {
    let needs = Needs { samples: true, ..Needs::default() };
    let heaps = reading::summarize(std::slice::from_ref(path), needs, period)?.heaps.into_iter();
    let count = heaps.len();
    let heap = heaps.max_by(|a, b| a.pauses.total_ms.total_cmp(&b.pauses.total_ms));
    let (heap, name) = (heap.context("the log has no heap")?, input::name_of(path));
    if count > 1 {
        warn(format_args!(
            "{name}: of {count} heaps, {} paused longest and is compared",
            heap.heap
        ));
    }
    heap.warnings.iter().for_each(|warning| warn(format_args!("{name}: {warning}")));
    Ok(heap)
}

impl Comparison {
    /// The reasons for which `--fail-if-longer` fails.
    fn failures(&self) -> Vec<String> {
        let pauses = || self.changes.iter().filter(|change| change.group == Group::Pauses);
        if pauses().all(|change| change.verdict == Verdict::TooFewSamples) {
            return vec!["there are too few pauses to judge".to_owned()];
        }
        let higher = pauses().filter(|change| change.verdict == Verdict::Higher).map(row);
        higher
            .map(|[name, before, after, ..]| {
                format!("pauses, {name}: {before} before, and {after} after")
            })
            .collect()
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let are_too_few =
            self.changes.iter().all(|change| change.verdict == Verdict::TooFewSamples);
        match self.changes.iter().filter(|change| change.stands_out).count() {
            0 if are_too_few => {
                writeln!(out, "There are too few collections to judge any change.")?
            }
            0 => writeln!(out, "No change stands out from the noise.")?,
            1 => writeln!(out, "1 change stands out from the noise.")?,
            many => writeln!(out, "{many} changes stand out from the noise.")?,
        }
        writeln!(out, "\nBefore: {}", tables::headline(&self.before))?;
        writeln!(out, "After:  {}", tables::headline(&self.after))?;
        for changes in self.changes.chunk_by(|a, b| a.group == b.group) {
            let title = match changes[0].group {
                Group::Pauses => "Pauses",
                Group::Totals => "Totals",
                Group::Utilization => "Utilization",
                Group::Heap => "Heap",
                Group::Rates => "Rates",
                Group::Phases => "Phases, per collection",
            };
            let table =
                Table::new([title, "before", "after", "change", ""], changes.iter().map(row));
            let note = changes.iter().find_map(|change| change.note.clone());
            Table { note, ..table }.write(out)?;
        }
        Ok(())
    }
}

fn row(change: &Change) -> [String; 5] {
    let value = |value| match change.unit {
        Unit::Ms => show::time(value),
        Unit::Count => value.to_string(),
        Unit::Bytes => show::size(value),
        Unit::BytesPerMs => show::rate(value),
        Unit::Share => show::share(value),
        Unit::Percent => show::share(value / 100.0),
    };
    let verdict = match change.verdict {
        Verdict::Higher => "HIGHER",
        Verdict::Lower => "LOWER",
        Verdict::Noise => "noise",
        Verdict::TooFewSamples => "too few",
    };
    [
        printable(change.name).into_owned(),
        show::optional(change.before, value),
        show::optional(change.after, value),
        show::optional(change.change_percent, |percent| format!("{percent:+.1}%")),
        verdict.to_owned(),
    ]
}
