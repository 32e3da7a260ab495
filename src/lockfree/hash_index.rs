//! From hashes to the numbers of cells, without a lock.
//!
//! It is a hash trie of large nodes. A hash picks a bucket in the root, and if that is full, its
//! next bits pick a child. Entries never move, so the index grows without stopping anyone, and
//! nodes are kept, so its memory follows the peak number of entries.
//!
//! An entry is one word, which has only a part of its hash. It is a hint that the caller checks
//! against the cell, so nothing here needs an ordering.

use super::once_box::{Memory, OnceBox, Zeroed};
use crate::lockfree::sync::{AtomicU64, Relaxed, const_fn};

/// A bucket is a cache line, and a node is 32 KiB. Under loom they are tiny, so that entries meet.
const SLOTS: usize = if cfg!(gc_tracer_loom) { 1 } else { 8 };
const BUCKETS: usize = if cfg!(gc_tracer_loom) { 1 } else { 511 };
const CHILDREN: usize = if cfg!(gc_tracer_loom) { 1 } else { 4 };
const EMPTY: u64 = 0;

/// See the loom model `entries_that_race_to_grow_the_index_are_all_found`.
#[repr(C)]
struct Node<M: Memory> {
    /// An entry has the low half of its hash above its cell.
    buckets: [[AtomicU64; SLOTS]; BUCKETS],
    children: [OnceBox<Self, M>; CHILDREN],
}

// SAFETY: zeroes are empty entries and empty boxes.
unsafe impl<M: Memory> Zeroed for Node<M> {
    #[cfg(gc_tracer_loom)]
    fn zeroed() -> Self {
        Self { buckets: Default::default(), children: [OnceBox::new()] }
    }
}

/// The index. No cell has the number 0, and a hash can have several cells.
pub struct HashIndex<M: Memory> {
    root: OnceBox<Node<M>, M>,
}

/// What is left of a hash's high half, which chooses the bucket and then each child.
struct Path {
    bucket: usize,
    children: usize,
}

#[cfg_attr(gc_tracer_loom, allow(clippy::modulo_one))]
impl Path {
    #[inline]
    fn of(hash: u64) -> Self {
        let high = (hash >> 32) as usize;
        Self { bucket: high % BUCKETS, children: high / BUCKETS }
    }

    #[inline]
    fn next_child(&mut self) -> usize {
        let child = self.children % CHILDREN;
        self.children /= CHILDREN;
        child
    }
}

impl<M: Memory> HashIndex<M> {
    const_fn! {
        /// An empty index, which has taken no memory.
        #[allow(clippy::new_without_default, reason = "it is made in constants")]
        pub fn new() -> Self {
            Self { root: OnceBox::new() }
        }
    }

    /// Returns false if there was no memory to grow. Lock-free.
    pub fn insert(&self, hash: u64, cell: u32) -> bool {
        let entry = hash << 32 | u64::from(cell);
        let take = |slot: &AtomicU64| {
            slot.load(Relaxed) == EMPTY
                && slot.compare_exchange(EMPTY, entry, Relaxed, Relaxed).is_ok()
        };
        let (mut link, mut path) = (&self.root, Path::of(hash));
        while let Some(node) = link.get_or_zeroed() {
            if node.buckets[path.bucket].iter().any(take) {
                return true;
            }
            link = &node.children[path.next_child()];
        }
        false
    }

    /// The first cell with this hash that `accept` takes. It may be offered others. Wait-free.
    #[inline]
    pub fn find(&self, hash: u64, accept: impl FnMut(u32) -> bool) -> Option<u32> {
        self.search(hash, accept).map(|(_, cell)| cell)
    }

    /// Like `find`, and removes the entry. Only one thread may accept any entry. Wait-free.
    #[inline]
    pub fn remove(&self, hash: u64, accept: impl FnMut(u32) -> bool) -> Option<u32> {
        let (slot, cell) = self.search(hash, accept)?;
        slot.store(EMPTY, Relaxed);
        Some(cell)
    }

    #[inline]
    fn search(&self, hash: u64, mut accept: impl FnMut(u32) -> bool) -> Option<(&AtomicU64, u32)> {
        let (mut node, mut path) = (self.root.get()?, Path::of(hash));
        loop {
            for slot in &node.buckets[path.bucket] {
                let entry = slot.load(Relaxed);
                if (entry >> 32) as u32 == hash as u32 && entry != EMPTY && accept(entry as u32) {
                    return Some((slot, entry as u32));
                }
            }
            node = node.children[path.next_child()].get()?;
        }
    }
}
