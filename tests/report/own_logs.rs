//! Our own lines, against the run that wrote them.

use crate::common::*;
use crate::{FORMAT_1, column, heaps, number, rows};
use gc_tracer::*;
use serde_json::json;

/// Seeded collections of every shape, each with the estimates once it had ended.
fn live_run(seed: u64, history: usize) -> Vec<(Collection, Estimates)> {
    let (mut rig, mut random) =
        (Rig::with(|builder| builder.history(history)), fastrand::Rng::with_seed(seed));
    let (mut seen, mut is_sweeping) = (Vec::new(), false);
    for _ in 0..120 {
        rig.run(random.u64(1..1 << 24), f64::from(random.u32(1..9000)) / 1e3);
        if random.bool() && !is_sweeping {
            rig.mark(random.u64(1..1 << 20), f64::from(random.u32(1..900)) / 1e3);
        }
        let size = |bytes| HeapSize::new().objects(bytes);
        let young =
            Outcome::young().young_bytes_before(1 << 20).promoted_bytes(random.u64(..1 << 19));
        let full = Outcome::full().before(size(random.u64(1 << 24..1 << 25))).after(size(1 << 22));
        let outcome = match random.u8(..8) {
            0 if !is_sweeping => Outcome::cycle_continues(),
            1 if !is_sweeping => full,
            2 if !is_sweeping => {
                is_sweeping = true;
                full.still_sweeping()
            }
            3 => Outcome::young(),
            4 if !is_sweeping => Outcome::young_continues(),
            _ => young,
        };
        rig.tracer.begin_pause();
        if outcome == young && random.bool() {
            rig.mark(random.u64(1..1 << 20), f64::from(random.u32(1..900)) / 1e3);
        }
        rig.wait(f64::from(random.u32(1..5000)) / 1e3);
        let record = rig.tracer.end_pause(outcome);
        seen.extend(record.map(|record| (record, rig.tracer.estimates().clone())));
        if is_sweeping && random.u8(..3) == 0 {
            is_sweeping = false;
            seen.push((
                rig.tracer.finish_sweeping(Outcome::full()).unwrap(),
                rig.tracer.estimates().clone(),
            ));
        }
    }
    // A log that ends during a sweep lacks that collection's interval.
    seen.extend(
        rig.tracer
            .finish_sweeping(Outcome::full())
            .map(|record| (record, rig.tracer.estimates().clone())),
    );
    seen.push((rig.collect(1, Outcome::full()), rig.tracer.estimates().clone()));
    seen
}

#[test]
fn a_name_value_log_replays_to_the_estimates_of_its_run() {
    for (seed, history) in (0..12).zip([10, 10, 3].into_iter().cycle()) {
        let live = live_run(seed, history);
        let rows = rows(
            live.iter()
                .map(|(record, _)| format!("{}\n", record.name_value_line()))
                .collect::<String>(),
        );
        assert_eq!(rows.len(), live.len());
        for (row, (record, estimates)) in rows.iter().zip(&live) {
            let in_ms = |time: std::time::Duration| time.as_secs_f64() * 1e3;
            for (name, expected) in [
                ("sequence", Some(record.sequence as f64)),
                ("time_ms", Some(in_ms(record.end))),
                ("pause_ms", Some(in_ms(record.pause))),
                ("allocated_bytes", Some(record.allocated.total() as f64)),
                ("allocation_rate", per_ms(estimates.allocation_rate())),
                ("young_speed", per_ms(estimates.young_speed())),
                ("full_speed", per_ms(estimates.full_speed())),
                ("marking_speed", per_ms(estimates.marking_speed())),
                ("survival_percent", estimates.survival_percent()),
                (
                    "allocation_forecast",
                    per_ms(estimates.allocation_forecast().map(|rate| rate.expected)),
                ),
                (
                    "marking_forecast",
                    per_ms(estimates.marking_speed_forecast().map(|rate| rate.expected)),
                ),
                (
                    "pause_forecast_ms",
                    estimates.pause_forecast(record.kind).map(|pause| in_ms(pause.expected)),
                ),
            ] {
                let replayed = number(row, name);
                let agree = replayed
                    .zip(expected)
                    .map_or(replayed == expected, |(a, b)| (a - b).abs() < 0.000_51);
                assert!(
                    agree,
                    "seed {seed}, {name} of {}: {replayed:?} is not {expected:?}",
                    record.sequence
                );
            }
        }
    }
}

