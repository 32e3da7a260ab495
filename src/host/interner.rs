//! Gives texts the `'static` life that a record's reasons and phase names ask for.

use crate::lockfree::sync::unmodelled::{AtomicU64, OnceBox, Relaxed};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// A bounded set of texts that are never freed.
///
/// It is a hash trie that only grows: each two bits of a text's hash choose a child, until the path
/// meets the text or an empty place. That takes no lock, so a forked child can go on using it.
/// The two counts of the room that is left need no loom model, since they publish nothing.
#[derive(Debug)]
pub struct Interner {
    root: OnceBox<Node>,
    texts_left: AtomicU64,
    bytes_left: AtomicU64,
}

#[derive(Debug)]
struct Node {
    text: &'static str,
    children: [OnceBox<Node>; 4],
}

impl Interner {
    /// An empty set, with room for this many texts, and for this sum of their lengths.
    pub const fn new(most_texts: usize, most_bytes: usize) -> Self {
        Self {
            root: OnceBox::new(),
            texts_left: AtomicU64::new(most_texts as u64),
            bytes_left: AtomicU64::new(most_bytes as u64),
        }
    }

    /// The one copy of `text`, or `None` if it is new and there is no more room. The outer
    /// reference is the same each time too, and is thin enough to hand to C.
    pub fn intern(&'static self, text: &str) -> Option<&'static &'static str> {
        let mut hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(text);
        let (mut place, mut copy) = (&self.root, None);
        loop {
            // A copy that loses the race for one place is used again for the next. If it lost to
            // the same text, it stays allocated, and has been counted against the bounds.
            let new_node = || {
                copy = copy.or_else(|| self.copy(text));
                copy.map(|text| Box::new(Node { text, children: Default::default() })).ok_or(())
            };
            let node = place.get_or_try_init(new_node).ok()?;
            if node.text == text {
                return Some(&node.text);
            }
            place = &node.children[hash as usize % 4];
            hash = hash.rotate_right(2);
        }
    }

    fn copy(&self, text: &str) -> Option<&'static str> {
        let take = |left: &AtomicU64, amount: usize| {
            left.try_update(Relaxed, Relaxed, |left| left.checked_sub(amount as u64)).ok()
        };
        take(&self.bytes_left, text.len())?;
        take(&self.texts_left, 1)?;
        Some(String::leak(text.to_owned()))
    }
}
