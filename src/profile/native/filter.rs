//! Lets a free rule out in one load that its block is a sample.
//!
//! It is a counting filter: a byte for each KiB of address space, repeating every 4 GiB, which
//! counts the samples that start there. Neighbouring blocks share a byte, so the filter is a
//! thousandth of the heap's size, and is in the cache where the heap is. It lets 0.2% of frees
//! through in a heap of 1 GiB, and 1.6% at 32 GiB.
//!
//! The table is mapped and not static, since libgc scans every library's statics, and collects less
//! often if they are large.

use crate::lockfree::sync::unmodelled::{AtomicU8, Relaxed};
use crate::lockfree::{OnceBox, Published, Zeroed};
use crate::profile::pages::Pages;

const SHIFT: usize = 10;

/// A table of counts that start `SHIFT` bytes into it. A count publishes nothing, and the program
/// orders a block's allocation before its free, so they need no loom model.
#[repr(C, align(64))]
struct Counts<const BYTES: usize>([AtomicU8; BYTES]);

type Table = Counts<{ SHIFT + (1 << (32 - SHIFT)) }>;

// SAFETY: zeroes are counts.
unsafe impl Zeroed for Table {}

/// Stands in until the first sample. With a shift of 32, every address has its one count.
static EMPTY: Counts<33> = Counts([const { AtomicU8::new(0) }; 33]);

#[repr(C)]
pub(super) struct Filter {
    /// The first count. Its own low six bits are the shift that makes an index of an address's low
    /// half, so one load gives both, and a free needs no test for a missing table. See the loom
    /// model `a_published_pointer_is_never_seen_before_its_memory`.
    first: Published<AtomicU8>,
    table: OnceBox<Table, Pages>,
}

impl Filter {
    pub(super) const fn new() -> Self {
        let first = (&raw const EMPTY.0[32]).cast_mut();
        Self { first: Published::new(first), table: OnceBox::new() }
    }

    /// It is never false for an address that was added.
    #[inline]
    pub(super) fn may_contain(&self, address: usize) -> bool {
        let first = self.first.get();
        let index = u64::from(address as u32) >> (first.addr() % 64);
        // SAFETY: either table has a count for each index that its shift can give.
        unsafe { &*first.add(index as usize) }.load(Relaxed) != 0
    }

    /// Returns false if there is no memory for the table.
    #[inline]
    pub(super) fn add(&self, address: usize) -> bool {
        let Some(Counts(table)) = self.table.get_or_zeroed() else { return false };
        let first = table[SHIFT..].as_ptr().cast_mut();
        // A needless store would take the line that every free reads from every other core.
        let old = self.first.get();
        if old != first {
            self.first.replace(old, first);
        }
        self.change(address, 1);
        true
    }

    #[inline]
    pub(super) fn remove(&self, address: usize) {
        self.change(address, -1);
    }

    /// A count that has saturated no longer knows its samples, so it stays.
    #[inline]
    fn change(&self, address: usize, by: i8) {
        if let Some(Counts(table)) = self.table.get() {
            let changed = |count: u8| (count != u8::MAX).then(|| count.wrapping_add_signed(by));
            let _ = table[SHIFT + (address as u32 >> SHIFT) as usize]
                .try_update(Relaxed, Relaxed, changed);
        }
    }
}
