//! What a loaded module's own headers say about its code.

use super::Loader;
use crate::profile::native::modules::RecordStart;
use crate::profile::pages::Pages;
use crate::profile::table::Table;
use crate::profile::table::format::{Kind, hash, mix};
use crate::profile::workspace::Workspace;
use std::ffi::CStr;
use std::ops::Range;
use std::{ptr, slice};

cfg_select! {
    target_pointer_width = "64" => { pub(super) use libc::{Elf64_Ehdr as FileHeader, Elf64_Phdr as ProgramHeader}; }
    _ => { pub(super) use libc::{Elf32_Ehdr as FileHeader, Elf32_Phdr as ProgramHeader}; }
}

/// A module in memory. It is only used while that is loaded.
#[derive(Clone, Copy)]
pub(super) struct Image {
    /// What the loader added to the addresses in the file.
    pub bias: usize,
    pub headers: &'static [ProgramHeader],
    /// The address of a library's path as a C string, or 0 for the program.
    pub name: usize,
}

impl Image {
    #[inline]
    pub(super) fn find(&self, kind: u32) -> Option<&'static ProgramHeader> {
        self.headers.iter().find(|header| header.p_type == kind)
    }

    #[inline]
    pub(super) fn address_of(&self, header: &ProgramHeader) -> usize {
        self.bias.wrapping_add(header.p_vaddr as usize)
    }

    #[inline]
    fn range_of(&self, header: &ProgramHeader) -> Range<usize> {
        self.address_of(header)..self.address_of(header).wrapping_add(header.p_memsz as usize)
    }

    /// The bytes from `address` to the end of the readable segment that has it.
    #[inline]
    fn bytes_from(&self, address: usize) -> &'static [u8] {
        let readable = self
            .headers
            .iter()
            .filter(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_R != 0);
        match readable.map(|header| self.range_of(header)).find(|range| range.contains(&address)) {
            // SAFETY: the loader has mapped the segment, and we read only its constant parts.
            Some(range) => unsafe {
                slice::from_raw_parts(ptr::with_exposed_provenance(address), range.end - address)
            },
            None => &[],
        }
    }

    #[inline]
    pub(super) fn contents(&self, header: &ProgramHeader) -> &'static [u8] {
        self.bytes_from(self.address_of(header)).get(..header.p_memsz as usize).unwrap_or_default()
    }

    pub(super) fn code(self) -> impl Iterator<Item = Segment> {
        let code = self
            .headers
            .iter()
            .filter(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0);
        code.map(move |header| Segment { image: self, header })
    }

    #[inline]
    pub(super) fn segment_at(self, address: usize) -> Option<Segment> {
        self.code().find(|segment| segment.range().contains(&address))
    }

    fn build_id(&self) -> Option<&'static [u8]> {
        const NT_GNU_BUILD_ID: usize = 3;
        let mut lists = self.headers.iter().filter(|header| header.p_type == libc::PT_NOTE);
        lists.find_map(|header| {
            let (mut notes, alignment) =
                (self.contents(header), if header.p_align == 8 { 8 } else { 4 });
            loop {
                let [name_bytes, bytes, kind] =
                    bytemuck::pod_read_unaligned::<[u32; 3]>(notes.get(..12)?)
                        .map(|word| word as usize);
                let start = name_bytes.checked_add(12)?.checked_next_multiple_of(alignment)?;
                let contents = notes.get(start..)?.get(..bytes)?;
                if kind == NT_GNU_BUILD_ID && notes[12..].starts_with(b"GNU\0") {
                    return Some(contents);
                }
                notes = notes.get((start + bytes).next_multiple_of(alignment)..)?;
            }
        })
    }

    fn path(&self) -> &'static [u8] {
        match self.name {
            0 => Loader::get().map_or(&[], |loader| &loader.program_path),
            // SAFETY: the loader keeps a library's name while that is loaded.
            name => unsafe { CStr::from_ptr(ptr::with_exposed_provenance(name)) }.to_bytes(),
        }
    }
}

/// One executable segment of a loaded module.
#[derive(Clone, Copy)]
pub(in super::super) struct Segment {
    image: Image,
    header: &'static ProgramHeader,
}

impl Segment {
    #[inline]
    pub(in super::super) fn range(&self) -> Range<usize> {
        self.image.range_of(self.header)
    }

    /// The same for the same file's code wherever it is loaded, and different for any other.
    #[inline(never)]
    pub(in super::super) fn key(&self) -> u64 {
        let image = &self.image;
        let module = match image.name {
            0 => 0,
            // Without a build id, the start of the list of functions tells one build from the next.
            _ => {
                let functions = || self.unwind_index().chunks(64).next().unwrap_or_default();
                mix(hash(image.path()), hash(image.build_id().unwrap_or_else(functions)))
            }
        };
        mix(mix(mix(module, 1), self.header.p_vaddr as usize as u64), self.range().len() as u64)
    }

    /// The section `.eh_frame_hdr`, which is empty if there is none.
    pub(in super::super) fn unwind_index(&self) -> &'static [u8] {
        self.image.find(libc::PT_GNU_EH_FRAME).map_or(&[], |header| self.image.contents(header))
    }

    /// The module's bytes from `address` to the end of their segment.
    #[allow(dead_code, reason = "only some targets have our unwinder")]
    pub(in super::super) fn bytes_from(&self, address: usize) -> &'static [u8] {
        self.image.bytes_from(address)
    }

    /// The cell of its record in `table`, which is held for good. `scratch` is overwritten.
    #[inline]
    pub(in super::super) fn record(
        &self,
        key: u64,
        table: &Table,
        scratch: &mut Vec<u8, Pages>,
    ) -> Option<u32> {
        table.hold_record(Kind::Module, key).or_else(|| {
            // This is the deepest point of a walk, and comes once for each module.
            Workspace::borrow()?.own_stack.run(|| {
                self.describe(scratch)?;
                table.add_record(Kind::Module, key, scratch)
            })
        })
    }

    #[cold]
    #[inline(never)]
    fn describe(&self, record: &mut Vec<u8, Pages>) -> Option<()> {
        const LONGEST_FOLDER_BYTES: usize = libc::PATH_MAX as usize;
        let (build_id, path) = (self.image.build_id().unwrap_or_default(), self.image.path());
        let start = RecordStart {
            address: self.range().start as u64,
            bytes: self.range().len() as u64,
            file_offset: self.header.p_offset as usize as u64,
            linked_address: self.header.p_vaddr as usize as u64,
            is_program: (self.image.name == 0).into(),
            build_id_bytes: build_id.len() as u32,
        };
        record.clear();
        record
            .try_reserve(
                size_of::<RecordStart>() + build_id.len() + LONGEST_FOLDER_BYTES + path.len(),
            )
            .ok()?;
        record.extend_from_slice(bytemuck::bytes_of(&start));
        record.extend_from_slice(build_id);
        // The loader keeps a relative path as it was given, and a reader has another current folder.
        if !path.starts_with(b"/") && path.contains(&b'/') {
            // SAFETY: there is room for that many bytes, and the call returns how many it wrote,
            // with a final zero. The C library's own function can call `malloc`.
            unsafe {
                let room = record.spare_capacity_mut().as_mut_ptr();
                if let Ok(bytes @ 1..) =
                    usize::try_from(libc::syscall(libc::SYS_getcwd, room, LONGEST_FOLDER_BYTES))
                {
                    record.set_len(record.len() + bytes - 1);
                    record.push(b'/');
                }
            }
        }
        record.extend_from_slice(path.strip_prefix(b"./").unwrap_or(path));
        Some(())
    }
}
