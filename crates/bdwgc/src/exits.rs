//! The monitor writes the log every 100 ms, and `_exit` and `exec` run no destructors. So we replace
//! them with functions that have the last lines written, and then do as the C library's do.

use crate::{keeper, libgc};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{mem, ptr};

type Text = *const c_char;
type Texts = *const Text;

/// The C library's own version of a function that we replace.
struct Original {
    name: &'static CStr,
    /// It is null until it has been looked up.
    address: AtomicPtr<c_void>,
}

impl Original {
    fn address(&self) -> *mut c_void {
        if self.address.load(Relaxed).is_null() {
            self.address.store(libgc::symbol(libc::RTLD_NEXT, self.name), Relaxed);
        }
        self.address.load(Relaxed)
    }
}

macro_rules! originals {
    ($($constant:ident = $name:literal,)*) => {
        $(static $constant: Original =
            Original { name: $name, address: AtomicPtr::new(ptr::null_mut()) };)*

        /// Looks them all up now, since that is not safe in a signal handler or after `vfork`.
        pub(crate) fn find_originals() {
            $($constant.address();)*
        }
    };
}

originals! {
    EXIT = c"_exit",
    EXECV = c"execv",
    EXECVE = c"execve",
    EXECVP = c"execvp",
    EXECVPE = c"execvpe",
    FEXECVE = c"fexecve",
    EXECL = c"execl",
    EXECLE = c"execle",
    EXECLP = c"execlp",
}

macro_rules! replace {
    ($($original:ident: $stop:ident, fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            keeper::$stop();
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            // SAFETY: every C library of Linux has the function, with this type. It gets what the
            // caller meant for it.
            unsafe { mem::transmute::<*mut c_void, Function>($original.address())($($argument),*) }
        }
    )*};
}

replace! {
    EXIT: stop_for_good, fn _exit(status: c_int) -> !;
    EXIT: stop_for_good, fn _Exit(status: c_int) -> !;
    EXECV: stop, fn execv(path: Text, arguments: Texts) -> c_int;
    EXECVE: stop, fn execve(path: Text, arguments: Texts, environment: Texts) -> c_int;
    EXECVP: stop, fn execvp(file: Text, arguments: Texts) -> c_int;
    EXECVPE: stop, fn execvpe(file: Text, arguments: Texts, environment: Texts) -> c_int;
    FEXECVE: stop, fn fexecve(file: c_int, arguments: Texts, environment: Texts) -> c_int;
}

/// Rust cannot define a function with a variable number of arguments. These save the registers that
/// can hold one, leave those on the stack alone, and end with a jump to the original.
#[cfg(target_arch = "x86_64")]
macro_rules! replace_variadic {
    ($($original:ident: fn $name:ident;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            extern "C" fn stop_and_find() -> *mut c_void {
                keeper::stop();
                $original.address()
            }
            // With the return address, seven registers leave the stack aligned for a call.
            std::arch::naked_asm!(
                "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax",
                "call {}",
                "mov r11, rax",
                "pop rax; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
                "jmp r11",
                sym stop_and_find,
            )
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
replace_variadic! {
    EXECL: fn execl;
    EXECLE: fn execle;
    EXECLP: fn execlp;
}
