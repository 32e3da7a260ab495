//! From addresses to names, by a file's symbol table and its debug information.
//!
//! It keeps nothing between calls and takes no lock, so a forked child can use it at once.

use super::modules::{Module, hexadecimal};
use crate::profile::Frame;
use crate::profile::names::libraries::Origin;
use addr2line::Loader;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};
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
    frames_under(Path::new("/"), module, calls, spare_bytes)
}

/// As [`frames_in`], for a module of any process. `root` is where its `/` is seen from here.
pub(super) fn frames_under(
    root: &Path,
    module: &Module,
    calls: &[u64],
    spare_bytes: u64,
) -> Vec<Vec<Frame>> {
    let mut files = module.files.iter().filter_map(|path| SymbolFile::open(path).ok());
    let loaded =
        files.find(|file| module.build_id.is_empty() || file.build_id() == module.build_id);
    let file = match loaded {
        Some(file) if file.has_debug_information() => Some(file),
        _ => debug_file(root, module, loaded.as_ref()).or(loaded),
    };
    // Nobody looks for a leak by the lines of the system's libraries, and unpacking those of libc
    // alone would take ten times as long as all the rest of a small profile.
    let is_system = !module.is_program && Origin::of_shared_library(&module.path) != Origin::Own;
    let spare_bytes = if is_system { 0 } else { spare_bytes };
    file.map(|file| file.frames(module, calls, spare_bytes)).unwrap_or_default()
}

/// Finds what was stripped from a module, where a distribution or `objcopy --only-keep-debug` puts it.
fn debug_file(root: &Path, module: &Module, loaded: Option<&SymbolFile>) -> Option<SymbolFile> {
    let link = loaded.and_then(|file| file.object().ok()?.gnu_debuglink().ok()?);
    let (folder, own_name) = module.path.rsplit_once('/')?;
    let mut names = vec![own_name.to_owned(), format!("{own_name}.debug")];
    names.extend(link.map(|(name, _)| String::from_utf8_lossy(name).into_owned()));
    let folders = [folder.into(), format!("{folder}/.debug"), format!("/usr/lib/debug{folder}")];
    let by_name =
        folders.iter().flat_map(|folder| names.iter().map(move |name| format!("{folder}/{name}")));
    let by_id = (module.build_id.split_at_checked(2))
        .map(|(start, rest)| format!("/usr/lib/debug/.build-id/{start}/{rest}.debug"));
    let paths = by_id.into_iter().chain(by_name).flat_map(|path| {
        let under_root = root.join(path.trim_start_matches('/'));
        (under_root != *path).then_some(under_root).into_iter().chain([path.into()])
    });
    let is_of_module = |file: &SymbolFile| match module.build_id.is_empty() {
        true => link.is_some_and(|(_, checksum)| checksum == file.checksum()),
        false => file.build_id() == module.build_id,
    };
    // The stripped module is among the candidates, with the right build id.
    let files = paths.filter_map(|path| SymbolFile::open(&path).ok());
    let files = files.filter(|file| !file.is_stripped() && is_of_module(file));
    files.min_by_key(|file| !file.has_debug_information())
}

fn frames_from_system(calls: &[u64]) -> Vec<Vec<Frame>> {
    let frames_at = |&call: &u64| {
        let mut frames = Vec::new();
        backtrace::resolve(std::ptr::without_provenance_mut(call as usize + 1), |symbol| {
            let Some(name) = symbol.name() else { return };
            let file = symbol.filename().map(|file| file.to_string_lossy()).unwrap_or_default();
            frames.push(Frame::of_symbol(
                &format!("{name:#}"),
                &file,
                symbol.lineno().unwrap_or(0),
            ));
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
        // SAFETY: this is sound only while nobody changes the file in place, which no call can
        // ensure. We take the risk that the standard library's backtraces and addr2line's `Loader`
        // take, since a copy could cost more memory than a process near its limit has. Changing
        // loaded code breaks its process anyway, and linkers replace a file rather than change it.
        // That leaves a debug file or a `--binary` that is overwritten, as by `cp`, during the one
        // look-up for which it is mapped: we may then read wrong names, or get a `SIGBUS`.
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

    fn has_debug_information(&self) -> bool {
        self.object().is_ok_and(|file| file.has_debug_symbols())
    }

    /// What a debug link knows its file by.
    fn checksum(&self) -> u32 {
        let mut crc = flate2::Crc::new();
        crc.update(&self.contents);
        crc.sum()
    }

    /// The address that this file gives the start of a module's code.
    pub(super) fn linked_address(&self, module: &Module) -> Option<u64> {
        let (object, bytes) =
            (self.object().ok()?, module.code.end.checked_sub(module.code.start)?);
        let code = || object.segments().filter(|segment| segment.permissions().executable());
        // Our own modules are known by their size, since a debug file does not keep the program's
        // offsets. Other profilers round theirs to pages.
        let exact = code().find(|segment| segment.size() == bytes);
        exact.map(|segment| segment.address()).or_else(|| {
            code().find_map(|segment| {
                let (offset, length) = segment.file_range();
                let lead = offset.checked_sub(module.file_offset).filter(|&lead| lead < bytes)?;
                segment.address().checked_sub(lead).filter(|_| length > 0)
            })
        })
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
        let frame = Frame::of_symbol(&name, file, line);
        // Without a path, all inlined closures and `async fn`s are called alike, and would merge.
        match frame.function.starts_with('{') {
            true => {
                Frame { function: format!("{} at {file}:{line}", frame.function).into(), ..frame }
            }
            false => frame,
        }
    };
    found.into_iter().filter(|(name, ..)| !name.is_empty()).map(frame).collect()
}
