//! Walks the stack with the system's unwinder.

use super::places::Places;
use crate::profile::table::Table;
use crate::profile::workspace::Workspace;

/// Only its own address matters, which divides the profiler's frames from its caller's.
pub(in super::super) struct Registers {
    _takes_room: u8,
}

impl Registers {
    #[inline(always)]
    pub(in super::super) fn here() -> Self {
        Self { _takes_room: 0 }
    }
}

/// The system's unwinder needs nothing kept for a thread.
#[derive(Debug)]
pub(in super::super) struct ThreadMemory;

impl ThreadMemory {
    pub(in super::super) const fn new() -> Self {
        Self
    }
}

/// Gives the workspace the frames that called the function in which `registers` lie.
pub(in super::super) fn capture(
    registers: &Registers,
    _: &ThreadMemory,
    table: &Table,
    workspace: &mut Workspace,
) {
    let Workspace { frames, bytes, .. } = workspace;
    let (boundary, mut places, mut is_ours) =
        (std::ptr::from_ref(registers).addr(), Places::new(table, bytes), true);
    frames.clear();
    let visit = |frame: &backtrace::Frame| {
        // An unwinder that does not know the stack pointer gives 0, and some end with an address 0.
        is_ours &= (1..=boundary).contains(&frame.sp().addr());
        // The byte before a return address is in the call, and so on the call's line.
        let Some(call) = frame.ip().addr().checked_sub(1) else { return false };
        is_ours || frames.push(places.code_at(call).map_or(call as u64, |code| code.frame(call)))
    };
    // SAFETY: the unwinders of Unix and of 64-bit Windows, which alone this feature builds for, are
    // thread-safe. The locking variant could deadlock with a thread that prints a backtrace.
    unsafe { backtrace::trace_unsynchronized(visit) };
}
