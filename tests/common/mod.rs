//! A tracer on a manual clock, driven in milliseconds.
#![allow(dead_code, reason = "each test program uses its own part")]

pub mod counting;
#[cfg(target_os = "linux")]
pub mod fork;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod single_step;

use gc_tracer::*;
use std::time::Duration;

pub fn ms(millis: impl Into<f64>) -> Duration {
    Duration::from_nanos((millis.into() * 1e6).round() as u64)
}

pub fn per_ms(rate: Option<Rate>) -> Option<f64> {
    rate.map(Rate::bytes_per_ms)
}

pub fn figures(steps: Steps) -> (u64, u64, Duration, Duration) {
    (steps.steps, steps.bytes, steps.duration, steps.longest)
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, relative_error: f64) {
    let error = (actual - expected).abs();
    assert!(error <= relative_error * expected.abs(), "{actual} is not near {expected}");
}

pub struct Rig {
    pub clock: ManualClock,
    pub tracer: Tracer,
    pub recorder: Recorder,
    /// A pause phase.
    pub roots: Phase,
    /// A cycle phase.
    pub sweep: Phase,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|builder| builder)
    }

    pub fn with(configure: impl FnOnce(&mut TracerBuilder) -> &mut TracerBuilder) -> Self {
        let (clock, mut builder) = (ManualClock::new(), Tracer::builder());
        let roots = builder.phase("roots", PhaseClass::Pause).unwrap();
        let sweep = builder.phase("sweep", PhaseClass::Cycle).unwrap();
        let tracer = configure(builder.clock(clock.clone())).build();
        Self { clock, recorder: tracer.recorder(), tracer, roots, sweep }
    }

    pub fn wait(&self, millis: impl Into<f64>) {
        self.clock.advance(ms(millis));
    }

    /// Allocates young bytes over some time.
    pub fn run(&mut self, bytes: u64, millis: impl Into<f64>) {
        self.recorder.allocated(Space::Young, bytes);
        self.wait(millis);
    }

    pub fn mark(&mut self, bytes: u64, millis: impl Into<f64>) {
        self.recorder.marking_step(ms(millis), bytes);
    }

    pub fn pause(&mut self, millis: impl Into<f64>, outcome: Outcome) -> Option<Collection> {
        self.tracer.begin_pause();
        self.wait(millis);
        self.tracer.end_pause(outcome)
    }

    pub fn collect(&mut self, millis: impl Into<f64>, outcome: Outcome) -> Collection {
        self.pause(millis, outcome).unwrap()
    }

    pub fn sampled(&mut self) -> &Estimates {
        self.tracer.sample();
        self.tracer.estimates()
    }

    pub fn anomalies(&self) -> Vec<(Anomaly, u64)> {
        self.tracer.totals().anomalies.iter().filter(|&(_, count)| count > 0).collect()
    }
}
