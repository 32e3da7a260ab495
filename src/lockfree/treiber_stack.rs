//! A Treiber stack that is only ever emptied whole, so it has no ABA problem.

use crate::lockfree::sync::{Acquire, AtomicPtr, Relaxed, Release, const_fn};
use std::marker::PhantomData;
use std::ptr;

struct Node<T> {
    value: T,
    older: *mut Node<T>,
}

/// The stack. See the loom model `a_treiber_stack_hands_over_each_value_whole_and_once`.
pub struct TreiberStack<T> {
    /// Null, or the head of a list of boxes that the stack owns.
    newest: AtomicPtr<Node<T>>,
    owns: PhantomData<T>,
}

// SAFETY: values move between threads, and are never shared.
unsafe impl<T: Send> Sync for TreiberStack<T> {}

impl<T> TreiberStack<T> {
    const_fn! {
        /// An empty stack.
        #[allow(clippy::new_without_default, reason = "it is only made in constants")]
        pub fn new() -> Self {
            Self { newest: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
        }
    }

    /// Lock-free, apart from the global allocator.
    pub fn push(&self, value: T) {
        let node = Box::into_raw(Box::new(Node { value, older: ptr::null_mut() }));
        let link = |older| {
            // SAFETY: the node is ours until the update succeeds.
            unsafe { (*node).older = older };
            Some(node)
        };
        // Pairs with `retain`: nobody sees the node before its value.
        let _ = self.newest.try_update(Release, Relaxed, link);
    }

    /// Takes every value, and pushes those again that `keep` wants. Others miss them meanwhile.
    pub fn retain(&self, mut keep: impl FnMut(&T) -> bool) {
        // Pairs with every earlier `push`, since each continues the release of the one before.
        let mut next = self.newest.swap(ptr::null_mut(), Acquire);
        while !next.is_null() {
            // SAFETY: the swap made the list ours, and each node is a box from `push`.
            let Node { value, older } = *unsafe { Box::from_raw(next) };
            next = older;
            if keep(&value) {
                self.push(value);
            }
        }
    }
}

impl<T> Drop for TreiberStack<T> {
    fn drop(&mut self) {
        self.retain(|_| false);
    }
}
