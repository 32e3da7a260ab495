//! The collector's side of a heap.

use crate::arguments::{Text, give, handles, need, read_struct};
use crate::builder::{Phases, gct_builder};
use crate::collection::gct_collection;
use crate::results::{Failure, GCT_ERROR_NULL, Result, gct_result, guard, release};
use crate::values::{self, GCT_UNKNOWN, gct_heap_size, gct_kind, known};
use gc_tracer::{Collection, HeapSize, Kind, Outcome, Tracer};
use std::mem::MaybeUninit;
use std::ptr;

/// The collector's side of one heap. Keep it under your collector's own lock. A pause may end on
/// another thread than it began on. Calls out of order are counted in `gct_totals.misuses`.
pub struct gct_tracer {
    pub(crate) tracer: Tracer,
    pub(crate) phases: Phases,
}

handles!(gct_tracer from "gct_tracer_new");

/// A text that says why a collection ran. It is never freed.
pub struct gct_reason {
    _never_made: (),
}

/// # Safety
/// `reason` must be null, or come from `gct_reason_register`.
unsafe fn text_of(reason: *const gct_reason) -> Option<&'static str> {
    // SAFETY: it is then really a pointer to a registered text, which is never freed.
    unsafe { reason.cast::<&str>().as_ref().copied() }
}

/// How far a collection has come at the end of a pause.
pub type gct_progress = u32;
/// It is finished.
pub const GCT_FINISHED: gct_progress = 0;
/// It takes further pauses. Of this one's figures, the record keeps the reasons and marked bytes.
pub const GCT_MORE_PAUSES: gct_progress = 1;
/// That was its last pause, but sweeping goes on until `gct_finish_sweeping`.
pub const GCT_STILL_SWEEPING: gct_progress = 2;

/// What a pause turned out to be. Start from `gct_outcome_of`, and set the figures that you know.
#[repr(C)]
pub struct gct_outcome {
    /// The size of this struct in your version of the header.
    pub size: u64,
    pub kind: gct_kind,
    pub progress: gct_progress,
    /// Why the collection ran, or null.
    pub reason: *const gct_reason,
    /// Why this kind of collection was chosen, or null.
    pub collector_reason: *const gct_reason,
    /// The heap before this pause.
    pub before: gct_heap_size,
    /// The heap after it.
    pub after: gct_heap_size,
    /// The bytes in the young generation before this pause.
    pub young_bytes_before: u64,
    /// The young bytes that moved to the old generation.
    pub promoted_bytes: u64,
    /// The young bytes that survived and stayed young.
    pub stayed_young_bytes: u64,
    /// The size beyond which the heap cannot grow.
    pub heap_limit_bytes: u64,
    /// Marked bytes that no step has counted.
    pub marked_bytes: u64,
}

/// # Safety
/// `given` must be null, or point to an outcome of the size that its first field says.
unsafe fn read_outcome(given: *const gct_outcome) -> Result<Outcome> {
    if given.is_null() {
        return Err(Failure::new(
            GCT_ERROR_NULL,
            c"the outcome is null: get one from gct_outcome_of",
        ));
    }
    let unknown = gct_outcome {
        size: 0,
        kind: 0,
        progress: GCT_FINISHED,
        reason: ptr::null(),
        collector_reason: ptr::null(),
        before: HeapSize::new().into(),
        after: HeapSize::new().into(),
        young_bytes_before: GCT_UNKNOWN,
        promoted_bytes: GCT_UNKNOWN,
        stayed_young_bytes: GCT_UNKNOWN,
        heap_limit_bytes: GCT_UNKNOWN,
        marked_bytes: GCT_UNKNOWN,
    };
    // SAFETY: the caller vouches for it, and every version has the first field.
    let given = unsafe { read_struct(given, (*given).size as usize, unknown) }?;
    let is_young = values::kind(given.kind)? == Kind::Young;
    let last = if is_young { Outcome::young() } else { Outcome::full() };
    let mut outcome = match given.progress {
        GCT_FINISHED => last,
        GCT_STILL_SWEEPING => last.still_sweeping(),
        GCT_MORE_PAUSES if is_young => Outcome::young_continues(),
        GCT_MORE_PAUSES => Outcome::cycle_continues(),
        _ => {
            return Err(Failure::invalid(
                c"there is no such progress: set GCT_FINISHED, GCT_MORE_PAUSES or GCT_STILL_SWEEPING",
            ));
        }
    };
    // SAFETY: C can get a reason in no other way.
    let (reason, collector_reason) =
        unsafe { (text_of(given.reason), text_of(given.collector_reason)) };
    outcome = reason.map_or(outcome, |reason| outcome.reason(reason));
    outcome = collector_reason.map_or(outcome, |reason| outcome.collector_reason(reason));
    let mut set = |bytes, setter: fn(Outcome, u64) -> Outcome| {
        outcome = known(bytes).map_or(outcome, |bytes| setter(outcome, bytes));
    };
    set(given.young_bytes_before, Outcome::young_bytes_before);
    set(given.promoted_bytes, Outcome::promoted_bytes);
    set(given.stayed_young_bytes, Outcome::stayed_young_bytes);
    set(given.heap_limit_bytes, Outcome::heap_limit_bytes);
    set(given.marked_bytes, Outcome::marked_bytes);
    Ok(outcome.before(given.before.into()).after(given.after.into()))
}

