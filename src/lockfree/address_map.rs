//! A word for each of any number of live addresses, without a lock.
//!
//! It is a hash trie. An address's hash picks a bucket, and if that is full, the hash's next bits
//! pick one of the bucket's children. Entries never move, so the map grows without stopping
//! anyone. Buckets come from `System` and are kept, so memory follows the peak number of entries.
//!
//! An address is inserted once and removed once, and the program orders the two, as it must an
//! allocation and its free. Only the reuse of a slot by another address needs ordering here.

use super::once_box::OnceBox;
use crate::lockfree::sync::{Acquire, AtomicU64, Relaxed, Release, const_fn, load_own};
use std::alloc::System;

const EMPTY: u64 = 0;
/// Seven make a bucket 128 bytes. All three are smaller under loom, so that two addresses meet.
const SLOTS: usize = if cfg!(gc_tracer_loom) { 1 } else { 7 };
const ROOT_BITS: u32 = if cfg!(gc_tracer_loom) { 0 } else { 8 };
const GROUP_BITS: u32 = if cfg!(gc_tracer_loom) { 0 } else { 3 };

/// Sibling buckets, which are made when the first of them is needed.
type Group = OnceBox<[Bucket; 1 << GROUP_BITS], System>;

#[repr(C)]
struct Bucket {
    /// The entries in this bucket and below it, so that most searches end with one load.
    /// Relaxed: whoever removes an address sees at least its own insertion.
    entries: AtomicU64,
    addresses: [AtomicU64; SLOTS],
    children: Group,
    /// Relaxed: only the holder of the matching address touches one.
    values: [AtomicU64; SLOTS],
}

impl Bucket {
    fn new() -> Self {
        Self {
            entries: AtomicU64::new(0),
            addresses: std::array::from_fn(|_| AtomicU64::new(EMPTY)),
            children: OnceBox::new(),
            values: std::array::from_fn(|_| AtomicU64::new(0)),
        }
    }

    fn remove(&self, address: u64, mut path: Path) -> Option<u64> {
        let value = match self.addresses.iter().position(|slot| slot.load(Relaxed) == address) {
            Some(slot) => {
                let value = load_own(&self.values[slot]);
                // Pairs with `insert`, which must not overwrite the value before the load above.
                self.addresses[slot].store(EMPTY, Release);
                value
            }
            None => path.occupied_bucket(&self.children)?.remove(address, path)?,
        };
        self.entries.fetch_sub(1, Relaxed);
        Some(value)
    }
}

/// The bits of an address's hash that are still to be followed, from the top down.
#[derive(Clone, Copy)]
struct Path(u64);

impl Path {
    /// An odd multiplier gives each address a hash of its own, so every path ends.
    #[inline]
    fn of(address: u64) -> Self {
        Self(address.wrapping_mul(0x9E37_79B9_7F4A_7C15))
    }

    #[inline]
    fn take(&mut self, bits: u32) -> usize {
        let index = self.0.unbounded_shr(u64::BITS - bits);
        self.0 <<= bits;
        index as usize
    }

    #[inline]
    fn occupied_bucket<'a>(&mut self, group: &'a Group) -> Option<&'a Bucket> {
        let bucket = &group.get()?[self.take(GROUP_BITS)];
        (bucket.entries.load(Relaxed) != 0).then_some(bucket)
    }
}

/// The map. No address is 0.
pub struct AddressMap {
    roots: [Group; 1 << ROOT_BITS],
}

impl AddressMap {
    const_fn! {
        /// An empty map, which has allocated nothing.
        #[allow(clippy::new_without_default, reason = "it is only made in constants")]
        pub fn new() -> Self {
            #[cfg(gc_tracer_loom)]
            return Self { roots: [OnceBox::new()] };
            #[cfg(not(gc_tracer_loom))]
            Self { roots: [const { OnceBox::new() }; 1 << ROOT_BITS] }
        }
    }

    /// Wait-free, apart from `System` when the map grows.
    pub fn insert(&self, address: u64, value: u64) {
        // Pairs with `Bucket::remove`: the last holder has read its value before we overwrite it.
        let take = |slot: &AtomicU64| {
            slot.load(Relaxed) == EMPTY
                && slot.compare_exchange(EMPTY, address, Acquire, Relaxed).is_ok()
        };
        let mut path = Path::of(address);
        let mut group = &self.roots[path.take(ROOT_BITS)];
        loop {
            let buckets = group.get_or_init(|| std::array::from_fn(|_| Bucket::new()));
            let bucket = &buckets[path.take(GROUP_BITS)];
            bucket.entries.fetch_add(1, Relaxed);
            if let Some(slot) = bucket.addresses.iter().position(take) {
                return bucket.values[slot].store(value, Relaxed);
            }
            group = &bucket.children;
        }
    }

    /// A quick test that is never false for an address in the map. Wait-free.
    #[inline]
    pub fn may_contain(&self, address: u64) -> bool {
        self.first_bucket(address).is_some()
    }

    /// Wait-free, and frees nothing.
    pub fn remove(&self, address: u64) -> Option<u64> {
        let (bucket, path) = self.first_bucket(address)?;
        bucket.remove(address, path)
    }

    #[inline]
    fn first_bucket(&self, address: u64) -> Option<(&Bucket, Path)> {
        let mut path = Path::of(address);
        let root = &self.roots[path.take(ROOT_BITS)];
        Some((path.occupied_bucket(root)?, path))
    }
}
