//! Each estimate against a value worked out by hand, and against absurd input.

use crate::common::*;
use gc_tracer::*;
use std::time::Duration;

fn every_number(estimates: &Estimates, phase: Phase) -> Vec<Option<f64>> {
    let rates = [
        estimates.allocation_rate(),
        estimates.allocation_rate_in(Space::Young),
        estimates.young_speed(),
        estimates.young_survivor_speed(),
        estimates.full_speed(),
        estimates.full_survivor_speed(),
        estimates.allocation_forecast().map(|forecast| forecast.cautious),
        estimates.marking_speed_forecast().map(|forecast| forecast.cautious),
        estimates.final_pause_speed(),
        estimates.phase_speed(phase),
        estimates.marking_speed(),
        estimates.pooled_marking_speed(),
        estimates.parallel_marking_speed(),
    ];
    let times = [
        estimates.mean_marking_step(),
        estimates.longest_marking_step(),
        estimates.mean_pause(Kind::Young),
        estimates.longest_pause(Kind::Full),
    ];
    let rates = rates.map(|rate| rate.map(Rate::bytes_per_second));
    let times = times.map(|time| time.map(|time| time.as_secs_f64()));
    [&rates[..], &times, &[estimates.survival_percent(), estimates.mutator_utilization()]].concat()
}

#[test]
fn no_data_is_none() {
    let rig = Rig::new();
    assert_eq!(every_number(rig.tracer.estimates(), rig.sweep), [None; 19]);
    assert_eq!(rig.tracer.pause_percentiles(), None);
    assert_eq!(rig.tracer.allocated_in_last(Duration::ZERO), None);
    assert_eq!(rig.tracer.totals().mutator_utilization(), None);
}

#[test]
fn a_speed_is_a_ratio_of_sums_over_the_collections_that_have_bytes() {
    let mut rig = Rig::new();
    let young = |bytes| Outcome::young().young_bytes_before(bytes);
    rig.collect(1, young(1000).promoted_bytes(100).stayed_young_bytes(200));
    rig.collect(9, young(2000).promoted_bytes(200));
    rig.collect(50, Outcome::young());
    rig.collect(7, Outcome::full().young_bytes_before(10).promoted_bytes(8));
    let estimates = rig.tracer.estimates();
    assert_eq!(per_ms(estimates.young_speed()), Some(300.0));
    assert_eq!(per_ms(estimates.young_survivor_speed()), Some(50.0));
    assert_eq!(estimates.survival_percent(), Some(40.0));
    assert_eq!(estimates.full_speed(), None);
    assert_eq!(estimates.mean_pause(Kind::Young), Some(ms(20)));
    assert_eq!(estimates.longest_pause(Kind::Young), Some(ms(50)));
}

#[test]
fn a_ring_forgets_all_but_its_latest_entries() {
    for (mut rig, history) in [(Rig::new(), 10), (Rig::with(|builder| builder.history(3)), 3)] {
        rig.collect(100, Outcome::young());
        for _ in 0..history {
            assert_eq!(rig.tracer.estimates().longest_pause(Kind::Young), Some(ms(100)));
            rig.collect(1, Outcome::young());
        }
        assert_eq!(rig.tracer.estimates().longest_pause(Kind::Young), Some(ms(1)));
        assert_eq!(rig.tracer.totals().longest_pause, ms(100));
    }
}

#[test]
fn the_open_cycle_stands_in_until_a_full_collection_has_marked() {
    let mut rig = Rig::new();
    rig.collect(1, Outcome::full());
    rig.mark(100, 1);
    rig.mark(700, 3);
    let estimates = rig.sampled();
    assert_eq!(per_ms(estimates.pooled_marking_speed()), Some(200.0));
    assert_eq!(estimates.mean_marking_step(), Some(ms(2)));
    assert_eq!(estimates.longest_marking_step(), Some(ms(3)));
}

#[test]
fn pause_percentiles_are_within_one_percent() {
    let (mut rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(1));
    let mut reader = rig.tracer.reader();
    let mut pauses = Vec::new();
    // Ever longer, so that the percentiles pass through every size from 10 ns to a minute.
    for place in 0..2000 {
        pauses.push(ms(10_f64.powf(f64::from(place) / 200.0 * random.f64() - 5.0)));
        rig.collect(pauses[place as usize].as_secs_f64() * 1e3, Outcome::young());
        pauses.sort();
        let found = rig.tracer.pause_percentiles().unwrap();
        for (found, per_mille) in
            [(found.p50, 500), (found.p90, 900), (found.p99, 990), (found.p999, 999)]
        {
            let exact = pauses[(pauses.len() * per_mille).div_ceil(1000) - 1];
            assert_near(found.as_secs_f64(), exact.as_secs_f64(), 0.01);
        }
    }
    assert_eq!(reader.read().pause_percentiles(), rig.tracer.pause_percentiles());
}

#[test]
fn totals_saturate() {
    let mut rig = Rig::new();
    for _ in 0..3 {
        rig.recorder.allocated(Space::Old, u64::MAX - 1);
        rig.recorder.marking_step(Duration::MAX, u64::MAX - 1);
        rig.tracer.sample();
    }
    let (totals, most) = (rig.tracer.totals(), Duration::from_nanos(u64::MAX));
    assert_eq!(totals.allocated_bytes, u64::MAX);
    assert_eq!(figures(totals.marking), (3, u64::MAX, most, most));
}

#[test]
fn zero_and_huge_values_in_any_order_leave_every_estimate_finite() {
    for seed in 0..200 {
        let (mut rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(seed));
        for _ in 0..60 {
            let [a, b, c] =
                [(); 3].map(|()| [0, 1, 1 << 32, u64::MAX - 1, u64::MAX][random.usize(..5)]);
            let outcome =
                [Outcome::young(), Outcome::full(), Outcome::cycle_continues()][random.usize(..3)];
            let outcome = outcome.before(HeapSize::new().objects(a)).young_bytes_before(b);
            match random.u8(..7) {
                0 => rig.recorder.allocated(Space::Young, a),
                1 => rig.recorder.marking_step(Duration::from_nanos(a), b),
                2 => rig.recorder.step(rig.sweep, Duration::from_secs(a), b),
                3 => rig.clock.set(Duration::from_nanos(a)),
                4 => rig.tracer.begin_pause(),
                5 => rig.tracer.sample(),
                _ => {
                    if let Some(record) =
                        rig.tracer.end_pause(outcome.promoted_bytes(c).stayed_young_bytes(a))
                    {
                        let lines = format!("{record} {}", record.name_value_line());
                        assert!(!lines.contains("inf") && !lines.contains("NaN"), "{lines}");
                    }
                }
            }
            for number in every_number(rig.tracer.estimates(), rig.sweep).into_iter().flatten() {
                assert!(number.is_finite() && number >= 0.0, "seed {seed}: {number}");
            }
        }
    }
}
