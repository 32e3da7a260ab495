//! What each thread records.

use crate::arguments::{Text, give, handles, need, write_text};
use crate::builder::Phases;
use crate::leak_checkers::keep_main_thread_reachable;
use crate::results::{Result, gct_result, guard, light_guard, release};
use crate::tracer::gct_tracer;
use crate::values::{self, gct_phase, gct_space, known};
use gc_tracer::{Recorder, Recorders, Safepoint, Thread};
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;

/// The handle from which any thread gets a recorder, also during a pause.
pub struct gct_recorders {
    recorders: Recorders,
    phases: Phases,
}

/// Records one thread's allocation and collector work. It can move between threads.
pub struct gct_recorder {
    recorder: Recorder,
    phases: Phases,
}

/// A recorder's count of the bytes in one space, for `gct_count`.
pub struct gct_counter {
    _total: u64,
}

/// Says that a mutator has stopped. Unlike its recorder, it is safe in any signal handler.
pub struct gct_safepoint(Safepoint);

handles!(
    gct_recorders from "gct_recorders_new",
    gct_recorder from "gct_mutator_new or gct_worker_new",
    gct_safepoint from "gct_safepoint_new",
);

/// Makes the handle that a tracer's threads share.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_recorders_new(
    tracer: Option<&gct_tracer>,
    out: Option<&mut MaybeUninit<*mut gct_recorders>>,
) -> gct_result {
    let share = |from: &gct_tracer| gct_recorders {
        recorders: from.tracer.recorders(),
        phases: from.phases,
    };
    guard(|| give(out, || need(tracer).map(share)))
}

/// Frees that handle. Its recorders live on.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_recorders_free(recorders: Option<Box<gct_recorders>>) {
    release(recorders);
}

fn new_recorder(
    recorders: Option<&gct_recorders>,
    make: fn(&Recorders) -> Recorder,
) -> Result<gct_recorder> {
    keep_main_thread_reachable();
    need(recorders)
        .map(|from| gct_recorder { recorder: make(&from.recorders), phases: from.phases })
}

/// Makes a recorder for a thread that runs the program. It has the calling thread's name and id.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_mutator_new(
    recorders: Option<&gct_recorders>,
    out: Option<&mut MaybeUninit<*mut gct_recorder>>,
) -> gct_result {
    guard(|| give(out, || new_recorder(recorders, Recorders::mutator)))
}

/// The same for a thread of the collector, which pauses do not wait for.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_worker_new(
    recorders: Option<&gct_recorders>,
    out: Option<&mut MaybeUninit<*mut gct_recorder>>,
) -> gct_result {
    guard(|| give(out, || new_recorder(recorders, Recorders::worker)))
}

/// Frees a recorder, and with it its counters. Nothing that it recorded is lost.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_recorder_free(recorder: Option<Box<gct_recorder>>) {
    release(recorder);
}

#[inline(always)]
fn with(
    recorder: Option<&mut gct_recorder>,
    call: impl FnOnce(&mut Recorder, &Phases) -> Result,
) -> gct_result {
    light_guard(|| need(recorder).and_then(|handle| call(&mut handle.recorder, &handle.phases)))
}

/// Gives the recorder up to 63 bytes of `name`, and the calling thread's id. Records, log lines and
/// the timeline name it so.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_recorder_set_name(
    recorder: Option<&mut gct_recorder>,
    name: Text,
) -> gct_result {
    guard(|| {
        need(recorder)?.recorder.set_name(name.utf8()?);
        Ok(())
    })
}

/// The same for a recorder that stands for another thread. `os_id` may be `GCT_UNKNOWN`.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_recorder_set_thread(
    recorder: Option<&mut gct_recorder>,
    name: Text,
    os_id: u64,
) -> gct_result {
    guard(|| {
        need(recorder)?.recorder.set_thread(Thread::new(name.utf8()?, known(os_id)));
        Ok(())
    })
}

/// Gives the recorder's counter for a space. Keep it: it is valid until the recorder is freed.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_recorder_counter(
    recorder: Option<&mut gct_recorder>,
    space: gct_space,
    out: Option<&mut MaybeUninit<*mut gct_counter>>,
) -> gct_result {
    guard(|| {
        let out = need(out)?.write(ptr::null_mut());
        *out = need(recorder)?.recorder.allocated_ptr(values::space(space)?).cast();
        Ok(())
    })
}

/// Records a step that you timed, and the bytes that it processed. A step is a batch of work, not
/// one object.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_step(
    recorder: Option<&mut gct_recorder>,
    phase: gct_phase,
    duration_ns: u64,
    bytes: u64,
) -> gct_result {
    with(recorder, |recorder, phases| {
        phases.get(phase).map(|phase| recorder.step_nanos(phase, duration_ns, bytes))
    })
}

/// Starts the clock for the next `gct_lap`.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_start_lap(recorder: Option<&mut gct_recorder>) -> gct_result {
    light_guard(|| need(recorder).map(|handle| handle.recorder.start_lap()))
}

/// Records the time since the previous lap or `gct_start_lap` as a step, and starts the next lap.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_lap(
    recorder: Option<&mut gct_recorder>,
    phase: gct_phase,
    bytes: u64,
) -> gct_result {
    with(recorder, |recorder, phases| phases.get(phase).map(|phase| recorder.lap(phase, bytes)))
}

/// Records that time as a mutator's wait for memory instead, and starts the next lap.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_lap_stalled(recorder: Option<&mut gct_recorder>) -> gct_result {
    light_guard(|| need(recorder).map(|handle| handle.recorder.lap_stalled()))
}

/// Makes a mutator's safepoint. Once the recorder is freed, it does nothing.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_safepoint_new(
    recorder: Option<&gct_recorder>,
    out: Option<&mut MaybeUninit<*mut gct_safepoint>>,
) -> gct_result {
    guard(|| give(out, || Ok(gct_safepoint(need(recorder)?.recorder.safepoint()))))
}

/// Frees a safepoint. First make sure that no signal handler can still use it.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_safepoint_free(safepoint: Option<Box<gct_safepoint>>) {
    release(safepoint);
}

/// Says that the mutator has stopped for the open pause, or for the one that it is about to begin.
/// Call it just before telling the collector, so that the record can name the last thread to stop.
/// The collector can call it for a mutator that it need not wait for.
///
/// Threads: any. Signal handler: yes. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_at_safepoint(safepoint: Option<&gct_safepoint>) -> gct_result {
    guard(|| need(safepoint).map(|handle| handle.0.at_safepoint()))
}

/// Writes a sentence that says how long the open pause has lasted, and which mutators it is still
/// waiting for. The result is `GCT_NONE` if no pause is open.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gct_open_pause_text(
    recorders: Option<&gct_recorders>,
    buffer: *mut c_char,
    capacity: usize,
    length: Option<&mut MaybeUninit<usize>>,
) -> gct_result {
    // SAFETY: the header's rules ask that of the buffer.
    guard(|| unsafe {
        write_text(need(recorders)?.recorders.open_pause(), buffer, capacity, length)
    })
}
