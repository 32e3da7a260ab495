//! A profile's stacks, as calls in numbered functions.

use super::heap::{Heap, file_name};
use crate::output::printable;
use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashSet};
use gc_tracer::profile::Frame;
use gc_tracer::profile::reading::{Location, Origin, Profile};
use regex::Regex;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// A function, as its place in [`Stacks::functions`].
pub(super) type FunctionId = u32;

pub(super) struct Function {
    pub name: String,
    /// Its source file, or empty.
    pub file: String,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Call {
    pub function: FunctionId,
    /// 0 if it is not known.
    pub line: u32,
}

pub(super) struct Stacks {
    pub functions: Vec<Function>,
    /// Each sample's calls from the innermost out, or none if `--focus` leaves it out.
    calls: Vec<Vec<Call>>,
}

/// A location's call, with what the patterns say of its names.
#[derive(Clone, Copy)]
struct Matched {
    call: Call,
    is_dropped: bool,
    is_focus: bool,
}

impl Stacks {
    pub(super) fn of(heap: &Heap, focus: Option<&str>) -> Result<Self> {
        let (profile, patterns) = (&heap.profile, Patterns::new(&heap.profile, focus)?);
        let base_start = heap.base.as_ref().map(|base| base.first_location);
        let (own, base) = profile.locations.split_at(base_start.unwrap_or(profile.locations.len()));
        let namesakes = namesakes(own).chain(namesakes(base)).collect();
        let mut table = FunctionTable { namesakes, ..FunctionTable::default() };
        let mut matched = |frame: &Frame, location: &Location| Matched {
            call: Call {
                function: table.id(frame, || origin(profile, location, frame)),
                line: frame.line,
            },
            is_dropped: patterns.drops(frame),
            is_focus: patterns.focuses_on(frame),
        };
        let unknown = matched(&stand_in(profile, &Location::default()), &Location::default());
        let locations = profile.locations.iter().map(|location| match &location.frames[..] {
            [] => vec![matched(&stand_in(profile, location), location)],
            frames => frames.iter().map(|frame| matched(frame, location)).collect(),
        });
        let locations: Vec<Vec<_>> = locations.collect();
        let mut stack = Vec::<Matched>::new();
        let calls = profile.samples.iter().map(|sample| {
            stack.clear();
            stack.extend(sample.stack.iter().flat_map(|&place| &locations[place]));
            stack.extend(stack.is_empty().then_some(unknown));
            // As in pprof, the outermost dropped frame goes with all that it calls, unless no
            // other frame would be left outside it.
            let kept_outside = stack.iter().rposition(|one| !one.is_dropped).unwrap_or(0);
            let dropped = stack[..kept_outside].iter().rposition(|one| one.is_dropped);
            let kept = &stack[dropped.map_or(0, |at| at + 1)..];
            match kept.iter().any(|one| one.is_focus) {
                true => kept.iter().map(|one| one.call).collect(),
                false => Vec::new(),
            }
        });
        let calls: Vec<Vec<_>> = calls.collect();
        if let Some(focus) = focus {
            let has_match = calls.iter().any(|stack| !stack.is_empty());
            ensure!(has_match, "no function in {} matches --focus {focus}", heap.name);
        }
        Ok(Self { functions: table.finish(), calls })
    }

    /// A sample's calls, from the innermost out.
    pub(super) fn calls(&self, sample: usize) -> &[Call] {
        &self.calls[sample]
    }

    pub(super) fn is_in_focus(&self, sample: usize) -> bool {
        !self.calls[sample].is_empty()
    }

    pub(super) fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id as usize]
    }

    pub(super) fn is_own(&self, id: FunctionId) -> bool {
        self.function(id).origin == Origin::Own
    }

    /// A function's name, ready to print.
    pub(super) fn name(&self, id: FunctionId) -> String {
        printable(&self.function(id).name).into_owned()
    }

    /// A call's file and line, ready to print, or empty.
    pub(super) fn place(&self, call: Call) -> String {
        match (printable(short_path(&self.function(call.function).file)), call.line) {
            (file, line @ 1..) if !file.is_empty() => format!("{file}:{line}"),
            (file, _) => file.into_owned(),
        }
    }
}

/// Leaves out the current folder, or the one in which a package manager or a compiler keeps others' code.
fn short_path(path: &str) -> &str {
    static HERE: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::current_dir().ok().filter(|here| here.parent().is_some()));
    let relative = || Path::new(path).strip_prefix(HERE.as_ref()?).ok()?.to_str();
    let after = |folder| Some(path.rsplit_once(folder)?.1);
    // The next folder of these is a hash.
    let hashed = ["/registry/src/", "/rustc/"].into_iter().find_map(after);
    let plain = || ["/pkg/mod/", "/node_modules/", "/rust/deps/"].into_iter().find_map(after);
    hashed
        .and_then(|rest| Some(rest.split_once('/')?.1))
        .or_else(plain)
        .or_else(relative)
        .unwrap_or(path)
}

