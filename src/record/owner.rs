//! Who owns a buffer.
//!
//! A buffer outlives its owner, and the next one continues its running totals. So each owner stores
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
    /// The owner's epoch, which is always odd. So the lowest bit is free, and says whether the
    /// host chose the name.
    epoch_and_naming: u64,
}

const WORDS: usize = size_of::<Identity>() / size_of::<u64>();

impl Identity {
    fn new(thread: Thread, epoch: u64, is_named_by_host: bool) -> Self {
        Self { thread: thread.0, epoch_and_naming: epoch - u64::from(!is_named_by_host) }
    }

    pub(super) fn thread(&self) -> Thread {
        Thread(self.thread)
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch_and_naming | 1
    }

    pub(super) fn is_named_by_host(&self) -> bool {
        self.epoch_and_naming % 2 == 1
    }
}

/// See the loom model `a_listed_recorder_has_a_whole_name_and_only_its_own_totals`.
pub(super) struct Owner {
    /// It grows by one when an owner comes and when one goes. So it is odd while there is an
    /// owner, and tells that owner from all the buffer's others.
    epoch: Counter,
    /// The latest owner's identity, which stays after the owner has gone.
    identity: SeqLock<WORDS>,
    inherited_bytes: [Counter; Space::COUNT],
}

/// The totals of one ring when its owner came. See the loom model
/// `a_buffer_that_changes_owner_during_a_drain_never_puts_steps_under_the_wrong_name`.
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
            epoch: Counter::default(),
            identity: SeqLock::new(),
            inherited_bytes: Default::default(),
        }
    }

    /// Call before the new owner of `buffer` records anything.
    pub(super) fn arrive(&self, buffer: &Buffer, thread: Thread) {
        self.epoch.add(1);
        self.take_over(buffer, thread, false);
    }

    /// Says that only what `buffer` gets from now on is the work of `thread`.
    pub(super) fn take_over(&self, buffer: &Buffer, thread: Thread, is_named_by_host: bool) {
        let identity = Identity::new(thread, self.epoch(), is_named_by_host);
        self.identity.write(bytemuck::cast(identity), || {
            self.inherited_bytes
                .iter()
                .zip(buffer.running_allocation().0)
                .for_each(|(to, bytes)| to.set(bytes));
            for (phase, totals) in buffer.steps.totals() {
                let StepTotals { steps, bytes, nanos, .. } = totals;
                phase.inherited.steps.set(steps);
                phase.inherited.bytes.set(bytes);
                phase.inherited.nanos.set(nanos);
            }
        });
    }

    pub(super) fn rename(&self, thread: Thread, is_named_by_host: bool) {
        self.identity
            .write(bytemuck::cast(Identity::new(thread, self.epoch(), is_named_by_host)), || ());
    }

    pub(super) fn leave(&self) {
        self.epoch.add(1);
    }

    #[inline]
    pub(super) fn epoch(&self) -> u64 {
        self.epoch.own()
    }

    #[inline]
    pub(super) fn is_still(&self, epoch: u64) -> bool {
        self.epoch.get() == epoch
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
