//! `gc-tracer profile`: who holds the memory in a heap profile.
//!
//! `sources` chooses what to read, and `saved` or `live` makes it a `Heap`. `stacks` numbers its
//! functions, and each `View` gives those stacks one set of values, with their `holders`. `terminal`,
//! `json` and `page` show the views.

mod heap;
mod holders;
mod json;
mod live;
mod options;
mod page;
mod process;
mod saved;
mod sources;
mod stacks;
mod terminal;
mod view;

pub(crate) use options::Options;

use crate::output::{self, page_file::PageFile};
use anyhow::{Context, Result};
use foldhash::HashSet;
use gc_tracer::profile::live::Source;
use options::Selection;
use stacks::Stacks;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitStatus;
use view::View;

pub(crate) fn run(options: &Options) -> Result<()> {
    let page = options.html.as_deref().map(PageFile::check).transpose()?;
    options.save.as_deref().map(saved::check_destination).transpose()?;
    let mut heap = sources::read(options)?;
    let stacks = Stacks::of(&heap, options.focus.as_deref())?;
    let views = View::all(&heap, &stacks, options);
    if let Some(page) = page {
        page.write(&page::page(&heap, &stacks, &views)?)?;
    }
    if let Some(path) = &options.save {
        heap.keep_samples(|place| views[0].samples.contains(&place) && stacks.is_in_focus(place));
        let written = File::create(path).and_then(|file| heap.profile.write(file));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    match options.json {
        true => output::print_json(&json::Figures::of(&heap, &stacks, &views[0])),
        false => output::print(|out| terminal::write(out, &heap, &stacks, &views, options.top)),
    }
}

/// Writes, in one screen, who held memory at the peak and at the end, in the largest heap among
/// these live files. libgc's objects lie outside `malloc`'s heap, so its largest is shown too.
/// It takes the id of the process that we started, and how that ended.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) fn write_summary(
    out: &mut impl Write,
    files: &[PathBuf],
    (child, status): (u32, ExitStatus),
) -> Result<()> {
    let options = Options { selection: Selection { peak: true, from: None }, ..Options::default() };
    let mut all = sources::read_live_files(files)?;
    all.iter_mut()
        .filter(|one| one.file.summary.process_id == child)
        .for_each(|one| one.note_end(status));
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
        let count = unshown.len();
        writeln!(
            out,
            "\nOther processes of this run that were sampled, with smaller heaps: {count}."
        )?;
    }
    Ok(())
}
