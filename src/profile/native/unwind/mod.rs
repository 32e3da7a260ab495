//! The return addresses on the calling thread's stack, without frame pointers.
//!
//! The system's unwinder interprets each frame's unwind table anew, which takes about a thousand
//! instructions. On x86-64 Linux, `cached` remembers what the tables said. It leaves any stack
//! with an unusual frame to the system's unwinder, so both always give the same addresses.

#[cfg(all(target_os = "linux", target_arch = "x86_64", target_pointer_width = "64"))]
mod cached;

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_pointer_width = "64")))]
mod cached {
    pub(in super::super) fn prepare() {}

    pub(super) fn walk(_: usize, _: &mut super::Frames) -> Option<()> {
        None
    }
}

pub(super) use cached::prepare;

use crate::profile::deep_stacks::{LONGEST_WALK, WHOLE_STACK, place_in_ring, put_in_order};
use arrayvec::ArrayVec;

/// The frames of `Vec` and the like come on top of the program's own, and a profile hides them.
const CAPACITY: usize = WHOLE_STACK + 32;
/// Stands for the frames that a truncated stack lacks. No call returns to this address.
pub(super) const GAP: usize = 0;

/// A local variable, whose address divides the profiler's frames from its caller's.
#[derive(Default)]
pub(super) struct Boundary {
    _takes_room: u8,
}

/// Return addresses, from the innermost out.
#[derive(Default)]
pub(super) struct Frames {
    /// It has room for a [`GAP`] too.
    kept: ArrayVec<usize, { CAPACITY + 1 }>,
    /// How many frames came after the buffer was full.
    excess: usize,
}

impl Frames {
    /// Returns whether to go on.
    #[inline]
    fn push(&mut self, return_address: usize) -> bool {
        if self.kept.len() < CAPACITY {
            self.kept.push(return_address);
            return true;
        }
        self.kept[place_in_ring(CAPACITY + self.excess, CAPACITY)] = return_address;
        self.excess += 1;
        self.excess < LONGEST_WALK
    }

    /// Marks the gap, and returns whether there is one.
    pub(super) fn finish(&mut self) -> bool {
        let depth = self.kept.len() + self.excess;
        put_in_order(&mut self.kept, depth).map(|gap| self.kept.insert(gap, GAP)).is_some()
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.kept)
    }

    /// The addresses in what [`as_bytes`](Self::as_bytes) gave.
    pub(super) fn from_bytes(bytes: &[u8]) -> impl Iterator<Item = usize> {
        bytes.as_chunks().0.iter().map(|&address| usize::from_ne_bytes(address))
    }
}

/// Adds the frames that called the function in which `boundary` lies.
pub(super) fn capture(boundary: &Boundary, frames: &mut Frames) {
    let boundary = std::ptr::from_ref(boundary).addr();
    if cached::walk(boundary, frames).is_none() {
        frames.kept.clear();
        frames.excess = 0;
        walk_with_system(boundary, frames);
    }
}

fn walk_with_system(boundary: usize, frames: &mut Frames) {
    let visit = |frame: &backtrace::Frame| {
        // An unwinder that does not know the stack pointer gives 0, and some end with an address 0.
        let is_ours = frames.kept.is_empty() && (1..=boundary).contains(&frame.sp().addr());
        is_ours || (!frame.ip().is_null() && frames.push(frame.ip().addr()))
    };
    // SAFETY: the unwinders of Unix and of 64-bit Windows, which alone this feature builds for, are
    // thread-safe. The locking variant could deadlock with a thread that prints a backtrace.
    unsafe { backtrace::trace_unsynchronized(visit) };
}
