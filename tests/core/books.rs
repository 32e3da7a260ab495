//! Every pause and step is on exactly one record, or open, or abandoned.

use crate::common::*;
use gc_tracer::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

fn time_in(record: &Collection, phase: Phase) -> Duration {
    record.phases.get(phase).unwrap().duration
}

fn pause_that_marks(rig: &mut Rig, millis: u32, outcome: Outcome) -> Option<Collection> {
    rig.tracer.begin_pause();
    rig.mark(1000, millis);
    rig.wait(millis);
    rig.tracer.end_pause(outcome)
}

#[test]
fn nested_timers_count_a_mutators_time_once() {
    let mut rig = Rig::new();
    {
        let mut outer = rig.recorder.time(rig.sweep);
        rig.clock.advance(ms(4));
        let _inner = outer.time(Phase::MARKING);
        rig.clock.advance(ms(100));
    }
    let record = rig.collect(1, Outcome::full());
    assert_eq!(
        (record.mutator_step_time, rig.tracer.totals().mutator_step_time),
        (ms(104), ms(104))
    );
    assert_eq!((time_in(&record, rig.sweep), record.marking.duration), (ms(104), ms(100)));
}

#[test]
fn so_do_laps_and_steps_that_the_host_timed_and_a_phase_inside_itself() {
    let mut rig = Rig::new();
    rig.recorder.start_lap();
    {
        let mut outer = rig.recorder.time(Phase::MARKING);
        rig.clock.advance(ms(3));
        outer.step(rig.roots, ms(2), 0);
        rig.tracer.sample();
        let mut again = outer.time(Phase::MARKING);
        again.add_bytes(7);
        rig.clock.advance(ms(10));
    }
    rig.wait(5);
    rig.recorder.step(rig.roots, ms(4), 0);
    rig.recorder.lap(rig.sweep, 0);
    let record = rig.collect(1, Outcome::full());
    assert_eq!((record.mutator_step_time, time_in(&record, rig.sweep)), (ms(18), ms(18)));
    assert_eq!(figures(record.marking), (2, 7, ms(13), ms(13)));
}

#[test]
fn marking_in_young_pauses_joins_a_full_cycle_only_if_one_is_under_way() {
    let begin_nothing: fn(&mut Rig) = |_| ();
    let mark_outside: fn(&mut Rig) = |rig| rig.mark(1, 1);
    let first_pause: fn(&mut Rig) = |rig| drop(rig.pause(1, Outcome::cycle_continues()));
    for (begin, own, in_full) in
        [(begin_nothing, 5, 20), (mark_outside, 0, 36), (first_pause, 0, 35)]
    {
        let mut rig = Rig::new();
        begin(&mut rig);
        let young = [(); 3].map(|()| pause_that_marks(&mut rig, 5, Outcome::young()).unwrap());
        assert_eq!(
            (young[2].marking.duration, young[2].credited_marking.duration),
            (ms(5), ms(own))
        );
        let full = pause_that_marks(&mut rig, 20, Outcome::full()).unwrap();
        assert_eq!((full.marking.duration, full.incremental), (ms(in_full), own == 0));
        assert_eq!(full.marking_wall_time, ms(in_full));
    }
}

#[test]
fn steps_outside_pauses_go_to_the_collection_that_is_sweeping_or_else_the_next() {
    for outcome in [Outcome::young(), Outcome::full()] {
        let mut rig = Rig::new();
        rig.recorder.step(rig.roots, ms(1), 0);
        rig.pause(1, outcome.still_sweeping());
        rig.recorder.step(rig.roots, ms(2), 0);
        rig.recorder.step(rig.sweep, ms(4), 0);
        let swept = rig.tracer.finish_sweeping(outcome).unwrap();
        assert_eq!([rig.roots, rig.sweep].map(|phase| time_in(&swept, phase)), [ms(3), ms(4)]);
        rig.recorder.step(rig.roots, ms(8), 0);
        assert_eq!(time_in(&rig.collect(1, Outcome::young()), rig.roots), ms(8));
    }
}

