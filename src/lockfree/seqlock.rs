//! A seqlock. A read fails, and does not wait, while the value is being changed.

use super::sync::{Release, fence};
use super::{Counter, sequence::Sequence};

/// `WORDS` words, held in place. A [`Journal`](super::Journal) keeps a spare copy, so that its
/// readers always find a value. This takes half the room, and has none while it is being changed.
/// See the loom model `a_buffer_that_changes_owner_during_a_drain_never_puts_bytes_under_the_wrong_name`.
pub(crate) struct SeqLock<const WORDS: usize> {
    /// It is odd while the value is being changed, and 0 before there is one.
    sequence: Sequence,
    /// Accesses are Relaxed, because `sequence` and the fence in `write` order them.
    words: [Counter; WORDS],
}

impl<const WORDS: usize> SeqLock<WORDS> {
    pub(crate) fn new() -> Self {
        Self { sequence: Sequence::default(), words: std::array::from_fn(|_| Counter::default()) }
    }

    /// Changes the value, together with whatever `also` stores. Only the writer may call this.
    pub(crate) fn write(&self, value: [u64; WORDS], also: impl FnOnce()) {
        let number = self.sequence.written();
        self.sequence.publish(number + 1, || ());
        // Pairs with the fence in `Sequence::oldest_intact`: a reader that has seen any later
        // store of this thread, even a Relaxed count of bytes, does not take the old value for whole.
        fence(Release);
        self.sequence.publish(number + 2, || {
            self.words.iter().zip(value).for_each(|(shared, word)| shared.set(word));
            also();
        });
    }

    /// Gives the value to `with`, and returns the result if the value did not change meanwhile.
    /// `with` may see a torn value, and may load what was stored along with it. Wait-free.
    pub(crate) fn read<R>(&self, with: impl FnOnce([u64; WORDS]) -> R) -> Option<R> {
        let number =
            Some(self.sequence.newest()).filter(|&number| number > 0 && number % 2 == 0)?;
        let result = with(self.words.each_ref().map(Counter::get));
        (number >= self.sequence.oldest_intact(2)).then_some(result)
    }
}