fn origin(profile: &Profile, location: &Location, frame: &Frame) -> Origin {
    let is_mark = frame.function.starts_with('[') && frame.file.is_empty();
    match location.address {
        _ if is_mark || location.frames.is_empty() => Origin::Library,
        // A guest language has no plumbing, whatever its functions are called.
        0 => Origin::of(frame).min(Origin::Library),
        _ => Origin::of(frame).max(profile.origin_of_module(location)),
    }
}

/// The frame of a call without a name, which is called after its module.
fn stand_in(profile: &Profile, location: &Location) -> Frame {
    let file = location.module.and_then(|place| file_name(&profile.modules[place].path));
    Frame::new(&file.map_or_else(|| "<unknown>".to_owned(), |file| format!("[{file}]")), "", 0)
}

/// The names that one profile has in more than one file. Only these are told apart by their files,
/// so a function matches itself in a base that was built elsewhere, or has no debug information.
fn namesakes(locations: &[Location]) -> impl Iterator<Item = &str> {
    let mut files = HashMap::default();
    let frames = locations.iter().flat_map(|location| &location.frames);
    let frames = frames.filter(|frame| !frame.file.is_empty());
    frames
        .filter(move |frame| **files.entry(&frame.function).or_insert(&frame.file) != frame.file)
        .map(|frame| &*frame.function)
}

#[derive(Default)]
struct FunctionTable<'a> {
    functions: Vec<Function>,
    /// By name, and for namesakes also by file.
    ids: HashMap<(Box<str>, Box<str>), FunctionId>,
    namesakes: HashSet<&'a str>,
}

impl FunctionTable<'_> {
    fn id(&mut self, frame: &Frame, origin: impl Fn() -> Origin) -> FunctionId {
        let file = if self.namesakes.contains(&*frame.function) { &*frame.file } else { "" };
        let next = self.functions.len() as FunctionId;
        let id = *self.ids.entry((frame.function.clone(), file.into())).or_insert(next);
        let described = || Function {
            name: frame.function.to_string(),
            file: frame.file.to_string(),
            origin: origin(),
        };
        match self.functions.get_mut(id as usize) {
            None => self.functions.push(described()),
            Some(known) if known.file.is_empty() && !frame.file.is_empty() => *known = described(),
            Some(_) => {}
        }
        id
    }

    fn finish(mut self) -> Vec<Function> {
        // In a Rust program, the function that is called just `main` is the compiler's.
        if self.functions.iter().any(|one| one.name.starts_with("std::rt::lang_start")) {
            let shims =
                self.functions.iter_mut().filter(|one| one.name == "main" && one.file.is_empty());
            shims.for_each(|shim| shim.origin = Origin::Library);
        }
        self.functions
    }
}

/// Each is tried on a frame's short name and on its whole one.
struct Patterns {
    drop: Option<Regex>,
    keep: Option<Regex>,
    focus: Option<Regex>,
}

impl Patterns {
    fn new(profile: &Profile, focus: Option<&str>) -> Result<Self> {
        let whole_name = |pattern: &str| {
            let regex = (!pattern.is_empty()).then(|| Regex::new(&format!("^({pattern})$")));
            regex.transpose().context("the profile is damaged: a pattern of frames is not valid")
        };
        // People paste names such as `main.(*Cache).Put`, which mean something else as patterns.
        let focus = focus.map(|text| {
            let plain = regex::escape(text);
            Regex::new(&format!("{plain}|(?:{text})")).or_else(|_| Regex::new(&plain))
        });
        let (drop, keep) = (whole_name(&profile.drop_frames)?, whole_name(&profile.keep_frames)?);
        Ok(Self { drop, keep, focus: focus.transpose()? })
    }

    fn drops(&self, frame: &Frame) -> bool {
        let matches = |pattern: &Option<Regex>| pattern.iter().any(|one| is_match(one, frame));
        matches(&self.drop) && !matches(&self.keep)
    }

    fn focuses_on(&self, frame: &Frame) -> bool {
        self.focus.as_ref().is_none_or(|pattern| is_match(pattern, frame))
    }
}

fn is_match(pattern: &Regex, frame: &Frame) -> bool {
    [&frame.function, &frame.system_name]
        .iter()
        .any(|name| !name.is_empty() && pattern.is_match(name))
}
