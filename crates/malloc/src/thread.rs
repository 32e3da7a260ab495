//! Each thread's state, in initial-exec thread-local storage.
//!
//! In a shared library, `thread_local!` calls `__tls_get_addr`, which is slow and can itself call
//! `malloc`. Stable Rust has no other way to choose the model than assembly.

use gc_tracer::profile::foreign::ThreadState;
use std::arch::{asm, global_asm};
use std::cell::Cell;
use std::ptr;

global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign {alignment}",
    ".globl gc_tracer_thread",
    ".hidden gc_tracer_thread",
    ".type gc_tracer_thread, @tls_object",
    ".size gc_tracer_thread, {size}",
    "gc_tracer_thread: .zero {size}",
    ".popsection",
    alignment = const align_of::<ThreadState>(),
    size = const size_of::<ThreadState>(),
);

/// It lasts as long as this thread, and cannot be sent to another.
#[inline(always)]
pub(crate) fn state() -> &'static ThreadState {
    let state: *const ThreadState;
    // SAFETY: this is how the ABI finds an initial-exec variable, and zeroes are a new state.
    unsafe {
        cfg_select! {
            target_arch = "x86_64" => asm!(
                "mov {state}, fs:0",
                "add {state}, [rip + gc_tracer_thread@GOTTPOFF]",
                state = out(reg) state,
                options(pure, nomem, nostack),
            ),
            _ => asm!(
                "adrp {offset}, :gottprel:gc_tracer_thread",
                "ldr {offset}, [{offset}, :gottprel_lo12:gc_tracer_thread]",
                "mrs {state}, tpidr_el0",
                "add {state}, {state}, {offset}",
                state = out(reg) state,
                offset = out(reg) _,
                options(pure, nomem, nostack, preserves_flags),
            ),
        };
        &*state
    }
}

/// The bytes to this thread's next sample. It changes whenever an allocation is counted.
#[inline(always)]
pub(crate) fn countdown() -> i64 {
    // SAFETY: the state's first word is its countdown, in a cell.
    unsafe { &*ptr::from_ref(state()).cast::<Cell<i64>>() }.get()
}