#[test]
fn a_young_collection_can_take_several_pauses_and_mark_between_them() {
    let mut rig = Rig::new();
    assert_eq!(rig.pause(1, Outcome::young_continues().reason("nursery")), None);
    rig.mark(100, 7);
    rig.wait(10);
    let totals = rig.tracer.totals();
    assert_eq!((totals.open_pauses, totals.open_paused), (1, ms(1)));
    let young = rig.collect(2, Outcome::young());
    assert_eq!((young.pauses, young.pause, young.reason), (2, ms(3), "nursery"));
    assert_eq!((young.credited_marking.duration, rig.tracer.totals().open_pauses), (ms(7), 0));
    let full = rig.collect(4, Outcome::full());
    assert_eq!((full.pauses, full.marking.steps), (1, 0));
}

#[test]
#[cfg(feature = "subscribe")]
fn a_dropped_tracer_finishes_what_was_sweeping() {
    let mut rig = Rig::new();
    let (mut subscriber, mut reader) = (rig.tracer.subscribe(4), rig.tracer.reader());
    rig.pause(2, Outcome::full().still_sweeping());
    rig.recorder.step(rig.sweep, ms(5), 0);
    drop(rig.tracer);
    let record = subscriber.try_recv().unwrap();
    assert_eq!((record.pause, time_in(&record, rig.sweep)), (ms(2), ms(5)));
    let totals = reader.read().totals();
    assert_eq!((totals.full_collections, totals.open_pauses, totals.anomalies.total()), (1, 0, 0));
}

#[test]
fn the_heaps_size_is_the_last_one_that_was_given() {
    let mut rig = Rig::new();
    rig.collect(1, Outcome::full().after(HeapSize::new().objects(7).committed(9)));
    rig.collect(1, Outcome::young().after(HeapSize::new().objects(8)));
    assert_eq!(rig.tracer.totals().heap_size, HeapSize::new().objects(8).committed(9));
}

#[test]
fn a_marker_that_outruns_the_drains_is_no_misuse() {
    let (mut tracer, done) = (Tracer::new(), AtomicBool::new(false));
    let mut marker = tracer.recorders().worker();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                marker.marking_step(Duration::from_nanos(60), 8);
            }
        });
        (0..100_000).for_each(|_| tracer.sample());
        done.store(true, Relaxed);
    });
    assert_eq!(tracer.totals().anomalies.total(), 0);
}

/// Records steps nested up to `depth` deep, which fill all the time that passes.
fn nested_steps(recorder: &mut Recorder, rig: &Rig, depth: u8, random: &mut fastrand::Rng) {
    let phase = [Phase::MARKING, rig.roots, rig.sweep][random.usize(..3)];
    let time = Duration::from_nanos(random.u64(..50_000));
    if depth == 0 {
        rig.clock.advance(time);
        return recorder.step(phase, time, random.u64(..1000));
    }
    let mut timer = recorder.time(phase);
    rig.clock.advance(time);
    (0..random.u8(..3)).for_each(|_| nested_steps(&mut timer, rig, depth - 1, random));
}

