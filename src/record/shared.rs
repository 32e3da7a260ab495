//! What a tracer shares with its recorders and readers.

use super::buffer::{Buffer, Role, Sink};
use super::flight::Flight;
use super::{Ticks, Timebase};
use crate::lockfree::Registry;
use crate::lockfree::sync::CachePadded;
use crate::values::{Allocated, Name, PhaseTable, TracerId};

pub(crate) struct Shared {
    pub id: TracerId,
    pub name: Option<Name>,
    pub phases: PhaseTable,
    pub timebase: Timebase,
    pub created: Ticks,
    pub flight: Option<Flight>,
    /// A buffer keeps its role for life, so that owners between two drains never mix roles.
    mutators: Registry<CachePadded<Buffer>>,
    workers: Registry<CachePadded<Buffer>>,
}

impl Shared {
    pub(crate) fn new(
        name: Option<Name>,
        phases: PhaseTable,
        timebase: Timebase,
        flight: Option<Flight>,
    ) -> Self {
        Self {
            id: TracerId::unique(),
            name,
            phases,
            created: timebase.now(),
            timebase,
            flight,
            mutators: Registry::new(),
            workers: Registry::new(),
        }
    }

    pub(super) fn buffers(&self, role: Role) -> &Registry<CachePadded<Buffer>> {
        match role {
            Role::Mutator => &self.mutators,
            Role::Worker => &self.workers,
        }
    }

    /// The wrapping sum of all that was ever allocated. Any thread may call this.
    pub(crate) fn running_allocation(&self) -> Allocated {
        let totals =
            self.mutators.all().chain(self.workers.all()).map(|buffer| buffer.running_allocation());
        totals.fold(Allocated::default(), |sum, totals| {
            Allocated(std::array::from_fn(|space| sum.0[space].wrapping_add(totals.0[space])))
        })
    }

    #[cfg(feature = "timeline")]
    pub(crate) fn tracks(&self) -> impl Iterator<Item = (Role, &super::flight::Track)> {
        [Role::Mutator, Role::Worker].into_iter().flat_map(|role| {
            self.buffers(role).all().filter_map(move |buffer| Some((role, buffer.track()?)))
        })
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
