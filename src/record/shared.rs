//! What a tracer shares with its recorders and readers.

use super::Timebase;
use super::buffer::{Buffer, Role, Sink};
use super::raw::Registry;
use crate::values::{Allocated, PhaseTable, TracerId};

pub(crate) struct Shared {
    pub id: TracerId,
    pub phases: PhaseTable,
    pub timebase: Timebase,
    /// A buffer keeps its role for life, so that owners between two drains never mix roles.
    mutators: Registry<Buffer>,
    workers: Registry<Buffer>,
}

impl Shared {
    pub(crate) fn new(phases: PhaseTable, timebase: Timebase) -> Self {
        Self {
            id: TracerId::unique(),
            phases,
            timebase,
            mutators: Registry::new(),
            workers: Registry::new(),
        }
    }

    pub(super) fn buffers(&self, role: Role) -> &Registry<Buffer> {
        match role {
            Role::Mutator => &self.mutators,
            Role::Worker => &self.workers,
        }
    }

    /// Drains every buffer that may hold something new. Only the collector may call this.
    pub(crate) fn drain(&self, sink: &mut impl Sink) -> Allocated {
        let mut allocated = Allocated::default();
        for role in [Role::Mutator, Role::Worker] {
            self.buffers(role).for_each_active(|buffer| allocated.merge(buffer.drain(role, sink)));
        }
        allocated
    }
}
