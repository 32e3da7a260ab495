//! Steps that the recorder times itself.

use super::{Call, Contestant, FLOOR, InputSums, OURS, for_inputs, in_batches};
use fastrace::local::{LocalCollector, LocalSpan};
use gc_tracer::{Phase, Recorder, Totals, Tracer, local};
use std::hint::black_box;
use std::time::{Duration, Instant};

pub const SCOPE_RACE: &[Contestant] = &[
    (OURS, Scope::alone),
    (FLOOR, read_clock::<2>),
    ("fastrace", with_fastrace),
    ("Instant::now", with_instant),
    ("tracing", with_tracing),
];

pub const LAP_RACE: &[Contestant] = &[(OURS, Lap::alone), (FLOOR, read_clock::<1>)];

pub const SAFEPOINT_RACE: &[Contestant] =
    &[(OURS, at_safepoint::<false>), (FLOOR, read_clock::<1>)];
pub const LOCAL_SAFEPOINT_RACE: &[Contestant] =
    &[(OURS, at_safepoint::<true>), (FLOOR, read_clock::<1>)];

#[inline(never)]
fn at_safepoint<const IS_LOCAL: bool>(times: u64) -> Duration {
    let mut tracer = Tracer::new();
    let mut recorder = tracer.recorder();
    local::register(tracer.recorder());
    tracer.begin_pause();
    let time =
        for_inputs(
            times,
            |_| if IS_LOCAL { local::at_safepoint() } else { recorder.at_safepoint() },
        );
    assert_eq!(tracer.recorders().open_pause().unwrap().not_stopped.len(), 1);
    local::unregister();
    time
}

pub struct Scope;

impl Call for Scope {
    #[inline(never)]
    fn repeat(recorder: &mut Recorder, times: u64) -> Duration {
        for_inputs(times, |input| recorder.time(Phase::MARKING).add_bytes(input.bytes))
    }

    fn check(totals: &Totals, times: u64, threads: u64) {
        let expected = (threads * times, threads * InputSums::expected(times).bytes);
        assert_eq!((totals.marking.steps, totals.marking.bytes), expected);
    }
}

pub struct Lap;

impl Call for Lap {
    #[inline(never)]
    fn repeat(recorder: &mut Recorder, times: u64) -> Duration {
        recorder.start_lap();
        for_inputs(times, |input| recorder.lap(Phase::MARKING, input.bytes))
    }

    fn check(totals: &Totals, times: u64, threads: u64) {
        Scope::check(totals, times, threads);
    }
}

#[inline(never)]
fn read_clock<const READS: usize>(times: u64) -> Duration {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    let read = || unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    let read = {
        let clock = quanta::Clock::new();
        move || clock.raw()
    };
    let mut sum = 0_u64;
    let time = for_inputs(times, |_| (0..READS).for_each(|_| sum = sum.wrapping_add(read())));
    assert_ne!(sum, 0);
    time
}

#[inline(never)]
fn with_fastrace(times: u64) -> Duration {
    let mut last_batch = None;
    let time = in_batches(times, |batch| {
        let collector = LocalCollector::start();
        batch.iter().for_each(|_| drop(LocalSpan::enter_with_local_parent("mark")));
        last_batch = Some((collector.collect(), batch.len()));
    });
    let (spans, expected) = last_batch.unwrap();
    assert_eq!(spans.to_span_records(fastrace::collector::SpanContext::random()).len(), expected);
    time
}

#[inline(never)]
fn with_instant(times: u64) -> Duration {
    let mut sum = Duration::ZERO;
    let time = for_inputs(times, |_| sum += Instant::now().elapsed());
    assert!(black_box(sum) <= time);
    time
}

/// On a bare registry, which does not even read the clock.
#[inline(never)]
fn with_tracing(times: u64) -> Duration {
    let _default = tracing::subscriber::set_default(tracing_subscriber::registry());
    let mut spans = 0;
    let time = for_inputs(times, |_| {
        spans += u64::from(!tracing::info_span!("mark").entered().is_disabled());
    });
    assert_eq!(spans, times);
    time
}
