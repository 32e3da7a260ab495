//! From addresses to names, by a file's symbol table and its debug information.
//!
//! It keeps nothing between calls and takes no lock, so a forked child can use it at once.

use super::modules::{Module, hexadecimal};
use crate::profile::Frame;
use addr2line::{Loader, demangle_auto};
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// Reading debug information is taken to need this many times its own size in memory.
const DEBUG_MEMORY_FACTOR: u64 = 4;

/// The frames at each of the sorted `calls` in a module of this process, from the innermost inlined
/// one out. It leaves debug information unread if that could take more than `spare_bytes`.
pub(super) fn frames_in(module: &Module, calls: &[u64], spare_bytes: u64) -> Vec<Vec<Frame>> {
    // Names on Windows are in PDB files, which the system reads.
    if cfg!(windows) {
        return frames_from_system(calls);
    }
    let open = |path: &PathBuf| {
        let file = SymbolFile::open(path).ok()?;
        (module.build_id.is_empty() || file.build_id() == module.build_id).then_some(file)
    };
    let loaded = module.files.iter().find_map(open);
    let separate = debug_files(module, loaded.as_ref()).iter().find_map(open);
    let file = separate.or(loaded);
    file.map(|file| file.frames(module, calls, spare_bytes)).unwrap_or_default()
}

/// Where a distribution or `objcopy --add-gnu-debuglink` puts what was stripped from a module.
fn debug_files(module: &Module, loaded: Option<&SymbolFile>) -> Vec<PathBuf> {
    let mut files = Vec::new();
    if let Some((folder, name)) = module.build_id.split_at_checked(2) {
        files.push(format!("/usr/lib/debug/.build-id/{folder}/{name}.debug").into());
    }
    let link = loaded.and_then(|file| file.object().ok()?.gnu_debuglink().ok()?);
    let name = link.and_then(|(name, _)| str::from_utf8(name).ok()).map(OsStr::new);
    if let Some((name, folder)) = name.zip(Path::new(&module.path).parent()) {
        let global = PathBuf::from(format!("/usr/lib/debug{}", folder.display()));
        files.extend([folder.into(), folder.join(".debug"), global].map(|place| place.join(name)));
    }
    files
}

fn frames_from_system(calls: &[u64]) -> Vec<Vec<Frame>> {
    let frames_at = |&call: &u64| {
        let mut frames = Vec::new();
        backtrace::resolve(std::ptr::without_provenance_mut(call as usize + 1), |symbol| {
            let Some(name) = symbol.name() else { return };
            let file = symbol.filename().map(|file| file.to_string_lossy()).unwrap_or_default();
            frames.push(Frame::new(&format!("{name:#}"), &file, symbol.lineno().unwrap_or(0)));
        });
        frames
    };
    calls.iter().map(frames_at).collect()
}

/// A program, a library or a debug file. It is mapped, so the system can take its pages back.
pub(super) struct SymbolFile {
    path: PathBuf,
    contents: Mmap,
}

impl SymbolFile {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let not_a_program = || {
            let message = "it is not a whole program, library or debug file. Give the unstripped \
                program itself";
            io::Error::new(io::ErrorKind::InvalidData, message)
        };
        if !path.metadata()?.is_file() {
            return Err(not_a_program());
        }
        // SAFETY: programs are replaced and not rewritten, as every process that runs one relies on.
        let file = Self { path: path.into(), contents: unsafe { Mmap::map(&File::open(path)?) }? };
        file.object().map_err(|_| not_a_program())?;
        Ok(file)
    }

    /// In hexadecimal, or empty.
    pub(super) fn build_id(&self) -> String {
        let Ok(object) = self.object() else { return String::new() };
        let uuid = object.mach_uuid().ok().flatten();
        let id = object.build_id().ok().flatten().or(uuid.as_ref().map(|uuid| &uuid[..]));
        hexadecimal(id.unwrap_or_default())
    }

    /// Whether it has neither a symbol table nor debug information.
    pub(super) fn is_stripped(&self) -> bool {
        self.object().is_ok_and(|file| file.symbols().next().is_none() && !file.has_debug_symbols())
    }

    /// The address that this file gives a module's code. The segment is known by its size, since a
    /// debug file does not keep the program's offsets.
    pub(super) fn linked_address(&self, module: &Module) -> Option<u64> {
        let (object, bytes) =
            (self.object().ok()?, module.code.end.checked_sub(module.code.start)?);
        let mut code = object.segments().filter(|segment| segment.permissions().executable());
        code.find(|segment| segment.size() == bytes).map(|segment| segment.address())
    }

    /// As [`frames_in`], from this file.
    pub(super) fn frames(
        &self,
        module: &Module,
        calls: &[u64],
        spare_bytes: u64,
    ) -> Vec<Vec<Frame>> {
        let Ok(object) = self.object() else { return Vec::new() };
        let linked = |call: &u64| (call - module.code.start).wrapping_add(module.linked_address);
        let calls: Vec<_> = calls.iter().map(linked).collect();
        // On macOS the debug information is in other files, whose size is not known here.
        let is_affordable = debug_bytes(&object).saturating_mul(DEBUG_MEMORY_FACTOR) <= spare_bytes;
        let debug = is_affordable.then(|| Loader::new(&self.path).ok()).flatten();
        let symbols = symbols_at(&object, &calls);
        calls
            .iter()
            .zip(symbols)
            .map(|(&call, symbol)| frames_at(call, symbol, debug.as_ref()))
            .collect()
    }

    fn object(&self) -> object::Result<object::File<'_>> {
        object::File::parse(&*self.contents)
    }
}

