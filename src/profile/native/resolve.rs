//! Names the addresses of a saved profile, from the files that the program was built as.

use super::modules::Module;
use super::symbols::SymbolFile;
use super::write::{FramesByCall, MARKS, NativeWriter, name_calls};
use crate::profile::Frame;
use crate::profile::pprof::messages::{Function, Location, Profile};
use crate::profile::pprof::{FOLDED, Header, Map};
use flate2::read::GzDecoder;
use prost::Message;
use std::fmt::Display;
use std::io::{self, Read, Write};
use std::path::Path;

const LARGEST_PROFILE_BYTES: u64 = 1 << 30;
/// Stands for the location of the folded stacks.
const FOLDED_CALL: u64 = 0;
const LINK_WITH_ID: &str = "Link with `-Wl,--build-id`, and take a new profile of that build";

/// Copies a native profile to `out`, with the names and lines that `files` have for its addresses.
///
/// Each file is an unstripped program or library, or its debug file, and is matched to the profile
/// by its build id. The result is what `write_profile` would have written with those files at hand.
/// Addresses in other modules keep the names that they have.
///
/// # Errors
/// Those of reading and writing, and [`InvalidData`](io::ErrorKind::InvalidData) if the profile is
/// not a gzipped native heap profile of up to 1 GiB unpacked, or a file is not a build that it
/// refers to, or has been stripped of its names. Nothing is written unless all the input is good.
pub fn resolve_names(
    profile: impl Read,
    files: &[impl AsRef<Path>],
    out: impl Write,
) -> io::Result<()> {
    let profile = decode(profile)?;
    let saved =
        Saved::new(&profile).ok_or_else(|| invalid("not a native heap profile of gc-tracer's"))?;
    let Saved { header, mut modules, calls, mut frames } = saved;
    for path in files.iter().map(AsRef::as_ref) {
        name_from(path, &mut modules, &mut frames).map_err(|error| {
            io::Error::new(error.kind(), format!("{}: {error}", path.display()))
        })?;
    }
    let mut writer = NativeWriter::new(&header, &modules, frames, out);
    for sample in &profile.samples {
        let values = std::array::from_fn(|index| sample.values[index]);
        let calls = sample.locations.iter().map(|id| calls[id]);
        match calls.clone().any(|call| call == FOLDED_CALL) {
            true => writer.profile.folded(values)?,
            false => writer.sample(calls, values)?,
        }
    }
    writer.finish()
}

fn invalid(cause: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

fn decode(gzipped: impl Read) -> io::Result<Profile> {
    let mut bytes = Vec::new();
    let read = GzDecoder::new(gzipped).take(LARGEST_PROFILE_BYTES + 1).read_to_end(&mut bytes);
    match read {
        Ok(length) if length as u64 > LARGEST_PROFILE_BYTES => {
            Err(invalid("the profile is over 1 GiB"))
        }
        Ok(_) => {
            Profile::decode(&bytes[..]).map_err(|error| invalid(format!("not pprof: {error}")))
        }
        Err(error) if error.raw_os_error().is_some() => Err(error),
        Err(error) => Err(invalid(format!("not a whole gzipped profile: {error}"))),
    }
}

fn name_from(path: &Path, modules: &mut [Module], frames: &mut FramesByCall) -> io::Result<()> {
    let file = SymbolFile::open(path)?;
    let build_id = file.build_id();
    if build_id.is_empty() {
        return Err(invalid(format!("it has no build id to match it by. {LINK_WITH_ID}")));
    }
    if modules.iter().all(|module| module.build_id != build_id) {
        return Err(other_build(&build_id, modules.first()));
    }
    let mut has_names = !file.is_stripped();
    for module in modules.iter_mut().filter(|module| module.build_id == build_id) {
        let address = file.linked_address(module);
        module.linked_address = address.ok_or_else(|| invalid("its code has another size"))?;
        name_calls(frames, module, |calls| {
            let found = file.frames(module, calls, u64::MAX);
            // A stripped library still has the names that it exports.
            has_names |= found.iter().any(|frames| !frames.is_empty());
            found
        });
    }
    let stripped = "it is the right build, but has been stripped of its names. Give the file that \
        it was stripped from, or its debug file";
    if has_names { Ok(()) } else { Err(invalid(stripped)) }
}

/// The error for a file that is none of the profile's modules.
fn other_build(build_id: &str, program: Option<&Module>) -> io::Error {
    let cause = format!("the profile is not of this build, whose id is {build_id}");
    invalid(match program {
        None => cause,
        Some(Module { path, build_id, .. }) if build_id.is_empty() => {
            format!("{cause}. Its program, {path}, had no build id. {LINK_WITH_ID}")
        }
        Some(Module { path, build_id, .. }) => format!(
            "{cause}. Its program was {path}, with the id {build_id}. Give the file that this was \
             stripped from, or its debug file: `readelf -n` shows a file's id. Building again \
             with other settings, even just `strip`, changes the id"
        ),
    })
}

/// A saved profile, whose references have all been checked.
struct Saved {
    header: Header,
    modules: Vec<Module>,
    /// From a location's id to the address of its call.
    calls: Map<u64, u64>,
    frames: FramesByCall,
}

impl Saved {
    fn new(profile: &Profile) -> Option<Self> {
        let text = |index: u64| profile.strings.get(usize::try_from(index).ok()?);
        let functions: Map<_, _> = profile.functions.iter().map(|one| (one.id, one)).collect();
        let frames_of = |location: &Location| -> Option<Vec<Frame>> {
            let frames = location.lines.iter().map(|line| {
                let Function { name, file, .. } = **functions.get(&line.function)?;
                Some(Frame::new(text(name)?, text(file)?, line.line))
            });
            frames.collect()
        };
        let (mut calls, mut frames) = (Map::default(), FramesByCall::default());
        for location in &profile.locations {
            let own = frames_of(location)?;
            let call = match (location.address, &own[..]) {
                (0, [label])
                    if let Some(mark) = MARKS.iter().find(|mark| *mark.1 == *label.function) =>
                {
                    mark.0
                }
                (0, [label]) if *label.function == *FOLDED => FOLDED_CALL,
                // Only a guest's frames have no address.
                (0, _) => return None,
                (call, _) => call,
            };
            calls.insert(location.id, call);
            // A call that starts a stack comes a second time, without its plumbing.
            let known = frames.entry(call).or_default();
            if known.len() < own.len() {
                *known = own;
            }
        }
        let modules = profile.mappings.iter().map(|mapping| {
            Some(Module {
                code: mapping.start..mapping.limit,
                file_offset: mapping.file_offset,
                path: text(mapping.file)?.clone(),
                build_id: text(mapping.build_id)?.clone(),
                ..Module::default()
            })
        });
        let comments = profile.comments.iter().map(|&comment| text(comment).cloned());
        let (period, time_nanos) = (profile.period, profile.time_nanos);
        let header = Header { period, time_nanos, comments: comments.collect::<Option<_>>()? };
        let is_heap_profile = text(profile.sample_types.get(3)?.name)? == "inuse_space";
        let is_whole = profile.samples.iter().all(|sample| {
            sample.values.len() == 4 && sample.locations.iter().all(|id| calls.contains_key(id))
        });
        let modules = modules.collect::<Option<_>>()?;
        (is_heap_profile && is_whole).then_some(Self { header, modules, calls, frames })
    }
}
