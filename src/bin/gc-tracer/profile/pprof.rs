//! Reads a pprof file into stacks of names, and checks every reference in it.

use super::callers::is_in_library;
use anyhow::{Context, Result, bail, ensure};
use foldhash::{HashMap, HashSet};
use prost::Message;

/// Unpacked, a profile may have this many bytes.
pub(super) const LARGEST_MIB: u64 = 256;
/// A profile may have this many frames in all its stacks, counting inlined ones.
const MOST_FRAMES: usize = 1 << 27;
/// A profile may have this many samples, locations, functions and strings together. An
/// empty one takes two bytes in the file and far more in memory, so the size alone is no bound.
const MOST_ENTRIES: usize = 1 << 23;
const NOT_PPROF: &str = "it is not a pprof profile, or it is damaged";

/// The part of `profile.proto` that we read. Each text is an index into `strings`.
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
    #[prost(bytes = "vec", repeated, tag = "6")]
    strings: Vec<Vec<u8>>,
    #[prost(uint64, tag = "7")]
    drop_frames: u64,
    #[prost(uint64, tag = "8")]
    keep_frames: u64,
    #[prost(uint64, repeated, tag = "13")]
    comments: Vec<u64>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
}

#[derive(Message)]
struct Sample {
    /// From the innermost out.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    /// One for each of the sample types.
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    /// From the innermost inlined function out. There are none if it has no name.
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
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

/// A function, as its place in [`Stacks::names`].
pub(super) type FunctionId = u32;

/// The stacks of one or more profiles. Functions of one name are one function, as in pprof.
#[derive(Default)]
pub(super) struct Stacks {
    pub names: Vec<String>,
    ids: HashMap<String, FunctionId>,
    /// The functions that have a name and are not a library's.
    own: HashSet<FunctionId>,
    /// Each stack from its innermost frame out, with its bytes or objects.
    pub values: HashMap<Vec<FunctionId>, i128>,
}

/// What is to be said about one profile.
pub(super) struct Remarks {
    pub total: i128,
    pub comments: Vec<String>,
    /// If most of it was allocated from code that has no names, the file that has most of that code.
    pub file_without_names: Option<String>,
}

impl Stacks {
    /// Adds `sign` times a profile's values of one sample type.
    pub(super) fn add(&mut self, bytes: &[u8], sample_type: &str, sign: i128) -> Result<Remarks> {
        let profile = Profile::decode(bytes).context(NOT_PPROF)?;
        let types = profile.sample_types.iter().map(|one| profile.text(one.name));
        let types = types.collect::<Result<Vec<_>>>()?;
        let Some(column) = types.iter().position(|name| name == sample_type) else {
            bail!("it is not a heap profile: it has no {sample_type}, but {}", types.join(", "));
        };
        let frames = self.frames_by_location(&profile)?;
        let is_dropped = self.dropped(&profile)?;
        let (mut total, mut frame_count, mut stack) = (0, 0, Vec::new());
        // What code without names allocated, by the frame that stands for its file.
        let mut nameless = HashMap::<FunctionId, i128>::default();
        for sample in &profile.samples {
            ensure!(sample.values.len() == types.len(), "it is damaged: a sample lacks values");
            let value = i128::from(sample.values[column]);
            stack.clear();
            for (depth, id) in sample.locations.iter().enumerate() {
                let (own, has_name) =
                    frames.get(id).context("it is damaged: it lacks a location")?;
                if depth == 0 && !has_name {
                    *nameless.entry(own[0]).or_default() += value;
                }
                frame_count += own.len();
                ensure!(frame_count <= MOST_FRAMES, "it is over the limit of {MOST_FRAMES} frames");
                stack.extend(own);
            }
            // As in pprof, the outermost dropped frame goes with all that it calls, unless no
            // other frame would be left outside it.
            let is_dropped = |&id: &FunctionId| is_dropped[id as usize];
            let kept_outside = stack.iter().rposition(|id| !is_dropped(id)).unwrap_or(0);
            let start = stack[..kept_outside].iter().rposition(is_dropped).map_or(0, |at| at + 1);
            if value != 0 {
                *self.values.entry(stack[start..].to_vec()).or_default() += sign * value;
                total += value;
            }
        }
        let comments = profile.comments.iter().map(|&comment| profile.text(comment));
        let comments = comments.take(20).collect::<Result<_>>()?;
        let lacks_names = 2 * nameless.values().sum::<i128>() > total;
        let file =
            nameless.into_iter().max_by_key(|&(id, value)| (value, id)).filter(|_| lacks_names);
        let file_without_names = file.map(|(id, _)| {
            let name =
                self.names[id as usize].strip_prefix('[').and_then(|name| name.strip_suffix(']'));
            name.unwrap_or("the program").to_owned()
        });
        Ok(Remarks { total, comments, file_without_names })
    }

