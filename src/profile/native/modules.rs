//! The code that the process has loaded: the program, and its shared libraries.
//!
//! On Linux, a sample keeps each frame as an offset into a module, and each module as a record. So a
//! frame keeps its meaning when its library is unloaded, and another takes its address. Elsewhere a
//! frame is an address, and the modules are those that are loaded when a profile is written.

use crate::profile::Frame;
use crate::profile::deep_stacks::{GAP, TRUNCATED};
use crate::profile::pprof::Map;
use crate::profile::sites::Snapshot;
use crate::profile::table::format::Kind;
use bytemuck::{Pod, Zeroable};
use std::io;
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

/// Ends a stack whose next frame could not be found. No call is at this address.
pub(super) const BROKEN: u64 = 2;

/// The frame that a profile shows for a call that stands for no code.
pub(in crate::profile) fn mark_of(call: u64) -> Option<Frame> {
    match call {
        GAP => Some(Frame::new(TRUNCATED, "", 0)),
        BROKEN => Some(Frame::new("[cannot unwind]", "", 0)),
        _ => None,
    }
}

/// Set in a frame that has its module's cell in the high half, and an offset in the low half.
pub(super) const IN_MODULE: u64 = 1 << 63;

/// The start of a module's record, which is stored data. The build id follows, and then the path.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RecordStart {
    /// Where the segment was when it was first seen.
    pub address: u64,
    pub bytes: u64,
    pub file_offset: u64,
    pub linked_address: u64,
    pub is_program: u32,
    pub build_id_bytes: u32,
}

/// The modules of one profile, the program's first, as pprof expects.
#[derive(Default)]
pub(in crate::profile) struct Modules {
    pub list: Vec<Module>,
    /// From a record's cell to its module's place in the list.
    places: Map<u32, usize>,
}

impl Modules {
    pub(super) fn of_this_process(snapshot: &Snapshot<'_>) -> io::Result<Self> {
        let mut records = Vec::new();
        snapshot.for_each(Kind::Module, |cell, record, _| {
            records.push((cell, record.to_vec()));
            Ok(())
        })?;
        let mut modules = Self::from_records(records);
        #[cfg(not(target_os = "linux"))]
        modules.list.extend(loaded());
        #[cfg(target_os = "linux")]
        for Module { files, code, is_program, .. } in &mut modules.list {
            // These two reach a file that was replaced on disk, though the second needs a privilege.
            let page = rustix::param::page_size() as u64;
            files.extend(is_program.then(|| "/proc/self/exe".into()));
            let (start, end) = (code.start / page * page, code.end.next_multiple_of(page));
            files.push(format!("/proc/self/map_files/{start:x}-{end:x}").into());
        }
        Ok(modules)
    }

    /// It passes over records that make no sense, since they may come from a damaged file.
    pub(in crate::profile) fn from_records(records: Vec<(u32, Vec<u8>)>) -> Self {
        let mut found: Vec<_> =
            records.iter().filter_map(|(cell, record)| Some((*cell, decode(record)?))).collect();
        found.sort_by(|(_, a), (_, b)| {
            (!a.is_program, a.code.start, &a.path, &a.build_id).cmp(&(
                !b.is_program,
                b.code.start,
                &b.path,
                &b.build_id,
            ))
        });
        let (mut modules, mut last, mut end_of_libraries) = (Self::default(), None, 0);
        for (cell, mut module) in found {
            // Threads that race can each add a record for one module.
            let identity =
                Some((module.code.clone(), module.path.clone(), module.build_id.clone()));
            if std::mem::replace(&mut last, identity) != last {
                // A profile's addresses must be distinct, so a library that has shared its place
                // with another moves to where no code can be.
                if module.code.start < end_of_libraries {
                    let distance = (modules.list.len() as u64 % (1 << 14) + 1) << 48;
                    module.code = module.code.start + distance..module.code.end + distance;
                } else if !module.is_program {
                    end_of_libraries = module.code.end;
                }
                modules.list.push(module);
            }
            modules.places.insert(cell, modules.list.len() - 1);
        }
        modules
    }

    /// The place in the list of a frame's module, if the frame names one.
    pub(in crate::profile) fn place(&self, frame: u64) -> Option<usize> {
        self.places.get(&(frame.checked_sub(IN_MODULE)? >> 32).try_into().ok()?).copied()
    }

    /// The address of a frame's call.
    pub(in crate::profile) fn call(&self, frame: u64) -> u64 {
        match self.place(frame) {
            Some(place) => self.list[place].code.start + u64::from(frame as u32),
            None if frame >= IN_MODULE => BROKEN,
            None => frame,
        }
    }
}

fn decode(record: &[u8]) -> Option<Module> {
    let (start, rest) = record.split_at_checked(size_of::<RecordStart>())?;
    let start: RecordStart = bytemuck::pod_read_unaligned(start);
    let (build_id, path) = rest.split_at_checked(start.build_id_bytes as usize)?;
    let end = start.address.checked_add(start.bytes).filter(|&end| end < 1 << 62)?;
    #[cfg(unix)]
    let file = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(path).into();
    let path = String::from_utf8_lossy(path).into_owned();
    #[cfg(not(unix))]
    let file = path.clone().into();
    Some(Module {
        code: start.address..end,
        file_offset: start.file_offset,
        linked_address: start.linked_address,
        path,
        build_id: hexadecimal(build_id),
        is_program: start.is_program != 0,
        files: vec![file],
    })
}

#[cfg(not(target_os = "linux"))]
fn loaded() -> Vec<Module> {
    use findshlibs::{Segment, SharedLibrary, TargetSharedLibrary};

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
