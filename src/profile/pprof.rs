//! The pprof format: the part of `profile.proto` that a heap profile uses.

use flate2::{Compression, write::GzEncoder};
use prost::Message;
use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;
use std::time::SystemTime;

/// Strings are indices into `strings`. Ids count from 1.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64, tag = "12")]
    period: u64,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    start: u64,
    #[prost(uint64, tag = "3")]
    limit: u64,
    #[prost(uint64, tag = "4")]
    file_offset: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    #[prost(uint64, tag = "6")]
    build_id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// A place in a program's source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub(super) function: Box<str>,
    pub(super) file: Box<str>,
    line: u32,
}

impl Frame {
    /// A frame in `function`. Any text will do, and the first 1024 characters of each are kept.
    /// Pass `""` and 0 for a file and line that are unknown.
    pub fn new(function: &str, file: &str, line: u32) -> Self {
        let bounded = |text: &str| text.chars().take(1024).collect();
        Self { function: bounded(function), file: bounded(file), line }
    }
}

#[derive(Default)]
pub(super) struct ProfileBuilder {
    profile: Profile,
    strings: HashMap<String, u64>,
    functions: HashMap<(u64, u64), u64>,
    locations: HashMap<(u64, Vec<(u64, u32)>), u64>,
}

impl ProfileBuilder {
    pub(super) fn new(period: u64, since: SystemTime) -> Self {
        let mut builder = Self::default();
        builder.string("");
        let mut value_type =
            |name, unit| ValueType { name: builder.string(name), unit: builder.string(unit) };
        let sample_types = vec![
            value_type("alloc_objects", "count"),
            value_type("alloc_space", "bytes"),
            value_type("inuse_objects", "count"),
            value_type("inuse_space", "bytes"),
        ];
        let period_type = Some(value_type("space", "bytes"));
        let nanos =
            |time: Result<std::time::Duration, _>| time.map_or(0, |time| time.as_nanos() as u64);
        let time_nanos = nanos(since.duration_since(SystemTime::UNIX_EPOCH));
        let duration_nanos = nanos(since.elapsed());
        builder.profile = Profile {
            sample_types,
            period_type,
            period,
            time_nanos,
            duration_nanos,
            ..builder.profile
        };
        builder
    }

    pub(super) fn comment(&mut self, text: &str) {
        let comment = self.string(text);
        self.profile.comments.push(comment);
    }

    /// The main program must come first.
    pub(super) fn mapping(
        &mut self,
        memory: Range<u64>,
        file_offset: u64,
        file: &str,
        build_id: &str,
    ) {
        let (id, file, build_id) =
            (self.profile.mappings.len() as u64 + 1, self.string(file), self.string(build_id));
        let Range { start, end: limit } = memory;
        self.profile.mappings.push(Mapping {
            id,
            start,
            limit,
            file_offset,
            file,
            build_id,
            has_functions: true,
        });
    }

    /// The id of an address, or of 0 for none, with its frames from the innermost inlined one out.
    pub(super) fn location(&mut self, address: u64, frames: &[Frame]) -> u64 {
        let lines = frames.iter().map(|frame| (self.function(frame), frame.line)).collect();
        let Profile { locations, mappings, .. } = &mut self.profile;
        *self.locations.entry((address, lines)).or_insert_with_key(|(_, lines)| {
            let mapping = mappings
                .iter_mut()
                .find(|mapping| (mapping.start..mapping.limit).contains(&address));
            // Where names are missing, as in a stripped program, pprof may look for them itself.
            let mapping = mapping.map_or(0, |mapping| {
                mapping.has_functions &= !lines.is_empty();
                mapping.id
            });
            let id = locations.len() as u64 + 1;
            let lines = lines.iter().map(|&(function, line)| Line { function, line }).collect();
            locations.push(Location { id, mapping, address, lines });
            id
        })
    }

    /// Takes locations from the innermost out, or `None` for the stacks that found no room.
    pub(super) fn sample(&mut self, locations: Option<Vec<u64>>, values: [i64; 4]) {
        let other = || vec![self.location(0, &[Frame::new("[too many stacks]", "", 0)])];
        let locations = locations.unwrap_or_else(other);
        self.profile.samples.push(Sample { locations, values: values.into() });
    }

    pub(super) fn write(self, out: impl Write) -> io::Result<()> {
        let mut gzip = GzEncoder::new(out, Compression::fast());
        gzip.write_all(&self.profile.encode_to_vec())?;
        gzip.finish()?.flush()
    }

    fn function(&mut self, frame: &Frame) -> u64 {
        let (name, file) = (self.string(&frame.function), self.string(&frame.file));
        let functions = &mut self.profile.functions;
        *self.functions.entry((name, file)).or_insert_with(|| {
            let id = functions.len() as u64 + 1;
            functions.push(Function { id, name, file });
            id
        })
    }

    fn string(&mut self, text: &str) -> u64 {
        self.strings.get(text).copied().unwrap_or_else(|| {
            let index = self.profile.strings.len() as u64;
            self.profile.strings.push(text.to_owned());
            self.strings.insert(text.to_owned(), index);
            index
        })
    }
}