    /// Whether a function seems to be the program's own.
    pub(super) fn is_own(&self, id: FunctionId) -> bool {
        self.own.contains(&id)
    }

    fn id_of(&mut self, name: String) -> FunctionId {
        *self.ids.entry(name).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() as FunctionId - 1
        })
    }

    /// Each location's functions, and whether it has names. One without is called after its file.
    fn frames_by_location(
        &mut self,
        profile: &Profile,
    ) -> Result<HashMap<u64, (Vec<FunctionId>, bool)>> {
        let (mut functions, mut files) = (HashMap::default(), HashMap::default());
        for function in &profile.functions {
            let name = profile.text(function.name)?;
            let is_own = !is_in_library(&name, &profile.text(function.file)?);
            let id = self.id_of(name);
            self.own.extend(is_own.then_some(id));
            functions.insert(function.id, id);
        }
        for mapping in &profile.mappings {
            let path = profile.text(mapping.file)?;
            if let Some(name) = path.rsplit(['/', '\\']).next().filter(|name| !name.is_empty()) {
                files.insert(mapping.id, self.id_of(format!("[{name}]")));
            }
        }
        let unknown = self.id_of("<unknown>".to_owned());
        let frames = profile.locations.iter().map(|location| {
            let own = match &location.lines[..] {
                [] => Some(vec![*files.get(&location.mapping).unwrap_or(&unknown)]),
                lines => lines.iter().map(|line| functions.get(&line.function).copied()).collect(),
            };
            let own = own.context("it is damaged: it lacks a function")?;
            Ok((location.id, (own, !location.lines.is_empty())))
        });
        frames.collect()
    }

    /// For each function, whether the profile asks to have its frames left out.
    fn dropped(&self, profile: &Profile) -> Result<Vec<bool>> {
        let whole_name = |pattern| {
            let pattern = format!("^({})$", profile.text(pattern)?);
            regex::Regex::new(&pattern).context("it is damaged: a pattern of frames is not valid")
        };
        let (drop, keep) = (whole_name(profile.drop_frames)?, whole_name(profile.keep_frames)?);
        let is_dropped = |name: &String| drop.is_match(name) && !keep.is_match(name);
        Ok(self.names.iter().map(is_dropped).collect())
    }
}

impl Profile {
    /// One of the strings. Many entries can refer to one, so only its start is copied.
    fn text(&self, index: u64) -> Result<String> {
        const LONGEST_BYTES: usize = 4096;
        let bytes = usize::try_from(index).ok().and_then(|index| self.strings.get(index));
        let bytes = bytes.context("it is damaged: it lacks a string")?;
        Ok(String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_BYTES)]).into_owned())
    }
}

/// Refuses what is not pprof, or would take too much memory to decode. It takes none itself.
pub(super) fn check(mut bytes: &[u8]) -> Result<()> {
    use prost::encoding::{DecodeContext, decode_key, skip_field};
    ensure!(!bytes.is_empty(), NOT_PPROF);
    for _ in 0..MOST_ENTRIES {
        let (tag, wire_type) = decode_key(&mut bytes).context(NOT_PPROF)?;
        skip_field(wire_type, tag, &mut bytes, DecodeContext::default()).context(NOT_PPROF)?;
        if bytes.is_empty() {
            return Ok(());
        }
    }
    bail!("it is over the limit of {MOST_ENTRIES} samples, functions and other entries")
}
