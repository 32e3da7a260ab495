//! The profiler's primitives. Here the hash index has one bucket of one slot at each level.

use crate::{model, spawn};
use gc_tracer::internals::{
    CellState, FreeList, HashIndex, Mirror, Pool, Published, Role, TreiberStack,
};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::alloc::System;
use std::array;
use std::ptr::{self, NonNull};

/// Plain memory, for which loom reports any two accesses that are not ordered.
#[derive(Default)]
struct Plain(UnsafeCell<u64>);

// SAFETY: loom fails the model if the primitive under test lets two accesses race.
unsafe impl Sync for Plain {}

impl Plain {
    fn add(&self, amount: u64) -> u64 {
        // SAFETY: as above.
        self.0.with_mut(|sum| unsafe {
            *sum += amount;
            *sum
        })
    }
}

#[derive(Default)]
struct Cell {
    state: CellState,
    contents: Plain,
}

#[test]
fn entries_that_race_to_grow_the_index_are_all_found() {
    model(|| {
        let index = Arc::new(HashIndex::<System>::new());
        assert!(index.insert(0x10, 1));
        let shared = index.clone();
        let other = spawn(move || (shared.insert(0x20, 2), shared.remove(0x10, |_| true)));
        assert!(index.insert(0x30, 3));
        assert_eq!(index.remove(0x30, |_| true), Some(3));
        assert_eq!(other.join().unwrap(), (true, Some(1)));
        assert_eq!(
            [0x10, 0x20, 0x30].map(|hash| index.find(hash, |_| true)),
            [None, Some(2), None]
        );
    });
}

#[test]
fn a_sample_is_claimed_once_and_only_after_its_last_use() {
    let claims = model(|| {
        let cell = Arc::new(Cell::default());
        cell.state.set(Role::Sample(0));
        let sweepers = [(); 2].map(|()| {
            let cell = cell.clone();
            spawn(move || {
                // A sweeper decides by the sample's death whether to claim it.
                let is_ended = cell.state.get() == Role::Ended(1);
                // SAFETY: loom fails the model if this races with the holder's write.
                assert!(!is_ended || cell.contents.0.with(|death| unsafe { *death }) == 7);
                u8::from(is_ended && cell.state.claim(Role::Ended(1)))
            })
        });
        cell.contents.add(7);
        cell.state.set(Role::Ended(1));
        sweepers.map(|sweeper| sweeper.join().unwrap()).iter().sum::<u8>()
    });
    assert_eq!(claims, [0, 1]);
}

#[test]
fn a_record_is_held_whole_and_claimed_after_its_last_use() {
    let results = model(|| {
        let cell = Arc::new(Cell::default());
        let shared = cell.clone();
        let holder = spawn(move || {
            shared.state.hold().then(|| {
                assert_eq!(shared.contents.add(1), 8);
                shared.state.release();
            })
        });
        cell.contents.add(7);
        cell.state.set(Role::Record(0));
        let folded = cell.state.claim(Role::Record(0)).then(|| cell.contents.add(0));
        (holder.join().unwrap().is_some(), folded)
    });
    assert_eq!(results, [(false, Some(7)), (true, None), (true, Some(8))]);
}

#[test]
fn a_free_cell_goes_to_one_thread_after_its_last_use() {
    let taken = model(|| {
        let shared = Arc::new((FreeList::default(), <[Cell; 3]>::default()));
        let take = |(free, cells): &(FreeList, [Cell; 3])| {
            let cell = free.pop(|cell| Some(&cells[cell as usize].state))?;
            cells[cell as usize].contents.add(1);
            Some(cell)
        };
        let give = |cell: u32| shared.0.push(cell, &shared.1[cell as usize].state);
        [2, 1].into_iter().for_each(give);
        let theirs = shared.clone();
        let other = spawn(move || take(&theirs));
        // Taking two and giving back the first is what would fool a list without its count.
        let (first, second) = (take(&shared), take(&shared));
        give(first.unwrap());
        let theirs = other.join().unwrap();
        let mut all =
            Vec::from_iter([second, theirs, take(&shared), take(&shared)].into_iter().flatten());
        all.sort_unstable();
        assert_eq!(all, [1, 2]);
        theirs
    });
    assert_eq!(taken, [None, Some(1), Some(2)]);
}

#[test]
fn a_borrower_from_a_pool_comes_after_the_last() {
    let sums = model(|| {
        let shared = Arc::new((Pool::<Plain, 1>::new(), Plain::default()));
        assert!(shared.0.give(NonNull::from(&shared.1)));
        let borrow = |pool: &Pool<Plain, 1>, amount| {
            let Some(object) = pool.take() else { return 0 };
            // SAFETY: the object lives as long as the pool.
            let sum = unsafe { object.as_ref() }.add(amount);
            assert!(pool.give(object));
            sum
        };
        let theirs = shared.clone();
        let other = spawn(move || borrow(&theirs.0, 1));
        let last = borrow(&shared.0, 2).max(other.join().unwrap());
        assert_eq!(borrow(&shared.0, 0), last);
        last
    });
    assert_eq!(sums, [1, 2, 3]);
}

#[test]
fn a_published_pointer_is_never_seen_before_its_memory() {
    let seen = model(|| {
        let shared = Arc::new((Published::<Plain>::new(ptr::null_mut()), Plain::default()));
        let theirs = shared.clone();
        // SAFETY: it is null, or points to the other half of what is shared.
        let reader = spawn(move || unsafe { theirs.0.get().as_ref() }.map(|memory| memory.add(0)));
        shared.1.add(7);
        assert!(shared.0.replace(ptr::null_mut(), ptr::from_ref(&shared.1).cast_mut()));
        reader.join().unwrap()
    });
    assert_eq!(seen, [None, Some(7)]);
}

#[test]
fn a_copy_that_appears_during_a_change_ends_up_with_it() {
    #[derive(Default)]
    struct Shared {
        word: AtomicU64,
        copy: AtomicU64,
        has_copy: AtomicBool,
    }
    impl Shared {
        fn update(&self) -> bool {
            let mut found = false;
            Mirror::update(array::from_ref(&self.word), || {
                found = self.has_copy.load(Relaxed);
                found.then(|| array::from_ref(&self.copy))
            });
            found
        }
    }
    let writer_found_it = model(|| {
        let shared = Arc::new(Shared::default());
        let theirs = shared.clone();
        let writer = spawn(move || {
            theirs.word.store(7, Relaxed);
            theirs.update()
        });
        shared.has_copy.store(true, Relaxed);
        shared.update();
        let found = writer.join().unwrap();
        assert_eq!(shared.copy.load(Relaxed), 7);
        found
    });
    assert_eq!(writer_found_it, [false, true]);
}

#[test]
fn a_treiber_stack_hands_over_each_value_whole_and_once() {
    let taken_early = model(|| {
        let stack = Arc::new(TreiberStack::new());
        let senders = [1, 2].map(|amount| {
            let stack = stack.clone();
            spawn(move || {
                let value = Plain::default();
                value.add(amount);
                stack.push(value);
            })
        });
        let take_all = || {
            let mut sum = 0;
            stack.retain(|value| (sum += value.add(0), false).1);
            sum
        };
        let early = take_all();
        senders.into_iter().for_each(|sender| sender.join().unwrap());
        assert_eq!(early + take_all(), 3);
        early
    });
    assert_eq!(taken_early, [0, 1, 2, 3]);
}
