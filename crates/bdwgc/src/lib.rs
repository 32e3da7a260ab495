//! Traces a program that links libgc dynamically, with no change to it. `docs/c.md` is its manual.
//!
//! ```sh
//! LD_PRELOAD=libgc_tracer_bdwgc.so GC_TRACER_LOG=gc.log guile program.scm
//! ```
//!
//! | module | job |
//! |---|---|
//! | `libgc` | finds libgc, and declares what we use of it |
//! | `hooks` | takes libgc's callbacks, and passes each call on to the program's own |
//! | `heap` | turns libgc's events into pauses and steps |
//! | `arrivals` | finds the last thread to stop |
//! | `process` | holds both of those, and replaces them in a forked child |
//! | `keeper` | starts and stops the monitor |
//! | `exits` | has the log written before the program ends or replaces itself |
//! | `settings` | the environment variables |
//!
//! Every atomic here is Relaxed. Data is ordered by libgc's lock, by its handshake with the threads
//! that it stops, or by the mutex around the `Heap`.
#![cfg(target_os = "linux")]

mod arrivals;
mod exits;
mod heap;
mod hooks;
mod keeper;
mod libgc;
mod process;
mod settings;

/// The dynamic loader calls this before `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        keeping_errno(|| {
            exits::find_originals();
            // Some builds of libgc call their own `GC_init` directly, which bypasses ours.
            if libgc::is_linked() {
                hooks::attach();
            }
        });
    }
    at_load
};

/// It calls this in `exit`, after the program's own `atexit` handlers.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn at_exit() {
        keeper::stop_for_good();
    }
    at_exit
};

/// Runs `work`, and hides from the program what that did to `errno`.
fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: the pointer is to this thread's own variable.
    let saved = unsafe { *libc::__errno_location() };
    let result = work();
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = saved };
    result
}
