//! A live file in memory. It holds no descriptor, and no store into it can fault.
//!
//! The file is sparse, and sized once. It is mapped a chunk at a time, by stretching a spare mapping
//! of its first page, so it can grow after `closefrom`, `chroot` or `setuid`. A chunk is used only
//! once the disk has found room for it, since a store into a page without room is a `SIGBUS`.

use super::liveness;
use crate::host::fork::Generation;
use crate::lockfree::sync::{AtomicU64, Relaxed, signal_fence};
use crate::lockfree::{Pool, Published};
use crate::profile::pages::Pages;
use crate::profile::table::format::{CHUNK_CELLS, Field, LARGEST_FILE_CHUNKS, WORDS};
use rustix::fd::BorrowedFd;
use rustix::io::{Errno, Result};
use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};
use rustix::{fs, param};
use std::alloc::{Allocator, Layout};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

/// The process never reads these, so they need no loom model of their own.
type Chunk = [[AtomicU64; WORDS]; CHUNK_CELLS];
const CHUNK_BYTES: usize = size_of::<Chunk>();
const FIRST_PAGES: usize = 4;

/// All zeroes are a mapping of nothing. A writer reads it after a fence, as in the loom model
/// `a_copy_that_appears_during_a_change_ends_up_with_it`.
pub(super) struct Mapping {
    /// A forked child has a copy of this struct, but not of the memory that it points to.
    generation: AtomicU64,
    process_id: AtomicU64,
    /// The system's figure for the most resident memory outlives `exec`, so up to this it may be
    /// another program's.
    inherited_resident_bytes: AtomicU64,
    /// The number of chunks that the file has room for.
    capacity: AtomicU64,
    /// The number of chunks that have been mapped and filled.
    pub whole_chunks: AtomicU64,
    /// There are several, so that a thread that is stopped with one holds nobody up.
    first_pages: Pool<c_void, FIRST_PAGES>,
    chunks: [Published<Chunk>; LARGEST_FILE_CHUNKS],
}

