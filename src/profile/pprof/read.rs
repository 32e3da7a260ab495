//! Reads a pprof file, ours or another profiler's, and checks every reference in it.

use super::messages;
use super::whole::{Location, Profile, Sample};
use super::{Frame, Header, Map, SAMPLE_TYPES};
use crate::profile::native::Module;
use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};
use std::fmt::Display;
use std::io;

/// A profile may have this many samples, locations, functions and strings together. An
/// empty one takes two bytes in the file and far more in memory, so the size alone is no bound.
const MOST_ENTRIES: usize = 1 << 23;
/// A profile may have this many frames in all its stacks, counting inlined ones.
const MOST_FRAMES: usize = 1 << 27;
/// Many entries can refer to one string, so their copies have a limit of their own.
const MOST_TEXT_MIB: usize = 1024;
const NOT_PPROF: &str = "it is not a pprof profile, or it is damaged";

pub(in crate::profile) fn invalid(cause: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

fn lacks(what: &str) -> io::Error {
    invalid(format_args!("it is damaged: it lacks {what}"))
}

impl Profile {
    /// Reads an unpacked heap profile.
    ///
    /// # Errors
    /// [`InvalidData`](io::ErrorKind::InvalidData), with a sentence about "it", the file.
    pub fn decode(bytes: &[u8]) -> io::Result<Self> {
        count_entries(bytes)?;
        let file = messages::Profile::decode(bytes).map_err(|_| invalid(NOT_PPROF))?;
        let mut strings = Strings { all: &file.strings, copied_bytes: 0 };
        let types = file.sample_types.iter().map(|one| strings.get(one.name));
        let types = types.collect::<io::Result<Vec<_>>>()?;
        let columns = columns(&types)?;
        let locations = locations(&file, &mut strings)?;
        let places = places_of(file.locations.iter().map(|location| location.id));
        let mut frame_count = 0;
        let samples = file.samples.into_iter().map(|sample| {
            if sample.values.len() != types.len() {
                return Err(lacks("a sample's values"));
            }
            let stack = sample.locations.iter().map(|id| places.get(id).copied());
            let stack: Vec<_> = stack.collect::<Option<_>>().ok_or_else(|| lacks("a location"))?;
            frame_count += stack.iter().map(|&at| locations[at].frames.len().max(1)).sum::<usize>();
            if frame_count > MOST_FRAMES {
                return Err(invalid(format_args!("it is over the limit of {MOST_FRAMES} frames")));
            }
            let values = columns.map(|column| column.map_or(0, |column| sample.values[column]));
            Ok(Sample { stack, values })
        });
        let samples = samples.collect::<io::Result<_>>()?;
        let modules = file.mappings.iter().enumerate().map(|(place, mapping)| {
            Ok(Module {
                code: mapping.start..mapping.limit,
                file_offset: mapping.file_offset,
                path: strings.get(mapping.file)?,
                build_id: strings.get(mapping.build_id)?,
                is_program: place == 0,
                ..Module::default()
            })
        });
        let modules = modules.collect::<io::Result<_>>()?;
        let comments = file.comments.iter().map(|&comment| strings.get(comment));
        let comments = comments.collect::<io::Result<_>>()?;
        Ok(Self {
            header: Header { period: file.period, time_nanos: file.time_nanos, comments },
            has_values: columns.map(|column| column.is_some()),
            modules,
            locations,
            samples,
            drop_frames: strings.get(file.drop_frames)?,
            keep_frames: strings.get(file.keep_frames)?,
        })
    }
}

/// Refuses what is not pprof, or would take too much memory to decode. It takes none itself.
fn count_entries(mut bytes: &[u8]) -> io::Result<()> {
    for _ in 0..MOST_ENTRIES {
        let skipped = decode_key(&mut bytes).and_then(|(tag, wire_type)| {
            skip_field(wire_type, tag, &mut bytes, DecodeContext::default())
        });
        skipped.map_err(|_| invalid(NOT_PPROF))?;
        if bytes.is_empty() {
            return Ok(());
        }
    }
    let entries = "samples, functions and other entries";
    Err(invalid(format_args!("it is over the limit of {MOST_ENTRIES} {entries}")))
}

/// Where each of [`SAMPLE_TYPES`] is among a file's `types`.
fn columns(types: &[String]) -> io::Result<[Option<usize>; 4]> {
    // Node's profilers, tcmalloc and pprof's own converter say `objects` and `space` for what is in use.
    let columns = SAMPLE_TYPES.map(|(name, _)| {
        let place_of = |name| types.iter().position(|one| one == name);
        place_of(name).or_else(|| place_of(name.strip_prefix("inuse_")?))
    });
    match (columns, types) {
        (_, []) => Err(invalid(NOT_PPROF)),
        ([None, None, None, None], _) => {
            Err(invalid(format_args!("it is not a heap profile: it counts {}", types.join(", "))))
        }
        _ => Ok(columns),
    }
}

/// From each id to its place in a list.
fn places_of(ids: impl Iterator<Item = u64>) -> Map<u64, usize> {
    ids.zip(0..).collect()
}

fn locations(file: &messages::Profile, strings: &mut Strings<'_>) -> io::Result<Vec<Location>> {
    let modules = places_of(file.mappings.iter().map(|mapping| mapping.id));
    let functions = places_of(file.functions.iter().map(|function| function.id));
    let locations = file.locations.iter().map(|location| {
        let frames = location.lines.iter().map(|line| {
            let place = functions.get(&line.function).ok_or_else(|| lacks("a function"))?;
            let messages::Function { name, system_name, file, .. } = file.functions[*place];
            let (name, system_name) = (strings.get(name)?, strings.get(system_name)?);
            let (file, name) =
                (strings.get(file)?, if name.is_empty() { &system_name } else { &name });
            // As in pprof, a name that differs from its system name is ready to be shown. So is
            // that of a frame with no address, which is a guest language's.
            let is_raw = location.address != 0 && (system_name.is_empty() || system_name == *name);
            Ok(match is_raw {
                true => Frame::of_symbol(name, &file, line.line),
                false => Frame {
                    system_name: (*system_name).into(),
                    ..Frame::new(name, &file, line.line)
                },
            })
        });
        let (address, module) = (location.address, modules.get(&location.mapping).copied());
        Ok(Location { address, module, frames: frames.collect::<io::Result<_>>()? })
    });
    locations.collect()
}

struct Strings<'a> {
    all: &'a [Vec<u8>],
    copied_bytes: usize,
}

impl Strings<'_> {
    fn get(&mut self, index: u64) -> io::Result<String> {
        let bytes = usize::try_from(index).ok().and_then(|index| self.all.get(index));
        let bytes = bytes.ok_or_else(|| lacks("a string"))?;
        self.copied_bytes += size_of::<String>() + bytes.len();
        if self.copied_bytes > MOST_TEXT_MIB << 20 {
            return Err(invalid(format_args!(
                "its names are over the limit of {MOST_TEXT_MIB} MiB"
            )));
        }
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}
