//! `gc-tracer profile`: who holds the memory in a heap profile.

mod callers;
mod flame_graph;
mod pprof;

use crate::input;
use crate::output::{self, page_file::PageFile, printable, warn};
use crate::units::show;
use anyhow::{Context, Result, ensure};
use pprof::{FunctionId, LARGEST_MIB, Stacks};
use serde::Serialize;
use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A heap profile in pprof's format, of up to 256 MiB when unpacked
    profile: PathBuf,
    /// Show what has changed since this earlier profile
    #[arg(long, value_name = "PROFILE")]
    base: Option<PathBuf>,
    /// Take missing names from this unstripped program or library, or its debug file. It can be
    /// repeated
    #[arg(long, value_name = "FILE")]
    binary: Vec<PathBuf>,
    /// What to count
    #[arg(long, value_enum, default_value = "inuse_space")]
    sample: SampleType,
    /// How many functions to print
    #[arg(long, value_name = "COUNT", default_value = "20", conflicts_with = "json")]
    top: usize,
    /// Also write a self-contained page with a flame graph
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print every function's figures as JSON
    #[arg(long)]
    json: bool,
}

/// These have pprof's names.
#[derive(Clone, Copy, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum SampleType {
    /// Bytes that are still in use
    InuseSpace,
    /// Objects that are still in use
    InuseObjects,
    /// All bytes that were ever allocated
    AllocSpace,
    /// All objects that were ever allocated
    AllocObjects,
}

impl SampleType {
    /// Its name in a profile, its unit, and what a sentence calls it.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::InuseSpace => ["inuse_space", "bytes", "in use"],
            Self::InuseObjects => ["inuse_objects", "objects", "objects in use"],
            Self::AllocSpace => ["alloc_space", "bytes", "allocated"],
            Self::AllocObjects => ["alloc_objects", "objects", "objects allocated"],
        }
    }

    fn show(self, value: i128) -> String {
        match self {
            Self::InuseSpace | Self::AllocSpace => show::size(value as f64),
            Self::InuseObjects | Self::AllocObjects => value.to_string(),
        }
    }
}

/// This is what `--json` prints, so a field keeps its name and meaning.
#[derive(Serialize)]
struct Holders<'a> {
    sample_type: &'static str,
    total: i128,
    base_total: Option<i128>,
    /// With the highest `flat` first. Against a base, their figures are changes.
    functions: Vec<Holder<'a>>,
}

#[derive(Serialize)]
struct Holder<'a> {
    #[serde(skip)]
    id: FunctionId,
    name: &'a str,
    /// What the function allocated itself.
    flat: i128,
    /// That, and what all the functions that it called allocated.
    cumulative: i128,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let page = options.html.as_deref().map(PageFile::check).transpose()?;
    let ([sample_type, unit, _], mut stacks) = (options.sample.words(), Stacks::default());
    let mut add = |path: &Path, sign| -> Result<i128> {
        let hint = "is a folder: give its newest profile, and an older one as --base";
        anyhow::ensure!(!path.is_dir(), "{} {hint}", path.display());
        let name = path.display();
        let cannot_read = || format!("cannot read {name}");
        let mut bytes = read(path).with_context(cannot_read)?;
        if !options.binary.is_empty() {
            bytes = read_with_names(path, &options.binary)
                .with_context(|| format!("--binary cannot give {name} its names"))?;
        }
        let remarks = stacks.add(&bytes, sample_type, sign).with_context(cannot_read)?;
        remarks.comments.iter().for_each(|comment| warn(format_args!("{name}: {comment}")));
        if let Some(file) = remarks.file_without_names {
            warn(format_args!(
                "{name} lacks names: give --binary the unstripped build of {file}, or its debug file"
            ));
        }
        Ok(remarks.total)
    };
    let total = add(&options.profile, 1)?;
    let base_total = options.base.as_deref().map(|base| add(base, -1)).transpose()?;
    let holders = Holders { sample_type, total, base_total, functions: holders(&stacks) };
    if let Some(page) = page {
        page.write(&flame_graph::page(&stacks, &holders.headline(options.sample), unit)?)?;
    }
    match options.json {
        true => output::print_json(&holders),
        false => output::print(|out| holders.write(out, &stacks, options)),
    }
}

/// Whether this is a file that the command takes for a heap profile.
pub(crate) fn is_heap_profile(path: &Path) -> bool {
    let has_heap_figures = |bytes: Vec<u8>| memchr::memmem::find(&bytes, b"inuse_space").is_some();
    path.is_file() && read(path).is_ok_and(has_heap_figures)
}

