//! What a tracer shares with its recorders and readers.

use super::buffer::{Buffer, Role, Sink};
use super::flight::Flight;
use super::pause_state::SharedPause;
use super::{Ticks, Timebase};
use crate::lockfree::Registry;
use crate::lockfree::sync::CachePadded;
use crate::values::{Allocated, Name, Nanos, PhaseTable, Thread, TracerId};

pub(crate) struct Shared {
    pub id: TracerId,
    pub name: Option<Name>,
    pub phases: PhaseTable,
    pub timebase: Timebase,
    pub pause: SharedPause,
    pub flight: Option<Flight>,
    /// The host's own list of the threads that a pause waits for, if it keeps one.
    pub awaited_threads: Option<fn() -> Vec<Thread>>,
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
            timebase,
            pause: SharedPause::new(),
            flight,
            awaited_threads: None,
            mutators: Registry::new(),
            workers: Registry::new(),
        }
    }

    /// A number of ticks in nanoseconds, which wrap.
    #[inline]
    pub(super) fn nanos(&self, ticks: Ticks) -> Nanos {
        self.timebase.between(Ticks(0), ticks).unwrap_or_default()
    }

    pub(super) fn buffers(&self, role: Role) -> &Registry<CachePadded<Buffer>> {
        match role {
            Role::Mutator => &self.mutators,
            Role::Worker => &self.workers,
        }
    }

    /// Every buffer, owned or not, for any thread.
    pub(crate) fn all_buffers(&self) -> impl Iterator<Item = (Role, &Buffer)> {
        let of_role = |role| self.buffers(role).all().map(move |buffer| (role, &**buffer));
        [Role::Mutator, Role::Worker].into_iter().flat_map(of_role)
    }

    /// See [`Registry::revisit`].
    #[inline]
    pub(super) fn revisit<'a>(&'a self, mut keep: impl FnMut(&'a Buffer) -> bool) {
        for role in [Role::Mutator, Role::Worker] {
            self.buffers(role).revisit(|buffer| keep(buffer));
        }
    }

    /// Drains every buffer that may hold something new. Only the collector may call this.
    pub(crate) fn drain(&self, sink: &mut impl Sink) -> Allocated {
        let (mut allocated, samples_if_paused) = (Allocated::default(), sink.samples_if_paused());
        for role in [Role::Mutator, Role::Worker] {
            self.buffers(role).for_each_active(|buffer| {
                if let Some(gain) = buffer.drain(role, samples_if_paused, sink) {
                    allocated.merge(gain);
                }
            });
        }
        allocated
    }
}
