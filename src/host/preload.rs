//! What a library needs when it is preloaded into a program that knows nothing of it.

use super::output::Descriptor;
use super::{keeping_errno, with_default_floats};
use std::ffi::{CStr, c_void};
use std::io::{Cursor, Write};
use std::panic::{self, AssertUnwindSafe};
#[cfg(target_os = "linux")]
use std::{env, ffi::OsString, path::Path};
use std::{fmt, mem};

/// The definition of `name` that the program would have had without the calling library.
///
/// It takes the loader's lock, and calls `malloc` and `free` if there is no such definition.
///
/// # Safety
/// `F` must be the type of a pointer to that function or variable.
pub unsafe fn next_definition<F>(name: &CStr) -> Option<F> {
    // SAFETY: the scope is one that `dlsym` knows, and the caller vouches for the type.
    unsafe { definition_in(libc::RTLD_NEXT, name) }
}

/// The same, within `scope`.
///
/// # Safety
/// `scope` must be `RTLD_NEXT`, `RTLD_DEFAULT` or an open handle from `dlopen`, which stays open
/// while the result is used. `F` must be the type of a pointer to that function or variable.
pub unsafe fn definition_in<F>(scope: *mut c_void, name: &CStr) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<*mut c_void>()) };
    // SAFETY: the name ends in a zero byte, and the caller vouches for the scope and the type.
    keeping_errno(|| unsafe {
        let address = libc::dlsym(scope, name.as_ptr());
        if address.is_null() {
            // The program must not find our failure in its own next call of this.
            libc::dlerror();
            return None;
        }
        Some(mem::transmute_copy(&address))
    })
}

/// Runs our code inside one of the host's calls. The host's `errno` and floating-point environment
/// stay as they were, and a panic gives `None`.
#[inline]
pub fn as_guest<R>(work: impl FnOnce() -> R) -> Option<R> {
    keeping_errno(|| with_default_floats(|| panic::catch_unwind(AssertUnwindSafe(work)).ok()))
}

/// The path in one of our environment variables, made absolute and with its `%p` still in it. A
/// set-user-id program has none, since its caller must not choose which files it writes.
///
/// Call it while the library is loaded. Later, it could race with the host's `setenv`.
#[cfg(target_os = "linux")]
pub fn path_variable(name: &str) -> Option<OsString> {
    use std::os::unix::ffi::{OsStrExt, OsStringExt};
    // SAFETY: the call only reads what the kernel passed to the process.
    let is_secure = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    let path = env::var_os(name).filter(|value| !value.is_empty() && !is_secure)?;
    if Path::new(&path).is_absolute() {
        return Some(path);
    }
    // In these variables, a percent sign is written twice.
    let folder = env::current_dir().unwrap_or_default();
    let pieces: Vec<_> = folder.as_os_str().as_bytes().split(|&byte| byte == b'%').collect();
    Some(Path::new(&OsString::from_vec(pieces.join(&b"%%"[..]))).join(path).into())
}

/// Puts a [`path_variable`] back, so that a child in another folder still finds the same files. It
/// does nothing once the process has a second thread.
#[cfg(target_os = "linux")]
pub fn export_path(name: &str, path: &std::ffi::OsStr) {
    let is_relative = |set: OsString| !set.is_empty() && Path::new(&set).is_relative();
    let is_alone = || std::fs::read_dir("/proc/self/task").is_ok_and(|all| all.count() == 1);
    if env::var_os(name).is_some_and(is_relative) && is_alone() {
        // SAFETY: the process has no other thread, which could be reading the environment.
        unsafe { env::set_var(name, path) };
    }
}

/// Prints `gc-tracer: ` and up to a kilobyte of `message` on standard error, in one write.
///
/// It takes no lock and no memory, keeps `errno`, raises no signal and waits for no pipe.
pub fn print_line(message: impl fmt::Display) {
    let mut line = [0; 1024];
    let mut text = Cursor::new(&mut line[..1023]);
    let _ = write!(text, "gc-tracer: {message}");
    let end = text.position() as usize;
    line[end] = b'\n';
    keeping_errno(|| Descriptor::new(libc::STDERR_FILENO).map(|out| out.write(&line[..=end])));
}

/// glibc's own allocator, as a preloaded library's `#[global_allocator]`. The `malloc` that the
/// program uses may be the very code that has called us, with its lock held.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[derive(Debug)]
pub struct OwnAllocator;

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub use std::alloc::System as OwnAllocator;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
const _: () = {
    unsafe extern "C" {
        fn __libc_memalign(alignment: usize, size: usize) -> *mut u8;
        fn __libc_free(block: *mut u8);
    }

    // SAFETY: the two functions keep the contract of `memalign` and `free`.
    unsafe impl std::alloc::GlobalAlloc for OwnAllocator {
        unsafe fn alloc(&self, layout: std::alloc::Layout) -> *mut u8 {
            // SAFETY: a layout's alignment is a power of two.
            unsafe { __libc_memalign(layout.align(), layout.size()) }
        }

        unsafe fn dealloc(&self, block: *mut u8, _: std::alloc::Layout) {
            // SAFETY: the caller got the block from `alloc`.
            unsafe { __libc_free(block) }
        }
    }
};
