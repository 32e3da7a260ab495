//! Reads all the files of one log into its heaps, and warns of whatever it could not use.

use crate::formats::{Event, HeapLabel, LogReader, Parsed};
use crate::heaps::{Heaps, Log, NoRows, RowSink};
use crate::input::{self, Input, interrupt, order, profiles::is_pprof};
use crate::period::Period;
use crate::statistics::Needs;
use crate::summary::Summary;
use crate::text::warn;
use anyhow::{Result, bail};
use std::path::PathBuf;

pub(crate) const FORMS_THAT_WE_READ: &str = "gc-tracer reads what Node prints with --trace-gc or \
    --trace-gc-nvp, from version 6 on, and its own lines: print each `Collection` or its \
    `name_value_line()`. A file may be compressed by gzip, bzip2, xz or zstd";

/// What one file's GC lines turned out to be.
#[derive(Default)]
struct Counts {
    read: u64,
    left_out: u64,
}

/// Reads a log for which no rows are wanted.
pub(crate) fn summarize(paths: &[PathBuf], needs: Needs, period: Period) -> Result<Summary> {
    read(paths, Heaps::new(needs, period), &mut NoRows).map(Summary::new)
}

pub(crate) fn read(paths: &[PathBuf], mut heaps: Heaps, rows: &mut impl RowSink) -> Result<Log> {
    let plan = order::plan(paths)?;
    let (mut reader, mut lines_left_out) = (LogReader::new(plan.has_overlap), 0);
    let mut without_lines = Vec::new();
    let paths_left = plan.paths.iter().take_while(|_| !interrupt::has_come());
    for (path, input) in paths_left.zip(input::open_each(&plan.paths)?) {
        let counts = read_file(input?, &mut reader, &mut heaps, rows)?;
        lines_left_out += counts.left_out;
        if counts.read + counts.left_out == 0 {
            without_lines.push(input::name_of(path));
        }
    }
    reader.finish(&mut |parsed: Parsed<Event<'_>>, labels: &[HeapLabel]| match parsed {
        Ok(event) => heaps.add(event, labels, rows),
        Err(_) => Ok(()),
    })?;
    if lines_left_out > 0 {
        warn(format_args!("cut or damaged GC lines left out: {lines_left_out}"));
    }
    if heaps.is_empty() {
        if let Some(path) = paths.iter().find(|path| is_pprof(path)) {
            return Err(input::not_a_log(path));
        }
        let names: Vec<_> = paths.iter().map(|path| input::name_of(path)).collect();
        let whole = if lines_left_out > 0 { "whole " } else { "" };
        bail!("found no {whole}GC lines in {}. {FORMS_THAT_WE_READ}", names.join(", "));
    }
    if !without_lines.is_empty() {
        warn(format_args!("no GC lines in {}. {FORMS_THAT_WE_READ}", without_lines.join(", ")));
    }
    if interrupt::has_come() {
        warn(format_args!("interrupted: this is the report of what had been read"));
    }
    Ok(Log { heaps: heaps.finish(rows)?, lines_left_out })
}

fn read_file(
    mut input: Input,
    reader: &mut LogReader,
    heaps: &mut Heaps,
    rows: &mut impl RowSink,
) -> Result<Counts> {
    let mut counts = Counts::default();
    input.read(|input, line| {
        let Some((number, bytes)) = line else { return rows.flush() };
        reader.read(bytes, &mut |parsed: Parsed<Event<'_>>, labels: &[HeapLabel]| match parsed {
            Ok(event) => {
                counts.read += 1;
                heaps.add(event, labels, rows)
            }
            Err(damage) => {
                counts.left_out += 1;
                input.warn(format_args!("line {number}: left out a GC line: {damage}"));
                Ok(())
            }
        })
    })?;
    let file = reader.end_file();
    if let Some(error) = &input.damage {
        input.warn(format_args!("cannot be decompressed to its end, so lines are lost: {error}"));
    }
    if file.repeated_lines > 0 {
        input.warn(format_args!("lines skipped that another file has: {}", file.repeated_lines));
    }
    if file.backward_steps >= 2 && 4 * file.backward_steps > counts.read {
        input.warn(format_args!(
            "its time goes back on {} of {} lines, so its heaps are split into runs. If it is \
             newest first, reverse it with `tac`. If several processes have one name in it, give \
             each a report of its own",
            file.backward_steps, counts.read
        ));
    }
    counts.read += file.repeated_lines + file.crash_lines;
    Ok(counts)
}
