//! Preloaded into `mmtk-runtime` under valgrind, which grants MMTk's terabytes of address space
//! only at a fixed place. The benchmark compiles this file by itself.

const FIXED: i32 = 0x10;
const FIXED_NOREPLACE: i32 = 0x10_0000;
const FAR_FROM_EVERYTHING: usize = 0x4000_0000_0000;

unsafe extern "C" {
    fn mmap64(at: usize, length: usize, access: i32, flags: i32, file: i32, offset: i64) -> usize;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    at: usize,
    length: usize,
    access: i32,
    flags: i32,
    file: i32,
    offset: i64,
) -> usize {
    let (at, flags) = match at {
        0 if length >> 40 > 0 => (FAR_FROM_EVERYTHING, flags | FIXED),
        _ if flags & FIXED_NOREPLACE != 0 => (at, flags & !FIXED_NOREPLACE | FIXED),
        _ => (at, flags),
    };
    // SAFETY: the caller's contract, and nothing else is mapped where MMTk asks or that far up.
    unsafe { mmap64(at, length, access, flags, file, offset) }
}
