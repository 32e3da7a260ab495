//! The record of a finished collection.

use crate::arguments::{give, handles, need, write_struct, write_text};
use crate::results::{Failure, Result, gct_result, guard, release};
use crate::values::{CAUSES, GCT_CAUSE_UNKNOWN, GCT_KIND_FULL, GCT_KIND_YOUNG, GCT_UNKNOWN};
use crate::values::{gct_allocated, gct_cause, gct_heap_size, gct_kind, gct_phase, gct_steps};
use crate::values::{gct_thread, nanos, nanos_if_known, of_phase};
use gc_tracer::{Collection, Kind};
use std::ffi::c_char;
use std::fmt::Display;
use std::mem::MaybeUninit;

/// Room for the record of one finished collection. Make one up front, and use it for every pause.
/// While it is empty, the functions that read it return `GCT_NONE`.
pub struct gct_collection(pub(crate) Option<Collection>);

handles!(gct_collection from "gct_collection_new");

/// A collection's figures. Points in time count from the tracer's creation. Its interval runs from
/// the previous collection's last pause to its own.
#[repr(C)]
pub struct gct_figures {
    /// It counts from 1, in the order in which last pauses ended.
    pub sequence: u64,
    pub kind: gct_kind,
    /// Whether its longest pause was slow, and why.
    pub cause: gct_cause,
    /// The thread that the cause points at: the late one, or the one to which the work fell.
    pub cause_thread: gct_thread,
    /// The `gct_phase` that the cause points at, or `GCT_UNKNOWN`.
    pub cause_phase: u64,
    /// When its first pause began.
    pub start_ns: u64,
    /// When it was finished.
    pub end_ns: u64,
    pub pauses: u64,
    /// The sum of its pauses.
    pub pause_ns: u64,
    pub longest_pause_ns: u64,
    /// The part of `pause_ns` before the world was stopped, or `GCT_UNKNOWN`.
    pub time_to_safepoint_ns: u64,
    /// The last mutator to call `gct_at_safepoint`.
    pub last_to_stop: gct_thread,
    /// How long after the pause's begin that was, or `GCT_UNKNOWN`.
    pub last_to_stop_ns: u64,
    /// The process's CPU time during its pauses, or `GCT_UNKNOWN`.
    pub cpu_time_ns: u64,
    /// The pages read from disk during its pauses, or `GCT_UNKNOWN`.
    pub major_faults: u64,
    /// The time in its interval outside every pause.
    pub mutator_ns: u64,
    /// The mutators' time in its interval on steps outside pauses, or waiting for memory.
    pub mutator_step_ns: u64,
    /// The bytes allocated in its interval.
    pub allocated: gct_allocated,
    /// The thread that allocated most of them.
    pub top_allocator: gct_thread,
    /// That thread's bytes, or `GCT_UNKNOWN`.
    pub top_allocator_bytes: u64,
    /// The heap before its last pause.
    pub before: gct_heap_size,
    /// The heap once it was finished.
    pub after: gct_heap_size,
    /// The young bytes that survived, in percent, or NaN.
    pub survival_percent: f64,
}

impl From<&Collection> for gct_figures {
    fn from(record: &Collection) -> Self {
        let (explanation, last_to_stop) = (record.explanation(), record.last_to_stop());
        let cause = CAUSES.iter().find(|(_, cause)| *cause == explanation.cause);
        let cause_phase =
            record.phases.iter().position(|(name, _)| Some(name) == explanation.phase);
        Self {
            sequence: record.sequence,
            kind: if record.kind == Kind::Young { GCT_KIND_YOUNG } else { GCT_KIND_FULL },
            cause: cause.map_or(GCT_CAUSE_UNKNOWN, |&(number, _)| number),
            cause_thread: explanation.thread.as_ref().into(),
            cause_phase: cause_phase.map_or(GCT_UNKNOWN, |phase| phase as u64),
            start_ns: nanos(record.start),
            end_ns: nanos(record.end),
            pauses: record.pauses,
            pause_ns: nanos(record.pause),
            longest_pause_ns: nanos(record.longest_pause),
            time_to_safepoint_ns: nanos_if_known(record.time_to_safepoint),
            last_to_stop: last_to_stop.map(|(thread, _)| thread).into(),
            last_to_stop_ns: nanos_if_known(last_to_stop.map(|(_, late)| late)),
            cpu_time_ns: nanos_if_known(record.cpu_time),
            major_faults: record.major_faults.unwrap_or(GCT_UNKNOWN),
            mutator_ns: nanos(record.mutator_time),
            mutator_step_ns: nanos(record.mutator_step_time),
            allocated: record.allocated.into(),
            top_allocator: record.top_allocator().map(|(thread, _)| thread).into(),
            top_allocator_bytes: record.top_allocator().map_or(GCT_UNKNOWN, |(_, bytes)| bytes),
            before: record.before.into(),
            after: record.after.into(),
            survival_percent: record.survival_percent.unwrap_or(f64::NAN),
        }
    }
}

