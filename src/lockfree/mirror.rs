//! Keeps a copy of some words up to date, where the copy can appear at any time and is never read.
//!
//! Whoever changes the words calls [`Mirror::update`], and so does whoever has just made the copy
//! known. There are two races between such a writer and such a maker.
//!
//! ```text
//! writer                      maker
//! stores a word               stores the copy's address
//! fence                       loads the old word
//! finds no copy               stores that in the copy
//!                             fence
//!                             loads the word again, finds it changed, and starts over
//! ```
//!
//! Of two threads that store, fence and load, at least one sees the other's store. So either the
//! writer finds the copy, or the maker's second look finds the change. In the other race the writer
//! does find the copy, and the maker then overwrites the new word there with the old one. The second
//! look mends that too.

use crate::lockfree::sync::{AtomicU64, Relaxed, SeqCst, fence, signal_fence};

/// The protocol, which has no state of its own.
pub struct Mirror;

impl Mirror {
    /// Brings the copy up to date, if there is one. It is wait-free if no other thread changes the
    /// words, and lock-free otherwise. A kill leaves the first word new only if all the others are.
    #[inline]
    pub fn update<'a, const N: usize>(
        words: &[AtomicU64; N],
        find_copy: impl FnOnce() -> Option<&'a [AtomicU64; N]>,
    ) {
        // Pairs with the fence in a maker's `copy`.
        fence(SeqCst);
        if let Some(copy) = find_copy() {
            Self::copy(words, copy);
        }
    }

    #[inline(never)]
    fn copy<const N: usize>(words: &[AtomicU64; N], copy: &[AtomicU64; N]) {
        let mut stored = [0; N];
        loop {
            for ((word, copy), stored) in words.iter().zip(copy).zip(&mut stored).rev() {
                *stored = word.load(Relaxed);
                copy.store(*stored, Relaxed);
                // A kill comes between two instructions, so only the compiler could reorder these.
                signal_fence();
            }
            // Pairs with the fence in a writer's `update`.
            fence(SeqCst);
            if words.iter().zip(&stored).all(|(word, &stored)| word.load(Relaxed) == stored) {
                return;
            }
        }
    }
}
