//! A bounded queue for many senders, in which nobody waits for anybody.
//!
//! In a ring, a sender that is frozen in its slot holds up everyone who comes after it. Here each
//! value takes any free slot, and carries a number that gives the order. A slot goes round:
//!
//! ```text
//! free --a sender sets its bit--> filling --it stores the number--> full
//! full --a receiver clears the number--> emptying --it clears the bit--> free
//! ```
//!
//! A frozen thread therefore keeps one slot out of use, and nothing more. Senders take the lowest
//! free slot, so the pages of the others are never touched while the receiver keeps up.

use crate::lockfree::sync::{Acquire, AtomicU64, Relaxed, Release, UnsafeCell};
use std::mem::MaybeUninit;

const SLOTS_PER_WORD: usize = if cfg!(gc_tracer_models) { 2 } else { 64 };
const ALL_TAKEN: u64 = u64::MAX >> (64 - SLOTS_PER_WORD);
/// The number of a slot that is not full.
const NO_VALUE: u64 = 0;

/// Values on their way to another thread. Those of one sender arrive in order. See the loom model
/// `a_senders_records_arrive_whole_and_in_order`.
pub struct Mailbox<T> {
    /// A bit for each slot that is not free.
    taken: Box<[AtomicU64]>,
    /// For each full slot, the number of its value, counted from 1. Relaxed: `sent` orders these.
    numbers: Box<[AtomicU64]>,
    values: Box<[UnsafeCell<MaybeUninit<T>>]>,
    /// The latest number that a sender has drawn.
    sent: AtomicU64,
}

// SAFETY: a value is reached only by the one thread that is filling or emptying its slot.
unsafe impl<T: Send> Sync for Mailbox<T> {}

impl<T> Mailbox<T> {
    /// A mailbox with room for at least `capacity` values.
    pub fn new(capacity: usize) -> Self {
        let slots = capacity.next_multiple_of(SLOTS_PER_WORD);
        let zeros = |count| (0..count).map(|_| AtomicU64::new(0)).collect();
        Self {
            taken: zeros(slots / SLOTS_PER_WORD),
            numbers: zeros(slots),
            values: (0..slots).map(|_| UnsafeCell::new(MaybeUninit::uninit())).collect(),
            sent: AtomicU64::new(0),
        }
    }

    /// Sends what `make` returns, if there is room. **Wait-free**, and never allocates.
    pub fn send(&self, make: impl FnOnce() -> T) -> bool {
        let Some(slot) = self.take_free_slot() else { return false };
        // SAFETY: we set the slot's bit, so it is ours until we store its number.
        self.values[slot].with_mut(|value| unsafe { value.cast::<T>().write(make()) });
        // Pairs with the load in `receive`: whoever accepts this number sees the value, and the
        // numbers of our earlier ones.
        let number = self.sent.fetch_add(1, Release) + 1;
        self.numbers[slot].store(number, Relaxed);
        true
    }

    /// Tries each slot at most once.
    fn take_free_slot(&self) -> Option<usize> {
        for (index, word) in self.taken.iter().enumerate() {
            let mut seen = word.load(Relaxed);
            while seen != ALL_TAKEN {
                let place = seen.trailing_ones() as usize;
                // Pairs with clearing the bit in `empty`: the previous value has been moved out.
                if word.fetch_or(1 << place, Acquire) & (1 << place) == 0 {
                    return Some(index * SLOTS_PER_WORD + place);
                }
                seen |= 1 << place;
            }
        }
        None
    }

    /// The values that are waiting now, oldest first. Each keeps its slot until it is yielded.
    pub fn receive(&self) -> impl Iterator<Item = T> + '_ {
        // Pairs with the addition in `send`. A value sent during the scan below is left for next
        // time, since the scan may have passed the slot of the same sender's previous one.
        let newest = self.sent.load(Acquire);
        let mut full = Vec::new();
        for (index, word) in self.taken.iter().enumerate() {
            if word.load(Relaxed) != 0 {
                let slots = index * SLOTS_PER_WORD..(index + 1) * SLOTS_PER_WORD;
                let numbered = slots.map(|slot| (self.numbers[slot].load(Relaxed), slot));
                full.extend(numbered.filter(|(number, _)| (1..=newest).contains(number)));
            }
        }
        full.sort_unstable();
        full.into_iter().filter_map(|(number, slot)| self.empty(slot, number))
    }

    /// Takes the value with this number, unless another receiver has.
    fn empty(&self, slot: usize, number: u64) -> Option<T> {
        self.numbers[slot].compare_exchange(number, NO_VALUE, Relaxed, Relaxed).ok()?;
        // SAFETY: the slot was full, and we cleared its number, so it is ours until we clear
        // its bit. `receive` accepted that number, so the value is complete.
        let value = self.values[slot].with_mut(|value| unsafe { value.cast::<T>().read() });
        // Pairs with `take_free_slot`: the next sender does not overwrite what we are reading.
        self.taken[slot / SLOTS_PER_WORD].fetch_and(!(1 << (slot % SLOTS_PER_WORD)), Release);
        Some(value)
    }
}

impl<T> Drop for Mailbox<T> {
    fn drop(&mut self) {
        self.receive().for_each(drop);
    }
}
