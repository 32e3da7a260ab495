//! Chooses what to read: a file, standard input, or the right files of a folder or a process.

use super::heap::{Heap, file_name};
use super::live::Candidate;
use super::options::{Options, SampleType, Selection};
use super::process::Process;
use super::saved;
use crate::input::{STANDARD_INPUT, name_of, profiles::unpack};
use crate::output::warn;
use anyhow::{Context, Result, bail, ensure};
use gc_tracer::profile::live::{LiveFile, SUFFIX};
use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// What a path or a process has to show.
enum Found {
    /// In a folder, it comes with the oldest profile of the same heap, if that is another one.
    Saved(Box<Heap>, Option<PathBuf>),
    /// At least one live file.
    Live(Vec<Candidate>, Option<Process>),
}

/// The heap that the options ask for, with its names and its base.
pub(super) fn read(options: &Options) -> Result<Heap> {
    let prepared = |found: Found, selection| -> Result<Heap> {
        let mut heap = found.into_heap(selection, options.sample)?;
        heap.prepare(&options.binary, options.sample).map(|()| heap)
    };
    let found = match (options.pid, &options.profile) {
        (Some(id), _) => of_process(id)?,
        (None, path) => at_path(path.as_deref().context("name a profile, or give --pid")?)?,
    };
    let oldest = if let Found::Saved(_, oldest) = &found { oldest.clone() } else { None };
    let mut heap = prepared(found, options.selection)?;
    if let Some(base) = options.base.as_ref().or(oldest.as_ref()) {
        heap.subtract(prepared(at_path(base)?, Selection::default())?, options.base.is_some());
    }
    Ok(heap)
}

impl Found {
    fn into_heap(self, selection: Selection, sample_type: SampleType) -> Result<Heap> {
        match self {
            Self::Saved(heap, _) if selection.is_made() => {
                bail!("--peak and --from need a live file, and {} is a saved profile", heap.name)
            }
            Self::Saved(heap, _) => Ok(*heap),
            Self::Live(mut all, process) => {
                all.sort_by_cached_key(|one| {
                    Reverse([selection.peak, true].map(|at_peak| one.bytes(at_peak) as u64))
                });
                // The list is cut short, and a killed process is the one that people look for.
                all[1..].sort_by_key(|one| !one.was_killed());
                let others = all.split_off(1).iter().map(Candidate::describe).collect();
                Ok(Heap { others, ..all.remove(0).into_heap(process, selection, sample_type)? })
            }
        }
    }
}

fn of_process(id: u32) -> Result<Found> {
    let process = Process::new(id)?;
    let files = process.live_files();
    let advice = "start it with GC_TRACER_LIVE=FOLDER, or under `gc-tracer run`";
    ensure!(!files.is_empty(), "process {id} keeps no live file: {advice}");
    Ok(Found::Live(read_live_files(&files)?, Some(process)))
}

fn at_path(path: &Path) -> Result<Found> {
    if path == STANDARD_INPUT || !path.is_dir() {
        return read_file(path);
    }
    let has_suffix = |path: &PathBuf| path.to_string_lossy().ends_with(SUFFIX);
    let (live, others): (Vec<_>, _) =
        files_in(path)?.into_iter().partition(|path| has_suffix(path) || is_live_file(path));
    if !live.is_empty() {
        return Ok(Found::Live(read_live_files(&live)?, None));
    }
    let mut saves: Vec<_> = others.into_iter().filter_map(Save::of).collect();
    ensure!(!saves.is_empty(), "the folder {} has no heap profile", path.display());
    saves.sort_by_key(|save| Reverse(save.unix_nanos));
    let newest = saves.remove(0);
    let oldest = saves.extract_if(.., |save| save.series == newest.series).last();
    let mut found = read_file(&newest.path)?;
    if let Found::Saved(heap, base) = &mut found {
        *base = oldest.map(|save| save.path);
        heap.notes.push(format!("It is the newest in its folder: {}.", heap.name));
        while let Some(other) = (!saves.is_empty()).then(|| saves.remove(0)) {
            saves.retain(|save| save.series != other.series);
            heap.others.push(name_of(&other.path));
        }
    }
    Ok(found)
}

/// One that cannot be read is an error only if none can.
pub(super) fn read_live_files(paths: &[PathBuf]) -> Result<Vec<Candidate>> {
    let (mut all, mut errors) = (Vec::new(), Vec::new());
    for path in paths {
        let (name, path) = (name_of(path), path.clone());
        match File::open(&path).and_then(|file| LiveFile::read(&file)) {
            Ok(file) => all.push(Candidate { name, path: Some(path), file, had_signal: false }),
            Err(error) => {
                errors.push(anyhow::Error::new(error).context(format!("cannot read {name}")))
            }
        }
    }
    let fatal = errors.pop_if(|_| all.is_empty());
    errors.iter().for_each(|error| warn(format_args!("{error:#}")));
    fatal.map_or(Ok(all), Err)
}

fn read_file(path: &Path) -> Result<Found> {
    let (name, is_piped) = (name_of(path), path == STANDARD_INPUT);
    if !is_piped && is_live_file(path) {
        return Ok(Found::Live(read_live_files(&[path.into()])?, None));
    }
    let read = || -> Result<_> {
        let bytes = if is_piped { unpack(io::stdin()) } else { unpack(File::open(path)?) }?;
        Ok(match LiveFile::starts(&bytes) {
            true => {
                let file = LiveFile::from_bytes(&bytes)?;
                Found::Live(
                    vec![Candidate { name: name.clone(), path: None, file, had_signal: false }],
                    None,
                )
            }
            false => Found::Saved(Box::new(saved::read(name.clone(), &bytes)?), None),
        })
    };
    read().with_context(|| format!("cannot read {name}"))
}

fn is_live_file(path: &Path) -> bool {
    let mut start = [0; 16];
    let mut read = || File::open(path)?.read_exact(&mut start);
    path.is_file() && read().is_ok() && LiveFile::starts(&start)
}

/// In reverse order of their names. Hidden files, such as a save that is being written, are left out.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", name_of(folder)))?;
    let shown =
        entries.flatten().filter(|one| !one.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> = shown.map(|one| one.path()).filter(|path| path.is_file()).collect();
    files.sort_by(|a, b| b.cmp(a));
    Ok(files)
}

/// A pprof file in a folder.
struct Save {
    path: PathBuf,
    unix_nanos: u128,
    /// What the saves of one heap have in common.
    series: String,
}

impl Save {
    fn of(path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy();
        let profile = match read_file(&path) {
            Ok(Found::Saved(heap, _)) => heap.profile,
            Ok(Found::Live(..)) => return None,
            Err(error) => {
                if name.split('.').skip(1).any(|part| ["pb", "pprof"].contains(&part)) {
                    warn(format_args!("{error:#}"));
                }
                return None;
            }
        };
        let series = match name.split('-').collect::<Vec<_>>()[..] {
            // The monitor's names tell processes apart.
            ["heap", _time, pid, profiler, _reason] => format!("{pid}-{profiler}"),
            _ => {
                let program = profile.modules.first().and_then(|one| file_name(&one.path));
                let tracer = profile.header.comments.iter().find(|one| one.starts_with("tracer "));
                program.or(tracer.map(String::as_str)).unwrap_or_default().to_owned()
            }
        };
        let modified = path.metadata().ok()?.modified().ok()?;
        let unix_nanos = match profile.header.time_nanos {
            0 => modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos(),
            nanos => nanos.into(),
        };
        Some(Self { path, unix_nanos, series })
    }
}
