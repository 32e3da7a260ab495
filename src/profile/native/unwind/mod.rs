//! The calls on this thread's stack, without frame pointers.
//!
//! The system's unwinder takes locks, needs kilobytes of stack, and crashes on a frame that it does
//! not understand. So x86-64 and aarch64 Linux have our `own`, and only other targets use the `system`'s.

mod places;

cfg_select! {
    all(target_os = "linux", target_pointer_width = "64", any(target_arch = "x86_64", target_arch = "aarch64")) => {
        mod own;
        pub(super) use own::{Registers, ThreadMemory, capture};
    }
    _ => {
        mod system;
        pub(super) use system::{Registers, ThreadMemory, capture};
    }
}

pub(super) use places::prepare;
