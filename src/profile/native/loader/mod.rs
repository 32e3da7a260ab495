//! Finds the module that an address lies in, without a lock and without `malloc`.
//!
//! glibc has had `_dl_find_object` for that since 2.35. Elsewhere we follow the list that the
//! dynamic loader keeps for debuggers. A module that has a frame on this thread's stack cannot be
//! unloaded, so what we find for such an address stays valid for the rest of the sample.

mod segment;

pub(super) use segment::Segment;

use crate::lockfree::OnceBox;
use segment::{FileHeader, Image, ProgramHeader};
use std::alloc::System;
use std::ffi::{c_char, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::os::unix::ffi::OsStringExt;
use std::{ptr, slice};

/// No system has smaller pages, so memory is readable or not in blocks of this size.
pub(super) const PAGE_BYTES: usize = 4096;
/// A list that is being changed could lead in a circle.
const MOST_LIBRARIES: usize = 1 << 16;

/// The public start of the loader's `struct link_map`.
#[derive(Clone, Copy)]
#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
    dynamic_section: usize,
    next: *const LinkMap,
}

/// glibc's `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    link_map: *const LinkMap,
    rest: [u64; 10],
}

type FindObject = unsafe extern "C" fn(*const c_void, *mut FoundObject) -> c_int;

pub(super) struct Loader {
    program: Image,
    program_path: Vec<u8>,
    find_object: Option<FindObject>,
}

static LOADER: OnceBox<Loader, System> = OnceBox::new();

/// Whether reading the word at `address` would succeed. The kernel reads it for us, as a futex,
/// since every sandbox allows that call. It changes `errno`.
#[inline(never)]
pub(super) fn is_readable(address: usize) -> bool {
    const UNLIKELY_VALUE: u32 = 0x6763_7421;
    let (wait, no_time) = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG, [0_u64; 2]);
    // SAFETY: it reads one aligned word if it can, and then returns at once.
    let result = unsafe {
        libc::syscall(libc::SYS_futex, address & !3, wait, UNLIKELY_VALUE, &raw const no_time)
    };
    result == 0 || matches!(errno::errno().0, libc::EAGAIN | libc::ETIMEDOUT | libc::EINTR)
}

impl Loader {
    /// It allocates, so it comes before the first sample.
    pub(super) fn prepare() -> &'static Self {
        LOADER.get_or_init(|| {
            let path = std::env::current_exe().unwrap_or_default().into_os_string().into_vec();
            // SAFETY: the name is a C string, and that function has this type where it exists.
            // `dlerror` clears the message that the host would otherwise take for its own.
            let find_object = unsafe {
                let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
                if symbol.is_null() {
                    libc::dlerror();
                }
                mem::transmute::<*mut c_void, Option<FindObject>>(symbol)
            };
            let program_path = path.strip_suffix(b" (deleted)").unwrap_or(&path).to_vec();
            Self { program: program(), program_path, find_object }
        })
    }

    #[inline]
    pub(super) fn get() -> Option<&'static Self> {
        LOADER.get()
    }

    pub(super) fn program_s_code(&self) -> impl Iterator<Item = Segment> {
        self.program.code()
    }

    /// The code at `address`, which is that of a frame on this thread's stack.
    #[inline]
    pub(super) fn segment_at(&self, address: usize) -> Option<Segment> {
        self.program.segment_at(address).or_else(|| {
            let (start, map) = match self.find_object {
                Some(find_object) => find_library(find_object, address)?,
                None => self.search_list(address)?,
            };
            library(start, &map)?.segment_at(address)
        })
    }

    /// The last library that starts below `address`.
    #[inline(never)]
    fn search_list(&self, address: usize) -> Option<(usize, LinkMap)> {
        // musl never unloads a library. glibc may free an entry under us, and a wrong one fails the
        // checks in `library`. For a JIT's address we may read the headers of a library that has no
        // frame here, so before glibc 2.35 a `dlclose` in that very instant could still fault.
        let read = |entry: *const LinkMap| {
            let words = [entry.addr(), entry.addr().wrapping_add(size_of::<LinkMap>() - 1)];
            let is_there = !entry.is_null()
                && entry.is_aligned()
                && (cfg!(target_env = "musl") || words.into_iter().all(is_readable));
            // SAFETY: it can be read, and any bits are a value.
            is_there.then(|| unsafe { entry.read_volatile() })
        };
        let entries = std::iter::successors(read(self.first_link_map()?), |entry| read(entry.next));
        let below = entries.take(MOST_LIBRARIES).filter(|entry| entry.bias <= address);
        let map = below.max_by_key(|entry| entry.bias)?;
        is_readable(map.bias).then_some((map.bias, map))
    }

    fn first_link_map(&self) -> Option<*const LinkMap> {
        const DT_DEBUG: usize = 21;
        let entries: &[[usize; 2]] =
            bytemuck::try_cast_slice(self.program.contents(self.program.find(libc::PT_DYNAMIC)?))
                .ok()?;
        let &[_, debug] = entries.iter().find(|&&[tag, value]| tag == DT_DEBUG && value != 0)?;
        // SAFETY: the loader has put the address of its `struct r_debug` there, whose second word
        // is the first entry.
        Some(unsafe { ptr::with_exposed_provenance::<*const LinkMap>(debug).add(1).read() })
    }
}

