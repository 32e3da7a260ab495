//! Puts the files of one log in the order in which they were written.
//!
//! Names are no guide: `gc.log.1` is older than `gc.log`, and `gc-10.log` sorts before `gc-2.log`.
//! So a first, quick pass surveys each file. If all have dates, those decide. Otherwise, a file
//! comes before another if it holds an earlier part of some heap's life.

use super::{interrupt, lines, name_of, open_bytes, read_chunks};
use crate::formats::{Stretch, Survey};
use crate::text::warn;
use anyhow::Result;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::thread;

pub(crate) struct Plan<'a> {
    pub paths: Vec<&'a Path>,
    /// Whether two files cover the same time of one heap, so that one may repeat the other's lines.
    pub has_overlap: bool,
}

/// A pipe can be read only once, so it keeps its place, and the files fill the other places.
pub(crate) fn plan(given: &[PathBuf]) -> Result<Plan<'_>> {
    let mut paths: Vec<_> = given.iter().map(PathBuf::as_path).collect();
    let is_file = |path: &Path| path != super::STANDARD_INPUT && path.is_file();
    let places: Vec<_> = (0..paths.len()).filter(|&place| is_file(paths[place])).collect();
    if places.len() < 2 {
        return Ok(Plan { paths, has_overlap: false });
    }
    let mut files = survey_all(&places.iter().map(|&place| paths[place]).collect::<Vec<_>>())?;
    let is_dated = files.iter().all(|(_, file)| file.date.is_some() || file.stretches.is_empty());
    // This order settles whatever the heaps' times leave open.
    files.sort_by_cached_key(|(path, file)| {
        let modified = path.metadata().and_then(|metadata| metadata.modified()).ok();
        (file.date.filter(|_| is_dated), modified, *path)
    });

    let mut by_source = BTreeMap::<&str, Vec<(Stretch, usize)>>::new();
    for (index, (_, file)) in files.iter().enumerate() {
        for (source, stretch) in &file.stretches {
            by_source.entry(source).or_default().push((*stretch, index));
        }
    }
    let (mut successors, mut has_overlap) = (vec![Vec::new(); files.len()], false);
    for (source, parts) in by_source.iter_mut().filter(|(_, parts)| parts.len() > 1) {
        parts.sort_by_key(|&(stretch, index)| (stretch.first, Reverse(stretch.last), index));
        has_overlap |= parts.windows(2).any(|pair| pair[1].0.first <= pair[0].0.last);
        match parts.iter().find(|(stretch, _)| stretch.starts_over) {
            None => parts.windows(2).for_each(|pair| successors[pair[0].1].push(pair[1].1)),
            Some(_) if is_dated => {}
            Some(&(_, index)) => warn(format_args!(
                "{}: the time of heap {source} starts over and the log has no dates, so its files \
                 are read in the order in which they were last modified",
                name_of(files[index].0)
            )),
        }
    }
    for (&place, index) in places.iter().zip(sorted(&successors)) {
        paths[place] = files[index].0;
    }
    Ok(Plan { paths, has_overlap })
}

/// The surveys do not depend on each other, so every core takes a share of the files.
fn survey_all<'a>(paths: &[&'a Path]) -> Result<Vec<(&'a Path, Survey)>> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let threads: Vec<_> = (paths.chunks(paths.len().div_ceil(cores)))
            .map(|share| scope.spawn(|| share.iter().copied().map(survey).collect::<Vec<_>>()))
            .collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("a survey panicked")).collect()
    })
}

fn survey(path: &Path) -> Result<(&Path, Survey)> {
    let mut survey = Survey::new();
    // If the file cannot be read to its end, the second pass will say so.
    let _ = read_chunks(open_bytes(path)?.0, |chunk| {
        lines(chunk).for_each(|line| survey.add(line));
        !interrupt::has_come()
    });
    Ok((path, survey))
}

/// Orders the files so that each comes before its `successors`, and otherwise by their index. If
/// the demands contradict each other, the lowest index that is left comes next.
fn sorted(successors: &[Vec<usize>]) -> Vec<usize> {
    let mut awaited = vec![0_usize; successors.len()];
    successors.iter().flatten().for_each(|&later| awaited[later] += 1);
    // The first part says whether the file still waits for another, so the ready ones sort first.
    let mut left: BTreeSet<_> = awaited.iter().map(|&count| count > 0).zip(0..).collect();
    let mut order = Vec::new();
    while let Some((_, index)) = left.pop_first() {
        order.push(index);
        for &later in &successors[index] {
            awaited[later] -= 1;
            if awaited[later] == 0 && left.remove(&(true, later)) {
                left.insert((false, later));
            }
        }
    }
    order
}
