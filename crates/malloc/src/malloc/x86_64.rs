//! The three commonest functions, in assembly. A `malloc` and its `free` take ten instructions.
//!
//! Each counts down or looks at the filter, and then jumps to the allocator, which returns straight
//! to the program. The sampler's comments give the layouts that this relies on.

use crate::blocks::{Block, SAMPLER, offer, release, resize};
use crate::next::Next;
use gc_tracer::host::atomic::{AtomicPtr, Relaxed};
use std::arch::naked_asm;
use std::ffi::c_void;
use std::mem::transmute;
use std::ptr::{NonNull, null_mut};

/// Where `malloc`, `free` and `realloc` jump to: their slow paths at first, and then the allocator.
/// Either is right at any time, so it needs no loom model.
static TARGETS: [AtomicPtr<c_void>; 3] = [
    AtomicPtr::new(malloc_slowly as _),
    AtomicPtr::new(free_slowly as _),
    AtomicPtr::new(realloc_slowly as _),
];
static NEXT: [&Next; 3] = [&super::malloc::NEXT, &super::free::NEXT, &super::realloc::NEXT];

pub(crate) fn prepare() {
    for (target, next) in TARGETS.iter().zip(NEXT) {
        next.address().inspect(|address| target.store(address.as_ptr(), Relaxed));
    }
}

/// Takes the size in this register off the countdown. It tests the borrow and not the sign, since
/// a hopeless request for 2^63 bytes or more would otherwise put the next sample out of reach.
macro_rules! count_down {
    ($size:literal) => {
        concat!(
            "mov rax, [rip + gc_tracer_thread@GOTTPOFF]\n",
            concat!("sub fs:[rax], ", $size, "\n"),
            "jb {slowly}"
        )
    };
}

/// `Sampler::may_be_tracked`, for the first argument.
macro_rules! test_filter {
    () => {
        "mov rcx, [rip + {sampler}]
         mov eax, edi
         shr rax, cl
         cmp byte ptr [rcx + rax], 0
         jne {slowly}"
    };
}

// SAFETY, for all three: they change only scratch registers that hold no argument, leave the stack
// alone, and end in a jump to a function of their own type.

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn malloc(size: usize) -> Block {
    naked_asm!(
        ".cfi_startproc",
        count_down!("rdi"),
        "jmp [rip + {targets}]",
        ".cfi_endproc",
        slowly = sym malloc_slowly,
        targets = sym TARGETS,
    )
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: Block) {
    naked_asm!(
        ".cfi_startproc",
        test_filter!(),
        "jmp [rip + {targets} + 8]",
        ".cfi_endproc",
        sampler = sym SAMPLER,
        slowly = sym free_slowly,
        targets = sym TARGETS,
    )
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: Block, size: usize) -> Block {
    naked_asm!(
        ".cfi_startproc",
        count_down!("rsi"),
        test_filter!(),
        "jmp [rip + {targets} + 16]",
        ".cfi_endproc",
        sampler = sym SAMPLER,
        slowly = sym realloc_slowly,
        targets = sym TARGETS,
    )
}

unsafe extern "C" fn malloc_slowly(size: usize) -> Block {
    type Malloc = unsafe extern "C" fn(usize) -> Block;
    let Some(next) = NEXT[0].address() else { return null_mut() };
    // SAFETY: it is a `malloc`.
    offer(unsafe { transmute::<NonNull<_>, Malloc>(next)(size) }, size)
}

unsafe extern "C" fn free_slowly(block: Block) {
    let Some(next) = NEXT[1].address() else { return };
    // SAFETY: it is a `free`, whose contract our caller keeps.
    unsafe {
        release(block);
        transmute::<NonNull<_>, unsafe extern "C" fn(Block)>(next)(block);
    }
}

unsafe extern "C" fn realloc_slowly(block: Block, size: usize) -> Block {
    type Realloc = unsafe extern "C" fn(Block, usize) -> Block;
    let Some(next) = NEXT[2].address() else { return null_mut() };
    // SAFETY: it is a `realloc`, whose contract our caller keeps.
    let moved =
        unsafe { resize(block, size, || transmute::<NonNull<_>, Realloc>(next)(block, size)) };
    offer(moved, size)
}
