//! What the command writes. Text from a log or a profile stays text in every form.

pub(crate) mod csv;
pub(crate) mod html;
pub(crate) mod page_file;
mod plots;
pub(crate) mod table;
pub(crate) mod tables;
pub(crate) mod terminal;
mod verdict;

use anyhow::{Context, Result};
use std::borrow::Cow;
use std::fmt::Arguments;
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

pub(crate) fn warn(message: Arguments<'_>) {
    let line = format!("warning: {}\n", printable(&message.to_string()));
    // The report is still worth having if standard error is closed.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Escapes whatever could break a line, steer a terminal, or reorder text.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    let is_plain = |character: char| {
        !character.is_control()
            && !matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if text.chars().all(is_plain) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        match is_plain(character) {
            true => escaped.push(character),
            false => escaped.extend(character.escape_debug()),
        }
    }
    escaped.into()
}
