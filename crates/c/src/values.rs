//! The plain values that several parts of the interface share.

use crate::results::{Failure, Result};
use gc_tracer::{Allocated, Cause, HeapSize, Kind, PhaseSteps, Space, Steps, Thread};
use std::ffi::c_char;
use std::time::Duration;

/// A count, size or time that is not known. A `double` that is not known is NaN.
pub const GCT_UNKNOWN: u64 = u64::MAX;

/// Where bytes were allocated.
pub type gct_space = u32;
/// The nursery.
pub const GCT_SPACE_YOUNG: gct_space = 0;
/// The old generation, or the whole heap of a collector without generations.
pub const GCT_SPACE_OLD: gct_space = 1;
/// Memory outside the heap that heap objects keep alive.
pub const GCT_SPACE_EXTERNAL: gct_space = 2;

pub(crate) fn space(space: gct_space) -> Result<Space> {
    match space {
        GCT_SPACE_YOUNG => Ok(Space::Young),
        GCT_SPACE_OLD => Ok(Space::Old),
        GCT_SPACE_EXTERNAL => Ok(Space::External),
        _ => Err(Failure::invalid(c"there is no such space: pass a GCT_SPACE_ constant")),
    }
}

/// What a collection covers.
pub type gct_kind = u32;
/// The young generation only.
pub const GCT_KIND_YOUNG: gct_kind = 1;
/// The whole heap.
pub const GCT_KIND_FULL: gct_kind = 2;

pub(crate) fn kind(kind: gct_kind) -> Result<Kind> {
    match kind {
        GCT_KIND_YOUNG => Ok(Kind::Young),
        GCT_KIND_FULL => Ok(Kind::Full),
        _ => Err(Failure::invalid(c"there is no such kind: pass GCT_KIND_YOUNG or GCT_KIND_FULL")),
    }
}

/// A kind of collector work. `gct_builder_phase` numbers them from 1, in the order of the calls.
pub type gct_phase = u32;
/// Marking: the cycle phase that every tracer has.
#[expect(dead_code, reason = "it is for the header")]
pub const GCT_PHASE_MARKING: gct_phase = 0;

#[inline]
pub(crate) fn no_such_phase() -> Failure {
    Failure::invalid(c"the tracer has no such phase: declare it with gct_builder_phase first")
}

/// What mostly made a pause longer than its kind usually is. Later versions may add more.
pub type gct_cause = u32;
/// It was not slow: nothing stands out, or there is nothing yet to compare it with.
pub const GCT_CAUSE_USUAL: gct_cause = 0;
/// One thread was slow to stop.
pub const GCT_CAUSE_LATE_THREAD: gct_cause = 1;
/// Work that is usually shared fell to fewer threads.
pub const GCT_CAUSE_IMBALANCE: gct_cause = 2;
/// There were more bytes to process, at about the usual speed.
pub const GCT_CAUSE_MORE_WORK: gct_cause = 3;
/// One phase was slower for its bytes.
pub const GCT_CAUSE_SLOW_PHASE: gct_cause = 4;
/// The process had little CPU time. This needs `gct_builder_cpu_usage`.
pub const GCT_CAUSE_CPU_STARVED: gct_cause = 5;
/// The process waited for pages from disk. This needs `gct_builder_cpu_usage` too.
pub const GCT_CAUSE_PAGE_FAULTS: gct_cause = 6;
/// Nothing that was recorded explains the time.
pub const GCT_CAUSE_UNKNOWN: gct_cause = 7;

pub(crate) const CAUSES: [(gct_cause, Cause); 8] = [
    (GCT_CAUSE_USUAL, Cause::Usual),
    (GCT_CAUSE_LATE_THREAD, Cause::LateThread),
    (GCT_CAUSE_IMBALANCE, Cause::Imbalance),
    (GCT_CAUSE_MORE_WORK, Cause::MoreWork),
    (GCT_CAUSE_SLOW_PHASE, Cause::SlowPhase),
    (GCT_CAUSE_CPU_STARVED, Cause::CpuStarved),
    (GCT_CAUSE_PAGE_FAULTS, Cause::PageFaults),
    (GCT_CAUSE_UNKNOWN, Cause::Unknown),
];

