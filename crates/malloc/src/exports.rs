//! Takes back the names that we define and the program does not have.
//!
//! A C program has no `new`. If it loads a plugin, the plugin should get its own `new`, or that of
//! its C++ library, but the loader would find ours first. So where nobody else defines a name, we
//! clear its value in our own symbol table, after which the loader passes over it. Only a private
//! copy of one page changes.

use gc_tracer::host::preload::definition_in;
use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::{ptr, slice};

pub(crate) fn withdraw<'a>(names: impl Iterator<Item = &'a CStr>) -> Option<()> {
    let code = Segment::at((Segment::at as *const ()).addr())?;
    let symbols: Vec<_> = names.filter_map(|name| our_symbol(name, &code)).collect();
    let table = Segment::at(symbols.first()?.addr())?;
    table.protect(libc::PROT_WRITE)?;
    for symbol in symbols {
        // SAFETY: the entry is ours and can be written. The loader reads its value in one load.
        unsafe { (&raw mut (*symbol).st_value).write_volatile(0) };
    }
    table.protect(libc::PROT_NONE)
}

/// The entry for `name` in our symbol table, unless another definition comes before it.
fn our_symbol(name: &CStr, code: &Segment) -> Option<*mut libc::Elf64_Sym> {
    const RTLD_DL_SYMENT: c_int = 1;
    // SAFETY: any symbol's address is such a pointer.
    let address: *const c_void = unsafe { definition_in(libc::RTLD_DEFAULT, name) }?;
    let (mut found, mut symbol) = (MaybeUninit::uninit(), ptr::null_mut());
    if code.addresses.contains(&address.addr()) {
        // SAFETY: it takes any address, and writes only to the two places.
        unsafe { libc::dladdr1(address, found.as_mut_ptr(), &mut symbol, RTLD_DL_SYMENT) };
    }
    (!symbol.is_null()).then_some(symbol.cast())
}

/// A part of a loaded program or library.
pub(crate) struct Segment {
    pub addresses: Range<usize>,
    flags: u32,
}

impl Segment {
    pub(crate) fn at(address: usize) -> Option<Self> {
        type Search = (usize, Option<Segment>);

        unsafe extern "C" fn visit(
            module: *mut libc::dl_phdr_info,
            _: usize,
            search: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes one module, and hands our own pointer back.
            let (module, (address, found)) = unsafe { (&*module, &mut *search.cast::<Search>()) };
            // SAFETY: a module has that many program headers.
            let headers =
                unsafe { slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()) };
            let loaded = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
            let mut segments = loaded.map(|header| {
                let start = module.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
                Segment { addresses: start..start + header.p_memsz as usize, flags: header.p_flags }
            });
            *found = segments.find(|segment| segment.addresses.contains(address));
            found.is_some().into()
        }

        let mut search: Search = (address, None);
        // SAFETY: `visit` takes the pointer for what it is.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        search.1
    }

    /// Gives the segment the rights that it was loaded with, and `more`.
    fn protect(&self, more: c_int) -> Option<()> {
        let rights = [(libc::PF_W, libc::PROT_WRITE), (libc::PF_X, libc::PROT_EXEC)];
        let own = rights.into_iter().filter(|(flag, _)| self.flags & flag != 0);
        let rights = own.fold(libc::PROT_READ | more, |all, (_, right)| all | right);
        let start = ptr::with_exposed_provenance_mut(self.addresses.start);
        // SAFETY: it takes away no right that the segment was loaded with.
        let result = unsafe { libc::mprotect(start, self.addresses.len(), rights) };
        (result == 0).then_some(())
    }
}
