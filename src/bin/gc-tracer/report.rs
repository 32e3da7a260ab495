//! `gc-tracer report`: its options, and what it does in which order.

use crate::budgets::{self, Budgets};
use crate::heaps::{Heaps, NoRows};
use crate::input::{self, interrupt};
use crate::output::{self, csv::Rows, html, page_file::PageFile, terminal, warn};
use crate::period::Period;
use crate::reading::{self, FORMS_THAT_WE_READ};
use crate::statistics::Needs;
use crate::summary::Summary;
use anyhow::{Result, ensure};
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The log, in one file or in several in any order, which may be compressed. Without one, or as
    /// `-`, it is standard input. A line may have up to 16 MiB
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
    /// The heap's limit, where the log does not give it, as in Node's --max-old-space-size
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    heap_limit: Option<u32>,
    #[command(flatten)]
    period: Period,
    #[command(flatten, next_help_heading = "Budgets, which give exit code 3 if one is broken")]
    budgets: Budgets,
}

pub(crate) fn run(mut options: Options) -> Result<ExitCode> {
    if options.logs.is_empty() {
        ensure!(!io::stdin().is_terminal(), "name a log, or pipe one in. {FORMS_THAT_WE_READ}");
        options.logs.push(input::STANDARD_INPUT.into());
    }
    let page = options.html.as_deref().map(PageFile::check).transpose()?;
    let needs_summary = !options.csv || page.is_some() || options.budgets.are_set();
    let needs = Needs { points: page.is_some(), forecasts: options.csv, samples: false };
    let heaps = Heaps::new(needs, options.period);

    interrupt::listen();
    let mut log = if options.csv {
        let mut rows = Rows::new(output::standard_output(), !needs_summary);
        match reading::read(&options.logs, heaps, &mut rows) {
            Err(_) if rows.are_unwanted() => return Ok(ExitCode::SUCCESS),
            log => log?,
        }
    } else {
        reading::read(&options.logs, heaps, &mut NoRows)?
    };
    for heap in log.heaps.iter_mut().map(|history| &mut history.statistics) {
        heap.limit_bytes = options.heap_limit.map(|mib| u64::from(mib) << 20).or(heap.limit_bytes);
        // The rows have no place for warnings.
        if options.csv {
            let name = &heap.label.name;
            heap.warnings().iter().for_each(|warning| warn(format_args!("heap {name}: {warning}")));
        }
    }

    let mut broken = Vec::new();
    if needs_summary {
        let mut summary = Summary::new(log);
        let heaps = summary.heaps.iter();
        summary.broken_budgets = heaps.flat_map(|heap| options.budgets.broken_by(heap)).collect();
        let names: Vec<_> = options.logs.iter().map(|log| input::name_of(log)).collect();
        page.map(|page| page.write(&html::page(&summary, &names)?)).transpose()?;
        match (options.csv, options.json) {
            (true, _) => {}
            (_, true) => output::print_json(&summary)?,
            _ => output::print(|out| terminal::write(out, &summary))?,
        }
        broken = summary.broken_budgets;
    }
    if let Some(code) = budgets::announce(broken.iter().map(|budget| &budget.text)) {
        return Ok(code);
    }
    // Ctrl-C is how a live pipe ends. In a file, it leaves the rest unjudged.
    let is_cut_short = interrupt::has_come() && options.logs.iter().all(|log| log.is_file());
    Ok(if is_cut_short { interrupt::EXIT_CODE.into() } else { ExitCode::SUCCESS })
}