/// The host's calls come in any order, right or wrong.
#[test]
fn the_books_balance_after_every_call_of_a_seeded_history() {
    for seed in 0..200 {
        let (mut rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(seed));
        let (mut mutator, mut records) = (rig.tracer.recorder(), Vec::new());
        // The model's own counts. By kind, `open` has the pauses before a collection's last.
        let (mut is_paused, mut on_steps) = (false, Duration::ZERO);
        let (mut open, mut sweeping, mut abandoned) = ([0; 2], [0; 2], 0);
        for _ in 0..200 {
            let kind = random.usize(..2);
            let last = [Outcome::young(), Outcome::full()][kind];
            let mut finish_sweeping = |rig: &mut Rig| {
                sweeping[kind] = 0;
                records.extend(rig.tracer.finish_sweeping(last));
            };
            match random.u8(..12) {
                0..4 => {
                    let start = rig.clock.now();
                    nested_steps(&mut mutator, &rig, random.u8(..4), &mut random);
                    on_steps += if is_paused { Duration::ZERO } else { rig.clock.now() - start };
                }
                4 => finish_sweeping(&mut rig),
                5 => {
                    [Tracer::abandon_young, Tracer::abandon_cycle][kind](&mut rig.tracer);
                    abandoned += std::mem::take(&mut open[kind]);
                }
                6 => {
                    rig.tracer.abandon_pause();
                    abandoned += u64::from(std::mem::take(&mut is_paused));
                }
                choice if choice == 7 || !is_paused => {
                    rig.tracer.begin_pause();
                    is_paused = true;
                }
                choice => {
                    let continues = [Outcome::young_continues(), Outcome::cycle_continues()][kind];
                    let outcome = match choice {
                        8 => continues,
                        9 => last.still_sweeping(),
                        _ => last,
                    };
                    // One end can finish two collections, but returns only one.
                    if outcome == last {
                        finish_sweeping(&mut rig);
                    }
                    records.extend(rig.tracer.end_pause(outcome));
                    let pauses = open[kind] + 1;
                    open[kind] = if outcome == continues { pauses } else { 0 };
                    sweeping[kind] = if choice == 9 { pauses } else { 0 };
                    is_paused = false;
                }
            }
            rig.tracer.sample();
            let totals = rig.tracer.totals();
            let still_open = open.iter().chain(&sweeping).sum();
            assert_eq!((totals.open_pauses, totals.abandoned_pauses), (still_open, abandoned));
            assert_eq!(totals.mutator_step_time, on_steps, "seed {seed}");
            assert_balanced(&rig, &records, seed);
        }
    }
}

fn assert_balanced(rig: &Rig, records: &[Collection], seed: u64) {
    let totals = rig.tracer.totals();
    let (pauses, paused) = records.iter().fold(
        (
            totals.open_pauses + totals.abandoned_pauses,
            totals.open_paused + totals.abandoned_paused,
        ),
        |sum, record| (sum.0 + record.pauses, sum.1 + record.pause),
    );
    assert_eq!((pauses, paused), (totals.pauses, totals.paused), "seed {seed}");
    for phase in [Phase::MARKING, rig.roots, rig.sweep] {
        let credited = records.iter().map(|record| match phase {
            Phase::MARKING => record.credited_marking,
            _ => record.phases.get(phase).unwrap(),
        });
        let sum = credited.fold(figures(rig.tracer.open_steps().get(phase).unwrap()), |sum, of| {
            (sum.0 + of.steps, sum.1 + of.bytes, sum.2 + of.duration, sum.3.max(of.longest))
        });
        assert_eq!(sum, figures(totals.phases.get(phase).unwrap()), "seed {seed}");
    }
}

#[test]
fn a_lap_inside_a_timer_of_its_phase_adds_no_time() {
    let mut rig = Rig::new();
    let mut timer = rig.recorder.time(Phase::MARKING);
    timer.start_lap();
    rig.clock.advance(ms(8));
    timer.lap(Phase::MARKING, 5);
    drop(timer);
    assert_eq!(figures(rig.collect(1, Outcome::full()).marking), (2, 5, ms(8), ms(8)));
}

#[test]
fn an_abandoned_pauses_marking_lies_outside_the_next_records_pauses() {
    let mut rig = Rig::new();
    rig.tracer.begin_pause();
    rig.mark(1000, 50);
    rig.wait(50);
    rig.tracer.abandon_pause();
    let record = pause_that_marks(&mut rig, 2, Outcome::full()).unwrap();
    assert_eq!((record.marking.duration, record.marking_outside_pauses), (ms(52), ms(50)));
}
