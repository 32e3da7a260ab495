//! `gc-tracer profile`: who holds the memory in a heap profile.
//!
//! `sources` chooses what to read, and `saved` reads it as a `Heap`. `stacks` numbers its
//! functions, and each `View` gives those stacks one set of values, with their `holders`. `terminal`,
//! `json` and `page` show the views.

mod heap;
mod holders;
mod json;
mod page;
mod saved;
mod sources;
mod stacks;
mod terminal;
mod view;

pub(crate) use saved::is_heap_profile;

use crate::output::{self, page_file::PageFile};
use anyhow::{Context, Result};
use stacks::Stacks;
use std::path::PathBuf;
use view::{SampleType, View};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A heap profile in pprof's format, a folder of them, or - for standard input
    profile: PathBuf,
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
        saved::write(&heap, path).with_context(|| format!("cannot write {}", path.display()))?;
    }
    match options.json {
        true => output::print_json(&json::Figures::of(&heap, &stacks, &views[0], options.sample)),
        false => output::print(|out| terminal::write(out, &heap, &stacks, &views, options)),
    }
}
