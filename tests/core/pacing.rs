//! Each piece of advice against a value worked out by hand, and against absurd data.

use crate::common::*;
use gc_tracer::pacing::*;
use gc_tracer::*;
use std::time::Duration;

const MIB: u64 = 1 << 20;

/// Full collections of 10 ms that free nothing, at this rate and speed in bytes/ms.
fn run_steadily(rig: &mut Rig, rate: u64, speed: u64, collections: usize) {
    let size = HeapSize::new().objects(10 * speed);
    for _ in 0..collections {
        rig.run(100 * rate, 100);
        rig.tracer.begin_pause();
        rig.mark(10 * speed, 10);
        rig.wait(10);
        rig.tracer.end_pause(Outcome::full().before(size).after(size));
    }
}

fn steady(rate: u64, speed: u64) -> Estimates {
    let mut rig = Rig::new();
    run_steadily(&mut rig, rate, speed, 100);
    rig.tracer.estimates().clone()
}

/// Both heap limits, a step's bytes and the headroom, with 100 MiB live.
fn advice(estimates: &Estimates) -> [u64; 4] {
    let limits = [HeapPolicy::growing_factor(), HeapPolicy::mem_balancer()]
        .map(|policy| policy.next_limit(estimates, 100 * MIB, 9 * MIB));
    let headroom = marking_headroom(estimates, 100 * MIB, 1.0);
    [limits[0], limits[1], bytes_to_mark(estimates, ms(1)), headroom]
}

#[test]
fn without_data_each_has_its_default() {
    let tracer = Tracer::new();
    let estimates = tracer.estimates();
    assert_eq!(bytes_to_mark(estimates, ms(10)), 921_600);
    assert_eq!(marking_headroom(estimates, 7 * MIB, 1.0), 7 * MIB);
    assert!(
        !collection_fits(estimates, Kind::Young, Duration::MAX)
            && !is_allocation_rate_low(estimates)
    );
    for policy in [HeapPolicy::growing_factor(), HeapPolicy::mem_balancer()] {
        assert_eq!(
            [10 * MIB, 0].map(|live| policy.next_limit(estimates, live, 5)),
            [40 * MIB + 5, 2 * MIB + 5]
        );
    }
}

#[test]
fn steps_deadlines_and_headroom_follow_the_forecasts() {
    let estimates = steady(1000, 50_000);
    assert_eq!(
        [ms(2), Duration::ZERO, Duration::MAX].map(|budget| bytes_to_mark(&estimates, budget)),
        [90_000, 64, 1 << 30]
    );
    assert_eq!(
        [9.9, 10.1].map(|left| collection_fits(&estimates, Kind::Full, ms(left))),
        [false, true]
    );
    // 9 MB take two threads 100 ms, at 90% of their speed.
    assert_near(marking_headroom(&estimates, 9_000_000, 2.0) as f64, 100_000.0, 0.001);
    assert_eq!(
        marking_headroom(&estimates, MIB, f64::NAN),
        marking_headroom(&estimates, MIB, 0.01)
    );
}

#[test]
fn the_allocation_rate_is_low_past_993_in_1000_and_at_none() {
    assert_eq!(
        [0, 6, 8].map(|rate| is_allocation_rate_low(&steady(rate, 993))),
        [true, true, false]
    );
}

#[test]
fn the_growing_factor_has_the_worked_values() {
    let limit = |rate, speed| {
        HeapPolicy::growing_factor().next_limit(&steady(rate, speed), 1_000_000_000, 0)
    };
    let factors =
        [10, 45, 100, 300, 9000].map(|ratio| (limit(1000, 1000 * ratio) + 500_000) / 1_000_000);
    assert_eq!(factors, [4000, 3553, 1478, 1121, 1100]);
    assert_near(limit(0, 1000) as f64, 1.1e9, 1e-6);
}

#[test]
fn mem_balancer_has_the_worked_value_and_keeps_its_bounds() {
    let (policy, estimates) = (HeapPolicy::mem_balancer(), steady(1000, 1_000_000));
    assert_eq!(policy.next_limit(&estimates, 100 * MIB, 0), 123_553_196);
    assert_eq!(policy.next_limit(&steady(0, 1_000_000), 100 * MIB, 0), 102 * MIB);
    assert_eq!(
        HeapPolicy::mem_balancer_at(f64::NAN).next_limit(&estimates, 100 * MIB, 0),
        1700 * MIB
    );
    assert_eq!(
        [MIB, 300 * MIB]
            .map(|live| policy.within(64 * MIB..=256 * MIB).next_limit(&estimates, live, 0)),
        [64 * MIB, 256 * MIB]
    );
}

