//! The verdict on heaps of known shapes.

use crate::{clean, heaps, ids, node_line, page};
use serde_json::{Value, json};
use std::f64::consts::TAU;

/// Full collections at this period, each of which leaves `live(n)` MiB and frees 30.
fn log_with_period(period_ms: u32, count: u32, mut live: impl FnMut(f64) -> f64) -> String {
    let line = |n| {
        let live = live(f64::from(n));
        node_line(period_ms * (n + 1), "Mark-Compact", live + 30.0, live, 5.0)
    };
    (0..count).map(line).collect()
}

/// The same, every 250 ms.
pub(crate) fn log_of(count: u32, live: impl FnMut(f64) -> f64) -> String {
    log_with_period(250, count, live)
}

/// The same, every 20 minutes. `live` gets the time in days.
fn log_of_days(days: u32, mut live: impl FnMut(f64) -> f64) -> String {
    log_with_period(1_200_000, 72 * days, |n| live(n / 72.0))
}

fn daily(day: f64) -> f64 {
    200.0 - 100.0 * (TAU * day).cos()
}

#[track_caller]
fn assert_verdict(name: &str, log: &str, shape: &str, expected: &[&str]) -> Value {
    let heap = heaps(log).remove(0);
    assert_eq!(heap["shape"]["kind"], shape, "{name}: {}", heap["shape"]);
    assert_eq!(ids(&heap), expected, "{name}");
    heap
}

#[test]
fn growth_has_its_figures_both_readings_and_the_step_that_tells_them_apart() {
    let log = log_of(100, |n| 50.0 + (n - 39.0).max(0.0));
    let summary: Value =
        serde_json::from_str(&clean(&["--json", "--heap-limit", "210"], &log)).unwrap();
    let heap = &summary["heaps"][0];
    let shape = "The heap is growing by 4.0 MiB a second, and is at 110.0 MiB.";
    assert_eq!(heap["shape"], json!({"kind": "growing", "live_bytes": 110 << 20, "text": shape}));
    assert_eq!(ids(heap), ["growth"]);
    let finding = &heap["findings"][0];
    assert_eq!((&finding["from_ms"], &finding["to_ms"]), (&json!(10_000.0), &json!(25_000.0)));
    for expected in [
        "4.0 MiB a second, since 10.0 s",
        "from 50.0 MiB to 110.0 MiB",
        "210.0 MiB in 25.0 s",
        "either a leak, or a job or a cache",
        "with a higher limit",
    ] {
        assert!(finding["text"].as_str().unwrap().contains(expected), "{finding}");
    }
    let report = clean(&[], &log);
    assert!(report.starts_with("Findings\n  - What survives") && report.contains(shape));
    let page = page(&log);
    assert!(page.find("What survives").unwrap() < page.find("<section").unwrap());
}

#[test]
fn growth_is_found_under_noise_batches_and_warm_ups() {
    let mut random = fastrand::Rng::with_seed(1);
    let at_exit = node_line(9000, "Mark-Compact", 140.0, 4.0, 5.0);
    let idle: String =
        (9..19).map(|n| node_line(1000 * n, "Mark-Compact (reduce)", 200.1, 200.0, 5.0)).collect();
    for (name, log) in [
        ("and then idle", log_of(3, |n| 20.0 + 45.0 * n) + &idle),
        ("a dozen", log_of(12, |n| 20.0 + 3.0 * n)),
        ("only three", log_of(3, |n| 10.0 * 3.5_f64.powf(n))),
        ("noisy", log_of(200, |n| 100.0 + 0.3 * n + 8.0 * random.f64())),
        ("under batches", log_of(300, |n| 40.0 + 0.2 * n + 10.0 * (n % 7.0))),
        ("after a warm-up", log_of(120, |n| (20.0 * n).min(200.0) + 0.5 * n)),
        ("after a start-up peak", log_of(60, |n| if n < 10.0 { 400.0 } else { 20.0 + n })),
        ("after a peak in one of few", log_of(5, |n| if n < 1.0 { 86.0 } else { 15.0 + 9.0 * n })),
        ("after a small peak", log_of(12, |n| if n < 2.0 { 70.0 } else { 50.0 + 1.7 * n })),
        ("late", log_of(400, |n| 80.0 + (n - 360.0).max(0.0))),
        ("in the second half of a short log", log_of(13, |n| 18.0 + 3.0 * (n - 5.0).max(0.0))),
        ("ever faster", log_of(12, |n| 10.0 * 1.3_f64.powf(n))),
        ("and then three at one size", log_of(15, |n| 20.0 + 8.0 * n.min(11.0))),
        ("and then one at exit", log_of(12, |n| 20.0 + 8.0 * n) + &at_exit),
    ] {
        assert_verdict(name, &log, "growing", &["growth"]);
    }
}

