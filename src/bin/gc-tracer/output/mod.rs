//! What the command writes. Text from a log or a profile stays text in every form.

pub(crate) mod csv;
pub(crate) mod html;
pub(crate) mod page_file;
mod plots;
pub(crate) mod table;
pub(crate) mod tables;
pub(crate) mod terminal;
pub(crate) mod verdict;

pub(crate) use crate::text::{printable, warn};

use anyhow::{Context, Result};
use std::io::{self, BufWriter, StdoutLock, Write};

pub(crate) type StandardOutput = BufWriter<StdoutLock<'static>>;

pub(crate) fn standard_output() -> StandardOutput {
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

/// Takes the result of a write to standard output, and returns whether anyone is still reading.
/// A closed pipe, as after `| head`, is no error.
fn is_still_read(written: io::Result<()>) -> Result<bool> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context("cannot write to standard output"),
    }
}

pub(crate) fn print(write: impl FnOnce(&mut StandardOutput) -> io::Result<()>) -> Result<()> {
    let mut out = standard_output();
    is_still_read(write(&mut out).and_then(|()| out.flush())).map(drop)
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}
