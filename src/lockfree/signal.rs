//! A small value by which one thread tells others how far it has come.

use super::sync::{Acquire, Atomic, Release};
use bytemuck::{CheckedBitPattern, NoUninit};

/// A one-byte state. A thread that sees a state also sees all that was done before it was set.
/// See the loom model `a_reader_that_sees_the_tracer_dropped_gets_the_final_totals`.
pub(crate) struct Signal<T>(Atomic<T>);

impl<T: NoUninit + CheckedBitPattern> Signal<T> {
    pub(crate) fn new(state: T) -> Self {
        const { assert!(Atomic::<T>::is_lock_free()) };
        Self(Atomic::new(state))
    }

    pub(crate) fn set(&self, state: T) {
        // Pairs with `get`: a reader that sees a tracer as dropped then finds its last snapshot.
        self.0.store(state, Release);
    }

    pub(crate) fn get(&self) -> T {
        // Pairs with `set`.
        self.0.load(Acquire)
    }
}
