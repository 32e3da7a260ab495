//! The ways to record, on one thread.

use crate::common::*;
use gc_tracer::*;
use std::time::{Duration, Instant};

#[test]
fn guards_nest_and_laps_follow_each_other() {
    let mut rig = Rig::new();
    {
        let mut outer = rig.recorder.time(rig.sweep);
        outer.add_bytes(7);
        rig.clock.advance(ms(1));
        let _inner = outer.time(rig.roots);
        rig.clock.advance(ms(2));
    }
    rig.recorder.start_lap();
    rig.wait(10);
    rig.recorder.lap(Phase::MARKING, 100);
    rig.wait(20);
    rig.recorder.lap(rig.roots, 5);
    rig.tracer.sample();
    let phases: Vec<_> =
        rig.tracer.totals().phases.iter().map(|(name, steps)| (name, figures(steps))).collect();
    let marking = ("marking", (1, 100, ms(10), ms(10)));
    assert_eq!(
        phases,
        [marking, ("roots", (2, 5, ms(22), ms(20))), ("sweep", (1, 7, ms(3), ms(3)))]
    );
}

#[test]
fn a_lap_without_a_start_or_across_a_step_back_takes_no_time() {
    let mut rig = Rig::new();
    rig.wait(5);
    rig.recorder.lap(Phase::MARKING, 1);
    rig.clock.set(ms(4));
    rig.recorder.lap(Phase::MARKING, 2);
    rig.tracer.sample();
    assert_eq!(figures(rig.tracer.totals().marking), (2, 3, ms(0), ms(0)));
    assert_eq!(rig.anomalies(), [(Anomaly::ClockReversal, 2)]);
}

#[test]
fn the_default_clock_is_in_nanoseconds() {
    let mut tracer = Tracer::new();
    let (mut recorder, outside) = (tracer.recorder(), Instant::now());
    let timer = recorder.time(Phase::MARKING);
    std::thread::sleep(ms(20));
    drop(timer);
    let bracket = ms(19)..outside.elapsed().mul_f64(1.05);
    tracer.sample();
    assert!(bracket.contains(&tracer.totals().marking.duration));
}

#[test]
fn another_tracers_phase_is_counted_apart() {
    let (mut rig, other) = (Rig::new(), Rig::new());
    rig.recorder.step(other.roots, ms(3), 30);
    rig.tracer.sample();
    let totals = rig.tracer.totals();
    assert_eq!(figures(totals.foreign_steps), (1, 30, ms(3), ms(0)));
    assert!(totals.phases.iter().all(|(_, steps)| steps.steps == 0));
    assert_eq!(totals.phases.get(other.roots), None);
    assert_eq!(rig.anomalies(), [(Anomaly::ForeignPhase, 1)]);
}

#[test]
fn one_builders_phases_work_in_all_its_tracers_up_to_the_limit() {
    let mut builder = Tracer::builder();
    let declare = |index| builder.phase(format!("p{index}").leak(), PhaseClass::Cycle).unwrap();
    let phases: Vec<_> = (0..Phase::LIMIT).map(declare).collect();
    let mut tracers = [builder.build(), builder.build()];
    assert_ne!(tracers[0].id(), tracers[1].id());
    for tracer in &mut tracers {
        let mut recorder = tracer.recorder();
        phases.iter().zip(1..).for_each(|(&phase, bytes)| recorder.step(phase, ms(1), bytes));
        tracer.sample();
        assert!(tracer.totals().phases.iter().map(|(_, steps)| steps.bytes).eq(0..=32));
    }
}

#[test]
fn any_amount_between_two_drains_is_exact() {
    let mut rig = Rig::new();
    rig.mark(0, 9);
    rig.collect(1, Outcome::full());
    for step in 0..100_000 {
        rig.recorder.allocated(Space::External, 1 << 20);
        rig.recorder.marking_step(Duration::from_nanos(if step == 7 { 1001 } else { 1 }), 1 << 20);
    }
    let record = rig.collect(1, Outcome::full());
    assert_eq!(record.allocated.get(Space::External), 100_000 << 20);
    assert_eq!(figures(record.marking), (100_000, 100_000 << 20, ms(0.101), ms(0.001001)));
    assert_eq!(rig.anomalies(), []);
}

#[test]
fn three_owners_of_one_buffer_each_count_once() {
    let mut rig = Rig::new();
    for owner in [1, 10, 100] {
        let mut recorder = rig.tracer.recorder();
        recorder.allocated(Space::Old, owner);
        recorder.marking_step(ms(owner as u32), owner);
    }
    rig.tracer.sample();
    rig.tracer.sample();
    assert_eq!(rig.tracer.totals().allocated_bytes, 111);
    assert_eq!(figures(rig.tracer.totals().marking), (3, 111, ms(111), ms(100)));
}

#[test]
fn the_thread_local_recorder_is_explicit_and_not_reentrant() {
    let mut tracer = Tracer::new();
    assert_eq!(local::with(|_| ()), None);
    assert!(local::register(tracer.recorder()).is_none());
    local::with(|recorder| {
        recorder.allocated(Space::Young, 5);
        assert_eq!(local::with(|_| ()), None);
        assert!(local::register(tracer.recorder()).is_some() && local::unregister().is_none());
    });
    assert_eq!(local::unregister().unwrap().tracer_id(), tracer.id());
    assert_eq!(local::with(|_| ()), None);
    tracer.sample();
    assert_eq!(tracer.totals().allocated_bytes, 5);
}