#[test]
fn the_stored_sample_of_format_1_reads_whole() {
    let (rows, heap) = (rows(FORMAT_1), &heaps(FORMAT_1)[0]);
    assert_eq!(column(&rows, "sequence"), [1.0, 3.0, 2.0, 4.0].map(Some));
    assert_eq!(column(&rows, "pause_ms"), [2.0, 1.0, 7.0, 0.5].map(Some));
    assert_eq!(column(&rows, "allocation_rate"), [1000.0, 2000.0, 2000.0, 1600.0].map(Some));
    assert_eq!(column(&rows, "young_speed"), [4000.0, 4000.0, 4000.0, 4000.0].map(Some));
    assert_eq!(column(&rows, "full_speed"), [None, None, Some(10_000.0), Some(10_000.0)]);
    assert_eq!(column(&rows, "marking_speed"), [None, Some(2000.0), Some(2000.0), Some(2000.0)]);
    assert_eq!(column(&rows, "bytes_after"), [Some(44_000.0), None, Some(30_000.0), None]);
    assert_eq!(
        (&*rows[2]["reason"], &*rows[2]["collector_reason"]),
        ("heap 90% full", "naïve_guess")
    );
    assert_eq!(heap["pauses"]["count"], 5);
    assert_eq!(
        heap["longest_pauses"][0],
        json!({"time_ms": 39.0, "pause_ms": 4.0, "kind": "full", "reason": "heap 90% full", "cause": "usual", "thread": null, "phase": null, "explanation": null})
    );
    assert_eq!(
        heap["phases"][0],
        json!({"name": "sweep", "total_ms": 6.0, "steps": 1, "longest_ms": 6.0, "bytes": 70_000})
    );
}

#[test]
fn later_keys_are_skipped_and_a_later_format_is_named() {
    assert_eq!(rows(FORMAT_1.replace(" gc.end=", " gc.novelty=1 gc.end=")), rows(FORMAT_1));
    let run = crate::run(&[], FORMAT_1.replace("gc.format=1", "gc.format=2"));
    assert!(!run.succeeded && run.errors.contains("needs a newer gc-tracer"), "{}", run.errors);
}

#[test]
fn a_short_log_gives_what_it_has() {
    let (mut rig, mut log) = (Rig::new(), String::new());
    let size = |mebibytes: u64| HeapSize::new().objects(mebibytes << 20);
    for (outcome, marks) in
        [(Outcome::young(), false), (Outcome::full(), true), (Outcome::full(), false)]
    {
        rig.wait(8);
        marks.then(|| rig.mark(1000, 3));
        log += &format!(
            "{}\n",
            rig.collect(
                2,
                outcome.before(size(5)).after(size(1)).reason("a [b]\n").collector_reason("c")
            )
        );
    }
    let rows = rows(log);
    assert_eq!(column(&rows, "allocation_rate"), [None, Some(524_288.0), Some(524_288.0)]);
    assert_eq!(column(&rows, "marking_ms"), [0.0, 3.0, 0.0].map(Some));
    assert_eq!(column(&rows, "full_speed"), [None, None, Some(2_621_440.0)]);
    assert_eq!(column(&rows, "young_speed"), [None; 3]);
    assert_eq!((&*rows[0]["reason"], &*rows[0]["collector_reason"]), ("a [b]\\n", "c"));
}

