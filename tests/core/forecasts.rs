//! The forecasts against the ring and the last value, on seeded loads.

use crate::common::*;
use gc_tracer::*;

fn scatter(random: &mut fastrand::Rng, sigma: f64) -> f64 {
    (sigma * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0)).exp()
}

fn expected_rate(estimates: &Estimates) -> f64 {
    estimates.allocation_forecast().unwrap().expected.bytes_per_ms()
}

/// The error over the ring's, how often the cautious value held, and its mean distance.
fn judge(mut rate_of: impl FnMut(u32) -> f64) -> (f64, f64, f64) {
    let (mut rig, mut sums) = (Rig::new(), [0.0; 4]);
    for interval in 0..=1000 {
        let (rate, estimates) = (1e6 * rate_of(interval), rig.tracer.estimates());
        if let Some((forecast, ring)) =
            estimates.allocation_forecast().zip(per_ms(estimates.allocation_rate()))
        {
            let (expected, cautious) =
                (forecast.expected.bytes_per_ms(), forecast.cautious.bytes_per_ms());
            let figures = [
                (expected / rate).ln().abs(),
                (ring / rate).ln().abs(),
                f64::from(rate <= cautious),
                (cautious / expected).ln(),
            ];
            sums.iter_mut().zip(figures).for_each(|(sum, figure)| *sum += figure / 1000.0);
        }
        rig.run(8_000_000, 8e6 / rate);
        rig.collect(1, Outcome::young());
    }
    (sums[0] / sums[1], sums[2], sums[3])
}

#[test]
fn on_a_steady_load_it_is_as_good_as_the_ring_and_its_margin_is_what_95_percent_needs() {
    let mut random = fastrand::Rng::with_seed(1);
    for sigma in [0.03, 0.3, 1.2] {
        let (error, held, margin) = judge(|_| scatter(&mut random, sigma));
        assert!(error <= 1.05 && (0.93..0.97).contains(&held), "{sigma}: {error}, {held}");
        assert!(margin < 1.25 * 1.645 * sigma, "{sigma}: {margin}");
    }
    assert!(judge(|_| [1.0, 10.0][random.usize(..2)]).0 <= 1.05);
}

#[test]
fn it_beats_the_ring_on_a_steady_load_with_a_short_pattern_or_rare_dips() {
    let mut random = fastrand::Rng::with_seed(6);
    for period in [2, 3, 70] {
        let load = |interval: u32| if interval.is_multiple_of(period) { 0.4 } else { 1.0 };
        let (error, ..) = judge(|interval| load(interval) * scatter(&mut random, 0.05));
        assert!(error < 1.0, "{period}: {error}");
    }
}

#[test]
fn on_a_changing_load_it_has_under_half_the_rings_error() {
    let mut random = fastrand::Rng::with_seed(2);
    let loads: [fn(u32) -> f64; 3] = [
        |interval| [1.0, 8.0, 2.0, 20.0][interval as usize / 25 % 4],
        |interval| 4_f64.powf((f64::from(interval) / 15.0).sin()),
        |interval| f64::from(1 + interval % 40),
    ];
    for load in loads {
        let (error, held, _) = judge(|interval| load(interval) * scatter(&mut random, 0.05));
        assert!(error <= 0.5 && (0.93..0.98).contains(&held), "{error}, {held}");
    }
}

#[test]
fn it_beats_the_last_value_on_a_steady_load_and_keeps_up_with_it_on_a_wave() {
    let mut random = fastrand::Rng::with_seed(5);
    let loads: [fn(u32) -> f64; 2] =
        [|_| 1.0, |interval| 4_f64.powf((f64::from(interval) / 10.0).sin())];
    for (load, most) in loads.into_iter().zip([0.8, 1.05]) {
        let (mut rig, mut last, mut errors) = (Rig::new(), None, [0.0; 2]);
        for interval in 0..1000 {
            let rate = 1e6 * load(interval) * scatter(&mut random, 0.03);
            if let Some(last) = last.replace(rate) {
                errors[0] += (expected_rate(rig.tracer.estimates()) / rate).ln().abs();
                errors[1] += (last / rate).ln().abs();
            }
            rig.run(8_000_000, 8e6 / rate);
            rig.collect(1, Outcome::young());
        }
        assert!(errors[0] < most * errors[1], "{errors:?}");
    }
}

#[test]
fn it_catches_up_with_twenty_times_the_load_within_three_samples() {
    for (sigma, collects) in [(0.0, false), (0.0, true), (0.2, false), (0.2, true)] {
        let (mut rig, mut random) = (Rig::new(), fastrand::Rng::with_seed(3));
        for sample in 0..1003 {
            let bytes = if sample < 1000 { 1e4 * scatter(&mut random, sigma) } else { 2e5 };
            rig.run(bytes as u64, 10);
            if collects { drop(rig.collect(1, Outcome::young())) } else { rig.tracer.sample() }
        }
        assert_near(expected_rate(rig.tracer.estimates()), 20_000.0, 0.1);
    }
}

#[test]
fn it_falls_when_the_load_stops_and_no_collection_comes() {
    let mut rig = Rig::new();
    for _ in 0..50 {
        rig.run(10_000_000, 10);
        rig.collect(1, Outcome::young());
    }
    assert!(!pacing::is_allocation_rate_low(rig.tracer.estimates()));
    for _ in 0..3 {
        rig.wait(100);
        rig.tracer.sample();
    }
    assert!(expected_rate(rig.tracer.estimates()) < 1.0);
    assert!(pacing::is_allocation_rate_low(rig.tracer.estimates()));
}

#[test]
fn samples_between_two_allocation_buffers_are_not_idleness() {
    let mut rig = Rig::new();
    for sample in 1..=503 {
        rig.run(if sample % 5 == 0 { 50_000 } else { 0 }, 1);
        rig.tracer.sample();
    }
    assert_near(expected_rate(rig.tracer.estimates()), 10_000.0, 0.01);
}

#[test]
fn a_cautious_speed_is_lower_and_a_cautious_pause_longer() {
    let mut rig = Rig::new();
    let estimates = rig.tracer.estimates();
    assert_eq!((estimates.allocation_forecast(), estimates.marking_speed_forecast()), (None, None));
    for _ in 0..100 {
        rig.mark(3000, 2);
        rig.collect(4, Outcome::full());
    }
    let estimates = rig.tracer.estimates();
    let (speed, pause) = (
        estimates.marking_speed_forecast().unwrap(),
        estimates.pause_forecast(Kind::Full).unwrap(),
    );
    assert_near(speed.expected.bytes_per_ms(), 1500.0, 1e-9);
    assert!((1490.0..1500.0).contains(&speed.cautious.bytes_per_ms()));
    assert!(pause.expected == ms(4) && pause.cautious > ms(4) && pause.cautious < ms(4.04));
    assert_eq!(estimates.pause_forecast(Kind::Young), None);
}

#[test]
fn a_load_that_switches_on_and_off_keeps_the_cautious_rate_near_its_peak() {
    let (mut rig, mut random, mut is_busy) = (Rig::new(), fastrand::Rng::with_seed(4), true);
    for _ in 0..1000 {
        rig.run(if is_busy { 10_000_000 } else { 0 }, 100);
        let forecast = rig.sampled().allocation_forecast().unwrap();
        assert!(forecast.cautious.bytes_per_ms() < 200_001.0);
        is_busy ^= random.u8(..5) == 0;
    }
}
