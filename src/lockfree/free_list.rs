//! A free list of numbered cells: a Treiber stack whose head carries a count against ABA.
//!
//! A thread reads the head and its successor, and is preempted. Others pop both, and push the first
//! again. Without the count, the thread would now make a cell that is in use the head.

use super::CellState;
use crate::lockfree::sync::{Acquire, AtomicU64, Relaxed, Release};

/// The list. No cell has the number 0. See the loom model `a_free_cell_goes_to_one_thread_after_its_last_use`.
#[derive(Default)]
pub struct FreeList {
    /// The count of changes in the high half, and the first cell or 0 in the low half.
    head: AtomicU64,
}

impl FreeList {
    /// Adds a cell that the caller owns. Its state keeps the link. Lock-free.
    pub fn push(&self, cell: u32, state: &CellState) {
        // Pairs with `pop`: the next owner comes after our use of the cell, and sees its link.
        let _ = self.head.try_update(Release, Relaxed, |head| {
            state.set_link(head as u32);
            Some(Self::after(head, cell))
        });
    }

    /// Lock-free. `state_of` may be asked for a cell that another thread has just taken.
    #[inline]
    pub fn pop<'a>(&self, state_of: impl Fn(u32) -> Option<&'a CellState>) -> Option<u32> {
        // Pairs with `push`.
        let head = self.head.try_update(Relaxed, Acquire, |head| match head as u32 {
            0 => None,
            first => Some(Self::after(head, state_of(first)?.link())),
        });
        head.ok().map(|head| head as u32)
    }

    fn after(head: u64, first: u32) -> u64 {
        (head >> 32).wrapping_add(1) << 32 | u64::from(first)
    }
}
