//! Counters and steps against a drain.

use crate::{allocated_now, model, spawn};
use gc_tracer::{Anomaly, Collection, Outcome, Recorder, Space, Steps, Tracer};
use loom::thread::JoinHandle;
use std::time::Duration;

/// Records steps of these lengths in nanoseconds, each of 1000 bytes per nanosecond.
pub fn record(recorder: &mut Recorder, nanos: &[u64]) {
    nanos
        .iter()
        .for_each(|&nanos| recorder.marking_step(Duration::from_nanos(nanos), 1000 * nanos));
}

/// The thread returns its recorder, so that no release orders anything.
fn spawn_steps(mut recorder: Recorder, nanos: &'static [u64]) -> JoinHandle<Recorder> {
    spawn(move || {
        record(&mut recorder, nanos);
        recorder
    })
}

pub fn sum(nanos: &[u64]) -> Steps {
    let mut sum = Steps::default();
    sum.steps = nanos.len() as u64;
    sum.bytes = 1000 * nanos.iter().sum::<u64>();
    sum.duration = Duration::from_nanos(nanos.iter().sum());
    sum.longest = Duration::from_nanos(nanos.iter().copied().max().unwrap_or(0));
    sum
}

fn collect(tracer: &mut Tracer) -> Collection {
    tracer.begin_pause();
    tracer.end_pause(Outcome::full()).unwrap()
}

/// Records the first `earlier` steps, and races the rest against the end of one collection and,
/// if `two_drains`, the begin of the next. Checks that the two split the steps into whole ones.
/// Returns the first one's count, and whether the second's longest is only a bound.
fn split(nanos: &'static [u64], earlier: usize, two_drains: bool) -> (u64, bool) {
    let mut tracer = Tracer::new();
    let mut recorder = tracer.recorder();
    tracer.begin_pause();
    record(&mut recorder, &nanos[..earlier]);
    let writer = spawn_steps(recorder, &nanos[earlier..]);
    let first = tracer.end_pause(Outcome::full()).unwrap().marking;
    if two_drains {
        tracer.sample();
    }
    let _recorder = writer.join().unwrap();
    let mut second = collect(&mut tracer).marking;

    let anomalies = tracer.totals().anomalies;
    let (before, after) = nanos.split_at(first.steps as usize);
    assert!(before.len() >= earlier || anomalies.get(Anomaly::DeferredSteps) > 0);
    let is_bound = anomalies.get(Anomaly::LongestIsBound) > 0;
    if is_bound {
        assert!((sum(after).longest..=second.duration).contains(&second.longest));
        second.longest = sum(after).longest;
    }
    assert_eq!((first, second), (sum(before), sum(after)));
    (first.steps, is_bound)
}

#[test]
fn counters_are_exact_through_wraparound() {
    let firsts = model(|| {
        let mut tracer = Tracer::new();
        let mut recorder = tracer.recorder();
        recorder.allocated(Space::Young, u64::MAX - 5);
        assert_eq!(collect(&mut tracer).allocated.total(), u64::MAX - 5);
        let writer = spawn(move || [4, 8].map(|bytes| recorder.allocated(Space::Young, bytes)));
        let first = collect(&mut tracer).allocated.total();
        writer.join().unwrap();
        assert_eq!(first + collect(&mut tracer).allocated.total(), 12);
        first
    });
    assert_eq!(firsts, [0, 4, 12]);
}

#[test]
fn a_step_falls_wholly_on_one_side_of_a_drain() {
    assert_eq!(model(|| split(&[7], 0, true)), [(0, false), (1, false)]);
}

#[test]
fn the_longest_step_does_not_leak_across_a_cut() {
    assert_eq!(model(|| split(&[100, 2, 1], 1, true)), [(1, false), (2, false), (3, false)]);
}

/// The writer folds at its third and fifth step, with the cut or without it.
#[test]
fn a_writer_that_outruns_the_cut_leaves_a_counted_bound() {
    let splits = model(|| split(&[100, 1, 8, 2, 4], 1, false));
    assert!(splits.contains(&(1, true)) && splits.contains(&(1, false)));
    assert!(splits.iter().all(|&(first, is_bound)| first <= 1 || !is_bound));
}

/// Races three steps against one drain, after `earlier` steps. Returns the counts that it took.
fn lap_the_drain(earlier: usize) -> Vec<u64> {
    let nanos: &[u64] = &[1, 2, 4, 8, 16, 32, 64][..earlier + 3];
    model(move || {
        let mut tracer = Tracer::new();
        let mut recorder = tracer.recorder();
        record(&mut recorder, &nanos[..earlier]);
        let writer = spawn_steps(recorder, &nanos[earlier..]);
        tracer.sample();
        let totals = tracer.totals();
        assert_eq!(totals.marking, sum(&nanos[..totals.marking.steps as usize]));
        assert_eq!(totals.marking.steps == 0, totals.anomalies.get(Anomaly::DeferredSteps) == 1);
        let _recorder = writer.join().unwrap();
        tracer.sample();
        assert_eq!(tracer.totals().marking, sum(nanos));
        totals.marking.steps
    })
}

#[test]
fn a_writer_that_laps_the_drain_is_deferred_and_never_torn() {
    assert_eq!(lap_the_drain(3), [0, 3, 4, 5, 6]);
}

#[test]
fn a_checkpoint_that_is_overwritten_is_never_torn() {
    assert_eq!(lap_the_drain(4), [4, 5, 6, 7]);
}

#[test]
fn two_writers_are_each_whole() {
    let drained = model(|| {
        let mut tracer = Tracer::new();
        let writers = [&[3], &[50]].map(|nanos| spawn_steps(tracer.recorder(), nanos));
        tracer.sample();
        let marking = tracer.totals().marking;
        let _recorders = writers.map(|writer| writer.join().unwrap());
        tracer.sample();
        assert_eq!(tracer.totals().marking, sum(&[3, 50]));
        [&[][..], &[3], &[50], &[3, 50]].iter().position(|nanos| sum(nanos) == marking)
    });
    assert_eq!(drained, [0, 1, 2, 3].map(Some));
}

#[test]
fn a_recorder_moved_between_threads_goes_on_from_its_totals() {
    let drained = model(|| {
        let mut tracer = Tracer::new();
        let mut recorder = tracer.recorder();
        let relay = spawn(move || {
            recorder.allocated(Space::Old, 1);
            record(&mut recorder, &[5]);
            spawn_steps(recorder, &[9]).join().unwrap().allocated(Space::Old, 2);
        });
        let drained = allocated_now(&mut tracer);
        relay.join().unwrap();
        assert_eq!((allocated_now(&mut tracer), tracer.totals().marking), (3, sum(&[5, 9])));
        drained
    });
    assert_eq!(drained, [0, 1, 3]);
}
