//! Who owns a buffer.
//!
//! A buffer outlives its owner, and the next one continues its running totals. So each owner posts
//! its identity together with the totals that it *inherited*. Work is that owner's alone if it
//! lies wholly after those totals.

use super::buffer::Buffer;
use crate::lockfree::{Counter, SeqLock, StepTotals};
use crate::values::{Allocated, Space, Thread, ThreadWords};
use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Identity {
    thread: ThreadWords,
    /// The owner's tenure. That is always odd, so its lowest bit is free to say instead whether
    /// the host chose the name.
    tenure_and_naming: u64,
}

const WORDS: usize = size_of::<Identity>() / size_of::<u64>();

impl Identity {
    fn new(thread: Thread, tenure: u64, is_named_by_host: bool) -> Self {
        Self { thread: thread.0, tenure_and_naming: tenure - u64::from(!is_named_by_host) }
    }

    pub(super) fn thread(&self) -> Thread {
        Thread(self.thread)
    }

    pub(super) fn tenure(&self) -> u64 {
        self.tenure_and_naming | 1
    }

    pub(super) fn is_named_by_host(&self) -> bool {
        self.tenure_and_naming % 2 == 1
    }
}

pub(super) struct Owner {
    /// It grows by one when an owner comes and when one goes. So it is odd while there is one,
    /// and its value then is that owner's *tenure*.
    tenure: Counter,
    /// That of the latest owner, which stays after the owner has gone.
    identity: SeqLock<WORDS>,
    inherited_bytes: [Counter; Space::COUNT],
}

/// The totals of one ring when its owner came.
#[derive(Default)]
pub(super) struct InheritedSteps {
    pub steps: Counter,
    pub bytes: Counter,
    pub nanos: Counter,
}

/// The writing methods are for the buffer's owner alone.
impl Owner {
    pub(super) fn new() -> Self {
        Self {
            tenure: Counter::default(),
            identity: SeqLock::new(),
            inherited_bytes: Default::default(),
        }
    }

    /// Call before the new owner of `buffer` records anything.
    pub(super) fn arrive(&self, buffer: &Buffer, thread: Thread) {
        self.tenure.add(1);
        self.take_over(buffer, thread, false);
    }

    /// Says that only what `buffer` gets from now on is the work of `thread`.
    pub(super) fn take_over(&self, buffer: &Buffer, thread: Thread, is_named_by_host: bool) {
        let identity = Identity::new(thread, self.tenure(), is_named_by_host);
        self.identity.write(bytemuck::cast(identity), || {
            self.inherited_bytes
                .iter()
                .zip(buffer.running_allocation().0)
                .for_each(|(to, bytes)| to.set(bytes));
            for (book, totals) in buffer.steps.totals() {
                let StepTotals { steps, bytes, nanos, .. } = totals;
                book.inherited.steps.set(steps);
                book.inherited.bytes.set(bytes);
                book.inherited.nanos.set(nanos);
            }
        });
    }

    pub(super) fn rename(&self, thread: Thread, is_named_by_host: bool) {
        self.identity
            .write(bytemuck::cast(Identity::new(thread, self.tenure(), is_named_by_host)), || ());
    }

    pub(super) fn leave(&self) {
        self.tenure.add(1);
    }

    #[inline]
    pub(super) fn tenure(&self) -> u64 {
        self.tenure.own()
    }

    #[inline]
    pub(super) fn is_still(&self, tenure: u64) -> bool {
        self.tenure.get() == tenure
    }

    /// Gives `with` the latest owner, and returns the result unless the owner or its name changed
    /// meanwhile. The inherited totals that `with` loads are that owner's.
    pub(super) fn read<R>(&self, with: impl FnOnce(&Identity) -> Option<R>) -> Option<R> {
        self.identity.read(|words| with(&bytemuck::cast(words)))?
    }

    pub(super) fn inherited_bytes(&self) -> Allocated {
        Allocated(self.inherited_bytes.each_ref().map(Counter::get))
    }
}
