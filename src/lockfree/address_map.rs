//! A word for each of some live addresses, in fixed memory and without a lock.
//!
//! An address is inserted once and removed once, and the program orders the two, as it must an
//! allocation and its free. Only the reuse of a slot by another address needs ordering here.

use crate::lockfree::sync::{Acquire, AtomicU64, Relaxed, Release, load_own};

const EMPTY: u64 = 0;
/// How many slots an address may sit in.
const WINDOW: usize = 32;

#[derive(Default)]
struct Slot {
    address: AtomicU64,
    /// Relaxed: only the holder of `address` touches it.
    value: AtomicU64,
}

/// Open addressing in a bounded window. No address is 0.
pub struct AddressMap {
    slots: Box<[Slot]>,
}

impl AddressMap {
    /// An empty map, with all the memory that it will ever use.
    pub fn new(slots: usize) -> Self {
        Self { slots: (0..slots).map(|_| Slot::default()).collect() }
    }

    /// Returns whether there was room. Wait-free.
    pub fn insert(&self, address: u64, value: u64) -> bool {
        // Pairs with `remove`: the last holder has read its value before we overwrite it.
        let take =
            |slot: &&Slot| slot.address.compare_exchange(EMPTY, address, Acquire, Relaxed).is_ok();
        self.window(address).find(take).map(|slot| slot.value.store(value, Relaxed)).is_some()
    }

    /// Wait-free.
    pub fn remove(&self, address: u64) -> Option<u64> {
        let slot = self.window(address).find(|slot| slot.address.load(Relaxed) == address)?;
        let value = load_own(&slot.value);
        // Pairs with `insert`, which must not overwrite the value before the load above.
        slot.address.store(EMPTY, Release);
        Some(value)
    }

    fn window(&self, address: u64) -> impl Iterator<Item = &Slot> {
        let hash = address.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        let (before, from) = self.slots.split_at(hash as usize % self.slots.len());
        from.iter().chain(before).take(WINDOW)
    }
}
