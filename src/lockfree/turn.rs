//! A value that threads work on one at a time, where a thread that must not wait can pass.
//!
//! Unlike a mutex, it never parks or wakes a thread, so ending a turn makes no system call and
//! allocates nothing, and a forked child inherits no queue of threads that it does not have.

use crate::lockfree::sync::{Acquire, AtomicU64, Relaxed, Release, const_fn};
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

/// The value, and whether it is someone's turn.
pub struct Turns<T> {
    /// 1 during a turn, and otherwise 0.
    taken: AtomicU64,
    /// How many threads are in [`wait`](Self::wait). Others pass meanwhile, so that these are not
    /// starved. Relaxed: it protects nothing.
    waiting: AtomicU64,
    value: UnsafeCell<T>,
}

// SAFETY: only the thread whose turn it is reaches the value.
unsafe impl<T: Send> Sync for Turns<T> {}

impl<T> Turns<T> {
    const_fn! {
        /// It is nobody's turn at first.
        pub fn new(value: T) -> Self {
            let (taken, waiting) = (AtomicU64::new(0), AtomicU64::new(0));
            Self { taken, waiting, value: UnsafeCell::new(value) }
        }
    }

    /// The turn, unless another thread has it or waits for it. Wait-free.
    pub fn take_or_pass(&self) -> Option<Turn<'_, T>> {
        if self.waiting.load(Relaxed) == 0 { self.take() } else { None }
    }

    /// Blocks until it gets the turn.
    pub fn wait(&self) -> Turn<'_, T> {
        self.take().unwrap_or_else(|| {
            self.waiting.fetch_add(1, Relaxed);
            loop {
                std::thread::sleep(Duration::from_micros(10));
                if let Some(turn) = self.take() {
                    self.waiting.fetch_sub(1, Relaxed);
                    return turn;
                }
            }
        })
    }

    /// For a forked child, which has none of the threads that were waiting.
    #[cfg(unix)]
    pub fn forget_waiting_threads(&self) {
        self.waiting.store(0, Relaxed);
    }

    fn take(&self) -> Option<Turn<'_, T>> {
        // Pairs with `Turn::drop`: we continue from the last turn's changes.
        let is_ours = self.taken.compare_exchange(0, 1, Acquire, Relaxed).is_ok();
        is_ours.then(|| Turn { turns: self, borrows: PhantomData })
    }
}

/// The right to the value, until it is dropped.
pub struct Turn<'a, T> {
    turns: &'a Turns<T>,
    borrows: PhantomData<&'a mut T>,
}

impl<T> Deref for Turn<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: there is one turn at a time.
        unsafe { &*self.turns.value.get() }
    }
}

impl<T> DerefMut for Turn<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: there is one turn at a time, and it is borrowed mutably.
        unsafe { &mut *self.turns.value.get() }
    }
}

impl<T> Drop for Turn<'_, T> {
    fn drop(&mut self) {
        // Pairs with `take`, for our changes to the value.
        self.turns.taken.store(0, Release);
    }
}
