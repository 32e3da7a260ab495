//! Reads a stack whose bounds we are not told, without ever faulting.
//!
//! A coroutine's stack can be anywhere, and a wrong table can lead off it. So the kernel is asked
//! about each page before its first read. A thread remembers the pages on which it found its
//! own frames, and its later samples make no system call.

use crate::profile::native::loader::{PAGE_BYTES, is_readable};
use std::cell::Cell;
use std::ptr;

/// A slot that is further than this from the last is taken to be on another stack.
const LARGEST_FRAME_BYTES: usize = 256 << 10;

/// Whole pages that can be read.
#[derive(Clone, Copy, Debug)]
struct Pages {
    start: usize,
    bytes: usize,
}

impl Pages {
    #[inline]
    fn around(address: usize) -> Self {
        Self { start: address / PAGE_BYTES * PAGE_BYTES, bytes: PAGE_BYTES }
    }

    #[inline]
    fn contains(self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }

    fn end(self) -> usize {
        self.start + self.bytes
    }
}

/// What a thread remembers. All zeroes are nothing.
#[derive(Debug)]
pub(in crate::profile::native) struct ThreadMemory(Cell<Pages>);

impl ThreadMemory {
    pub(in crate::profile::native) const fn new() -> Self {
        Self(Cell::new(Pages { start: 0, bytes: 0 }))
    }
}

pub(super) struct Stack<'a> {
    readable: Pages,
    thread: &'a ThreadMemory,
    /// Whether the walk has left the stack that the thread is running on.
    has_left: bool,
}

impl<'a> Stack<'a> {
    #[inline]
    pub(super) fn new(thread: &'a ThreadMemory, stack_pointer: usize) -> Self {
        let known = Some(thread.0.get()).filter(|known| known.contains(stack_pointer));
        Self { readable: known.unwrap_or(Pages::around(stack_pointer)), thread, has_left: false }
    }

    /// Remembers the pages below the stack pointer of the last frame that was in known code. A
    /// wrong last step may have read further, in memory that is not ours and can be unmapped.
    #[inline]
    pub(super) fn remember_up_to(self, stack_pointer: usize) {
        let (Pages { start, .. }, last_slot) = (self.readable, stack_pointer.wrapping_sub(1));
        if !self.has_left && self.readable.contains(last_slot) {
            self.thread.0.set(Pages { start, bytes: Pages::around(last_slot).end() - start });
        }
    }

    #[inline]
    pub(super) fn read(&mut self, address: usize) -> Option<usize> {
        if !address.is_multiple_of(8) || !(self.readable.contains(address) || self.reach(address)) {
            return None;
        }
        // SAFETY: the word is aligned, and its page can be read. A right rule names a slot of a
        // frame that is waiting for us. After a wrong one the value is only compared, as a number.
        Some(unsafe { ptr::with_exposed_provenance::<usize>(address).read_volatile() })
    }

    #[cold]
    #[inline(never)]
    fn reach(&mut self, address: usize) -> bool {
        let readable = &mut self.readable;
        if !self.has_left && address.wrapping_sub(readable.end()) < LARGEST_FRAME_BYTES {
            let known = self.thread.0.get();
            while !readable.contains(address) {
                match readable.end() {
                    next if known.contains(next) => readable.bytes = known.end() - readable.start,
                    next if is_readable(next) => readable.bytes += PAGE_BYTES,
                    _ => break,
                }
            }
        }
        if !readable.contains(address) && is_readable(address) {
            (self.readable, self.has_left) = (Pages::around(address), true);
        }
        self.readable.contains(address)
    }
}
