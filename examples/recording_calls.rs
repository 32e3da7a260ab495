//! Each recording call as a function of its own, so that `.ci/targets` can read its machine code.

use gc_tracer::{Phase, Recorder, Safepoint, Space, local};
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::time::Duration;

type Host = (Recorder, Phase, Safepoint);

#[unsafe(no_mangle)]
fn recording_calls((recorder, phase, safepoint): &mut Host) {
    recorder.allocated(Space::Young, black_box(64));
    recorder.marking_step(black_box(Duration::from_micros(5)), black_box(64));
    recorder.step(*phase, black_box(Duration::from_micros(5)), black_box(64));
    recorder.time(*phase).add_bytes(64);
    recorder.start_lap();
    recorder.lap(*phase, 64);
    recorder.lap_stalled();
    recorder.at_safepoint();
    safepoint.at_safepoint();
    local::with(|recorder| recorder.allocated(Space::Young, black_box(64)));
    local::at_safepoint();
}

/// The check must object to both of these, or it could not fail.
#[unsafe(no_mangle)]
fn with_update(counter: &AtomicU64) {
    counter.fetch_add(1, Ordering::Relaxed);
}

#[unsafe(no_mangle)]
fn with_barrier(_: &AtomicU64) {
    fence(Ordering::Release);
}

fn main() {
    black_box((recording_calls as fn(&mut Host), [with_update, with_barrier]));
}
