//! `gc-tracer profile`: who holds the memory in a heap profile.
//!
//! `sources` chooses what to read, and `saved` or `live` makes it a `Heap`. `stacks` numbers its
//! functions, and each `View` gives those stacks one set of values, with their `holders`. `terminal`,
//! `json` and `page` show the views.

mod heap;
mod holders;
mod json;
mod live;
mod page;
mod process;
mod saved;
mod sources;
mod stacks;
mod terminal;
mod view;

use crate::output::{self, page_file::PageFile};
use anyhow::{Context, Result};
use foldhash::HashSet;
use gc_tracer::profile::live::Source;
use live::Selection;
use stacks::Stacks;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use view::{SampleType, View};

#[derive(Default, clap::Args)]
pub(crate) struct Options {
    /// A heap profile in pprof's format or a live file, a folder of either, or - for standard input
    #[arg(required_unless_present = "pid")]
    profile: Option<PathBuf>,
    /// Read the live file of this running process
    #[arg(long, conflicts_with = "profile")]
    pid: Option<u32>,
    #[command(flatten)]
    selection: Selection,
    /// Show what has changed since this earlier profile
    #[arg(long, value_name = "PROFILE")]
    base: Option<PathBuf>,
    /// Count only the stacks that pass through a function whose name has this text, or matches
    /// this regular expression
    #[arg(long, value_name = "PATTERN")]
    focus: Option<String>,
    /// Take missing names from this unstripped program or library, or its debug file. It can be
    /// repeated
    #[arg(long, value_name = "FILE")]
    binary: Vec<PathBuf>,
    /// What to count
    #[arg(long, value_enum, default_value = "inuse_space")]
    sample: SampleType,
    /// How many functions to print
    #[arg(long, value_name = "COUNT", default_value = "8", conflicts_with = "json")]
    top: usize,
    /// Also write a self-contained page with a flame graph
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write what is shown as gzipped pprof, with its names
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Print every function's figures as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let page = options.html.as_deref().map(PageFile::check).transpose()?;
    options.save.as_deref().map(saved::check_destination).transpose()?;
    let mut heap = sources::read(options)?;
    let stacks = Stacks::of(&heap, options.focus.as_deref())?;
    let views = View::all(&heap, &stacks, options);
    if let Some(page) = page {
        page.write(&page::page(&heap, &stacks, &views, options.sample)?)?;
    }
    if let Some(path) = &options.save {
        heap.keep_samples(|place| views[0].samples.contains(&place) && stacks.is_in_focus(place));
        let written = File::create(path).and_then(|file| heap.profile.write(file));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    match options.json {
        true => output::print_json(&json::Figures::of(&heap, &stacks, &views[0], options.sample)),
        false => output::print(|out| terminal::write(out, &heap, &stacks, &views, options)),
    }
}

/// Writes, in one screen, who held memory at the peak and at the end, in the largest heap among
/// these live files. libgc's objects lie outside `malloc`'s heap, so its largest is shown too.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) fn write_summary(out: &mut impl Write, files: &[PathBuf]) -> Result<()> {
    let options = Options { selection: Selection { peak: true, from: None }, ..Options::default() };
    let all = sources::read_live_files(files)?;
    let mut unshown: HashSet<_> = all.iter().map(|one| one.file.summary.process_id).collect();
    let (collected, native): (Vec<_>, _) =
        all.into_iter().partition(|one| one.file.summary.source == Source::Libgc);
    let largest = [native, collected]
        .into_iter()
        .filter_map(|kind| kind.into_iter().max_by_key(|one| one.file.summary.peak_bytes));
    for (place, candidate) in largest.enumerate() {
        unshown.remove(&candidate.file.summary.process_id);
        let mut heap = candidate.into_heap(None, options.selection, options.sample)?;
        heap.profile.trim_plumbing();
        let stacks = Stacks::of(&heap, None)?;
        out.write_all(if place > 0 { b"\n" } else { b"" })?;
        terminal::write_briefly(out, &heap, &stacks, &View::all(&heap, &stacks, &options))?;
    }
    if !unshown.is_empty() {
        writeln!(out, "\nOther processes, whose heaps were smaller: {}.", unshown.len())?;
    }
    Ok(())
}
