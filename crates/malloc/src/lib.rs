//! Samples a program's `malloc` and `new`, with no change to it. `docs/run.md` is its manual.
//!
//! ```sh
//! LD_PRELOAD=libgc_tracer_malloc.so GC_TRACER_LIVE=heaps ./server
//! ```
//!
//! Each function that we define is a hook, which passes its call on to the `next` definition of its
//! name. Those in `malloc` and `operators` tell `blocks` what came and went. Those in `endings` note
//! that the program is ending, and those in `privileges` see to a worker's live file.
#![cfg(all(
    target_os = "linux",
    target_env = "gnu",
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]

#[cfg(panic = "abort")]
compile_error!("a failing `new` throws through this library, so it needs `panic = \"unwind\"`");

mod blocks;
mod endings;
mod exports;
mod malloc;
mod next;
mod operators;
mod privileges;
mod thread;

use gc_tracer::host::environment::expand;
use gc_tracer::host::preload::{as_guest, export_path, path_variable, print_line};
use gc_tracer::profile::live::Source;
use std::ffi::OsStr;
use std::io;

const LIVE: &str = "GC_TRACER_LIVE";

/// The dynamic loader calls this before `main`, but after the constructors of the program's own
/// libraries. So a hook must also work before it.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    as_guest(|| {
        // A look-up takes the loader's lock, so none is left for a hook to make later.
        let hooks = [malloc::HOOKS, operators::HOOKS, endings::HOOKS, privileges::HOOKS]
            .into_iter()
            .flatten();
        exports::withdraw(hooks.filter(|next| next.address().is_none()).map(|next| next.name));
        malloc::prepare();
        operators::prepare();
        if let Some(Err(error)) = path_variable(LIVE).map(|folder| start(&folder)) {
            print_line(format_args!("{LIVE}: {error}"));
        }
    });
}

fn start(folder: &OsStr) -> io::Result<()> {
    /// Without this, all children would take their first sample at the same byte.
    extern "C" fn in_child() {
        thread::state().restart();
    }

    let thread = thread::state();
    thread.is_unsampled.set(true);
    export_path(LIVE, folder);
    // SAFETY: the handler is a plain function, which does not unwind.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    let result =
        expand(folder).and_then(|folder| blocks::SAMPLER.keep_live_file(&folder, Source::Malloc));
    thread.is_unsampled.set(false);
    thread.restart();
    result
}
