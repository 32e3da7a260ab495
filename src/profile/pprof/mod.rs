//! The pprof format. This file writes it, in little memory.
//!
//! Protocol buffers that follow each other read as one, with their lists joined. So a profile goes
//! out in batches, and only the tables that give each string and function its number stay.

pub(super) mod messages;
pub(super) mod read;
pub(super) mod whole;

use super::names::libraries::DROP_FRAMES;
use super::native::Module;
use super::sampling::Weight;
use super::sites::{Row, Snapshot};
use crate::lockfree::sync::Relaxed;
use flate2::{Compression, write::GzEncoder};
use foldhash::fast::FixedState;
use messages::{Function, Line, Location, Mapping, Profile, ValueType};
use prost::{Message, length_delimiter_len};
use std::io::{self, Write};

/// The name of the frame that stands for all folded stacks.
pub(super) const FOLDED: &str = "[too many stacks]";
/// The name and the unit of each of a sample's values.
pub const SAMPLE_TYPES: [(&str, &str); 4] = [
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
];
/// Follows the number in the comment that gives the process's resident memory.
pub const RESIDENT: &str = " bytes were resident in the process";
/// A batch goes out once its samples take this much.
const BATCH_BYTES: usize = 32 << 10;

/// A fixed seed, because foldhash makes a random one under a lock that a `fork` could strand.
pub(super) type Map<K, V> = std::collections::HashMap<K, V, FixedState>;

/// A place in a program's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    #[doc(hidden)]
    pub function: Box<str>,
    /// The function's whole name, or empty if it has no other.
    #[doc(hidden)]
    pub system_name: Box<str>,
    #[doc(hidden)]
    pub file: Box<str>,
    #[doc(hidden)]
    pub line: u32,
}

impl Frame {
    /// A frame in `function`. Any text will do, and the first 1024 characters of each are kept.
    /// Pass `""` and 0 for a file and line that are unknown.
    pub fn new(function: &str, file: &str, line: u32) -> Self {
        let bounded = |text: &str| match text.len() {
            ..=1024 => text.into(),
            _ => text.chars().take(1024).collect(),
        };
        Self { function: bounded(function), system_name: Box::default(), file: bounded(file), line }
    }
}

/// What a profile says about itself.
#[derive(Debug, Default)]
pub struct Header {
    /// The sampling interval, in bytes.
    pub period: u64,
    /// When it was taken, since 1970. It has no duration, which Parca would take for a delta.
    pub time_nanos: u64,
    /// What it lacks, and what else is known of its process.
    pub comments: Vec<String>,
}

impl Header {
    pub(super) fn of(snapshot: &Snapshot<'_>) -> Self {
        let samples = snapshot.samples;
        let (truncated, lost) = (samples.truncated.load(Relaxed), samples.lost.load(Relaxed));
        let counts = [snapshot.folded.bytes as u64, truncated, lost];
        let mut header = Self::with_counts(samples.switch.period(), counts);
        header.comments.extend(
            crate::host::resident::resident_bytes().map(|bytes| format!("{bytes}{RESIDENT}")),
        );
        header
    }

    /// One that is dated now, and says what the profile lacks.
    pub(super) fn with_counts(period: u64, [folded_bytes, truncated, lost]: [u64; 3]) -> Self {
        let remarks = [
            (folded_bytes, "allocated bytes, all freed, are in [too many stacks]"),
            (truncated, "samples have a [truncated] stack"),
            (lost, "samples are missing: there was no room for them"),
        ];
        let remarks = remarks.into_iter().filter(|&(count, _)| count > 0);
        let comments = remarks.map(|(count, remark)| format!("{count} {remark}")).collect();
        Self { period, time_nanos: super::table::now_nanos(), comments }
    }
}

/// Rounds the rows of a profile. It carries each remainder into the next row, so that the totals
/// stay right where there are many small rows.
#[derive(Default)]
pub(super) struct Rounding([f64; 4]);

impl Rounding {
    /// pprof's four values, in its order.
    pub(super) fn values(&mut self, row: &Row) -> [i64; 4] {
        self.round(row.allocated - row.in_use, row.in_use)
    }

    pub(super) fn values_of_freed(&mut self, freed: Weight) -> [i64; 4] {
        self.round(freed, Weight::default())
    }

    fn round(&mut self, freed: Weight, in_use: Weight) -> [i64; 4] {
        let exact = [freed.objects, freed.bytes, in_use.objects, in_use.bytes];
        let [freed_objects, freed_bytes, objects, bytes] = std::array::from_fn(|index| {
            let wanted = exact[index] + self.0[index];
            let rounded = if exact[index] > 0.0 { (wanted + 0.5) as i64 } else { 0 };
            self.0[index] = (wanted - rounded as f64).clamp(-0.5, 0.5);
            rounded
        });
        [freed_objects.saturating_add(objects), freed_bytes.saturating_add(bytes), objects, bytes]
    }
}

pub(super) struct ProfileWriter<W: Write> {
    out: GzEncoder<W>,
    /// What has not gone out yet, apart from samples.
    pub batch: Profile,
    /// The batch's samples, as field 2 of a profile.
    encoded: Vec<u8>,
    /// The numbers of the sample that is being added.
    sample: Vec<u8>,
    strings: Map<Box<str>, u64>,
    /// From a name, a system name and a file, as strings, to the function's id.
    functions: Map<[u64; 3], u64>,
    locations: u64,
}

