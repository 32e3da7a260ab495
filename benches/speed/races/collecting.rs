//! The collector's side: drains, pauses, handles and queries.

use crossbeam_utils::CachePadded;
use gc_tracer::{HeapSize, Outcome, Phase, PhaseClass, Recorder, Space, Tracer};
use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

fn repeat<R>(times: u64, mut work: impl FnMut() -> R) -> Duration {
    let start = Instant::now();
    (0..times).for_each(|_| _ = black_box(&work()));
    start.elapsed()
}

/// Times `work` alone, each time after `prepare`, less the reading of the clock.
fn repeat_after<S>(times: u64, state: &mut S, prepare: fn(&mut S), work: fn(&mut S)) -> Duration {
    let (mut gross, mut clock) = (Duration::ZERO, Duration::ZERO);
    for _ in 0..times {
        prepare(state);
        // A wait for the core in here must not be subtracted, or the work would seem to be free.
        clock += repeat(1, || ()).min(Duration::from_micros(1));
        gross += repeat(1, || work(state));
    }
    gross.saturating_sub(clock)
}

pub struct TimedHeap {
    pub tracer: Tracer,
    pub recorders: Vec<Recorder>,
    phases: Vec<Phase>,
    allocated: u64,
}

impl TimedHeap {
    pub fn new(recorders: usize, phases: usize) -> Self {
        let mut builder = Tracer::builder();
        let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
        let declare = |&name| builder.phase(name, PhaseClass::Pause).unwrap();
        let phases = names[..phases].iter().map(declare).collect();
        let tracer = builder.build();
        let recorders = (0..recorders).map(|_| tracer.recorder()).collect();
        Self { tracer, recorders, phases, allocated: 0 }
    }

    pub fn allocate(&mut self) {
        self.recorders.iter_mut().for_each(|recorder| recorder.allocated(Space::Young, 4096));
        self.allocated += 4096 * self.recorders.len() as u64;
    }

    pub fn step_in_every_phase(&mut self) {
        self.allocate();
        for recorder in &mut self.recorders {
            for &phase in self.phases.iter().chain([&Phase::MARKING]) {
                recorder.step(phase, Duration::from_micros(3), 512);
            }
        }
    }

    pub fn pause(&mut self) {
        self.tracer.begin_pause();
        self.tracer.world_stopped();
        let size = HeapSize::new().objects(black_box(8 << 20));
        let outcome = Outcome::young().before(size).after(size).young_bytes_before(1 << 20);
        assert!(black_box(&self.tracer.end_pause(outcome.promoted_bytes(4096))).is_some());
    }

    fn time(mut self, times: u64, prepare: fn(&mut Self), work: fn(&mut Self)) -> Duration {
        let time = repeat_after(times, &mut self, prepare, work);
        assert_eq!(self.tracer.totals().allocated_bytes, self.allocated);
        time
    }

    fn with_history(recorders: usize) -> Self {
        let mut heap = Self::new(recorders, 8);
        for _ in 0..20 {
            heap.step_in_every_phase();
            heap.pause();
        }
        heap
    }
}

pub fn drain(recorders: usize, times: u64) -> Duration {
    TimedHeap::new(recorders, 0).time(times, TimedHeap::allocate, |heap| heap.tracer.sample())
}

/// One load for each thread.
pub fn drain_floor(threads: usize, times: u64) -> Duration {
    let counters: Vec<_> = (0..threads).map(|_| CachePadded::new(AtomicU64::new(1))).collect();
    repeat(times, || {
        let sum: u64 = black_box(&counters).iter().map(|counter| counter.load(Relaxed)).sum();
        assert_eq!(sum, threads as u64);
    })
}

/// The 8 that are left are spread over the buffers of the 10,000.
pub fn drain_after_peak(times: u64) -> Duration {
    let mut heap = TimedHeap::new(10_000, 0);
    heap.allocate();
    heap.recorders = heap.recorders.into_iter().step_by(1250).collect();
    heap.tracer.sample();
    heap.time(times, TimedHeap::allocate, |heap| heap.tracer.sample())
}

/// Every phase has been used, but none has a new step.
pub fn pause(times: u64) -> Duration {
    TimedHeap::with_history(64).time(times, TimedHeap::allocate, TimedHeap::pause)
}

pub fn pause_with_unused_phases(times: u64) -> Duration {
    TimedHeap::new(64, 8).time(times, TimedHeap::allocate, TimedHeap::pause)
}

/// Every mutator says that it has stopped, so that the pause has to find the last.
pub fn pause_with_safepoints(times: u64) -> Duration {
    let arrive = |heap: &mut TimedHeap| {
        heap.allocate();
        heap.recorders.iter_mut().for_each(Recorder::at_safepoint);
    };
    TimedHeap::with_history(64).time(times, arrive, TimedHeap::pause)
}

pub fn pause_with_reader(times: u64) -> Duration {
    let mut heap = TimedHeap::with_history(64);
    let _reader = heap.tracer.reader();
    heap.time(times, TimedHeap::allocate, TimedHeap::pause)
}

/// All 576 rings have a new step.
pub fn pause_with_steps(times: u64) -> Duration {
    TimedHeap::new(64, 8).time(times, TimedHeap::step_in_every_phase, TimedHeap::pause)
}

pub fn get_and_drop(alive: usize, times: u64) -> Duration {
    let mut heap = TimedHeap::new(alive + 1, 0);
    heap.recorders.pop();
    let recorders = heap.tracer.recorders();
    let time = repeat(times, || recorders.mutator().allocated(Space::Old, 1));
    heap.tracer.sample();
    assert_eq!(heap.tracer.totals().allocated_bytes, times);
    time
}

pub fn estimate(times: u64) -> Duration {
    let heap = TimedHeap::with_history(4);
    repeat(times, || black_box(&heap.tracer).estimates().allocation_rate().unwrap())
}

/// A new snapshot each time, with its totals, estimates and percentiles taken out.
pub fn snapshot(times: u64) -> Duration {
    let mut heap = TimedHeap::with_history(4);
    let reader = heap.tracer.reader();
    let publish = |(heap, _): &mut (TimedHeap, _)| {
        heap.allocate();
        heap.tracer.sample();
    };
    repeat_after(times, &mut (heap, reader), publish, |(heap, reader)| {
        let snapshot = reader.read();
        assert_eq!(black_box(&snapshot.totals()).allocated_bytes, heap.allocated);
        black_box(&(snapshot.estimates(), snapshot.pause_percentiles()));
    })
}
