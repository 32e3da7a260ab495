//! A step with a given duration: a count, two sums and a maximum that another thread can read.

use super::counting::{METADATA, rendered};
use super::{Call, Contestant, FLOOR, Input, InputSums, OURS, for_inputs, in_batches, nanos};
use gc_tracer::{Phase, PhaseClass, Recorder, Totals, Tracer};
use hdrhistogram::Histogram;
use metrics::{Key, Recorder as _};
use metrics_exporter_prometheus::PrometheusBuilder;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::*, fence};
use std::time::Duration;

pub const RACE: &[Contestant] = &[
    (OURS, Step::alone),
    (FLOOR, seqlock::<INLINED>),
    ("rtrb", with_rtrb::<INLINED>),
    ("hdrhistogram", with_hdrhistogram),
    ("parking_lot", with_mutex),
    ("metrics", with_metrics),
];

pub const AFTER_LAP_RACE: &[Contestant] =
    &[(OURS, in_host_phase::<INLINED, true>), (FLOOR, seqlock::<INLINED>)];

pub const INLINED: bool = false;
pub const IN_CALLBACK: bool = true;

pub fn host_phase_race<const IS_CALLBACK: bool>() -> [Contestant; 3] {
    [
        (OURS, in_host_phase::<IS_CALLBACK, false>),
        (FLOOR, seqlock::<IS_CALLBACK>),
        ("rtrb", with_rtrb::<IS_CALLBACK>),
    ]
}

/// In a callback, a contestant can keep nothing in registers from one step to the next.
#[inline(always)]
fn each<const IS_CALLBACK: bool>(batch: &[Input], mut step: impl FnMut(Duration, u64)) {
    if IS_CALLBACK {
        let step: &mut dyn FnMut(Duration, u64) = black_box(&mut step);
        batch.iter().for_each(|input| step(input.duration, input.bytes));
    } else {
        batch.iter().for_each(|input| step(input.duration, input.bytes));
    }
}

pub struct Step;

impl Call for Step {
    #[inline(never)]
    fn repeat(recorder: &mut Recorder, times: u64) -> Duration {
        for_inputs(times, |input| recorder.marking_step(input.duration, input.bytes))
    }

    fn check(totals: &Totals, times: u64, threads: u64) {
        let (marking, one) = (totals.marking, InputSums::expected(times));
        assert_eq!((marking.steps, marking.bytes), (threads * one.steps, threads * one.bytes));
        assert_eq!(nanos(marking.duration), threads * one.nanos);
        assert_eq!(nanos(marking.longest), one.longest);
    }
}

/// The least that publishes a whole step. Its reader must wait for a writer that is frozen.
#[inline(never)]
fn seqlock<const IS_CALLBACK: bool>(times: u64) -> Duration {
    let words: [AtomicU64; 4] = Default::default();
    let shared = black_box(&words);
    let mut sums = InputSums::default();
    let time = in_batches(times, |batch| {
        each::<IS_CALLBACK>(batch, |duration, step_bytes| {
            let [version, bytes, total, longest] = shared;
            sums.add(nanos(duration), step_bytes);
            version.store(2 * sums.steps - 1, Relaxed);
            fence(Release);
            bytes.store(sums.bytes, Relaxed);
            total.store(sums.nanos, Relaxed);
            longest.store(sums.longest, Relaxed);
            version.store(2 * sums.steps, Release);
        })
    });
    let [version, bytes, nanos, longest] = words.map(AtomicU64::into_inner);
    assert_eq!(InputSums { steps: version / 2, bytes, nanos, longest }, InputSums::expected(times));
    time
}

/// A push for each step, and the fold in its fastest form: whole chunks, from a warm cache.
#[inline(never)]
fn with_rtrb<const IS_CALLBACK: bool>(times: u64) -> Duration {
    let (mut producer, mut consumer) = rtrb::RingBuffer::new(1024);
    let mut sums = InputSums::default();
    let time = in_batches(times, |batch| {
        each::<IS_CALLBACK>(batch, |duration, bytes| {
            producer.push((nanos(duration), bytes)).unwrap()
        });
        let chunk = consumer.read_chunk(consumer.slots()).unwrap();
        let (first, second) = chunk.as_slices();
        for part in [first, second] {
            part.iter().for_each(|&(nanos, bytes)| sums.add(nanos, bytes));
        }
        chunk.commit_all();
    });
    assert_eq!(sums, InputSums::expected(times));
    time
}

/// Its sums are only as exact as its buckets.
#[inline(never)]
fn with_hdrhistogram(times: u64) -> Duration {
    let mut histograms =
        [(); 2].map(|()| Histogram::<u64>::new_with_max(1 << 22, 2).unwrap().into_sync());
    let [mut durations, mut sizes] = histograms.each_ref().map(|histogram| histogram.recorder());
    let time = for_inputs(times, |input| {
        durations.saturating_record(nanos(input.duration));
        sizes.saturating_record(input.bytes);
    });
    drop((durations, sizes));
    let expected = InputSums::expected(times);
    for (histogram, sum) in histograms.iter_mut().zip([expected.nanos, expected.bytes]) {
        histogram.refresh();
        assert_eq!(histogram.len(), times);
        assert!((histogram.mean() * times as f64 / sum as f64 - 1.0).abs() < 0.01);
    }
    time
}

#[inline(never)]
fn with_mutex(times: u64) -> Duration {
    let sums = parking_lot::Mutex::new(InputSums::default());
    let shared = black_box(&sums);
    let time = for_inputs(times, |input| shared.lock().add(nanos(input.duration), input.bytes));
    assert_eq!(sums.into_inner(), InputSums::expected(times));
    time
}

/// Without the exporter's upkeep, which a real program pays for too.
#[inline(never)]
fn with_metrics(times: u64) -> Duration {
    let exporter = PrometheusBuilder::new().set_buckets(&[1.0]).unwrap().build_recorder();
    let [durations, sizes] = ["nanos", "bytes"]
        .map(|name| exporter.register_histogram(&Key::from_name(name), &METADATA));
    let time = for_inputs(times, |input| {
        durations.record(nanos(input.duration) as f64);
        sizes.record(input.bytes as f64);
    });
    let (page, expected) = (exporter.handle().render(), InputSums::expected(times));
    let sums = ["nanos_count", "nanos_sum", "bytes_sum"].map(|name| rendered(&page, name));
    assert_eq!(sums, [times, expected.nanos, expected.bytes]);
    time
}

/// A step of a host's own phase. While a lap runs, each step is also counted as part of that.
fn in_host_phase<const IS_CALLBACK: bool, const IN_LAP: bool>(times: u64) -> Duration {
    #[inline(never)]
    fn repeat<const IS_CALLBACK: bool>(
        recorder: &mut Recorder,
        phase: Phase,
        times: u64,
    ) -> Duration {
        in_batches(times, |batch| {
            each::<IS_CALLBACK>(batch, |duration, bytes| recorder.step(phase, duration, bytes))
        })
    }
    let mut builder = Tracer::builder();
    let phase = black_box(builder.phase("sweep", PhaseClass::Cycle).unwrap());
    let mut tracer = builder.build();
    let mut recorder = tracer.recorder();
    if IN_LAP {
        recorder.start_lap();
    }
    let time = repeat::<IS_CALLBACK>(&mut recorder, phase, times);
    tracer.sample();
    assert_eq!(tracer.totals().phases.get(phase).unwrap().bytes, InputSums::expected(times).bytes);
    time
}
