//! The code that the process has loaded: the program, and its shared libraries.

use std::ops::Range;
use std::path::PathBuf;

/// One executable segment, which pprof calls a mapping.
#[derive(Debug, Default)]
#[allow(missing_docs, reason = "it is hidden from the public API")]
pub struct Module {
    /// Where the segment is in memory, from its first byte to its last and not in whole pages.
    pub code: Range<u64>,
    /// Where its first byte is in the file.
    pub file_offset: u64,
    /// The address that the file's symbols give that byte.
    pub linked_address: u64,
    pub path: String,
    /// In hexadecimal, or empty.
    pub build_id: String,
    pub is_program: bool,
    /// Paths that may open the file that was loaded, best first.
    pub files: Vec<PathBuf>,
}

pub(super) fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The program comes first, as pprof expects.
pub(super) fn loaded() -> Vec<Module> {
    let mut modules = platform::loaded();
    modules.sort_by_key(|module| !module.is_program);
    modules
}

/// This asks the kernel and not the dynamic loader, whose lock a `fork` can leave taken for good.
#[cfg(target_os = "linux")]
mod platform {
    use super::{Module, hexadecimal};
    use object::read::elf::{FileHeader, ProgramHeader};
    use object::{NativeEndian, elf};
    use std::ffi::OsStr;
    use std::fs::File;
    use std::io::{BufRead, BufReader};
    use std::ops::Range;
    use std::os::unix::{ffi::OsStrExt, fs::FileExt};
    use std::path::PathBuf;

    #[cfg(target_pointer_width = "64")]
    type Header = elf::FileHeader64<NativeEndian>;
    #[cfg(target_pointer_width = "32")]
    type Header = elf::FileHeader32<NativeEndian>;

    /// A line of `/proc/self/maps` that maps a file.
    struct Mapping<'a> {
        memory: Range<u64>,
        is_code: bool,
        file_offset: u64,
        path: &'a [u8],
    }

    impl<'a> Mapping<'a> {
        fn parse(line: &'a [u8]) -> Option<Self> {
            let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
            let mut fields = str::from_utf8(fields).ok()?.split(' ');
            let number = |text| u64::from_str_radix(text, 16).ok();
            let (start, end) = fields.next()?.split_once('-')?;
            let is_code = fields.next()?.contains('x');
            let file_offset = number(fields.next()?)?;
            Some(Self { memory: number(start)?..number(end)?, is_code, file_offset, path })
        }
    }

    pub(super) fn loaded() -> Vec<Module> {
        let Ok(maps) = File::open("/proc/self/maps") else { return Vec::new() };
        let memory = File::open("/proc/self/mem").ok();
        let mut modules = Vec::<Module>::new();
        // The latest mapping of a file's start, where its headers are, with the file's path.
        let mut start = (0, Vec::new());
        for line in BufReader::new(maps).split(b'\n').map_while(Result::ok) {
            let Some(mapping) = Mapping::parse(&line) else { continue };
            if mapping.file_offset == 0 {
                start = (mapping.memory.start, mapping.path.to_vec());
            }
            let is_known =
                modules.last().is_some_and(|last| last.code.contains(&mapping.memory.start));
            if mapping.is_code && !is_known {
                let headers = memory.as_ref().filter(|_| start.1 == mapping.path);
                modules.extend(module(&mapping, headers.map(|memory| (memory, start.0))));
            }
        }
        modules
    }

    /// The headers in memory are right even if the file is gone. Reading them through a file
    /// cannot fault if the library is unloaded meanwhile.
    fn module(mapping: &Mapping<'_>, headers_in_memory: Option<(&File, u64)>) -> Option<Module> {
        let Range { start, end } = mapping.memory;
        // SAFETY: it takes any number, and only reads the process's own auxiliary vector.
        let entry_point = unsafe { libc::getauxval(libc::AT_ENTRY) };
        let is_program = mapping.memory.contains(&(entry_point as u64));
        // The path of a file that was replaced has a suffix, so it does not open its successor.
        // The other two reach the old file, though the last needs a privilege.
        let mut files = vec![PathBuf::from(OsStr::from_bytes(mapping.path))];
        files.extend(is_program.then(|| "/proc/self/exe".into()));
        files.push(format!("/proc/self/map_files/{start:x}-{end:x}").into());

        let mut page = [0_u64; 512];
        let page = bytemuck::cast_slice_mut::<_, u8>(&mut page);
        let mut read = |file: &File, offset| file.read_at(page, offset).ok();
        headers_in_memory
            .and_then(|(memory, address)| read(memory, address))
            .or_else(|| files.iter().find_map(|path| read(&File::open(path).ok()?, 0)))?;
        let segments = Header::parse(&*page).ok()?.program_headers(NativeEndian, &*page).ok()?;

        let mapped = mapping.file_offset..mapping.file_offset + (end - start);
        let code = segments.iter().find(|segment| {
            let (offset, bytes) = segment.file_range(NativeEndian);
            segment.p_type(NativeEndian) == elf::PT_LOAD
                && segment.p_flags(NativeEndian).contains(elf::PF_X)
                && offset < mapped.end
                && mapped.start < offset.saturating_add(bytes)
        })?;
        let notes =
            segments.iter().filter_map(|segment| segment.notes(NativeEndian, &*page).ok()?);
        let build_id = notes.flatten().map_while(Result::ok).find(|note| {
            note.name() == elf::ELF_NOTE_GNU && note.n_type(NativeEndian) == elf::NT_GNU_BUILD_ID
        });
        let (file_offset, bytes) = code.file_range(NativeEndian);
        let first_byte = start.wrapping_add(file_offset).wrapping_sub(mapped.start);
        let path = mapping.path.strip_suffix(b" (deleted)").unwrap_or(mapping.path);
        #[allow(clippy::useless_conversion, reason = "an address has 32 bits on some targets")]
        Some(Module {
            code: first_byte..first_byte.saturating_add(bytes),
            file_offset,
            linked_address: code.p_vaddr(NativeEndian).into(),
            path: String::from_utf8_lossy(path).into_owned(),
            build_id: build_id.map(|note| hexadecimal(note.desc())).unwrap_or_default(),
            is_program,
            files,
        })
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::{Module, hexadecimal};
    use findshlibs::{Segment, SharedLibrary, TargetSharedLibrary};

    pub(super) fn loaded() -> Vec<Module> {
        let mut modules = Vec::new();
        TargetSharedLibrary::each(|library| {
            let is_program = modules.is_empty();
            for segment in library.segments().filter(Segment::is_code) {
                let start = segment.actual_virtual_memory_address(library).0 as u64;
                modules.push(Module {
                    code: start..start + segment.len() as u64,
                    file_offset: start.saturating_sub(library.actual_load_addr().0 as u64),
                    linked_address: segment.stated_virtual_memory_address().0 as u64,
                    path: library.name().to_string_lossy().into_owned(),
                    build_id: library.id().map(|id| hexadecimal(id.as_bytes())).unwrap_or_default(),
                    is_program,
                    files: vec![library.name().into()],
                });
            }
        });
        modules
    }
}
