//! A reader of pprof that shares nothing with the writer.
#![allow(dead_code, reason = "each test program uses its own part")]

use prost::Message;
use std::collections::BTreeMap;
use std::io::{self, Read};

/// Places among a sample's four values.
pub const ALLOCATED_OBJECTS: usize = 0;
pub const ALLOCATED_BYTES: usize = 1;
pub const IN_USE_OBJECTS: usize = 2;
pub const IN_USE_BYTES: usize = 3;

#[derive(Message)]
pub struct Profile {
    #[prost(message, repeated, tag = "1")]
    pub sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    pub samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    pub mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    pub strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    pub time_nanos: u64,
    #[prost(uint64, tag = "10")]
    pub duration_nanos: u64,
    #[prost(uint64, repeated, tag = "13")]
    comment_strings: Vec<u64>,
}

#[derive(Message)]
pub struct ValueType {
    #[prost(uint64, tag = "1")]
    pub name: u64,
}

#[derive(Message)]
pub struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    pub values: Vec<i64>,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, tag = "2")]
    pub start: u64,
    #[prost(uint64, tag = "3")]
    pub limit: u64,
    #[prost(uint64, tag = "4")]
    pub file_offset: u64,
    #[prost(uint64, tag = "5")]
    pub file: u64,
    #[prost(uint64, tag = "6")]
    pub build_id: u64,
}

#[derive(Message)]
pub struct Location {
    #[prost(uint64, tag = "2")]
    pub mapping: u64,
    #[prost(uint64, tag = "3")]
    pub address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "2")]
    name: u64,
}

fn add(mut sums: [f64; 4], sample: &Sample) -> [f64; 4] {
    sums.iter_mut().zip(&sample.values).for_each(|(sum, &value)| *sum += value as f64);
    sums
}

impl Profile {
    pub fn read(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Self {
        let mut gzipped = Vec::new();
        write(&mut gzipped).unwrap();
        Self::from_gzip(&gzipped)
    }

    pub fn from_gzip(gzipped: &[u8]) -> Self {
        let mut bytes = Vec::new();
        flate2::read::GzDecoder::new(gzipped).read_to_end(&mut bytes).unwrap();
        Self::decode(&bytes[..]).unwrap()
    }

    pub fn comments(&self) -> impl Iterator<Item = &String> {
        self.comment_strings.iter().map(|&index| &self.strings[index as usize])
    }

    /// From the innermost out.
    pub fn stack<'a>(&'a self, sample: &'a Sample) -> impl Iterator<Item = &'a Location> {
        sample.locations.iter().map(|&id| &self.locations[id as usize - 1])
    }

    /// The names that a sample's frames have, from the innermost out.
    pub fn names(&self, sample: &Sample) -> Vec<String> {
        self.borrowed_names(sample).cloned().collect()
    }

    /// The four values of each innermost function.
    pub fn flat(&self) -> BTreeMap<String, [f64; 4]> {
        let mut flat = BTreeMap::<_, [f64; 4]>::new();
        for sample in &self.samples {
            let name = self.borrowed_names(sample).next().cloned();
            let sums = flat.entry(name.unwrap_or_default()).or_default();
            *sums = add(*sums, sample);
        }
        flat
    }

    /// The four values of the stacks in which some function's name contains `text`.
    pub fn through(&self, text: &str) -> [f64; 4] {
        let has_it = |sample: &&Sample| self.borrowed_names(sample).any(|name| name.contains(text));
        self.samples.iter().filter(has_it).fold([0.0; 4], add)
    }

    pub fn totals(&self) -> [f64; 4] {
        self.samples.iter().fold([0.0; 4], add)
    }

    fn borrowed_names<'a>(&'a self, sample: &'a Sample) -> impl Iterator<Item = &'a String> {
        let lines = self.stack(sample).flat_map(|location| &location.lines);
        lines.map(|line| &self.strings[self.functions[line.function as usize - 1].name as usize])
    }
}
