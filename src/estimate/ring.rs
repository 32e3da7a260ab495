//! The latest few values of a history.

use std::collections::VecDeque;

/// A history of fixed length, which allocates only when it is made.
pub(crate) struct Ring<T> {
    /// The newest entry comes first.
    entries: VecDeque<T>,
    capacity: usize,
}

impl<T: Copy> Ring<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { entries: VecDeque::with_capacity(capacity), capacity }
    }

    pub(crate) fn newest_first(&self) -> impl ExactSizeIterator<Item = &T> {
        self.entries.iter()
    }

    /// Adds an entry, in place of the oldest if the ring is full, and returns the new sum.
    /// Summing afresh leaves no rounding error behind.
    pub(super) fn push_and_sum(&mut self, entry: T) -> T
    where
        T: std::ops::Add<Output = T>,
    {
        self.entries.truncate(self.capacity - 1);
        let mut sum = entry;
        for &older in &self.entries {
            sum = sum + older;
        }
        self.entries.push_front(entry);
        sum
    }
}
