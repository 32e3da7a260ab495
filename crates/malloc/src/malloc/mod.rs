//! The C library's allocation functions.

use crate::blocks::{Block, allocate, release, resize};
use crate::next::{Next, hooks};
use std::ffi::c_int;
use std::ptr::null_mut;

cfg_select! {
    target_arch = "x86_64" => {
        mod x86_64;
        pub(crate) use x86_64::prepare;
    }
    _ => {
        pub(crate) fn prepare() {}
    }
}

pub(crate) static MALLOC: &Next = &malloc::NEXT;
pub(crate) static USED_BY_THE_LOADER: [&Next; 4] =
    [&free::NEXT, &malloc::NEXT, &calloc::NEXT, &realloc::NEXT];

hooks! {
    #[cfg(not(target_arch = "x86_64"))]
    fn malloc(size: usize) -> Block = |next| allocate(size, || next(size)), else null_mut();

    #[cfg(not(target_arch = "x86_64"))]
    fn free(block: Block) = |next| { release(block); next(block) }, else ();

    #[cfg(not(target_arch = "x86_64"))]
    fn realloc(block: Block, size: usize) -> Block =
        |next| resize(block, size, || allocate(size, || next(block, size))), else null_mut();

    fn calloc(count: usize, size: usize) -> Block =
        |next| allocate(count.wrapping_mul(size), || next(count, size)), else null_mut();

    fn reallocarray(block: Block, count: usize, size: usize) -> Block = |next| {
        let bytes = count.saturating_mul(size);
        resize(block, bytes, || allocate(bytes, || next(block, count, size)))
    }, else null_mut();

    fn posix_memalign(place: *mut Block, alignment: usize, size: usize) -> c_int = |next| {
        let mut error = 0;
        allocate(size, || {
            error = next(place, alignment, size);
            if error == 0 { *place } else { null_mut() }
        });
        error
    }, else libc::ENOMEM;

    fn aligned_alloc(alignment: usize, size: usize) -> Block =
        |next| allocate(size, || next(alignment, size)), else null_mut();

    fn memalign(alignment: usize, size: usize) -> Block =
        |next| allocate(size, || next(alignment, size)), else null_mut();

    fn valloc(size: usize) -> Block = |next| allocate(size, || next(size)), else null_mut();

    fn pvalloc(size: usize) -> Block = |next| allocate(size, || next(size)), else null_mut();

    fn free_sized(block: Block, size: usize) =
        |next| { release(block); next(block, size) }, else libc::free(block);

    fn free_aligned_sized(block: Block, alignment: usize, size: usize) =
        |next| { release(block); next(block, alignment, size) }, else libc::free(block);
}
