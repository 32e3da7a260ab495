//! Values that any thread leaves without a lock, for another to take all at once.
//!
//! It is a linked stack in memory from `System`. Nothing takes a single node, and a push never
//! reads the node that it links to, so the reuse of a node's address does no harm.

use crate::lockfree::sync::{Acquire, AtomicPtr, Relaxed, Release};
use std::alloc::{self, GlobalAlloc, Layout, System};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};

struct Node<T> {
    value: T,
    older: *mut Node<T>,
}

/// The stack.
pub struct Pile<T> {
    /// Null, or the head of a list that the pile owns.
    newest: AtomicPtr<Node<T>>,
    owns: PhantomData<T>,
}

// SAFETY: values move between threads, and are never shared.
unsafe impl<T: Send> Sync for Pile<T> {}

impl<T> Default for Pile<T> {
    fn default() -> Self {
        Self { newest: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }
}

impl<T> Pile<T> {
    /// Lock-free, apart from `System`.
    pub fn push(&self, value: T) {
        let layout = Layout::new::<Node<T>>();
        // SAFETY: a node holds a pointer, so its size is not zero.
        let node = unsafe { System.alloc(layout) }.cast::<Node<T>>();
        if node.is_null() {
            alloc::handle_alloc_error(layout);
        }
        // SAFETY: a fresh block with a node's layout.
        unsafe { node.write(Node { value, older: ptr::null_mut() }) };
        let link = |older| {
            // SAFETY: the node is ours until the update succeeds.
            unsafe { (*node).older = older };
            Some(node)
        };
        // Pairs with `take_each`: nobody sees the node before its value.
        let _ = self.newest.try_update(Release, Relaxed, link);
    }

    /// Hands over every value that was pushed before, the newest first.
    pub fn take_each(&self, mut take: impl FnMut(T)) {
        // Relaxed: this only saves the locked instruction.
        if self.newest.load(Relaxed).is_null() {
            return;
        }
        // Pairs with every earlier `push`, since each continues the release of the one before.
        let mut next = self.newest.swap(ptr::null_mut(), Acquire);
        while let Some(node) = NonNull::new(next) {
            // SAFETY: the swap made the list ours, and each node is from `System` with its layout.
            let Node { value, older } = unsafe {
                let contents = node.read();
                System.dealloc(node.as_ptr().cast(), Layout::new::<Node<T>>());
                contents
            };
            next = older;
            take(value);
        }
    }
}

impl<T> Drop for Pile<T> {
    fn drop(&mut self) {
        self.take_each(drop);
    }
}