impl Mapping {
    /// Sizes and locks a new, empty file, and maps its first chunk.
    pub(super) fn new(file: BorrowedFd<'_>) -> Result<Box<Self, Pages>> {
        // Growing a file past the process's limit would raise `SIGXFSZ`.
        let allowed = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX) / CHUNK_BYTES as u64;
        let capacity = Some(allowed.min(LARGEST_FILE_CHUNKS as u64))
            .filter(|&chunks| chunks > 0)
            .ok_or(Errno::FBIG)?;
        // Where every write goes to a new block, as on Btrfs, room that was found once is not enough.
        let _ = fs::ioctl_getflags(file)
            .and_then(|flags| fs::ioctl_setflags(file, flags | fs::IFlags::NOCOW));
        liveness::lock(file)?;
        fs::ftruncate(file, capacity * CHUNK_BYTES as u64)?;
        let block = Pages.allocate_zeroed(Layout::new::<Self>()).map_err(|_| Errno::NOMEM)?;
        // SAFETY: the block is from `Pages` with our layout, and zeroes are a value.
        let this = unsafe { Box::from_raw_in(block.cast::<Self>().as_ptr(), Pages) };
        // SAFETY: it asks for new mappings, and advises on those alone. Each is ours to unmap as soon
        // as it exists.
        unsafe {
            let map = |bytes| {
                mm::mmap(
                    ptr::null_mut(),
                    bytes,
                    ProtFlags::READ | ProtFlags::WRITE,
                    MapFlags::SHARED,
                    file,
                    0,
                )
            };
            // Reading ahead would make large folios, and the disk gives each of those its blocks whole.
            let advise = |start, bytes| {
                [Advice::LinuxDontFork, Advice::Random]
                    .into_iter()
                    .try_for_each(|advice| mm::madvise(start, bytes, advice))
            };
            let first = map(CHUNK_BYTES)?;
            this.chunks[0].replace(ptr::null_mut(), first.cast());
            advise(first, CHUNK_BYTES)?;
            mm::madvise(first, CHUNK_BYTES, Advice::LinuxPopulateWrite)?;
            for _ in 0..FIRST_PAGES {
                let page = map(param::page_size())?;
                this.first_pages.give(NonNull::new_unchecked(page));
                advise(page, param::page_size())?;
            }
        }
        this.capacity.store(capacity, Relaxed);
        this.inherited_resident_bytes.store(most_resident_bytes(), Relaxed);
        this.process_id.store(std::process::id().into(), Relaxed);
        this.generation.store(Generation::current().to_bits().into(), Relaxed);
        Ok(this)
    }

    pub(super) fn is_lack_of_room(error: Errno) -> bool {
        // `madvise` gives `EFAULT` where a store would have raised `SIGBUS`.
        [
            Errno::NOSPC,
            Errno::DQUOT,
            Errno::FBIG,
            Errno::FAULT,
            Errno::NOMEM,
            Errno::MFILE,
            Errno::NFILE,
        ]
        .contains(&error)
    }

    #[inline]
    pub(super) fn is_ours(&self) -> bool {
        self.generation.load(Relaxed) == u64::from(Generation::current().to_bits())
    }

    pub(super) fn is_of_this_process_id(&self) -> bool {
        self.process_id.load(Relaxed) == u64::from(std::process::id())
    }

    #[inline]
    pub(super) fn cell(&self, number: u32) -> Option<&[AtomicU64; WORDS]> {
        let chunk = self.chunks.get(number as usize / CHUNK_CELLS)?.get();
        // SAFETY: it is null, or mapped for as long as we live. Any bytes are valid atomics.
        Some(&unsafe { chunk.as_ref() }?[number as usize % CHUNK_CELLS])
    }

    #[inline]
    pub(super) fn field(&self, field: Field) -> Option<&AtomicU64> {
        Some(&self.cell((field as usize / WORDS) as u32)?[field as usize % WORDS])
    }

    /// For a field that the table does not have. A kill leaves it new only if earlier stores are.
    pub(super) fn set(&self, field: Field, value: u64) {
        signal_fence();
        self.field(field).inspect(|word| word.store(value, Relaxed));
    }

    #[inline(never)]
    pub(super) fn note_resident_memory(&self) {
        let bytes = most_resident_bytes();
        if bytes > self.inherited_resident_bytes.load(Relaxed) {
            self.set(Field::MostResident, bytes);
        }
    }

    /// Maps a chunk unless that has been done, and returns whether there is room for it.
    #[cold]
    pub(super) fn map(&self, number: usize) -> bool {
        let Some(slot) = self.chunks[..self.capacity.load(Relaxed) as usize].get(number) else {
            return false;
        };
        if slot.get().is_null()
            && let Some(mut page) = self.first_pages.take()
        {
            // SAFETY: the pool lends us the page, and nobody else has seen the chunk if we lose.
            unsafe {
                if let Ok(chunk) = stretch(&mut page, number * CHUNK_BYTES)
                    && !slot.replace(ptr::null_mut(), chunk.cast())
                {
                    let _ = mm::munmap(chunk, CHUNK_BYTES);
                }
            }
            self.first_pages.give(page);
        }
        !slot.get().is_null()
    }
}

/// Maps the chunk at `offset`, which is not the first. That may move `page`.
///
/// # Safety
/// `page` is a mapping of the file's first page, which nothing else refers to.
#[inline(never)]
unsafe fn stretch(page: &mut NonNull<c_void>, offset: usize) -> Result<*mut c_void> {
    let page_bytes = param::page_size();
    // SAFETY: the caller gives us the page, so it may move. All else stays within the new mapping.
    unsafe {
        let start =
            mm::mremap(page.as_ptr(), page_bytes, offset + CHUNK_BYTES, MremapFlags::MAYMOVE)?;
        *page = NonNull::new_unchecked(start);
        let chunk = start.byte_add(offset);
        let room = mm::madvise(chunk, CHUNK_BYTES, Advice::LinuxPopulateWrite);
        let unused_end = if room.is_ok() { offset } else { offset + CHUNK_BYTES };
        let _ = mm::munmap(start.byte_add(page_bytes), unused_end - page_bytes);
        room.map(|()| chunk)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let chunks = self.chunks.iter().map(|chunk| (chunk.get().cast(), CHUNK_BYTES));
        let pages = std::iter::from_fn(|| self.first_pages.take())
            .map(|page| (page.as_ptr(), param::page_size()));
        for (start, bytes) in chunks.chain(pages).filter(|(start, _)| !start.is_null()) {
            // SAFETY: it is one of our mappings, and nobody can use it any more.
            let _ = unsafe { mm::munmap(start, bytes) };
        }
    }
}

#[inline]
fn most_resident_bytes() -> u64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: it fills in the struct, for which zeroes are a value too. The figure is the whole
    // process's, and asking for one thread saves the kernel a walk over the others.
    unsafe {
        libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
        usage.assume_init_ref().ru_maxrss as u64 * 1024
    }
}
