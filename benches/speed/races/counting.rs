//! Counting bytes so that another thread can read the sum.

use super::{Call, Contestant, FLOOR, InputSums, OURS, for_inputs};
use crossbeam_utils::CachePadded;
use gc_tracer::{Recorder, Space, Totals, Tracer, local};
use metrics::{Key, Level, Metadata, Recorder as _};
use metrics_exporter_prometheus::PrometheusBuilder;
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

pub const RACE: &[Contestant] = &[
    (OURS, Count::alone),
    (FLOOR, load_add_store),
    ("thread_local", with_thread_local),
    ("padded fetch_add", with_fetch_add),
    ("fast-counter", with_fast_counter),
    ("fast-telemetry", with_fast_telemetry),
    ("metrics", with_metrics),
    ("prometheus-client", with_prometheus_client),
];

pub const LOCAL_RACE: &[Contestant] =
    &[(OURS, from_callback::<true>), (FLOOR, from_callback::<false>)];

/// A callback with no context finds its recorder in the thread, and one with context is handed it.
fn from_callback<const IS_LOCAL: bool>(times: u64) -> Duration {
    let mut tracer = Tracer::new();
    let mut recorder = tracer.recorder();
    local::register(tracer.recorder());
    let callback: fn(&mut Recorder, u64) = black_box(match IS_LOCAL {
        true => |_, bytes| _ = local::with(|recorder| recorder.allocated(Space::Young, bytes)),
        false => |recorder, bytes| recorder.allocated(Space::Young, bytes),
    });
    let time = for_inputs(times, |input| callback(&mut recorder, input.bytes));
    local::unregister();
    tracer.sample();
    Count::check(&tracer.totals(), times, 1);
    time
}

pub struct Count;

impl Call for Count {
    #[inline(never)]
    fn repeat(recorder: &mut Recorder, times: u64) -> Duration {
        for_inputs(times, |input| recorder.allocated(Space::Young, input.bytes))
    }

    fn check(totals: &Totals, times: u64, threads: u64) {
        assert_eq!(totals.allocated_bytes, threads * InputSums::expected(times).bytes);
    }
}

#[inline(never)]
fn race<C>(times: u64, counter: &C, add: impl Fn(&C, u64), sum: impl Fn(&C) -> u64) -> Duration {
    let counter = black_box(counter);
    let time = for_inputs(times, |input| add(counter, input.bytes));
    assert_eq!(sum(counter), InputSums::expected(times).bytes);
    time
}

#[inline(always)]
fn add_unshared(counter: &AtomicU64, bytes: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(bytes), Relaxed);
}

fn load_add_store(times: u64) -> Duration {
    race(times, &AtomicU64::new(0), add_unshared, |counter| counter.load(Relaxed))
}

fn with_thread_local(times: u64) -> Duration {
    race(
        times,
        &thread_local::ThreadLocal::<CachePadded<AtomicU64>>::new(),
        |counters, bytes| add_unshared(counters.get_or_default(), bytes),
        |counters| counters.iter().map(|counter| counter.load(Relaxed)).sum(),
    )
}

fn with_fetch_add(times: u64) -> Duration {
    race(
        times,
        &CachePadded::new(AtomicU64::new(0)),
        |counter, bytes| _ = counter.fetch_add(bytes, Relaxed),
        |counter| counter.load(Relaxed),
    )
}

fn with_fast_counter(times: u64) -> Duration {
    race(
        times,
        &fast_counter::ConcurrentCounter::new(2),
        |counter, bytes| counter.add(bytes as isize),
        |counter| counter.sum() as u64,
    )
}

fn with_fast_telemetry(times: u64) -> Duration {
    race(
        times,
        &fast_telemetry::Counter::new(2),
        |counter, bytes| counter.add(bytes as isize),
        |counter| counter.sum() as u64,
    )
}

fn with_prometheus_client(times: u64) -> Duration {
    race(
        times,
        &prometheus_client::metrics::counter::Counter::<u64>::default(),
        |counter, bytes| _ = counter.inc_by(bytes),
        |counter| counter.get(),
    )
}

pub(super) const METADATA: Metadata<'_> = Metadata::new("bench", Level::INFO, None);

/// One value out of a rendered page of metrics.
pub(super) fn rendered(page: &str, name: &str) -> u64 {
    let value = page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.unwrap().parse().unwrap()
}

fn with_metrics(times: u64) -> Duration {
    let exporter = PrometheusBuilder::new().build_recorder();
    race(
        times,
        &exporter.register_counter(&Key::from_name("bytes"), &METADATA),
        metrics::Counter::increment,
        |_| rendered(&exporter.handle().render(), "bytes"),
    )
}
