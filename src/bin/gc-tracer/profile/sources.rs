//! Chooses what to read: a file, standard input, or the right files of a folder.

use super::heap::{Heap, file_name};
use super::{Options, saved};
use crate::input::{STANDARD_INPUT, name_of};
use crate::output::warn;
use anyhow::{Context, Result, ensure};
use std::cmp::Reverse;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The heap that the options ask for, with its names and its base.
pub(super) fn read(options: &Options) -> Result<Heap> {
    let prepared = |mut heap: Heap| heap.prepare(&options.binary, options.sample).map(|()| heap);
    let (heap, oldest) = read_path(&options.profile)?;
    let mut heap = prepared(heap)?;
    if let Some(base) = &options.base {
        heap.subtract(prepared(read_path(base)?.0)?, true);
    } else if let Some(oldest) = oldest {
        heap.subtract(prepared(read_file(&oldest)?)?, false);
    }
    Ok(heap)
}

/// For a folder, it also returns the oldest profile of the same heap, if that is another one.
fn read_path(path: &Path) -> Result<(Heap, Option<PathBuf>)> {
    if path == Path::new(STANDARD_INPUT) {
        return Ok((saved::read(name_of(path), io::stdin())?, None));
    }
    if !path.is_dir() {
        return Ok((read_file(path)?, None));
    }
    let mut saves: Vec<_> = files_in(path)?.into_iter().filter_map(Save::of).collect();
    ensure!(!saves.is_empty(), "the folder {} has no heap profile", path.display());
    saves.sort_by_key(|save| Reverse(save.unix_nanos));
    let newest = saves.remove(0);
    let oldest = saves.extract_if(.., |save| save.series == newest.series).last();
    let mut heap = read_file(&newest.path)?;
    heap.notes.push(format!("It is the newest in its folder: {}.", heap.name));
    while let Some(other) = (!saves.is_empty()).then(|| saves.remove(0)) {
        saves.retain(|save| save.series != other.series);
        heap.others.push(name_of(&other.path));
    }
    Ok((heap, oldest.map(|save| save.path)))
}

fn read_file(path: &Path) -> Result<Heap> {
    let file = File::open(path).with_context(|| format!("cannot read {}", name_of(path)))?;
    saved::read(name_of(path), file)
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
            Ok(heap) => heap.profile,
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