#[test]
fn the_summary_has_exact_percentiles_windows_and_trend() {
    let (mut rig, mut log) = (Rig::new(), String::new());
    // A collection ends every 200 ms. The nth takes n ms, and leaves n kB.
    for n in 1..=100_u32 {
        rig.run(1000 * u64::from(200 - n), 200 - n);
        let outcome = Outcome::full().after(HeapSize::new().objects(1000 * u64::from(n)));
        log += &format!("{}\n", rig.collect(n, outcome).name_value_line());
    }
    let heap = &heaps(log)[0];
    let pauses = json!({"count": 100, "total_ms": 5050.0, "p50_ms": 50.0, "p90_ms": 90.0, "p99_ms": 99.0, "p999_ms": 100.0, "max_ms": 100.0});
    assert_eq!(heap["pauses"], pauses);
    assert_eq!(heap["whole_log"]["allocation_rate"], 1000.0);
    assert_near(heap["mutator_utilization"].as_f64().unwrap(), 1.0 - 5050.0 / 20_000.0, 1e-12);
    assert_near(heap["heap_after_full"]["bytes_per_second"].as_f64().unwrap(), 5000.0, 1e-9);
    let windows = heap["minimum_utilization"].as_array().unwrap();
    // The worst 500 ms hold the last three pauses, and the worst 1000 ms the last five.
    for (window_ms, paused) in
        [(100, 100.0), (200, 100.0), (500, 297.0), (1000, 490.0), (20_000, 5050.0)]
    {
        let window = windows.iter().find(|window| window["window_ms"] == window_ms).unwrap();
        assert_near(
            window["utilization"].as_f64().unwrap(),
            1.0 - paused / f64::from(window_ms),
            1e-12,
        );
    }
}

#[test]
fn a_cycle_of_many_pauses_counts_each() {
    let mut rig = Rig::new();
    for pause in 0..1000 {
        rig.wait(9);
        rig.pause(if pause == 500 { 5 } else { 1 }, Outcome::cycle_continues());
    }
    let heap = &heaps(rig.collect(2, Outcome::full()).name_value_line().to_string())[0];
    let figures = ["count", "total_ms", "p50_ms", "p999_ms", "max_ms"]
        .map(|name| heap["pauses"][name].as_f64().unwrap());
    assert_eq!(figures, [1001.0, 1006.0, 1.0, 2.0, 5.0]);
    assert_eq!(heap["some_pauses_are_estimated"], true);
    let windows = heap["minimum_utilization"].as_array().unwrap();
    assert!(
        !windows.is_empty()
            && windows
                .iter()
                .all(|window| (window["utilization"].as_f64().unwrap() - 0.9).abs() < 0.03)
    );
}

/// Collections of 2 ms every 10 ms, or as often as `period` says, with a date that follows the clock.
pub(crate) fn steady_lines(born_ms: u32, period: u32, between: fn(&mut Rig)) -> Vec<String> {
    struct Dated(ManualClock, u32);
    impl Clock for Dated {
        fn now(&self) -> std::time::Duration {
            self.0.now()
        }
        fn wall_clock(&self) -> std::time::SystemTime {
            std::time::UNIX_EPOCH + ms(self.1) + self.now()
        }
    }
    let mut rig = Rig::new();
    rig.tracer = Tracer::builder().clock(Dated(rig.clock.clone(), born_ms)).build();
    let line = |_| {
        rig.wait(period - 2);
        between(&mut rig);
        format!(
            "[1:1]{}\n",
            rig.collect(2, Outcome::young())
                .name_value_line()
                .to_string()
                .split_once(']')
                .unwrap()
                .1
        )
    };
    (0..30).map(line).collect()
}

#[test]
fn gaps_overlaps_and_abandoned_pauses_are_named_and_leave_the_utilization_right() {
    let abandon = |rig: &mut Rig| {
        rig.tracer.begin_pause();
        rig.wait(10);
        rig.tracer.abandon_pause();
    };
    let lines = steady_lines(0, 10, |_| ());
    for (log, collections, utilization, warning) in [
        ([&lines[..5], &lines[25..]].concat(), 10, 0.8, "collections missing from the log: 20"),
        ([&lines[..20], &lines[10..]].concat(), 30, 0.8, "repeated lines skipped: 10"),
        (steady_lines(0, 10, abandon), 30, 0.4, "300.000 ms of pauses belong to no collection"),
    ] {
        let heaps = heaps(log.concat());
        assert_eq!(
            (heaps.len(), &heaps[0]["collections"], &heaps[0]["mutator_utilization"]),
            (1, &json!(collections), &json!(utilization))
        );
        assert!(heaps[0]["warnings"][0].as_str().unwrap().starts_with(warning));
        assert!(crate::run(&["--csv"], log.concat()).errors.contains(warning));
    }
}