#[test]
fn advice_is_bounded_under_absurd_data_and_a_jumping_clock_and_then_recovers() {
    let sane = steady(1000, 1_000_000);
    for seed in 0..30 {
        let (mut rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(seed));
        let mut absurd = || [0, 1, 1000, 1 << 40, 1 << 52][random.usize(..5)];
        for _ in 0..20 {
            rig.recorder.allocated(Space::Old, absurd());
            rig.recorder.marking_step(Duration::from_nanos(absurd()), absurd());
            rig.clock.set(Duration::from_nanos(absurd()));
            rig.tracer.begin_pause();
            rig.clock.set(Duration::from_nanos(absurd()));
            let size = HeapSize::new().objects(absurd());
            rig.tracer.end_pause(Outcome::full().before(size).after(size));
            let [by_factor, balanced, step, headroom] = advice(rig.tracer.estimates());
            assert!(
                (111 * MIB..=409 * MIB).contains(&by_factor)
                    && (111 * MIB..=1709 * MIB).contains(&balanced)
            );
            assert!((64..=1 << 30).contains(&step) && headroom <= 1600 * MIB);
        }
        run_steadily(&mut rig, 1000, 1_000_000, 100);
        for (recovered, expected) in advice(rig.tracer.estimates()).into_iter().zip(advice(&sane)) {
            assert_near(recovered as f64, expected as f64, 0.1);
        }
    }
}

#[test]
fn through_changes_of_phase_the_limit_stays_above_what_is_needed() {
    let (mut rig, policy) = (Rig::new(), HeapPolicy::mem_balancer().within(16 * MIB..=512 * MIB));
    for (rate, live, pending) in
        [(10, 1, 0), (9_000_000, 400, 100), (0, 400, 1), (9_000_000, 2, 64), (1, 300, 200)]
    {
        for _ in 0..12 {
            run_steadily(&mut rig, rate, live * MIB / 10, 1);
            let limit = policy.next_limit(rig.tracer.estimates(), live * MIB, pending * MIB);
            assert!(limit > (live + pending) * MIB && (16 * MIB..=512 * MIB).contains(&limit));
        }
    }
}

/// Cycles of a second, each with these bytes per space and ten young collections, if there are any.
fn generational(old: u64, young: u64, young_outcome: Option<Outcome>) -> Rig {
    let (mut rig, live) = (Rig::new(), HeapSize::new().objects(100 * MIB));
    for _ in 0..60 {
        for _ in 0..10 {
            rig.recorder.allocated(Space::Old, old / 10);
            rig.run(young / 10, 100);
            young_outcome.map(|outcome| rig.collect(1, outcome));
        }
        rig.tracer.begin_pause();
        rig.mark(100 * MIB, 100);
        rig.wait(100);
        rig.tracer.end_pause(Outcome::full().before(live).after(live));
    }
    rig
}

#[test]
fn the_heap_rules_and_the_headroom_follow_what_only_a_full_collection_frees() {
    let advice_for =
        |old, young, outcome| advice(generational(old, young, outcome).tracer.estimates());
    let promoting = |bytes| Some(Outcome::young().promoted_bytes(bytes));
    let (slow, fast) = (advice_for(10 * MIB, 0, None), advice_for(1010 * MIB, 0, None));
    assert!(fast[0] > 2 * slow[0] && fast[1] > 2 * slow[1] && fast[3] > 100 * slow[3]);
    for (found, expected) in [
        (advice_for(10 * MIB, 1000 * MIB, promoting(0)), slow),
        (advice_for(0, 1010 * MIB, promoting(MIB)), slow),
        (advice_for(10 * MIB, 1000 * MIB, Some(Outcome::young())), fast),
        (advice_for(10 * MIB, 1000 * MIB, None), fast),
    ] {
        found.iter().zip(expected).for_each(|(&a, b)| assert_near(a as f64, b as f64, 0.001));
    }
}

#[test]
fn all_allocation_counts_again_once_young_collections_stop() {
    let mut rig = generational(10 * MIB, 1000 * MIB, Some(Outcome::young().promoted_bytes(0)));
    let before = advice(rig.tracer.estimates())[3];
    for _ in 0..3 {
        rig.run(100 * MIB, 100);
        rig.collect(1, Outcome::full());
    }
    assert_near(advice(rig.tracer.estimates())[3] as f64 / before as f64, 101.0, 0.05);
}

#[test]
fn one_busy_sample_after_a_long_idle_counts_at_once() {
    for (idle_samples, generations) in (1000..1004).flat_map(|n| [(n, false), (n, true)]) {
        let mut rig = Rig::new();
        run_steadily(&mut rig, 1000, 1_000_000, 20);
        if generations {
            rig.run(100_000, 100);
            rig.collect(1, Outcome::young().promoted_bytes(100_000));
        }
        for _ in 0..idle_samples {
            rig.wait(100);
            rig.tracer.sample();
        }
        assert!(is_allocation_rate_low(rig.tracer.estimates()));
        rig.run(10_000_000, 100);
        let estimates = rig.sampled();
        assert!(!is_allocation_rate_low(estimates));
        // Marking 90 MB takes 100 ms, in which 10 MB more arrive.
        assert!((9_999_000..20_000_000).contains(&marking_headroom(estimates, 90_000_000, 1.0)));
    }
}