/// One phase of a collection, and how its work was shared.
#[repr(C)]
pub struct gct_phase_figures {
    pub steps: gct_steps,
    /// How many threads took those steps.
    pub threads: u64,
    /// The one that took longest over them.
    pub busiest: gct_thread,
    /// Its time, or `GCT_UNKNOWN`.
    pub busiest_ns: u64,
}

/// A way to put a collection in words. None ends in a newline.
pub type gct_text_form = u32;
/// The log line that `gc-tracer report` reads. Allow 2 KiB, and 512 bytes more for each phase.
pub const GCT_TEXT_NAME_VALUE: gct_text_form = 0;
/// The short log line, for people.
pub const GCT_TEXT_SHORT: gct_text_form = 1;
/// A sentence that says whether its longest pause was slow, and why.
pub const GCT_TEXT_EXPLANATION: gct_text_form = 2;
/// Why it ran, or "unknown".
pub const GCT_TEXT_REASON: gct_text_form = 3;

/// Makes an empty record.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_collection_new(
    out: Option<&mut MaybeUninit<*mut gct_collection>>,
) -> gct_result {
    guard(|| give(out, || Ok(gct_collection(None))))
}

/// Frees a record.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_collection_free(record: Option<Box<gct_collection>>) {
    release(record);
}

fn filled(record: Option<&gct_collection>) -> Result<&Collection> {
    need(record)?.0.as_ref().ok_or(Failure::NONE)
}

/// Gives a collection's figures.
///
/// Threads: any. Signal handler: yes. GC lock: yes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gct_collection_figures(
    record: Option<&gct_collection>,
    out: *mut gct_figures,
    size: usize,
) -> gct_result {
    // SAFETY: the header's rules ask that of `out`.
    guard(|| unsafe { write_struct(&filled(record)?.into(), out, size) })
}

/// Gives the steps of one phase that are credited to a collection.
///
/// Threads: any. Signal handler: yes. GC lock: yes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gct_collection_phase(
    record: Option<&gct_collection>,
    phase: gct_phase,
    out: *mut gct_phase_figures,
    size: usize,
) -> gct_result {
    guard(|| {
        let record = filled(record)?;
        let (name, steps) = of_phase(&record.phases, phase)?;
        let workers = record.workers(name);
        let figures = gct_phase_figures {
            steps: steps.into(),
            threads: workers.map_or(0, |workers| workers.count.into()),
            busiest: workers.and_then(|workers| workers.busiest).into(),
            busiest_ns: nanos_if_known(workers.map(|workers| workers.busiest_time)),
        };
        // SAFETY: the header's rules ask that of `out`.
        unsafe { write_struct(&figures, out, size) }
    })
}

/// Writes a collection as text. That takes microseconds, so resume the mutators first.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gct_collection_text(
    record: Option<&gct_collection>,
    form: gct_text_form,
    buffer: *mut c_char,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> gct_result {
    guard(|| {
        let record = need(record)?.0.as_ref();
        let line = record.map(Collection::name_value_line);
        let text: Option<&dyn Display> = match form {
            GCT_TEXT_NAME_VALUE => line.as_ref().map(|line| line as _),
            GCT_TEXT_SHORT => record.map(|record| record as _),
            GCT_TEXT_EXPLANATION => record.map(|record| record.explanation() as _),
            GCT_TEXT_REASON => record.map(|record| &record.reason as _),
            _ => return Err(Failure::invalid(c"there is no such form: pass a GCT_TEXT_ constant")),
        };
        // SAFETY: the header's rules ask that of the buffer.
        unsafe { write_text(text, buffer, capacity, length) }
    })
}
