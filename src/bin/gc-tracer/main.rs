//! The `gc-tracer` command: it uses the library as any program would.
//!
//! `input` gives lines, `formats` turns them into finished collections, `heaps` replays those and
//! keeps `statistics`, `summary` works out the figures, and `output` writes them.

mod formats;
mod heaps;
mod input;
mod output;
mod pauses;
mod statistics;
mod summary;
#[cfg(test)]
mod tests;
mod units;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Parser};
use formats::LogReader;
use heaps::{Heaps, Needs};
use input::Input;
use output::{csv::Rows, html, printable, terminal};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use summary::Summary;

/// Reads garbage-collection logs
#[derive(Parser)]
#[command(name = "gc-tracer", version)]
enum Command {
    /// Summarise a log of gc-tracer, or of Node's --trace-gc or --trace-gc-nvp
    Report(Options),
}

#[derive(Args)]
struct Options {
    /// The log, in one file or in several from oldest to newest. Without one, or as `-`, it is
    /// standard input. A line may have up to 16 MiB
    #[arg(value_name = "LOG")]
    logs: Vec<PathBuf>,
    /// Also write a self-contained page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print a row per collection, in place of the summary
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

const HOW_TO_MAKE_A_LOG: &str = "Run Node with --trace-gc-nvp or --trace-gc and save its standard \
    output, or print each gc-tracer `Collection` or its `name_value_line()`";

fn main() -> ExitCode {
    let Command::Report(options) = Command::parse();
    let Err(error) = report(options) else { return ExitCode::SUCCESS };
    if error
        .downcast_ref()
        .is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    // There is nowhere left to report a failure of this.
    let _ = writeln!(io::stderr(), "error: {}", printable(&format!("{error:#}")));
    ExitCode::FAILURE
}

fn report(mut options: Options) -> Result<()> {
    const UNWRITTEN: &str = "cannot write to standard output";
    if options.logs.is_empty() {
        ensure!(!io::stdin().is_terminal(), "name a log, or pipe one in. {HOW_TO_MAKE_A_LOG}");
        options.logs.push(input::STANDARD_INPUT.into());
    }
    if let Some(page) = options.html.as_ref().filter(|page| holds_a_log(page)) {
        bail!(
            "--html would overwrite the log {}: name the page right after the flag",
            page.display()
        );
    }

    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let mut rows = options.csv.then(|| Rows::new(&mut out));
    let mut emit = |row: heaps::Row<'_>| match &mut rows {
        Some(rows) => rows.write(&row).context(UNWRITTEN),
        None => Ok(()),
    };
    let mut heaps = Heaps::new(Needs { points: options.html.is_some(), forecasts: options.csv });
    let left_out = read_logs(&options.logs, &mut heaps, &mut emit)?;
    let heaps = heaps.finish(&mut emit)?;
    if heaps.is_empty() {
        let whole = if left_out > 0 { "whole " } else { "" };
        bail!("found no {whole}GC lines. {HOW_TO_MAKE_A_LOG}");
    }
    for heap in heaps.iter().filter(|_| options.csv).map(|heap| &heap.statistics) {
        heap.warnings()
            .iter()
            .for_each(|warning| input::warn(format_args!("heap {}: {warning}", heap.name)));
    }
    if options.csv && options.html.is_none() {
        return out.flush().context(UNWRITTEN);
    }

    let summary = Summary::new(heaps, left_out);
    if let Some(page) = &options.html {
        let written = std::fs::write(page, html::page(&summary)?);
        written.with_context(|| format!("cannot write {}", page.display()))?;
    }
    let printed = match (options.csv, options.json) {
        (true, _) => Ok(()),
        (_, true) => serde_json::to_writer_pretty(&mut out, &summary)
            .map_err(io::Error::from)
            .and_then(|()| writeln!(out)),
        _ => terminal::write(&mut out, &summary),
    };
    printed.and_then(|()| out.flush()).context(UNWRITTEN)
}

/// Returns how many GC lines it left out.
fn read_logs(paths: &[PathBuf], heaps: &mut Heaps, emit: &mut impl heaps::Emit) -> Result<u64> {
    let (mut reader, mut left_out) = (LogReader::new(), 0);
    for path in paths {
        let mut input = Input::open(path)?;
        let warnings = input.warnings();
        while let Some(line) = input.next_line()? {
            reader.read(line.bytes, &mut |parsed, labels| {
                match parsed {
                    Ok(event) => heaps.add(event, labels, emit)?,
                    Err(damage) => {
                        left_out += 1;
                        warnings.at_line(line.number, format_args!("left out a GC line: {damage}"));
                    }
                }
                Ok(())
            })?;
        }
    }
    if left_out > 0 {
        input::warn(format_args!("cut or damaged GC lines left out: {left_out}"));
    }
    Ok(left_out)
}

/// As when the page's name is forgotten in `--html *.log`.
fn holds_a_log(path: &Path) -> bool {
    let has_gc_line = |mut input: Input| {
        while let Ok(Some(line)) = input.next_line() {
            if formats::has_prefix(line.bytes) {
                return true;
            }
        }
        false
    };
    path.is_file() && Input::open(path).is_ok_and(has_gc_line)
}
