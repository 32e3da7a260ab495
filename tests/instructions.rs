//! What the recording calls execute on x86-64. Calls are checked only with `--release`, since a
//! debug build inlines nothing.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod common;

use common::single_step::instructions_of;
use gc_tracer::*;
use iced_x86::{Instruction, Mnemonic, OpKind};
use std::hint::black_box;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

type Host = (Recorder, Phase);
type Call = extern "C" fn(&mut Host);

extern "C" fn count_bytes((recorder, _): &mut Host) {
    recorder.allocated(Space::Young, black_box(64));
}
extern "C" fn count_bytes_locally(_: &mut Host) {
    local::with(|recorder| recorder.allocated(Space::Young, black_box(64)));
}
extern "C" fn marking_step((recorder, _): &mut Host) {
    recorder.marking_step(black_box(Duration::from_micros(5)), black_box(64));
}
extern "C" fn phase_step((recorder, phase): &mut Host) {
    recorder.step(*phase, black_box(Duration::from_micros(5)), black_box(64));
}
extern "C" fn timed_scope((recorder, phase): &mut Host) {
    recorder.time(*phase).add_bytes(64);
}
extern "C" fn lap((recorder, phase): &mut Host) {
    recorder.lap(*phase, 64);
}
extern "C" fn at_safepoint((recorder, _): &mut Host) {
    recorder.at_safepoint();
}
extern "C" fn at_safepoint_locally(_: &mut Host) {
    local::at_safepoint();
}

fn synchronises(instruction: &Instruction) -> bool {
    let touches_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    match instruction.mnemonic() {
        Mnemonic::Mfence | Mnemonic::Syscall | Mnemonic::Cpuid => true,
        Mnemonic::Xchg => touches_memory,
        _ => instruction.has_lock_prefix(),
    }
}

fn calls(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Call
}

const UNTIMED: [Call; 4] = [count_bytes, count_bytes_locally, marking_step, phase_step];
const TIMED: [Call; 4] = [timed_scope, lap, at_safepoint, at_safepoint_locally];

/// Runs each call 32 times, and checks that none locks or fences. Returns the most runs of any one
/// that called a function.
fn runs_with_calls(builder: &mut TracerBuilder, recording_calls: &[Call]) -> usize {
    let phase = builder.phase("phase", PhaseClass::Cycle).unwrap();
    let mut tracer = builder.build();
    let mut host = (tracer.recorder(), phase);
    local::register(tracer.recorder());
    let count = |&call| {
        host.0.start_lap();
        tracer.sample();
        let runs = [(); 32].map(|()| instructions_of(call, &mut host));
        assert!(!runs.iter().flatten().any(synchronises));
        runs.iter().filter(|run| run.iter().any(calls)).count()
    };
    recording_calls.iter().map(count).max().unwrap()
}

/// One step in each block of sixteen folds the block before it, which is a call.
const MOST_WITH_CALLS: usize = if cfg!(debug_assertions) { 32 } else { 2 };

#[test]
fn counting_has_no_lock_no_fence_and_on_its_usual_path_no_call() {
    assert!(runs_with_calls(&mut Tracer::builder(), &UNTIMED) <= MOST_WITH_CALLS);
}

#[test]
fn timing_has_no_lock_no_fence_and_calls_only_for_a_clock_that_is_not_the_counter() {
    assert_eq!(runs_with_calls(Tracer::builder().clock(ManualClock::new()), &TIMED), 32);
    if quanta::Clock::new().delta_as_nanos(0, 1 << 32) != 1 << 32 {
        assert!(runs_with_calls(&mut Tracer::builder(), &TIMED) <= MOST_WITH_CALLS);
    } else {
        // The harness would hide `eprintln!`.
        let note = "note: with no reliable counter here, timing was checked only on a host's clock";
        writeln!(std::io::stderr(), "{note}").unwrap();
    }
}

#[cfg(feature = "timeline")]
#[test]
fn the_flight_recorder_adds_no_lock_and_no_fence() {
    let (mut builder, all) = (Tracer::builder(), [UNTIMED, TIMED].concat());
    assert_eq!(runs_with_calls(builder.clock(ManualClock::new()).timeline(8), &all), 32);
}

#[test]
fn the_check_sees_locks_and_calls() {
    extern "C" fn locked(counter: &mut AtomicU64) {
        black_box(&*counter).fetch_add(1, SeqCst);
    }
    extern "C" fn fenced(counter: &mut AtomicU64) {
        black_box(locked as extern "C" fn(&mut AtomicU64))(&mut AtomicU64::new(0));
        black_box(&*counter).store(1, SeqCst);
    }
    let executed = instructions_of(fenced, &mut AtomicU64::new(0));
    assert_eq!(executed.iter().filter(|instruction| synchronises(instruction)).count(), 2);
    assert!(executed.iter().any(calls));
}
