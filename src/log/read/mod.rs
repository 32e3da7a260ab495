//! Reads our own lines back into records.

mod name_value;
mod names;
mod pairs;
mod roles;
mod short;

use super::keys::Key;
use crate::values::{Collection, Kind, TracerId};
pub use names::Names;
use std::time::Duration;
use std::{error, fmt};

/// Turns log lines of either form back into the [`Collection`]s that wrote them.
///
/// A name=value line gives the whole record, to the microsecond. A short line gives the kind, the
/// reasons, the sizes and the marking, and all pauses as one; it has no interval and no sequence.
///
/// A record holds its reasons and phase names as `&'static str`, so each distinct one is kept once
/// for the life of the process, whichever reader met it. That stops at 65,536 names or 16 MiB.
/// Further reasons then read as `"[too many names]"`, and a further phase name is an error.
///
/// ```
/// use gc_tracer::{Outcome, Tracer, log::LineReader};
///
/// let mut tracer = Tracer::new();
/// tracer.begin_pause();
/// let written = tracer.end_pause(Outcome::full().reason("heap full")).unwrap();
/// let line = format!("Jan 04 12:00:00 web[7]: {}", written.name_value_line());
///
/// let mut reader = LineReader::new();
/// assert_eq!(reader.read(&line)?.unwrap().collection.reason, "heap full");
/// assert!(reader.read("the program's own output")?.is_none());
/// # Ok::<(), gc_tracer::log::LineError>(())
/// ```
#[derive(Debug)]
pub struct LineReader {
    names: Names,
    key_order: pairs::KeyOrder,
    /// Each line is read into this, since a record is too large to be worth moving.
    collection: Box<Collection>,
}

/// What a line held.
#[derive(Debug)]
#[non_exhaustive]
pub struct Line<'a> {
    /// The process that wrote it. With the record's `tracer_id`, this tells heaps apart.
    pub process_id: u32,
    /// A random number that all the name=value lines of one tracer in one process share. It tells
    /// apart processes that have the same id. Short lines have none, nor those before version 0.3.
    #[doc(hidden)]
    pub run_id: Option<u64>,
    /// The record, which the next line overwrites.
    pub collection: &'a mut Collection,
}

impl LineReader {
    /// A reader for any number of logs.
    pub fn new() -> Self {
        Self {
            names: Names::default(),
            key_order: Default::default(),
            collection: Box::new(Collection::new(Kind::Young)),
        }
    }

    /// Reads one line, with or without its line break and whatever a logger put in front of it.
    /// It returns `None` for a line that is not one of ours.
    ///
    /// # Errors
    /// If it starts as one of ours, but is cut, damaged, or of a later format.
    pub fn read(&mut self, line: &str) -> Result<Option<Line<'_>>, LineError> {
        let mut starts = line.match_indices('[').map(|(place, _)| &line[place + 1..]);
        let Some((process_id, tracer_id, time, body)) = starts.find_map(split_prefix) else {
            return Ok(None);
        };
        if name_value::is_start_of(body) {
            name_value::read(body, &mut self.key_order, &mut self.names, &mut self.collection)?;
        } else if let Some((kind, rest)) = short::split_kind(body) {
            short::read(kind, time, rest, &mut self.names, &mut self.collection)
                .ok_or(LineError::Garbled)?;
        } else {
            return Ok(None);
        }
        self.collection.tracer_id = tracer_id;
        let run_id = self.collection.logged_run.flatten();
        Ok(Some(Line { process_id, run_id, collection: &mut self.collection }))
    }
}

impl Default for LineReader {
    fn default() -> Self {
        Self::new()
    }
}

/// Splits `4242:1]   131 ms: body`.
fn split_prefix(mut text: &str) -> Option<(u32, TracerId, Duration, &str)> {
    let process_id = take_count(&mut text)?.try_into().ok()?;
    text = text.strip_prefix(':')?;
    let tracer_id = TracerId(take_count(&mut text)?);
    text = text.strip_prefix(']')?.trim_ascii_start();
    let time = Duration::from_millis(take_count(&mut text)?);
    Some((process_id, tracer_id, time, text.strip_prefix(" ms:")?.trim_ascii()))
}

/// Takes a whole number off the front of `text`.
#[inline]
fn take_count(text: &mut &str) -> Option<u64> {
    let (mut count, mut length) = (0_u64, 0);
    for digit in text.bytes().take_while(u8::is_ascii_digit) {
        (count, length) = (count.wrapping_mul(10).wrapping_add((digit - b'0').into()), length + 1);
    }
    let digits;
    (digits, *text) = text.split_at(length);
    // Up to 19 digits cannot overflow.
    if (1..20).contains(&length) { Some(count) } else { digits.parse().ok() }
}

/// Why a line could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LineError {
    /// Its end is missing.
    Cut,
    /// It does not have the shape of its form.
    Garbled,
    /// It lacks this key.
    Missing(&'static str),
    /// This key's value is not valid.
    BadValue(&'static str),
    /// It names a new phase, and [`LineReader`] has no room for more names.
    TooManyNames,
    /// A later version wrote it, in a format that this one does not know.
    NewerFormat,
}

impl LineError {
    fn bad(key: Key) -> Self {
        Self::BadValue(key.name())
    }
}

impl fmt::Display for LineError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cut => f.write_str("part of it is missing"),
            Self::Garbled => f.write_str("it is cut or garbled"),
            Self::Missing(key) => write!(f, "it has no `{key}`"),
            Self::BadValue(key) => write!(f, "its `{key}` is not valid"),
            Self::TooManyNames => write!(
                f,
                "the log has over {} different names, or over {} MiB of them",
                names::MOST_NAMES,
                names::MOST_BYTES >> 20
            ),
            Self::NewerFormat => f.write_str("its format needs a newer gc-tracer"),
        }
    }
}

impl error::Error for LineError {}
