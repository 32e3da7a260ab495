//! A host's own phases, nested steps, and rings that change owner, against a drain.

use crate::steps::{record, sum};
use crate::{model, spawn};
use gc_tracer::{Anomaly, Phase, PhaseClass, Steps, Tracer};
use std::time::Duration;

fn tracer_with_phase() -> (Tracer, Phase) {
    let mut builder = Tracer::builder();
    let phase = builder.phase("sweep", PhaseClass::Cycle).unwrap();
    (builder.build(), phase)
}

fn drained(tracer: &mut Tracer, phase: Phase) -> [Steps; 2] {
    tracer.sample();
    [Phase::MARKING, phase].map(|phase| tracer.totals().phases.get(phase).unwrap())
}

#[test]
fn a_step_of_a_hosts_phase_is_whole_beside_one_of_marking() {
    let seen = model(|| {
        let (mut tracer, phase) = tracer_with_phase();
        let mut recorder = tracer.recorder();
        let writer = spawn(move || {
            recorder.step(phase, Duration::from_nanos(7), 7000);
            record(&mut recorder, &[3]);
            recorder
        });
        let [marking, own] = drained(&mut tracer, phase);
        assert!([sum(&[]), sum(&[3])].contains(&marking) && [sum(&[]), sum(&[7])].contains(&own));
        let _recorder = writer.join().unwrap();
        assert_eq!(drained(&mut tracer, phase), [sum(&[3]), sum(&[7])]);
        (marking.steps, own.steps)
    });
    assert_eq!(seen, [(0, 0), (0, 1), (1, 1)]);
}

/// Under loom each read of the clock takes 1 ms, so the outer step's length varies with the drain.
#[test]
fn nested_time_counts_once_however_a_drain_splits_it() {
    let seen = model(|| {
        let (mut tracer, phase) = tracer_with_phase();
        let mut recorder = tracer.recorder();
        let writer = spawn(move || {
            recorder.time(phase).marking_step(Duration::from_micros(400), 0);
            recorder
        });
        let counts = drained(&mut tracer, phase).map(|steps| steps.steps);
        let _recorder = writer.join().unwrap();
        let [_, outer] = drained(&mut tracer, phase);
        assert_eq!(tracer.totals().mutator_step_time, outer.duration);
        counts
    });
    assert!([[0, 0], [1, 0], [1, 1]].iter().all(|counts| seen.contains(counts)));
}

#[test]
fn a_next_owner_that_laps_the_drain_is_deferred_and_never_torn() {
    const NANOS: [u64; 6] = [1, 2, 4, 8, 16, 32];
    let taken = model(|| {
        let mut tracer = Tracer::new();
        let (recorders, mut first) = (tracer.recorders(), tracer.recorder());
        record(&mut first, &NANOS[..3]);
        let owners = spawn(move || {
            drop(first);
            let mut next = recorders.mutator();
            record(&mut next, &NANOS[3..]);
            next
        });
        tracer.sample();
        let totals = tracer.totals();
        assert_eq!(totals.marking, sum(&NANOS[..totals.marking.steps as usize]));
        assert_eq!(totals.marking.steps == 0, totals.anomalies.get(Anomaly::DeferredSteps) == 1);
        assert_eq!(totals.anomalies.total(), 0);
        let _recorder = owners.join().unwrap();
        tracer.sample();
        assert_eq!(tracer.totals().marking, sum(&NANOS));
        totals.marking.steps
    });
    assert_eq!(taken, [0, 3, 4, 5, 6]);
}

/// The first owner's exit is all that makes the drains visit its buffer.
#[test]
fn steps_that_were_deferred_are_not_lost_when_their_thread_exits() {
    model(|| {
        let mut tracer = Tracer::new();
        let (recorders, mut first) = (tracer.recorders(), tracer.recorder());
        record(&mut first, &[1, 2, 4]);
        drop(first);
        let next = spawn(move || record(&mut recorders.mutator(), &[8, 16, 32]));
        tracer.sample();
        next.join().unwrap();
        tracer.sample();
        assert_eq!(tracer.totals().marking, sum(&[1, 2, 4, 8, 16, 32]));
    });
}
