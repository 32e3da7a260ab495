//! Which threads did what in a collection.

use super::{Collection, Name, NameWords, Nanos, PHASE_SLOTS};
use arrayvec::ArrayVec;
use bytemuck::{Pod, Zeroable};
use std::fmt;
use std::time::Duration;

/// How many different threads one record can name.
const MOST_NAMED: usize = 8;

/// The thread that a recorder belongs to. It displays as `thread "http pool/3" (id 4251)`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Thread(pub(crate) ThreadWords);

/// A [`Thread`] as plain words that atomics can carry.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct ThreadWords {
    pub name: NameWords,
    /// 0 where it is unknown.
    pub os_id: u64,
}

impl Thread {
    /// A thread with up to 63 bytes of `name`.
    pub fn new(name: &str, os_id: Option<u64>) -> Self {
        Self(ThreadWords { name: Name::new(name).0, os_id: os_id.unwrap_or(0) })
    }

    /// Its name, which is empty if it has none.
    pub fn name(&self) -> &str {
        self.0.name.text()
    }

    /// Its id in the operating system, as `top`, `perf` and debuggers show it. There is one on
    /// Linux, Android, Apple's systems and Windows.
    pub fn os_id(&self) -> Option<u64> {
        Some(self.0.os_id).filter(|&id| id != 0)
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.name(), self.os_id()) {
            ("", None) => f.write_str("a thread with no name"),
            ("", Some(id)) => write!(f, "thread {id}"),
            (name, None) => write!(f, "thread {name:?}"),
            (name, Some(id)) => write!(f, "thread {name:?} (id {id})"),
        }
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// How the work of one phase was shared, from [`Collection::workers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Workers<'a> {
    /// How many threads took steps in it. Threads that used one buffer in turn count as one.
    pub count: u32,
    /// The one that took longest over them, if it can be named.
    pub busiest: Option<&'a Thread>,
    /// That thread's time in the phase.
    pub busiest_time: Duration,
}

/// A place in [`Roles::threads`], or `None` for a thread that cannot be named.
pub(crate) type Who = Option<u8>;

/// The last mutator to stop for a pause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LastToStop<T> {
    pub who: T,
    /// From the pause's begin until it stopped.
    pub late: Nanos,
    /// For how much of that it was the only one still running.
    pub alone: Nanos,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PhaseShare {
    pub threads: u32,
    pub busiest: Who,
    pub busiest_time: Nanos,
    /// The part of all threads' time that was outside the collection's own pauses.
    pub outside_pauses: Nanos,
}

/// What the scheduler says of a collection's pauses, as far as it is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Scheduling {
    /// The process's CPU time until the world was stopped. Linux adds a running thread's time up
    /// only at each tick, so this has up to a tick from before the pause for each mutator.
    pub stopping_cpu_time: Option<Nanos>,
    /// The part of that which the last mutator to stop for the longest pause used, if it was very late.
    pub late_cpu_time: Option<Nanos>,
    /// How often a thread of the process went to sleep once the world was stopped.
    pub sleeps: Option<u64>,
    /// How many threads the process had, if it was idle for long.
    pub threads: Option<u64>,
}

/// The threads that a record names. Each is held once, however many parts it played.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Roles {
    pub threads: ArrayVec<Thread, MOST_NAMED>,
    pub last_to_stop: Option<LastToStop<Who>>,
    pub scheduling: Scheduling,
    /// Who allocated most, and how many bytes.
    pub top_allocator: Option<(Who, u64)>,
    /// By the phase's slot. It may be shorter than the record's phases.
    pub phases: ArrayVec<PhaseShare, PHASE_SLOTS>,
}

impl Roles {
    #[inline]
    pub(crate) const fn empty() -> Self {
        Self {
            threads: ArrayVec::new_const(),
            last_to_stop: None,
            scheduling: Scheduling {
                stopping_cpu_time: None,
                late_cpu_time: None,
                sleeps: None,
                threads: None,
            },
            top_allocator: None,
            phases: ArrayVec::new_const(),
        }
    }

    /// The place of `thread`, which is added if it is new and there is room.
    pub(crate) fn name(&mut self, thread: Option<Thread>) -> Who {
        let thread = thread?;
        let place = self.threads.iter().position(|named| *named == thread);
        let add = || self.threads.try_push(thread).ok().map(|()| self.threads.len() - 1);
        place.or_else(add).map(|place| place as u8)
    }

    pub(crate) fn thread(&self, who: Who) -> Option<&Thread> {
        self.threads.get(usize::from(who?))
    }

    pub(crate) fn phase(&self, slot: usize) -> PhaseShare {
        self.phases.get(slot).copied().unwrap_or_default()
    }

    pub(crate) fn phase_mut(&mut self, slot: usize) -> &mut PhaseShare {
        while self.phases.len() <= slot {
            self.phases.push(PhaseShare::default());
        }
        &mut self.phases[slot]
    }
}

/// A record never names the wrong thread. It names nobody for work that two threads did through
/// one buffer, one after the other, or whose buffer has a new owner by the time of the record.
/// It can name eight different threads, and beyond that leaves out those of the shortest phases.
impl Collection {
    /// The last mutator to call [`at_safepoint`](crate::Recorder::at_safepoint), and how long
    /// after the pause's begin that was. Of several pauses, it is for the longest.
    pub fn last_to_stop(&self) -> Option<(&Thread, Duration)> {
        let LastToStop { who, late, .. } = self.roles.last_to_stop?;
        Some((self.roles.thread(who)?, late.into()))
    }

    /// The thread that allocated most in the collection's interval, and its bytes.
    pub fn top_allocator(&self) -> Option<(&Thread, u64)> {
        let (who, bytes) = self.roles.top_allocator?;
        Some((self.roles.thread(who)?, bytes))
    }

    /// How the steps credited to it in the phase of this name were shared, if there were any.
    pub fn workers(&self, phase: &str) -> Option<Workers<'_>> {
        let share = self.roles.phase(self.phases.iter().position(|(name, _)| name == phase)?);
        (share.threads > 0).then(|| Workers {
            count: share.threads,
            busiest: self.roles.thread(share.busiest),
            busiest_time: share.busiest_time.into(),
        })
    }
}
