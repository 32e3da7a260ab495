//! The flight recorder.

use crate::arguments::{Text, give, handles, need, write_file};
use crate::results::{Failure, gct_result, guard, release};
use crate::tracer::gct_tracer;
use gc_tracer::Timeline;
use std::mem::MaybeUninit;

/// A tracer's flight recorder: its latest pauses, and each thread's latest steps.
pub struct gct_timeline(Timeline);

handles!(gct_timeline from "gct_timeline_new");

/// Makes a handle to the flight recorder of a tracer that was built with `gct_builder_timeline`.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_timeline_new(
    tracer: Option<&gct_tracer>,
    out: Option<&mut MaybeUninit<*mut gct_timeline>>,
) -> gct_result {
    let is_off =
        || Failure::invalid(c"the tracer has no timeline: build it after gct_builder_timeline");
    guard(|| give(out, || need(tracer)?.tracer.timeline().map(gct_timeline).ok_or_else(is_off)))
}

/// Frees that handle.
///
/// Threads: one at a time. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_timeline_free(timeline: Option<Box<gct_timeline>>) {
    release(timeline);
}

/// Writes the latest events to a file, as a trace for the Performance panel of Chrome's DevTools.
///
/// Threads: any. Signal handler: no. GC lock: no.
#[unsafe(no_mangle)]
pub extern "C" fn gct_timeline_write(timeline: Option<&gct_timeline>, path: Text) -> gct_result {
    guard(|| {
        let timeline = &need(timeline)?.0;
        write_file(&path, |file| timeline.write_chrome_trace(file).map(drop))
    })
}
