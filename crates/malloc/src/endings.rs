//! The ways to end a program that run no `atexit` handler. Without a note, each would look like a
//! kill, and a folder keeps the files of killed processes before all others.

use crate::blocks::SAMPLER;
use crate::next::hooks;
use gc_tracer::profile::live::{Ending, Fact};
use std::ffi::{c_char, c_int};
use std::process::abort;

type Text = *const c_char;
type List = *const Text;

/// Notes the ending, and takes that back if `next` returns.
fn end<R>(ending: Ending, next: impl FnOnce() -> R) -> R {
    SAMPLER.note(Fact::Ending(ending));
    let result = next();
    SAMPLER.note(Fact::Ending(Ending::None));
    result
}

hooks! {
    fn _exit(code: c_int) = |next| end(Ending::Exited, || next(code)), else abort();
    fn _Exit(code: c_int) = |next| end(Ending::Exited, || next(code)), else abort();
    fn quick_exit(code: c_int) = |next| end(Ending::Exited, || next(code)), else abort();

    fn execv(path: Text, arguments: List) -> c_int =
        |next| end(Ending::Replaced, || next(path, arguments)), else -1;
    fn execvp(name: Text, arguments: List) -> c_int =
        |next| end(Ending::Replaced, || next(name, arguments)), else -1;
    fn execve(path: Text, arguments: List, environment: List) -> c_int =
        |next| end(Ending::Replaced, || next(path, arguments, environment)), else -1;
    fn execvpe(name: Text, arguments: List, environment: List) -> c_int =
        |next| end(Ending::Replaced, || next(name, arguments, environment)), else -1;
    fn fexecve(file: c_int, arguments: List, environment: List) -> c_int =
        |next| end(Ending::Replaced, || next(file, arguments, environment)), else -1;
}