/// Copies `text` for good, so that a pause need not. The same text always gives the same reason. A
/// process can register 4,096 texts, of 1,024 bytes each.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_reason_register(
    text: Text,
    out: Option<&mut MaybeUninit<*const gct_reason>>,
) -> gct_result {
    guard(|| {
        let out = need(out)?.write(ptr::null());
        *out = ptr::from_ref(text.registered()?).cast();
        Ok(())
    })
}

/// Builds a tracer. With a null `builder`, it has the default settings and no phase but marking.
/// The first in a process calibrates the clock, for up to 200 ms.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_tracer_new(
    builder: Option<&gct_builder>,
    out: Option<&mut MaybeUninit<*mut gct_tracer>>,
) -> gct_result {
    let build = |builder: &gct_builder| gct_tracer {
        tracer: builder.settings.build(),
        phases: builder.phases,
    };
    guard(|| give(out, || Ok(builder.map_or_else(|| build(&gct_builder::default()), build))))
}

/// Frees a tracer, and finishes a collection that is still sweeping. Its other handles stay valid.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_tracer_free(tracer: Option<Box<gct_tracer>>) {
    release(tracer);
}

fn with(tracer: Option<&mut gct_tracer>, call: impl FnOnce(&mut Tracer)) -> gct_result {
    guard(|| need(tracer).map(|handle| call(&mut handle.tracer)))
}

/// Begins a pause. Call it just before asking the mutators to stop.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_begin_pause(tracer: Option<&mut gct_tracer>) -> gct_result {
    with(tracer, Tracer::begin_pause)
}

/// Marks the moment at which every mutator has stopped. Bytes counted up to here are the ending
/// interval's. Without this call, that line is the pause's begin.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_world_stopped(tracer: Option<&mut gct_tracer>) -> gct_result {
    with(tracer, Tracer::world_stopped)
}

/// # Safety
/// As for `read_outcome`.
unsafe fn conclude(
    tracer: Option<&mut gct_tracer>,
    outcome: *const gct_outcome,
    record: Option<&mut gct_collection>,
    call: fn(&mut Tracer, Outcome) -> Option<Collection>,
) -> gct_result {
    guard(|| {
        // SAFETY: the caller vouches for it.
        let finished = call(&mut need(tracer)?.tracer, unsafe { read_outcome(outcome) }?);
        let result = if finished.is_some() { Ok(()) } else { Err(Failure::NONE) };
        if let Some(record) = record {
            record.0 = finished;
        }
        result
    })
}

/// Ends the pause, and says what it was. Call it just before the mutators resume.
///
/// If that finishes a collection, its record is put in `record`, which may be null. Otherwise that
/// is emptied, and the result is `GCT_NONE`. After an error, the pause is still open.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gct_end_pause(
    tracer: Option<&mut gct_tracer>,
    outcome: *const gct_outcome,
    record: Option<&mut gct_collection>,
) -> gct_result {
    // SAFETY: the header's rules ask that of the outcome.
    unsafe { conclude(tracer, outcome, record, Tracer::end_pause) }
}

/// Finishes the collection of the outcome's kind that was `GCT_STILL_SWEEPING`, and adds the
/// outcome's figures. Call it before the next pause of that kind ends. Its result is as above.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gct_finish_sweeping(
    tracer: Option<&mut gct_tracer>,
    outcome: *const gct_outcome,
    record: Option<&mut gct_collection>,
) -> gct_result {
    // SAFETY: the header's rules ask that of the outcome.
    unsafe { conclude(tracer, outcome, record, Tracer::finish_sweeping) }
}

/// Ends a pause that collected nothing. Its bytes and steps carry forward to the next collection.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_abandon_pause(tracer: Option<&mut gct_tracer>) -> gct_result {
    with(tracer, Tracer::abandon_pause)
}

/// Gives up the collection of this kind that is under way. Its pauses stay in the totals, and its
/// steps carry forward to the next of its kind.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_abandon_collection(
    tracer: Option<&mut gct_tracer>,
    kind: gct_kind,
) -> gct_result {
    guard(|| {
        let tracer = &mut need(tracer)?.tracer;
        match values::kind(kind)? {
            Kind::Young => tracer.abandon_young(),
            _ => tracer.abandon_cycle(),
        }
        Ok(())
    })
}

/// Brings the totals and rates up to date between collections.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_sample(tracer: Option<&mut gct_tracer>) -> gct_result {
    with(tracer, Tracer::sample)
}
