//! A file or standard input as numbered lines, with a progress bar.

use crate::output::printable;
use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fmt::Arguments;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

pub(crate) const STANDARD_INPUT: &str = "-";
const LONGEST_LINE_MIB: usize = 16;
/// A shorter file is read before a bar could be seen.
const LONG_FILE_BYTES: u64 = 32 << 20;

pub(crate) struct Input {
    reader: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    lines_read: u64,
    warnings: Warnings,
}

pub(crate) struct Line<'a> {
    pub number: u64,
    /// With its line break, if it has one. The program's own output need not be UTF-8.
    pub bytes: &'a [u8],
}

impl Input {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let (name, bytes, length): (_, Box<dyn Read>, _) = if path == Path::new(STANDARD_INPUT) {
            ("standard input".to_owned(), Box::new(io::stdin()), 0)
        } else {
            let name = path.display().to_string();
            let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
            let length = file.metadata().map_or(0, |metadata| metadata.len());
            (name, Box::new(file), length)
        };
        let bar = if length >= LONG_FILE_BYTES {
            ProgressBar::new(length)
        } else {
            ProgressBar::hidden()
        };
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        let text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bar.wrap_read(bytes));
        Ok(Self {
            reader: BufReader::with_capacity(1 << 16, Box::new(text)),
            line: Vec::new(),
            lines_read: 0,
            warnings: Warnings { name, bar },
        })
    }

    pub(crate) fn warnings(&self) -> Warnings {
        self.warnings.clone()
    }

    pub(crate) fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        let (name, limit) = (&self.warnings.name, LONGEST_LINE_MIB << 20);
        self.line.clear();
        self.lines_read += 1;
        let read = self.reader.by_ref().take(limit as u64 + 1).read_until(b'\n', &mut self.line);
        let length = read.with_context(|| format!("cannot read {name}"))?;
        ensure!(
            length <= limit,
            "{name}: line {} is longer than the limit of {LONGEST_LINE_MIB} MiB. If this is a log, \
             keep only its GC lines, as `grep -a ' ms: '` does",
            self.lines_read
        );
        Ok((length > 0).then_some(Line { number: self.lines_read, bytes: &self.line }))
    }
}

/// Prints warnings about one input, above its progress bar.
#[derive(Clone)]
pub(crate) struct Warnings {
    name: String,
    bar: ProgressBar,
}

impl Warnings {
    pub(crate) fn at_line(&self, number: u64, message: Arguments<'_>) {
        self.bar.suspend(|| warn(format_args!("{}: line {number}: {message}", self.name)));
    }
}

pub(crate) fn warn(message: Arguments<'_>) {
    let line = format!("warning: {}\n", printable(&message.to_string()));
    // The report is still worth having if standard error is closed.
    let _ = io::stderr().write_all(line.as_bytes());
}