/// It stops short of `GCT_UNKNOWN`.
pub(crate) fn nanos(time: Duration) -> u64 {
    time.as_nanos().min(u128::from(GCT_UNKNOWN - 1)) as u64
}

pub(crate) fn nanos_if_known(time: Option<Duration>) -> u64 {
    time.map_or(GCT_UNKNOWN, nanos)
}

pub(crate) fn known(value: u64) -> Option<u64> {
    (value != GCT_UNKNOWN).then_some(value)
}

/// The size of a heap. Each figure may be `GCT_UNKNOWN`. This struct never grows.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct gct_heap_size {
    /// Bytes in objects.
    pub object_bytes: u64,
    /// Bytes taken from the operating system.
    pub committed_bytes: u64,
    /// Bytes on free lists.
    pub hole_bytes: u64,
}

impl From<HeapSize> for gct_heap_size {
    fn from(size: HeapSize) -> Self {
        Self {
            object_bytes: size.object_bytes.unwrap_or(GCT_UNKNOWN),
            committed_bytes: size.committed_bytes.unwrap_or(GCT_UNKNOWN),
            hole_bytes: size.hole_bytes.unwrap_or(GCT_UNKNOWN),
        }
    }
}

impl From<gct_heap_size> for HeapSize {
    fn from(given: gct_heap_size) -> Self {
        let mut size = Self::new();
        size.object_bytes = known(given.object_bytes);
        size.committed_bytes = known(given.committed_bytes);
        size.hole_bytes = known(given.hole_bytes);
        size
    }
}

/// Allocated bytes, by space. This struct never grows.
#[repr(C)]
pub struct gct_allocated {
    /// In all spaces.
    pub total_bytes: u64,
    pub young_bytes: u64,
    pub old_bytes: u64,
    pub external_bytes: u64,
}

impl From<Allocated> for gct_allocated {
    fn from(bytes: Allocated) -> Self {
        Self {
            total_bytes: bytes.total(),
            young_bytes: bytes.get(Space::Young),
            old_bytes: bytes.get(Space::Old),
            external_bytes: bytes.get(Space::External),
        }
    }
}

/// The steps of one phase. This struct never grows.
#[repr(C)]
pub struct gct_steps {
    pub steps: u64,
    /// The bytes that they processed.
    pub bytes: u64,
    /// Their thread time, which can exceed a pause.
    pub duration_ns: u64,
    pub longest_ns: u64,
}

impl From<Steps> for gct_steps {
    fn from(steps: Steps) -> Self {
        let (duration_ns, longest_ns) = (nanos(steps.duration), nanos(steps.longest));
        Self { steps: steps.steps, bytes: steps.bytes, duration_ns, longest_ns }
    }
}

/// One phase's name and steps.
pub(crate) fn of_phase(phases: &PhaseSteps, phase: gct_phase) -> Result<(&'static str, Steps)> {
    phases.iter().nth(phase as usize).ok_or_else(no_such_phase)
}

/// A thread that a record names. This struct never grows.
#[repr(C)]
pub struct gct_thread {
    /// Its id as `top` and debuggers show it, or `GCT_UNKNOWN`.
    pub os_id: u64,
    /// It ends in a zero byte, and is empty if no thread can be named.
    pub name: [c_char; 64],
}

impl From<Option<&Thread>> for gct_thread {
    fn from(thread: Option<&Thread>) -> Self {
        let mut name = [0; 64];
        let bytes = thread.map_or("", Thread::name).bytes();
        name[..63].iter_mut().zip(bytes).for_each(|(to, byte)| *to = byte as c_char);
        Self { os_id: thread.and_then(Thread::os_id).unwrap_or(GCT_UNKNOWN), name }
    }
}
