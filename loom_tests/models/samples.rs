//! The profiler's primitives. Here the address map has one bucket of one slot at each level.

use crate::{model, spawn};
use gc_tracer::internals::{AddressMap, Lease, Pile, Turns};
use loom::cell::UnsafeCell;
use loom::sync::Arc;

/// Plain memory, for which loom reports any two accesses that are not ordered.
struct Plain(UnsafeCell<u64>);

// SAFETY: loom fails the model if the primitive under test lets two accesses race.
unsafe impl Sync for Plain {}

impl Plain {
    fn new() -> Self {
        Self(UnsafeCell::new(0))
    }

    fn add(&self, amount: u64) -> u64 {
        // SAFETY: as above.
        self.0.with_mut(|sum| unsafe {
            *sum += amount;
            *sum
        })
    }
}

#[test]
fn a_freed_sample_keeps_its_value_while_its_slot_is_reused() {
    model(|| {
        let map = Arc::new(AddressMap::new());
        map.insert(0x10, 1);
        let shared = map.clone();
        let free = spawn(move || shared.remove(0x10));
        map.insert(0x20, 2);
        assert_eq!(free.join().unwrap(), Some(1));
        assert_eq!([0x10, 0x20].map(|address| map.remove(address)), [None, Some(2)]);
        assert!(!map.may_contain(0x20));
    });
}

#[test]
fn samples_that_race_to_grow_the_map_are_all_found() {
    model(|| {
        let map = Arc::new(AddressMap::new());
        map.insert(0x10, 1);
        let shared = map.clone();
        let other = spawn(move || shared.insert(0x20, 2));
        map.insert(0x30, 3);
        assert_eq!(map.remove(0x30), Some(3));
        other.join().unwrap();
        assert_eq!([0x10, 0x20].map(|address| map.remove(address)), [Some(1), Some(2)]);
    });
}

#[test]
fn a_lease_is_seen_to_end_only_after_its_last_use() {
    let ended = model(|| {
        let (used, (lease, watch)) = (Arc::new(Plain::new()), Lease::new(7));
        let shared = used.clone();
        let holder = spawn(move || {
            shared.add(lease.note().into());
            drop(lease);
        });
        let ended = watch.has_ended();
        assert!(!ended || used.add(0) == 7);
        holder.join().unwrap();
        ended
    });
    assert_eq!(ended, [false, true]);
}

#[test]
fn the_pile_hands_over_each_value_whole_and_once() {
    let taken_early = model(|| {
        let pile = Arc::new(Pile::default());
        let senders = [1, 2].map(|amount| {
            let pile = pile.clone();
            spawn(move || {
                let value = Plain::new();
                value.add(amount);
                pile.push(value);
            })
        });
        let mut sum = 0;
        pile.take_each(|value| sum += value.add(0));
        let early = sum;
        senders.into_iter().for_each(|sender| sender.join().unwrap());
        pile.take_each(|value| sum += value.add(0));
        assert_eq!(sum, 3);
        early
    });
    assert_eq!(taken_early, [0, 1, 2, 3]);
}

#[test]
fn each_turn_continues_from_the_last() {
    let sums = model(|| {
        let turns = Arc::new(Turns::new(Plain::new()));
        let shared = turns.clone();
        let other = spawn(move || shared.take_or_pass().map_or(0, |turn| turn.add(1)));
        let ours = turns.take_or_pass().map_or(0, |turn| turn.add(2));
        let last = ours.max(other.join().unwrap());
        assert_eq!(turns.wait().add(0), last);
        last
    });
    assert_eq!(sums, [1, 2, 3]);
}
