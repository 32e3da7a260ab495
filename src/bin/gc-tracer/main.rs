//! The `gc-tracer` command. It uses the library as any program would.
//!
//! None of these modules imports a later one. `formats` turns a log's lines into finished
//! collections, and `input` gives the lines in their order. `heaps` replays the collections into
//! `statistics`, on which `findings` gives its verdict. `summary` has that and the figures, `budgets`
//! checks them, and `output` writes them. `reading` drives the first three, and `report`, `compare`,
//! `profile` and `run` are the subcommands.

mod budgets;
mod compare;
mod dates;
mod findings;
mod formats;
mod heaps;
mod input;
mod memory;
mod output;
mod pauses;
mod period;
mod profile;
mod reading;
mod report;
#[cfg(target_os = "linux")]
mod run;
mod samples;
mod slow_pauses;
mod statistics;
mod summary;
#[cfg(test)]
mod tests;
mod text;
mod units;

use clap::Parser;
use std::process::ExitCode;

/// Reads garbage-collection logs and heap profiles
#[derive(Parser)]
#[command(name = "gc-tracer", version)]
enum Command {
    /// Say what is wrong in a log of gc-tracer, or of Node's --trace-gc or --trace-gc-nvp
    Report(report::Options),
    /// Set two logs side by side, and say which changes stand out from the noise
    Compare(compare::Options),
    /// Show who holds the memory in a heap profile
    Profile(profile::Options),
    /// Run a program that nobody rebuilt, and say who held its memory
    #[cfg(target_os = "linux")]
    Run(run::Options),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Report(options) => report::run(options),
        Command::Compare(options) => compare::run(&options),
        Command::Profile(options) => profile::run(&options).map(|()| ExitCode::SUCCESS),
        #[cfg(target_os = "linux")]
        Command::Run(options) => Ok(run::run(&options)),
    };
    result.unwrap_or_else(|error| {
        text::tell("error", format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
