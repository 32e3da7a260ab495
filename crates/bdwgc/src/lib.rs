//! Traces a program that links libgc dynamically, with no change to it. `docs/libgc.md` is its manual.
//!
//! ```sh
//! LD_PRELOAD=libgc_tracer_bdwgc.so GC_TRACER_LOG=gc.log guile program.scm
//! ```
//!
//! Every atomic here is Relaxed. Data is ordered by libgc's lock, by its handshake with the threads
//! that it stops, or by a mutex.
#![cfg(target_os = "linux")]

mod arrivals;
mod heap;
mod hooks;
mod keeper;
mod libgc;
mod live_bytes;
mod log;
mod process;
mod requests;
mod settings;
mod sites;
mod threads;

use gc_tracer::host::preload::{OwnAllocator, as_guest};
use process::Process;
use std::sync::LazyLock;

#[global_allocator]
static ALLOCATOR: OwnAllocator = OwnAllocator;

/// The dynamic loader calls this before `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

/// It calls this in `exit`, after the program's own `atexit` handlers.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_load() {
    as_guest(|| {
        LazyLock::force(&settings::SETTINGS);
        // Some builds of libgc call their own `GC_init` directly, which bypasses ours.
        if libgc::is_linked() && libgc::find().is_some() {
            hooks::attach();
            Process::get().inspect(|process| process.keeper.await_start());
        }
    });
}

extern "C" fn at_exit() {
    as_guest(sites::note_total);
    as_guest(|| Process::get().inspect(|process| process.keeper.stop()));
}