#[inline(never)]
fn find_library(find_object: FindObject, address: usize) -> Option<(usize, LinkMap)> {
    let mut found = MaybeUninit::<FoundObject>::uninit();
    let found = found.as_mut_ptr();
    // SAFETY: it takes any address, and fills in these two fields if it succeeds. The entry lasts
    // while its library is loaded.
    unsafe {
        (find_object(ptr::without_provenance(address), found) == 0)
            .then(|| ((*found).start, (*found).link_map.read()))
    }
}

/// A library whose first page, which can be read, is at `start`.
#[inline]
fn library(start: usize, map: &LinkMap) -> Option<Image> {
    if !start.is_multiple_of(PAGE_BYTES) {
        return None;
    }
    // SAFETY: the page can be read, and any bits are a header.
    let header = unsafe { &*ptr::with_exposed_provenance::<FileHeader>(start) };
    let (offset, count) = (header.e_phoff as usize, usize::from(header.e_phnum));
    let (first, bytes) = (start.checked_add(offset)?, count * size_of::<ProgramHeader>());
    // `patchelf` can move the program headers out of the first page.
    let is_mapped = || {
        offset.saturating_add(bytes) <= PAGE_BYTES
            || (bytes <= PAGE_BYTES
                && is_readable(first)
                && is_readable(first.wrapping_add(bytes - 1)))
    };
    if !header.e_ident.starts_with(b"\x7fELF")
        || count == 0
        || !offset.is_multiple_of(align_of::<ProgramHeader>())
        || !is_mapped()
    {
        return None;
    }
    // SAFETY: they can be read and are aligned, and any bits are a value.
    let headers = unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(first), count) };
    let image = Image { bias: map.bias, headers, name: map.name.expose_provenance() };
    (image.address_of(image.find(libc::PT_DYNAMIC)?) == map.dynamic_section).then_some(image)
}

fn program() -> Image {
    // SAFETY: the kernel gives every program the address and the number of its program headers,
    // which stay mapped.
    let headers: &[ProgramHeader] = unsafe {
        let [first, count] =
            [libc::AT_PHDR, libc::AT_PHNUM].map(|key| libc::getauxval(key) as usize);
        slice::from_raw_parts(ptr::with_exposed_provenance(first), count)
    };
    let (first, unmoved) = (headers.as_ptr().addr(), Image { bias: 0, headers, name: 0 });
    // A static program may not list its own headers. They are then in its first page.
    let bias = match unmoved.find(libc::PT_PHDR) {
        Some(own) => first.wrapping_sub(own.p_vaddr as usize),
        None => (first / PAGE_BYTES * PAGE_BYTES)
            .wrapping_sub(unmoved.find(libc::PT_LOAD).map_or(0, |load| load.p_vaddr as usize)),
    };
    Image { bias, ..unmoved }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_for_debuggers_gives_the_same_code_as_the_loader() {
        let loader = Loader::prepare();
        let older = Loader { program: program(), program_path: Vec::new(), find_object: None };
        let on_the_stack = 0;
        let addresses = [
            libc::getpid as *const (),
            is_readable as *const (),
            ptr::from_ref(&on_the_stack).cast(),
        ];
        let found = |loader: &Loader| {
            addresses.map(|address| {
                loader.segment_at(address.addr()).map(|code| (code.range(), code.key()))
            })
        };
        assert_eq!(found(&older), found(loader));
        assert_eq!(found(loader).map(|code| code.is_some()), [true, true, false]);
    }
}