#[test]
fn a_heap_that_does_not_grow_has_its_shape_and_an_all_clear() {
    let young_only: String =
        (0..200).map(|n| node_line(4000 + 250 * n, "Scavenge", 150.0, 132.0, 1.0)).collect();
    for (name, log, shape) in [
        ("flat", log_of(50, |_| 60.0), "level"),
        ("a cache that fills", log_of(40, |n| (10.0 * n).min(200.0)), "level"),
        ("a cache that fills late", log_of(40, |n| (10.0 * n).min(300.0)), "level"),
        (
            "a cache, and then no full collection",
            log_of(12, |n| 20.0 + 10.0 * n) + &young_only,
            "level",
        ),
        ("one step up", log_of(60, |n| if n < 40.0 { 50.0 } else { 90.0 }), "level"),
        ("a start-up peak", log_of(60, |n| if n < 20.0 { 400.0 } else { 50.0 }), "level"),
        ("compiled code", log_of(40, |n| 5.0 + 0.03 * n), "level"),
        ("short batches", log_of(95, |n| 20.0 + 15.0 * (n % 8.0)), "cycling"),
        ("long batches", log_of(80, |n| 20.0 + 5.0 * (n % 40.0)), "cycling"),
    ] {
        assert_verdict(name, &log, shape, &[]);
        assert!(clean(&[], &log).starts_with("This log shows no growth, lack of memory"), "{name}");
    }
    let too_few = log_of(2, |n| 20.0 + 50.0 * n);
    assert_eq!(assert_verdict("two", &too_few, "unknown", &[])["shape"]["live_bytes"], 70 << 20);
    assert!(clean(&[], too_few).lines().next().unwrap().contains("too few full collections"));
    assert_eq!(
        assert_verdict("none", &young_only, "unknown", &[])["shape"]["live_bytes"],
        Value::Null
    );
}

#[test]
fn noise_alone_is_no_growth() {
    let mut random = fastrand::Rng::with_seed(2);
    let heap = |pid| {
        log_of(random.u32(10..120), |_| 50.0 + 40.0 * random.f64())
            .replace("[7:", &format!("[{pid}:"))
    };
    let heaps = heaps((0..300).map(heap).collect::<String>());
    let alarms: Vec<_> =
        heaps.iter().flat_map(|heap| heap["findings"].as_array().unwrap()).collect();
    assert_eq!((heaps.len(), alarms), (300, vec![]));
}

#[test]
fn a_daily_cycle_is_no_growth_at_whatever_hour_the_log_ends() {
    let log = log_of_days(15, daily);
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    for end in (2 * 72..lines.len()).step_by(29) {
        assert_verdict(&end.to_string(), &lines[..end].concat(), "cycling", &[]);
    }
}

#[test]
fn steady_growth_over_weeks_is_a_leak() {
    let peak = |day: f64| if day < 0.2 { 900.0 } else { 0.0 };
    for (name, log) in [
        ("under a daily cycle", log_of_days(21, |day| daily(day) + 5.0 * day)),
        ("below a start-up peak", log_of_days(21, |day| 100.0 + peak(day) + 5.0 * day)),
        ("from the third week", log_of_days(21, |day| daily(day) + 5.0 * (day - 13.0).max(0.0))),
    ] {
        let heap = assert_verdict(name, &log, "growing", &["leak"]);
        assert!(
            heap["shape"]["text"].as_str().unwrap().contains("5.0 MiB a day"),
            "{name}: {}",
            heap["shape"]
        );
    }
    let slowing = log_of_days(3, |day| 500.0 - 400.0 * (-day / 1.6).exp());
    assert_verdict("a cache that is still filling", &slowing, "growing", &["growth"]);
}

#[test]
fn each_run_of_a_restarted_process_has_its_own_verdict() {
    let log = log_of_days(2, |day| 100.0 + 90.0 * day).repeat(2) + &log_of_days(2, |_| 100.0);
    let found: Vec<_> = heaps(log).iter().map(ids).collect();
    assert_eq!(found, [&["leak"][..], &["leak"], &[]]);
}

#[test]
fn a_slow_rise_shows_through_noise_of_half_its_size() {
    let mut random = fastrand::Rng::with_seed(3);
    let heap = |pid| {
        log_of(40, |n| 50.0 + 0.4 * n + 8.0 * random.f64()).replace("[7:", &format!("[{pid}:"))
    };
    let found = heaps((0..100).map(heap).collect::<String>()).iter().flat_map(ids).count();
    assert!(found >= 90, "{found}");
}

#[test]
fn five_collections_that_fall_and_come_back_are_no_growth() {
    let log = log_of(5, |n| if n < 1.0 { 62.0 } else { 46.0 + 4.0 * n });
    assert_verdict("ends on a rise", &log, "level", &[]);
}

#[test]
fn a_growing_heap_says_how_far_it_has_come_since_its_last_full_collection() {
    let log =
        log_of(3, |n| 10.0 * 3.5_f64.powf(n)) + &node_line(2000, "Scavenge", 420.0, 411.0, 1.0);
    let text = assert_verdict("rare", &log, "growing", &["growth"])["shape"]["text"].to_string();
    assert!(text.contains("at 122.5 MiB. Young collections have since left 411.0 MiB"), "{text}");
}
