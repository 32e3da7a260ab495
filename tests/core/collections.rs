//! Boundaries in and out of order, and the records that they yield.

use crate::common::*;
use gc_tracer::*;
use std::time::{Duration, SystemTime};

#[test]
fn bytes_after_the_world_stopped_belong_to_the_next_interval() {
    let mut rig = Rig::new();
    rig.run(1, 10);
    rig.tracer.begin_pause();
    rig.run(20, 2);
    rig.tracer.world_stopped();
    rig.run(300, 3);
    let first = rig.tracer.end_pause(Outcome::young()).unwrap();
    assert_eq!((first.allocated.total(), first.mutator_time), (21, ms(10)));
    assert_eq!((first.start, first.pause, first.end), (ms(10), ms(5), ms(15)));
    assert_eq!(first.time_to_safepoint, Some(ms(2)));

    rig.run(4000, 7);
    let second = rig.collect(1, Outcome::young());
    assert_eq!((second.sequence, second.allocated.total(), second.mutator_time), (2, 4300, ms(7)));
    assert_eq!(second.time_to_safepoint, None);
    assert_eq!(rig.tracer.totals().allocated_bytes, 4321);
}

#[test]
fn a_concurrent_cycle_is_paused_only_for_its_pauses() {
    let mut rig = Rig::new();
    assert_eq!(rig.pause(1, Outcome::cycle_continues().reason("limit")), None);
    rig.tracer.recorders().worker().marking_step(ms(60), 6000);
    rig.mark(1000, 10);
    rig.wait(40);
    let young = rig.collect(3, Outcome::young());
    rig.wait(55);
    let full = rig.collect(1, Outcome::full().before(HeapSize::new().objects(7200)));

    assert_eq!((young.pause, young.mutator_step_time), (ms(3), ms(10)));
    assert_eq!((full.pauses, full.pause, full.end - full.start), (2, ms(2), ms(100)));
    assert_eq!((full.reason, full.incremental, full.mutator_time), ("limit", true, ms(55)));
    let estimates = rig.tracer.estimates();
    assert_eq!(per_ms(estimates.full_speed()), Some(100.0));
    assert_eq!(per_ms(estimates.final_pause_speed()), Some(7200.0));
    assert_eq!(estimates.mean_pause(Kind::Full), Some(ms(1)));
    assert_eq!(estimates.mutator_utilization(), Some(0.95));
    assert_eq!(rig.tracer.totals().mutator_utilization(), Some(0.95));
}

#[test]
fn marking_inside_its_own_pauses_is_not_incremental_and_can_be_parallel() {
    let mut rig = Rig::new();
    rig.tracer.begin_pause();
    let mut workers = [(); 4].map(|()| rig.tracer.recorders().worker());
    workers.iter_mut().for_each(|worker| worker.marking_step(ms(10), 1000));
    rig.wait(10);
    assert!(!rig.tracer.end_pause(Outcome::full()).unwrap().incremental);
    let estimates = rig.tracer.estimates();
    assert_eq!(per_ms(estimates.marking_speed()), Some(100.0));
    assert_eq!(per_ms(estimates.parallel_marking_speed()), Some(400.0));
    assert_eq!(estimates.final_pause_speed(), None);
}

#[test]
fn sweeping_finishes_after_the_pause() {
    let mut rig = Rig::new();
    let before = HeapSize::new().objects(900);
    assert_eq!(rig.pause(2, Outcome::full().before(before).still_sweeping()), None);
    rig.recorder.step(rig.sweep, ms(5), 500);
    rig.wait(8);
    assert_eq!(rig.collect(1, Outcome::young()).sequence, 2);
    rig.tracer.begin_pause();
    rig.recorder.step(rig.sweep, ms(1), 100);
    let after = HeapSize::new().objects(300).holes(7);
    let full = rig.tracer.finish_sweeping(Outcome::full().after(after)).unwrap();

    assert_eq!((full.sequence, full.before, full.after), (1, before, after));
    assert_eq!((full.pause, full.last_pause_end, full.end), (ms(2), ms(2), ms(11)));
    assert_eq!(figures(full.phases.get(rig.sweep).unwrap()), (2, 600, ms(6), ms(5)));
    assert_eq!(per_ms(rig.tracer.estimates().phase_speed(rig.sweep)), Some(100.0));
    assert_eq!(rig.anomalies(), []);
}

#[test]
fn a_missed_finish_is_made_up_by_the_next_collection() {
    let mut rig = Rig::new();
    rig.pause(2, Outcome::full().still_sweeping());
    rig.recorder.step(rig.sweep, ms(5), 0);
    let overtaken = rig.collect(3, Outcome::full().still_sweeping());
    assert_eq!((overtaken.sequence, overtaken.phases.get(rig.sweep).unwrap().steps), (1, 1));
    assert_eq!(rig.collect(4, Outcome::full()).sequence, 3);
    assert_eq!(rig.tracer.totals().full_collections, 3);
    assert_eq!(rig.anomalies(), [(Anomaly::MissedFinish, 2)]);
}

