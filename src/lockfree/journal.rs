//! A journal keeps the latest few values from one writer, for any number of readers. Nobody waits.

use super::{READ_ATTEMPTS, sequence::Sequence};
use crate::lockfree::sync::{AtomicU64, Relaxed, load_own};
use bytemuck::Pod;
use std::marker::PhantomData;

/// A ring of values, numbered from 1. `T` must be made of 64-bit words.
/// See the loom model `a_timeline_has_only_whole_events_under_their_own_numbers`.
pub struct Journal<T> {
    sequence: Sequence,
    /// How many values there is room for, which is one more than readers can rely on.
    slots: u64,
    /// The slots, one after another. `sequence` orders the accesses.
    words: Box<[AtomicU64]>,
    /// Where in `words` the next value goes. The writer keeps this to spare itself a division.
    next_word: AtomicU64,
    values: PhantomData<T>,
}

impl<T: Pod> Journal<T> {
    const WORDS: usize = size_of::<T>() / size_of::<u64>();

    /// A journal that keeps the latest `keep` values readable, even while the next is written.
    pub fn new(keep: usize) -> Self {
        let slots = keep + 1;
        Self {
            sequence: Sequence::default(),
            slots: slots as u64,
            words: (0..slots * Self::WORDS).map(|_| AtomicU64::new(0)).collect(),
            next_word: AtomicU64::new((1 % slots * Self::WORDS) as u64),
            values: PhantomData,
        }
    }

    /// Appends a value. Only one thread at a time may call this.
    #[inline(always)]
    pub fn push(&self, value: &T) {
        let number = self.written() + 1;
        let words: &[u64] = bytemuck::cast_slice(std::slice::from_ref(value));
        let start = load_own(&self.next_word) as usize;
        let end = start + Self::WORDS;
        self.next_word.store(if end < self.words.len() { end as u64 } else { 0 }, Relaxed);
        self.sequence.publish(number, || {
            for (shared, &word) in self.words[start..end].iter().zip(words) {
                Sequence::store(shared, word);
            }
        });
    }

    /// Copies the newest value into `copy` if its number is above `known`, and returns that
    /// number. If there is none or the writer keeps winning the race, `copy` stays as it was.
    pub fn refresh(&self, known: u64, copy: &mut T) -> u64 {
        let mut value = T::zeroed();
        for _ in 0..READ_ATTEMPTS {
            let newest = self.sequence.newest();
            if newest == known {
                break;
            }
            if self.read(newest, &mut value) {
                *copy = value;
                return newest;
            }
        }
        known
    }

    /// The number of the newest value, for the writer.
    pub fn written(&self) -> u64 {
        self.sequence.written()
    }

    /// The values above number `known` that are still whole, with their numbers, and the number
    /// of the newest.
    pub fn after(&self, known: u64) -> (Vec<(u64, T)>, u64) {
        let newest = self.sequence.newest();
        let first = known.max(newest.saturating_sub(self.slots - 1)) + 1;
        let mut value = T::zeroed();
        let whole = |number| self.read(number, &mut value).then_some((number, value));
        ((first..=newest).filter_map(whole).collect(), newest)
    }

    /// Copies the value with this published number, and returns whether it was still whole.
    fn read(&self, number: u64, value: &mut T) -> bool {
        let words: &mut [u64] = bytemuck::cast_slice_mut(std::slice::from_mut(value));
        let start = (number % self.slots) as usize * Self::WORDS;
        for (word, shared) in words.iter_mut().zip(&self.words[start..][..Self::WORDS]) {
            *word = shared.load(Relaxed);
        }
        number >= self.sequence.oldest_intact(self.slots)
    }
}
