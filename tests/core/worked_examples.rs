//! The examples of `docs/estimators.md`, and faults that early versions of V8 had.

use crate::common::*;
use gc_tracer::*;

#[test]
fn s1_s2_a_cycle_phase_adds_up_until_a_full_collection() {
    let mut rig = Rig::new();
    rig.recorder.step(rig.sweep, ms(50), 0);
    assert_eq!(rig.collect(1, Outcome::young()).phases.get(rig.sweep), Some(Steps::default()));
    rig.tracer.begin_pause();
    rig.recorder.step(rig.sweep, ms(100), 0);
    let first = rig.tracer.end_pause(Outcome::full()).unwrap();
    assert_eq!(figures(first.phases.get(rig.sweep).unwrap()), (2, 0, ms(150), ms(100)));

    rig.recorder.step(rig.sweep, ms(13), 0);
    rig.recorder.step(rig.sweep, ms(15), 0);
    rig.tracer.begin_pause();
    rig.recorder.step(rig.sweep, ms(122), 0);
    let second = rig.tracer.end_pause(Outcome::full()).unwrap();
    assert_eq!(figures(second.phases.get(rig.sweep).unwrap()), (3, 0, ms(150), ms(122)));
}

#[test]
fn s3_s4_marking_speed() {
    #[track_caller]
    fn assert_open_cycle(rig: &mut Rig, bytes: u64, millis: u32) {
        let open = rig.sampled().open_cycle_marking();
        assert_eq!((open.bytes, open.duration), (bytes, ms(millis)));
        assert_eq!(per_ms(rig.sampled().marking_speed()), Some(10_000.0));
    }
    let mut rig = Rig::new();
    rig.mark(1_000_000, 100);
    rig.mark(1_000_000, 100);
    assert_eq!(rig.collect(1, Outcome::young()).marking.steps, 2);
    rig.mark(1_000_000, 100);
    assert_open_cycle(&mut rig, 3_000_000, 300);
    rig.tracer.begin_pause();
    rig.mark(1_000_000, 100);
    assert_open_cycle(&mut rig, 4_000_000, 400);
    let full = rig.tracer.end_pause(Outcome::full()).unwrap();
    assert_eq!(figures(full.marking), (4, 4_000_000, ms(400), ms(100)));
    assert_open_cycle(&mut rig, 0, 0);

    rig.mark(1000, 2000);
    rig.collect(1, Outcome::full());
    assert_eq!(per_ms(rig.tracer.estimates().marking_speed()), Some(5000.25));
    assert_near(per_ms(rig.tracer.estimates().pooled_marking_speed()).unwrap(), 1667.08, 1e-5);
}

#[test]
fn s5_a_pause_phase_outside_a_pause_goes_to_the_next_collection() {
    let mut rig = Rig::new();
    rig.recorder.step(rig.roots, ms(100), 0);
    rig.tracer.begin_pause();
    rig.recorder.step(rig.roots, ms(100), 0);
    let record = rig.tracer.end_pause(Outcome::full()).unwrap();
    assert_eq!(record.phases.get(rig.roots).unwrap().duration, ms(200));
    assert_eq!(rig.tracer.totals().phases.get(rig.roots).unwrap().duration, ms(200));
}

#[test]
fn s6_counters_wrap() {
    let mut rig = Rig::with(|builder| builder.history(1));
    rig.run(u64::MAX - 499, 100);
    rig.collect(1, Outcome::young());
    let (mut narrow, mut wide) = (HostCounter::new(u32::MAX - 199), HostCounter::new(u64::MAX));
    rig.run(narrow.advance_to(200) + wide.advance_to(599), 100);
    assert_eq!(rig.collect(1, Outcome::young()).allocated.total(), 1000);
    assert_eq!(per_ms(rig.tracer.estimates().allocation_rate()), Some(10.0));
}

#[test]
fn s7_a_sample_under_one_millisecond_waits() {
    let mut rig = Rig::new();
    rig.run(400, 0.5);
    assert_eq!(rig.sampled().allocation_rate(), None);
    assert_eq!(rig.tracer.totals().allocated_bytes, 400);
    rig.run(600, 0.5);
    assert_eq!(per_ms(rig.sampled().allocation_rate()), Some(1000.0));
}

#[test]
fn s8_pauses_are_not_allocation_time() {
    let mut rig = Rig::new();
    rig.run(1000, 100);
    rig.collect(50, Outcome::young());
    rig.run(3000, 100);
    assert_eq!(per_ms(rig.sampled().allocation_rate()), Some(20.0));
    let in_last = [50, 150, 200, 201].map(|window| rig.tracer.allocated_in_last(ms(window)));
    assert_eq!(in_last, [Some(1500), Some(3000), Some(4000), None]);
    let over = |window, space| per_ms(rig.tracer.allocation_rate_over(ms(window), space));
    assert_eq!([over(100, None), over(101, None)], [Some(30.0), Some(20.0)]);
    assert_eq!(over(100, Some(Space::Old)), Some(0.0));
}

#[test]
fn s9_the_sample_at_a_pause_is_always_taken() {
    let mut rig = Rig::new();
    rig.run(1000, 0.5);
    rig.collect(9.5, Outcome::young());
    rig.run(1000, 10);
    assert_near(per_ms(rig.sampled().allocation_rate()).unwrap(), 2000.0 / 10.5, 1e-12);
}

#[test]
fn the_longest_step_is_found_anywhere_in_the_ring() {
    let mut rig = Rig::new();
    for step in [3, 9, 4] {
        rig.mark(1, step);
        rig.collect(1, Outcome::full());
        assert!(rig.tracer.estimates().longest_marking_step() >= Some(ms(step)));
    }
    assert_eq!(rig.tracer.estimates().longest_marking_step(), Some(ms(9)));
}

#[test]
fn a_record_is_complete_before_it_enters_a_ring() {
    let mut rig = Rig::new();
    rig.tracer.begin_pause();
    rig.mark(600, 2);
    rig.mark(600, 4);
    let line = rig.tracer.end_pause(Outcome::full()).unwrap().name_value_line().to_string();
    assert_eq!(rig.tracer.estimates().mean_marking_step(), Some(ms(3)));
    assert!(line.contains(" marking_throughput=200.000 "), "{line}");
}

#[test]
fn empty_intervals_evict_nothing_and_keep_their_bytes() {
    let mut rig = Rig::new();
    rig.run(1000, 10);
    for _ in 0..30 {
        rig.collect(1, Outcome::young());
        rig.run(10, 0);
    }
    rig.wait(10);
    assert_eq!(per_ms(rig.sampled().allocation_rate()), Some(1300.0 / 20.0));
}

#[test]
fn a_tiny_rate_is_still_data() {
    let mut rig = Rig::new();
    rig.run(1, 1000);
    assert_eq!(per_ms(rig.sampled().allocation_rate()), Some(0.001));
}