impl<W: Write> ProfileWriter<W> {
    pub(super) fn new(header: &Header, out: W) -> Self {
        let mut writer = Self {
            out: GzEncoder::new(out, Compression::fast()),
            batch: Profile::default(),
            encoded: Vec::new(),
            sample: Vec::new(),
            strings: Map::default(),
            functions: Map::default(),
            locations: 0,
        };
        writer.string("");
        let mut value_type =
            |name, unit| ValueType { name: writer.string(name), unit: writer.string(unit) };
        let sample_types = SAMPLE_TYPES.map(|(name, unit)| value_type(name, unit)).into();
        let period_type = Some(value_type("space", "bytes"));
        let comments = header.comments.iter().map(|text| writer.string(text)).collect();
        let Header { period, time_nanos, .. } = *header;
        writer.batch =
            Profile { sample_types, period_type, period, time_nanos, comments, ..writer.batch };
        writer
    }

    /// Adds a location, with its frames from the innermost inlined one out, and returns its id.
    /// A mapping or address that it lacks is 0.
    pub(super) fn location(&mut self, mapping: u64, address: u64, frames: &[Frame]) -> u64 {
        let line = |frame: &Frame| Line { function: self.function(frame), line: frame.line };
        let lines = frames.iter().map(line).collect();
        self.locations += 1;
        self.batch.locations.push(Location { id: self.locations, mapping, address, lines });
        self.locations
    }

    /// Adds a location to the next sample's stack, from the innermost out.
    #[inline]
    pub(super) fn push_location(&mut self, id: u64) {
        push_varint(&mut self.sample, id);
    }

    /// Ends the sample whose locations were pushed. Samples are nearly all of a profile, and
    /// prost's general encoding of them would take longer than all the rest.
    pub(super) fn end_sample(&mut self, values: impl IntoIterator<Item = i64>) -> io::Result<()> {
        let stack_bytes = self.sample.len();
        values.into_iter().for_each(|value| push_varint(&mut self.sample, value.cast_unsigned()));
        let (stack, values) = self.sample.split_at(stack_bytes);
        let field_bytes = |field: &[u8]| 1 + length_delimiter_len(field.len()) + field.len();
        push_field_header(&mut self.encoded, 2, field_bytes(stack) + field_bytes(values));
        for (number, field) in [(1, stack), (2, values)] {
            push_field_header(&mut self.encoded, number, field.len());
            self.encoded.extend_from_slice(field);
        }
        self.sample.clear();
        if self.encoded.len() < BATCH_BYTES { Ok(()) } else { self.write_batch() }
    }

    /// Adds the row for the folded stacks, if there are any.
    pub(super) fn folded(&mut self, values: [i64; 4]) -> io::Result<()> {
        if values == [0; 4] {
            return Ok(());
        }
        let location = self.location(0, 0, &[Frame::new(FOLDED, "", 0)]);
        self.push_location(location);
        self.end_sample(values)
    }

    /// Adds all the modules, each with whether it has a call without a name. Their ids count from 1.
    pub(super) fn mappings<'a>(&mut self, modules: impl Iterator<Item = (&'a Module, bool)>) {
        for (id, (module, lacks_names)) in (1..).zip(modules) {
            let mapping = Mapping {
                id,
                start: module.code.start,
                limit: module.code.end,
                file_offset: module.file_offset,
                file: self.string(&module.path),
                build_id: self.string(&module.build_id),
                // Where names are missing, as in a stripped program, pprof looks for them itself.
                has_functions: !lacks_names,
            };
            self.batch.mappings.push(mapping);
            if lacks_names {
                self.batch.drop_frames = self.string(DROP_FRAMES);
            }
        }
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.write_batch()?;
        self.out.finish()?.flush()
    }

    pub(super) fn string(&mut self, text: &str) -> u64 {
        self.strings.get(text).copied().unwrap_or_else(|| {
            let index = self.strings.len() as u64;
            self.batch.strings.push(text.into());
            self.strings.insert(text.into(), index);
            index
        })
    }

    fn function(&mut self, frame: &Frame) -> u64 {
        let texts = [&frame.function, &frame.system_name, &frame.file];
        let key @ [name, system_name, file] = texts.map(|text| self.string(text));
        let id = self.functions.len() as u64 + 1;
        *self.functions.entry(key).or_insert_with(|| {
            self.batch.functions.push(Function { id, name, system_name, file });
            id
        })
    }

    fn write_batch(&mut self) -> io::Result<()> {
        self.batch.encode(&mut self.encoded)?;
        self.out.write_all(&self.encoded)?;
        self.batch.clear();
        self.encoded.clear();
        Ok(())
    }
}

#[inline]
fn push_varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// Starts a field that has a length, such as a message or a packed list.
fn push_field_header(bytes: &mut Vec<u8>, number: u8, length: usize) {
    const HAS_LENGTH: u8 = 2;
    bytes.push(number << 3 | HAS_LENGTH);
    push_varint(bytes, length as u64);
}
