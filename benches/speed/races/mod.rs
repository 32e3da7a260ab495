//! Each piece of work, done by gc-tracer, by its floor and by its peers.
//!
//! Every contestant checks its own totals after the clock has stopped, so none was optimised away.
#![allow(dead_code, reason = "each benchmark program uses its own part")]

pub mod collecting;
pub mod counting;
pub mod stepping;
pub mod timing;

use gc_tracer::monitor::Monitor;
use gc_tracer::{Recorder, Totals, Tracer};
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Barrier, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

pub const OURS: &str = "gc-tracer";
pub const FLOOR: &str = "floor";

/// A name, and a function that does the work so many times and returns how long that took.
pub type Contestant = (&'static str, fn(u64) -> Duration);

#[derive(Clone, Copy)]
pub struct Input {
    pub duration: Duration,
    pub bytes: u64,
}

/// Seeded, irregular, and small enough for the first-level cache.
static INPUTS: LazyLock<Vec<Input>> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(1);
    let mut spread = || {
        let bits = random.u32(4..22);
        random.u64(8..1 << bits)
    };
    (0..512).map(|_| Input { duration: Duration::from_nanos(spread()), bytes: spread() }).collect()
});

/// Hands out `times` inputs, in batches that the compiler cannot see into.
#[inline(always)]
fn in_batches(times: u64, mut work: impl FnMut(&[Input])) -> Duration {
    let (inputs, start) = (&INPUTS[..], Instant::now());
    for done in (0..times).step_by(inputs.len()) {
        work(black_box(&inputs[..inputs.len().min((times - done) as usize)]));
    }
    start.elapsed()
}

#[inline(always)]
fn for_inputs(times: u64, mut work: impl FnMut(Input)) -> Duration {
    in_batches(times, |batch| batch.iter().for_each(|&input| work(input)))
}

/// What steps add up to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct InputSums {
    pub steps: u64,
    pub bytes: u64,
    pub nanos: u64,
    pub longest: u64,
}

impl InputSums {
    fn expected(times: u64) -> Self {
        let mut sums = Self::default();
        for_inputs(times, |input| sums.add(nanos(input.duration), input.bytes));
        sums
    }

    #[inline(always)]
    fn add(&mut self, nanos: u64, bytes: u64) {
        self.steps += 1;
        self.bytes += bytes;
        self.nanos += nanos;
        self.longest = self.longest.max(nanos);
    }
}

#[inline(always)]
fn nanos(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}

/// What else goes on while a thread records.
#[derive(Clone, Copy, PartialEq)]
pub enum Company {
    Alone,
    SecondThread,
    DrainEvery100Micros,
}

/// One of gc-tracer's recording calls.
pub trait Call {
    fn repeat(recorder: &mut Recorder, times: u64) -> Duration;
    fn check(totals: &Totals, times: u64, threads: u64);

    fn alone(times: u64) -> Duration {
        Self::with(Company::Alone, times)
    }

    /// In the set-up that the manual recommends: the flight recorder is on, and a monitor watches it.
    fn in_production(times: u64) -> Duration {
        let (folder, threshold) = (env!("CARGO_TARGET_TMPDIR"), Duration::from_millis(50));
        let monitor =
            Monitor::builder().save_slow_pauses(folder, threshold, Duration::from_mins(10));
        let (monitor, mut tracer) =
            (monitor.start().unwrap(), Tracer::builder().timeline(4096).build());
        monitor.watch(&mut tracer);
        let time = Self::repeat(&mut tracer.recorder(), times);
        tracer.sample();
        Self::check(&tracer.totals(), times, 1);
        time
    }

    /// The mean time of the recording threads.
    fn with(company: Company, times: u64) -> Duration {
        let mut tracer = Tracer::new();
        let threads = if company == Company::SecondThread { 2 } else { 1 };
        let (recorders, done) = (tracer.recorders(), AtomicBool::new(false));
        let ready = Barrier::new(if company == Company::Alone { 1 } else { 2 });
        let record = || {
            let mut recorder = recorders.mutator();
            ready.wait();
            let time = Self::repeat(&mut recorder, times);
            done.store(true, Relaxed);
            time
        };
        let time = thread::scope(|scope| match company {
            Company::Alone => record(),
            Company::SecondThread => {
                let other = scope.spawn(record);
                (record() + other.join().unwrap()) / 2
            }
            Company::DrainEvery100Micros => {
                scope.spawn(|| {
                    ready.wait();
                    while !done.load(Relaxed) {
                        let next = Instant::now() + Duration::from_micros(100);
                        tracer.sample();
                        while Instant::now() < next {
                            std::hint::spin_loop();
                        }
                    }
                });
                record()
            }
        });
        tracer.sample();
        Self::check(&tracer.totals(), times, threads);
        time
    }
}
