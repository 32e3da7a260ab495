//! `gc-tracer run`: runs a program under our preloaded libraries, and then says who held its memory.
//!
//! `libraries` finds those, `obstacle` tells what would keep them from seeing, `folder` is where
//! they write, and `child` stands between the program and whoever started us.

mod child;
mod folder;
mod libraries;
mod obstacle;

use crate::output::verdict::Verdict;
use crate::period::Period;
use crate::statistics::Needs;
use crate::text::{printable, tell};
use crate::units::show;
use crate::{profile, reading};
use anyhow::Result;
use folder::Folder;
use gc_tracer::profile::DEFAULT_INTERVAL;
use gc_tracer::profile::live::LiveFile;
use obstacle::Obstacle;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

// These are the codes of `env` and `timeout`, which programs seldom use for themselves.
const OUR_FAILURE: u8 = 125;
const CANNOT_START: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Keep the live files and the GC log in this folder, and not in a new one in the current folder
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub(crate) fn run(options: &Options) -> ExitCode {
    let code = run_and_sum_up(options).unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        OUR_FAILURE
    });
    code.into()
}

fn run_and_sum_up(options: &Options) -> Result<u8> {
    let name = Path::new(&options.command[0]);
    let preloading = libraries::variables()?;
    let folder = Folder::new(options.out.as_deref(), name)?;
    let mut command = Command::new(name);
    command.args(&options.command[1..]).envs(folder.variables());
    let program = obstacle::program_behind(name);
    let obstacle = program.as_deref().and_then(Obstacle::in_program);
    if obstacle.is_none_or(Obstacle::allows_preloading) {
        command.envs(preloading);
    }
    // A server runs for hours, so this is worth knowing at once.
    program.iter().zip(obstacle).for_each(|(program, obstacle)| say(obstacle.describe(program)));

    let ended @ (_, status) = match child::run(command) {
        Ok(ended) => ended,
        Err(error) => {
            folder.remove_if_unused();
            say(format_args!("cannot run {}: {error}", name.display()));
            let is_missing = error.kind() == io::ErrorKind::NotFound;
            return Ok(if is_missing { NOT_FOUND } else { CANNOT_START });
        }
    };
    say(format_args!("{} ended with {status}", name.display()));
    // Whatever goes wrong from here on, the exit code is the program's.
    for result in [write_heaps(&folder, program.as_deref(), ended), write_findings(&folder)] {
        result.unwrap_or_else(|error| say(format_args!("{error:#}")));
    }
    folder.remove_if_unused();
    Ok(child::exit_code(status))
}

/// The program shares our standard error, so each line says whose it is.
fn say(message: impl Display) {
    tell("gc-tracer", message);
}

/// `first` is the program whose obstacle has been told already.
fn write_heaps(folder: &Folder, first: Option<&Path>, ended: (u32, ExitStatus)) -> Result<()> {
    let (mut paths, mut out) = (folder.new_live_files()?, io::stderr());
    if paths.is_empty() {
        say("no process left a live file, so there is no profile.");
        return Ok(());
    }
    // A file that cannot be read goes with the sampled ones, so that the summary says why.
    let (mut silent, mut most_resident_bytes) = (BTreeSet::new(), None);
    paths.retain(|path| match File::open(path).and_then(|file| LiveFile::read(&file)) {
        Ok(file) if file.summary.peak_bytes == 0 => {
            silent.insert(PathBuf::from(file.program));
            most_resident_bytes = most_resident_bytes.max(file.summary.most_resident_bytes);
            false
        }
        _ => true,
    });
    for program in silent.iter().filter(|&program| Some(&**program) != first) {
        Obstacle::in_program(program).inspect(|obstacle| say(obstacle.describe(program)));
    }
    if paths.is_empty() {
        let resident = most_resident_bytes
            .map(|bytes| format!(" Up to {} was resident.", show::size(bytes as f64)));
        say(format_args!(
            "no allocation was sampled, at about one sample in {}.{} We cannot see \
             what a program takes from mmap, or from an allocator of its own.",
            show::size(DEFAULT_INTERVAL as f64),
            resident.unwrap_or_default()
        ));
        return Ok(());
    }
    writeln!(out)?;
    profile::write_summary(&mut out, &paths, ended)?;
    Ok(writeln!(out, "\nFor more: gc-tracer profile --peak {}", as_argument(&folder.name))?)
}

fn write_findings(folder: &Folder) -> Result<()> {
    if let Some(log) = folder.written_log() {
        let (mut out, argument) = (io::stderr(), as_argument(&log));
        let summary = reading::summarize(&[log], Needs::default(), Period::default())?;
        writeln!(out)?;
        Verdict::of(&summary).write(&mut out)?;
        writeln!(out, "For more: gc-tracer report {argument}")?;
    }
    Ok(())
}

/// A path as it can be pasted into a shell.
fn as_argument(path: &Path) -> String {
    let text = path.to_string_lossy();
    let text = printable(&text);
    match text.chars().all(|one| one.is_alphanumeric() || "/._-+".contains(one)) {
        true => text.into_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
