//! The keys of the name=value line. This is a stored format: a key never changes its meaning.

use crate::values::{Kind, PhaseTable};
use std::fmt;

/// The value of `gc.format`. Adding a key does not change it.
pub(crate) const VERSION: u64 = 1;

/// Declares `Key`, with each one's name. A reader also uses the keys as places in a list.
macro_rules! keys {
    ($($key:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) enum Key { $($key),* }

        impl Key {
            pub(crate) const NAMES: &[&str] = &[$($name),*];

            #[inline]
            pub(crate) fn named(name: &[u8]) -> Option<Self> {
                $(if name == $name.as_bytes() { return Some(Self::$key) })*
                None
            }
        }
    };
}

keys! {
    // V8's names.
    Pause = "pause",
    Mutator = "mutator",
    GcKind = "gc",
    ObjectsBefore = "total_size_before",
    ObjectsAfter = "total_size_after",
    HolesBefore = "holes_size_before",
    HolesAfter = "holes_size_after",
    AllocatedTotal = "allocated",
    Promoted = "promoted",
    Steps = "steps_count",
    StepsTime = "steps_took",
    LongestStep = "longest_step",
    YoungSpeed = "scavenge_throughput",
    MarkingSpeed = "marking_throughput",
    YoungAllocationRate = "new_space_allocation_throughput",
    PromotedPercent = "promotion_rate",
    StayedYoungPercent = "semi_space_copy_rate",
    // Ours.
    Format = "gc.format",
    Run = "gc.run",
    HeapName = "gc.name",
    Sequence = "gc.sequence",
    Reason = "gc.reason",
    CollectorReason = "gc.collector_reason",
    Start = "gc.start",
    LastPauseEnd = "gc.last_pause_end",
    End = "gc.end",
    UnixTime = "gc.unix_time",
    Pauses = "gc.pauses",
    LongestPause = "gc.longest_pause",
    LastPause = "gc.last_pause",
    TimeToSafepoint = "gc.time_to_safepoint",
    CpuTime = "gc.cpu",
    MajorFaults = "gc.major_faults",
    Preemptions = "gc.preemptions",
    StoppingCpuTime = "gc.stopping_cpu",
    LateCpuTime = "gc.late_cpu",
    Sleeps = "gc.sleeps",
    ProcessThreads = "gc.process_threads",
    LongestMutatorStep = "gc.longest_mutator_step",
    HeapLimit = "gc.heap_limit",
    Live = "gc.live",
    LateThread = "gc.late_thread",
    Late = "gc.late",
    LateAlone = "gc.late_alone",
    TopAllocator = "gc.top_allocator",
    TopAllocated = "gc.top_allocated",
    PausedInInterval = "gc.paused",
    MutatorStepTime = "gc.mutator_steps_took",
    AllocatedYoung = "gc.allocated_young",
    AllocatedOld = "gc.allocated_old",
    AllocatedExternal = "gc.allocated_external",
    CommittedBefore = "gc.committed_before",
    CommittedAfter = "gc.committed_after",
    YoungBefore = "gc.young_before",
    StayedYoung = "gc.stayed_young",
    Marked = "gc.marked",
    YoungLongestStep = "gc.longest_step",
    OwnSteps = "gc.own_steps",
    OwnStepsTime = "gc.own_steps_took",
    OwnMarked = "gc.own_marked",
    OwnLongestStep = "gc.own_longest_step",
    Incremental = "gc.incremental",
    MarkingOutsidePauses = "gc.marking_outside",
    MarkingWallTime = "gc.marking_wall",
    History = "gc.history",
    Unknown = "gc.unknown",
}

impl Key {
    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Keys that are a prefix, and then a thread's number or a phase's name.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Family {
    ThreadName,
    ThreadId,
    Threads,
    Busiest,
    BusiestTime,
    Outside,
}

impl Family {
    pub(crate) const ALL: [Self; 6] = [
        Self::ThreadName,
        Self::ThreadId,
        Self::Threads,
        Self::Busiest,
        Self::BusiestTime,
        Self::Outside,
    ];

    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::ThreadName => "gc.thread.",
            Self::ThreadId => "gc.thread_id.",
            Self::Threads => "gc.threads.",
            Self::Busiest => "gc.busiest.",
            Self::BusiestTime => "gc.busiest_took.",
            Self::Outside => "gc.outside.",
        }
    }
}

pub(crate) fn kind_value(kind: Kind) -> &'static str {
    match kind {
        Kind::Young => "s",
        Kind::Full => "ms",
    }
}

/// V8's scripts want these on every line. They are the host's phases of those names.
pub(super) const V8_PHASES: [&str; 3] = ["external", "mark", "sweep"];

pub(crate) const OUR_PREFIX: &str = "gc.";
pub(crate) const STEPS_SUFFIX: &str = ".steps";
pub(crate) const BYTES_SUFFIX: &str = ".bytes";
pub(crate) const LONGEST_SUFFIX: &str = ".longest";

/// Whether a phase of this name could be mistaken for something else, now or in a later format.
pub(crate) fn is_reserved(name: &str) -> bool {
    Key::NAMES.contains(&name)
        || name == PhaseTable::MARKING_NAME
        || name.starts_with(OUR_PREFIX)
        || [STEPS_SUFFIX, BYTES_SUFFIX, LONGEST_SUFFIX].iter().any(|suffix| name.ends_with(suffix))
}

/// Whether V8's pattern matches the whole of `name` as a key.
pub(crate) fn can_carry(name: &str) -> bool {
    !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'))
}