#[test]
fn only_the_outermost_pause_of_a_reentrant_host_counts() {
    let mut rig = Rig::with(|builder| builder.reentrant(true));
    rig.tracer.begin_pause();
    rig.wait(1);
    assert_eq!(rig.pause(2, Outcome::young()), None);
    rig.wait(4);
    let record = rig.tracer.end_pause(Outcome::full()).unwrap();
    assert_eq!((record.kind, record.pause), (Kind::Full, ms(7)));
    assert_eq!((rig.tracer.totals().pauses, rig.anomalies()), (1, vec![]));
}

#[test]
fn a_missed_end_carries_its_counts_forward() {
    let mut rig = Rig::new();
    rig.run(100, 5);
    rig.tracer.begin_pause();
    rig.recorder.step(rig.roots, ms(1), 0);
    rig.run(50, 20);
    let record = rig.collect(2, Outcome::young());
    assert_eq!((record.pause, record.mutator_time, record.allocated.total()), (ms(2), ms(25), 150));
    assert_eq!(record.phases.get(rig.roots).unwrap().steps, 1);
    assert_eq!(rig.anomalies(), [(Anomaly::MissedEnd, 1)]);
}

#[test]
fn abandoned_pauses_and_cycles_carry_their_counts_forward() {
    let mut rig = Rig::new();
    rig.run(100, 5);
    rig.pause(1, Outcome::cycle_continues().reason("given up"));
    rig.mark(10, 3);
    rig.tracer.abandon_cycle();
    rig.tracer.begin_pause();
    rig.wait(2);
    rig.tracer.abandon_pause();
    let record = rig.collect(4, Outcome::full());
    assert_eq!((record.pauses, record.pause, record.reason), (1, ms(4), "unknown"));
    assert_eq!((record.allocated.total(), record.marking.bytes), (100, 10));
    assert_eq!((rig.tracer.totals().paused, rig.anomalies()), (ms(7), vec![]));
}

#[test]
fn calls_with_nothing_open_change_nothing() {
    let mut rig = Rig::new();
    rig.run(100, 5);
    assert_eq!(rig.tracer.end_pause(Outcome::full()), None);
    assert_eq!(rig.tracer.finish_sweeping(Outcome::full()), None);
    rig.tracer.world_stopped();
    rig.tracer.abandon_pause();
    assert_eq!(rig.anomalies(), [(Anomaly::UnmatchedCall, 4)]);
    let record = rig.collect(1, Outcome::young());
    assert_eq!((record.sequence, record.allocated.total(), record.mutator_time), (1, 100, ms(5)));
}

#[test]
fn a_clock_that_steps_back_gives_a_pause_of_zero_and_moves_on() {
    let mut rig = Rig::new();
    rig.wait(5);
    rig.tracer.begin_pause();
    rig.clock.set(ms(4.99));
    assert_eq!(rig.tracer.end_pause(Outcome::young()).unwrap().pause, Duration::ZERO);
    assert_eq!(rig.collect(0.001, Outcome::young()).pause, ms(0.001));
    assert_eq!(rig.anomalies(), [(Anomaly::ClockReversal, 1)]);
}

#[test]
fn the_wall_clock_label_is_the_systems_however_the_monotonic_clock_runs() {
    let mut rig = Rig::new();
    rig.clock.advance(Duration::from_secs(30 * 24 * 3600));
    let before = SystemTime::now();
    let label = rig.collect(1, Outcome::young()).wall_clock;
    assert!((before..=SystemTime::now()).contains(&label));
}

#[test]
fn phase_names_are_checked_when_declared() {
    let mut builder = Tracer::builder();
    let mut declare = |name| builder.phase(name, PhaseClass::Pause).map(drop);
    for name in ["", "two words", "a=b", "line\nbreak", "é", "x".repeat(65).leak()] {
        assert_eq!(declare(name), Err(PhaseError::InvalidName(name)));
    }
    for name in ["pause", "marking", "gc.later", "roots.steps"] {
        assert_eq!(declare(name), Err(PhaseError::ReservedName(name)));
    }
    for index in 0..Phase::LIMIT {
        assert_eq!(declare(format!("phase.{index}").leak()), Ok(()));
    }
    assert_eq!(declare("phase.0"), Err(PhaseError::DuplicateName("phase.0")));
    assert_eq!(declare("more"), Err(PhaseError::TooMany("more")));
}

#[test]
fn pauses_are_still_measured_after_the_clock_jumps_to_its_end_and_back() {
    let mut rig = Rig::new();
    for now in [std::time::Duration::MAX, ms(0)] {
        rig.clock.set(now);
        rig.tracer.sample();
    }
    assert_eq!(rig.collect(10, Outcome::young()).pause, ms(10));
}