/// The lines as version 0.2.0 wrote them.
pub(crate) fn without_run_ids(lines: Vec<String>) -> Vec<String> {
    let run_id = regex::Regex::new(r" gc\.run=\d+").unwrap();
    lines.iter().map(|line| run_id.replace(line, "").into_owned()).collect()
}

#[test]
fn run_ids_decide_where_numbers_and_dates_would_mislead() {
    let counts = |log: String| -> Vec<_> {
        heaps(log).iter().map(|heap| heap["collections"].clone()).collect()
    };
    let [first, twin] = [(); 2].map(|()| steady_lines(0, 10, |_| ()));
    assert_eq!(counts(first.concat() + &twin.concat()), [30, 30]);
    // A forked child goes on with its parent's numbers and clock.
    assert_eq!(counts(first[..10].concat() + &twin[10..].concat()), [10, 20]);
    // Lines are lost while the system's clock is set.
    let later = first[20..].concat().replace("gc.unix_time=", "gc.unix_time=9000");
    assert_eq!(counts(first[..10].concat() + &later), [20]);
}

#[test]
fn replicas_with_one_name_are_kept_apart() {
    let (first, second) = (steady_lines(0, 10, |_| ()), steady_lines(3, 8, |_| ()));
    let [first, second] = [first, second].map(without_run_ids);
    let log: String =
        first.iter().zip(&second).map(|(a, b)| format!("web-1 | {a}web-2 | {b}")).collect();
    let figures: Vec<_> = heaps(log)
        .iter()
        .map(|heap| json!([heap["collections"], heap["mutator_utilization"], heap["warnings"]]))
        .collect();
    assert_eq!(figures, [json!([30, 0.8, []]), json!([30, 0.75, []])]);
}

#[test]
fn three_hundred_replicas_are_three_hundred_heaps() {
    // Many have the very same times, and some logs begin in the middle of a run.
    let replicas: Vec<_> =
        (0..300).map(|n| without_run_ids(steady_lines(7 * n, 8 + n % 5, |_| ()))).collect();
    for first_line in [|_| 0, |replica| replica % 20] {
        let round = |round: usize| {
            let lines = replicas.iter().enumerate();
            lines.map(move |(replica, lines)| lines[first_line(replica) + round].as_str())
        };
        let heaps = heaps((0..10).flat_map(round).collect::<String>());
        assert_eq!(heaps.len(), 300);
        assert!(
            heaps.iter().all(|heap| heap["collections"] == 10 && heap["warnings"] == json!([]))
        );
    }
}

#[test]
fn a_collection_that_was_sweeping_when_the_log_began_stays_with_its_heap() {
    let lines = steady_lines(0, 10, |_| ());
    let late = lines[20].replace("gc.sequence=21 ", "gc.sequence=10 ");
    let heaps = heaps(lines[10..20].concat() + &late);
    assert_eq!(
        (heaps.len(), &heaps[0]["collections"], &heaps[0]["warnings"]),
        (1, &json!(11), &json!([]))
    );
}

#[test]
fn a_heap_has_its_name_and_each_step_of_marking_counts_once() {
    let mut rig = Rig::with(|builder| builder.name("tenant] in [7"));
    let records = [Outcome::young(), Outcome::full()].map(|outcome| {
        rig.tracer.begin_pause();
        rig.mark(1000, 5);
        rig.tracer.end_pause(outcome).unwrap()
    });
    let heap =
        &heaps(records.each_ref().map(|record| record.name_value_line().to_string()).join("\n"))[0];
    assert_eq!(
        (&heap["name"], &heap["phases"][0]["total_ms"]),
        (&json!("tenant] in [7"), &json!(10.0))
    );
    assert_eq!(heaps(records[0].to_string())[0]["name"], "tenant] in [7");
}
