//! Memory straight from the system. A sample takes all of its memory from here, since the host's
//! `malloc` may be the very call that it interrupted.

use std::alloc::{AllocError, Allocator, Layout};
use std::ptr::NonNull;

/// Gives each block a mapping of its own, which is zeroed and not resident until it is touched.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pages;

// SAFETY: each block is a fresh mapping of its size, aligned to a page, until it is given back.
#[cfg(unix)]
unsafe impl Allocator for Pages {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        const SMALLEST_PAGE_BYTES: usize = 4096;
        if layout.align() > SMALLEST_PAGE_BYTES {
            return Err(AllocError);
        }
        let bytes = layout.size().max(1).next_multiple_of(SMALLEST_PAGE_BYTES);
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
        // SAFETY: it asks for a new mapping, at no particular address.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(AllocError);
        }
        // Our tables are sparse, and a huge page would make 2 MiB resident for one entry.
        #[cfg(target_os = "linux")]
        // SAFETY: it only advises on our own mapping.
        unsafe {
            libc::madvise(start, bytes, libc::MADV_NOHUGEPAGE)
        };
        Ok(NonNull::slice_from_raw_parts(NonNull::new(start.cast()).ok_or(AllocError)?, bytes))
    }

    fn allocate_zeroed(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        self.allocate(layout)
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: the caller gives back one of our mappings, with a size that rounds up to its own.
        unsafe { libc::munmap(block.as_ptr().cast(), layout.size().max(1)) };
    }
}

// SAFETY: every call goes on to `System`, which on Windows is not the C library's `malloc`.
#[cfg(not(unix))]
unsafe impl Allocator for Pages {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        std::alloc::System.allocate_zeroed(layout)
    }

    unsafe fn deallocate(&self, block: NonNull<u8>, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { std::alloc::System.deallocate(block, layout) }
    }
}