/// The size of the debug information once it is unpacked, and of the symbols that are read with it.
fn debug_bytes(object: &object::File<'_>) -> u64 {
    let is_read = |name: &str| name.contains("debug_") || name == ".symtab";
    let sections = object.sections().filter(|section| section.name().is_ok_and(is_read));
    let ranges = sections.filter_map(|section| section.compressed_file_range().ok());
    ranges.fold(0, |sum, range| sum.saturating_add(range.uncompressed_size))
}

/// The symbol that each of the sorted `calls` lies in. One pass over the table does it, so the
/// memory follows the profile and not the program.
fn symbols_at<'a>(object: &object::File<'a>, calls: &[u64]) -> Vec<Option<&'a str>> {
    // For each call, the last symbol that starts between the call before it and itself.
    let mut nearest: Vec<Option<object::Symbol<'_, '_>>> = calls.iter().map(|_| None).collect();
    for symbol in object.symbols().chain(object.dynamic_symbols()) {
        if symbol.kind() == SymbolKind::Text
            && symbol.is_definition()
            && let Some(best) =
                nearest.get_mut(calls.partition_point(|&call| call < symbol.address()))
            && best.as_ref().is_none_or(|best| best.address() < symbol.address())
        {
            *best = Some(symbol);
        }
    }
    let mut latest = None;
    let name_of = |(&call, nearest): (&u64, Option<object::Symbol<'a, '_>>)| {
        if let Some(symbol) = nearest {
            latest = Some((symbol.address(), symbol.size(), symbol.name().ok()));
        }
        let (start, bytes, name) = latest?;
        // Mach-O gives its symbols no size, and a leading underscore.
        match object.format() {
            object::BinaryFormat::MachO => name?.strip_prefix('_'),
            _ => name.filter(|_| call.wrapping_sub(start) < bytes),
        }
    };
    calls.iter().zip(nearest).map(name_of).collect()
}

fn frames_at(call: u64, symbol: Option<&str>, debug: Option<&Loader>) -> Vec<Frame> {
    // Each frame's name as the file has it, with its source file and line.
    let mut found = Vec::new();
    if let Some(mut frames) = debug.and_then(|debug| debug.find_frames(call).ok()) {
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.and_then(|name| Some(name.raw_name().ok()?.into_owned()));
            let (file, line) =
                frame.location.map_or((None, None), |place| (place.file, place.line));
            found.push((name.unwrap_or_default(), file.unwrap_or(""), line.unwrap_or(0)));
        }
    }
    // With `debug = "line-tables-only"`, names have no path. The symbol has the whole path of the
    // outermost frame, the one that is not inlined.
    match (symbol, found.last_mut()) {
        (Some(symbol), None) => found.push((symbol.into(), "", 0)),
        (Some(symbol), Some((name, ..))) if !name.starts_with("_Z") && !name.starts_with("_R") => {
            *name = symbol.into();
        }
        _ => {}
    }
    let frame = |(name, file, line): (String, &str, u32)| {
        // Without a path, all inlined closures and `async fn`s are called alike, and would merge.
        let name = match name.starts_with('{') {
            true => format!("{name} at {file}:{line}").into(),
            false => demangle_auto(name.into(), None),
        };
        Frame::new(&name, file, line)
    };
    found.into_iter().filter(|(name, ..)| !name.is_empty()).map(frame).collect()
}