#[test]
fn a_sleep_or_one_absurd_count_moves_advice_only_to_the_safe_side() {
    let upsets: [fn(&mut Rig); 5] = [
        |rig| rig.wait(3_600_000),
        |rig| rig.mark(1, 3_600_000),
        |rig| rig.run(1 << 60, 0),
        |rig| rig.mark(1 << 60, 1),
        |rig| {
            let size = HeapSize::new().objects(1 << 60);
            rig.collect(0.001, Outcome::full().before(size).after(size));
        },
    ];
    let [by_factor, balanced, step, headroom] = advice(&steady(10_000, 1_000_000));
    for (place, upset) in upsets.into_iter().enumerate() {
        let mut rig = Rig::new();
        run_steadily(&mut rig, 10_000, 1_000_000, 100);
        upset(&mut rig);
        for _ in 0..15 {
            run_steadily(&mut rig, 10_000, 1_000_000, 1);
            let (estimates, found) = (rig.tracer.estimates(), advice(rig.tracer.estimates()));
            assert!(found[0] + 1 >= by_factor && found[1] + 1 >= balanced, "{place}: {found:?}");
            // A step's plan has a tenth to spare, which is all that it may lose.
            assert!(found[2] <= step * 10 / 9, "{place}: {found:?}");
            assert!((headroom * 89 / 100..=1600 * MIB).contains(&found[3]), "{place}: {found:?}");
            assert!(!collection_fits(estimates, Kind::Full, ms(9.9)), "{place}");
        }
    }
}

#[test]
fn waits_for_the_cpu_do_not_hold_steps_at_their_least_size() {
    let (mut rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(1));
    let mut sizes = Vec::new();
    for _ in 0..1000 {
        // Marking runs at a million bytes a ms, and each step also waits for 1 µs to 4 ms.
        let bytes = bytes_to_mark(rig.tracer.estimates(), ms(1));
        let millis = bytes as f64 / 1e6 + 0.001 * (12.0 * random.f64()).exp2();
        rig.mark(bytes, millis);
        rig.wait(millis + 1.0);
        rig.tracer.sample();
        sizes.push(bytes);
    }
    sizes.sort_unstable();
    assert!(sizes[500] > 1000, "{}", sizes[500]);
}

/// Takes steps to a budget of 1 ms, on a core that runs other programs for 8 ms after each 4 ms of
/// ours. Marking has a speed of a million bytes a ms, and the mutator runs for 1 ms between steps.
fn steps_on_a_shared_core(rig: &mut Rig, steps: usize) -> Vec<u64> {
    let mut ran = 0.0_f64;
    let mut wall_time = |millis: f64| {
        let waits = ((ran + millis) / 4.0).floor() - (ran / 4.0).floor();
        ran += millis;
        millis + 8.0 * waits
    };
    let step = |_| {
        let bytes = bytes_to_mark(rig.tracer.estimates(), ms(1));
        let millis = wall_time(0.005 + bytes as f64 / 1e6);
        rig.mark(bytes, millis);
        rig.wait(millis);
        rig.recorder.allocated(Space::Old, 100_000);
        rig.wait(wall_time(1.0));
        rig.tracer.sample();
        bytes
    };
    (0..steps).map(step).collect()
}

#[test]
fn on_a_shared_core_steps_keep_their_size_and_marking_ends_within_the_headroom() {
    let mut rig = Rig::new();
    let mut sizes = steps_on_a_shared_core(&mut rig, 1000);
    let marked = sizes.iter().sum::<u64>();
    let threads =
        rig.tracer.totals().marking.duration.div_duration_f64(rig.tracer.totals().elapsed);
    assert!(marking_headroom(rig.tracer.estimates(), marked, threads) >= 1000 * 100_000);
    sizes.sort_unstable();
    assert!(sizes[500] > 700_000 && marked > 1000 * 600_000, "{}, {marked}", sizes[500]);
}

#[test]
fn marking_that_stays_slow_gets_small_steps_at_once_and_keeps_them() {
    let mut rig = Rig::new();
    for step in 0..120 {
        let bytes = bytes_to_mark(rig.tracer.estimates(), ms(1));
        let millis = bytes as f64 / if step < 100 { 1e6 } else { 1e5 };
        assert!(millis <= 1.001 || step == 100, "{step}: {millis}");
        rig.mark(bytes, millis);
        rig.wait(millis + 1.0);
        rig.tracer.sample();
    }
}