/// The unpacked profile.
fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = unpack(File::open(path)?)?;
    pprof::check(&bytes).map(|()| bytes)
}

/// The same, with the names that `binaries` have for its addresses.
fn read_with_names(path: &Path, binaries: &[PathBuf]) -> Result<Vec<u8>> {
    let mut named = Vec::new();
    gc_tracer::profile::resolve_names(File::open(path)?, binaries, &mut named)?;
    unpack(&named[..])
}

fn unpack(packed: impl Read) -> Result<Vec<u8>> {
    let (mut bytes, limit) = (Vec::new(), LARGEST_MIB << 20);
    let read = input::decompressed(packed)?.take(limit + 1).read_to_end(&mut bytes);
    let length = read.context("it is cut or damaged")? as u64;
    ensure!(length <= limit, "unpacked, it is over the limit of {LARGEST_MIB} MiB");
    Ok(bytes)
}

fn holders(stacks: &Stacks) -> Vec<Holder<'_>> {
    let names = stacks.names.iter().zip(0..);
    let mut all: Vec<_> =
        names.map(|(name, id)| Holder { id, name, flat: 0, cumulative: 0 }).collect();
    // The last stack that each function was counted in, so that a recursive one counts once.
    let mut counted_in = vec![usize::MAX; all.len()];
    for (place, (stack, &value)) in stacks.values.iter().enumerate() {
        stack.first().inspect(|&&innermost| all[innermost as usize].flat += value);
        for function in stack.iter().map(|&id| id as usize) {
            if std::mem::replace(&mut counted_in[function], place) != place {
                all[function].cumulative += value;
            }
        }
    }
    all.retain(|holder| holder.flat != 0 || holder.cumulative != 0);
    // What shrank comes after what grew, and before the functions that only call others.
    all.sort_by_key(|one| (one.flat == 0, Reverse((one.flat, one.cumulative)), one.name));
    all
}

impl Holders<'_> {
    fn headline(&self, sample: SampleType) -> String {
        let (total, what) = (sample.show(self.total), sample.words()[2]);
        match self.base_total {
            None => format!("{total} {what}."),
            Some(base) => {
                let direction = if self.total < base { "less" } else { "more" };
                let change = sample.show((self.total - base).abs());
                format!("{total} {what}, which is {change} {direction} than in the base.")
            }
        }
    }

    fn write(&self, out: &mut impl Write, stacks: &Stacks, options: &Options) -> io::Result<()> {
        let cells = |value: i128| {
            let sign = if self.base_total.is_some() && value > 0 { "+" } else { "" };
            let share = (self.total != 0).then(|| value as f64 / self.total as f64);
            let value = format!("{sign}{}", options.sample.show(value));
            format!("{value:>13}{:>8}", show::optional(share, show::share))
        };
        writeln!(out, "{}\n", self.headline(options.sample))?;
        writeln!(out, "{:>21}{:>21}  function", "itself (flat)", "with callees (cum)")?;
        // Every stack passes through dozens of a runtime's functions, which would fill the list.
        let (mut listed, left_out): (Vec<_>, Vec<_>) =
            self.functions.iter().partition(|one| one.flat != 0 || stacks.is_own(one.id));
        let more = listed.len().saturating_sub(options.top);
        listed.truncate(options.top);
        let callers = callers::of(stacks, listed.iter().map(|one| one.id));
        for &&Holder { id, name, flat, cumulative } in &listed {
            writeln!(out, "{}{}  {}", cells(flat), cells(cumulative), printable(name))?;
            for &(caller, value) in callers.get(&id).into_iter().flatten() {
                let caller = printable(&stacks.names[caller as usize]);
                writeln!(out, "{:44}  {} from {caller}", "", options.sample.show(value))?;
            }
        }
        if more > 0 {
            writeln!(out, "  (and {more} more, which --top or --json lists)")?;
        }
        if let count @ 1.. = left_out.len() {
            writeln!(
                out,
                "  (and {count} in libraries that only call others, which --json lists)"
            )?;
        }
        // Line tables do not say which function an inlined closure or `async fn` belongs to.
        if listed.iter().any(|one| one.flat != 0 && one.name.starts_with('{')) {
            writeln!(
                out,
                "\nA name in braces is an inlined closure or async fn, at the line that is shown. \
                 For its full name, build with debug = \"limited\"."
            )?;
        }
        Ok(())
    }
}
