//! The Rust side of `calls.c`: the same step, in line or behind one call. `steps NAME TIMES`

use gc_tracer::{Phase, PhaseClass, Recorder, Tracer};
use std::hint::black_box;
use std::time::Instant;

#[inline(always)]
fn step(recorder: &mut Recorder, phase: Phase, nanos: u64, bytes: u64) {
    // Making a `Duration` would add a division, which C does not pay.
    recorder.step_nanos(phase, nanos, bytes);
}

#[inline(never)]
fn repeat_inline(recorder: &mut Recorder, phase: Phase, times: u64) {
    (1..times + 1).rev().for_each(|left| step(recorder, phase, left, 64));
}

#[inline(never)]
fn repeat_called(recorder: &mut Recorder, phase: Phase, times: u64) {
    let step = black_box(step as fn(&mut Recorder, Phase, u64, u64));
    (1..times + 1).rev().for_each(|left| step(recorder, phase, left, 64));
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let is_inline = arguments.next().as_deref() == Some("inline");
    let repeat = if is_inline { repeat_inline } else { repeat_called };
    let times = arguments.next().and_then(|times| times.parse().ok()).unwrap_or(1_000_000);
    let mut builder = Tracer::builder();
    let phase = builder.phase("sweep", PhaseClass::Pause).unwrap();
    let mut recorder = builder.build().recorder();
    let turns = (0..31).map(|_| {
        let began = Instant::now();
        repeat(&mut recorder, black_box(phase), times);
        began.elapsed()
    });
    println!("{:.2} ns", turns.min().unwrap().as_secs_f64() * 1e9 / times as f64);
}
