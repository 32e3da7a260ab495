//! For those who change a collector: comparisons, budgets, and a part of a log.

use crate::shapes::log_of;
use crate::{clean, command, finish, heaps, node_line, run};
use serde_json::{Value, json};
use std::process::Command;

/// 400 collections with noisy pauses, in a program whose second half is five times as hard.
fn noisy_run(seed: u64, pause_factor: f64, live: f64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let line = |n: u32| {
        let stage = if n > 200 { 5.0 } else { 1.0 };
        let pause = pause_factor * stage * (0.5 + random.f64());
        let kind = if n.is_multiple_of(10) { "Mark-Compact" } else { "Scavenge" };
        node_line(100 * n, kind, live + 100.0, live + random.f64(), pause)
    };
    (1..=400).map(line).collect()
}

fn compare(flags: &[&str], logs: [String; 2]) -> String {
    let files = logs.map(|log| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, log).unwrap();
        file.into_temp_path()
    });
    let run = finish(
        Command::new(env!("CARGO_BIN_EXE_gc-tracer")).arg("compare").args(flags).args(&files),
    );
    assert!(run.succeeded && run.errors.is_empty(), "{}", run.errors);
    run.out
}

#[test]
fn two_runs_of_one_program_show_no_change() {
    for seed in 0..10 {
        let text = compare(&[], [noisy_run(seed, 1.0, 20.0), noisy_run(seed + 10, 1.1, 20.0)]);
        assert!(text.starts_with("No change stands out"), "{text}");
    }
}

#[test]
fn a_real_change_stands_out_alone() {
    let verdicts = |after| {
        let text = compare(&["--json"], [noisy_run(1, 1.0, 20.0), after]);
        let comparison: Value = serde_json::from_str(&text).unwrap();
        let verdict = |name| {
            let mut changes = comparison["changes"].as_array().unwrap().iter();
            changes.find(|change| change["name"] == name).unwrap()["verdict"].clone()
        };
        json!(["median", "mutator utilization", "after full collections, mean"].map(verdict))
    };
    assert_eq!(verdicts(noisy_run(2, 1.6, 20.0)), json!(["higher", "lower", "noise"]));
    assert_eq!(verdicts(noisy_run(2, 1.0, 15.0)), json!(["noise", "noise", "lower"]));
    let few = compare(&[], [2.0, 8.0].map(|pause| node_line(100, "Scavenge", 9.0, 1.0, pause)));
    assert!(few.starts_with("There are too few") && few.contains("+300.0%"), "{few}");
}

/// A collection ends each second, and the nth takes n ms.
fn ramp() -> Vec<String> {
    (1..=100).map(|n| node_line(1000 * n, "Scavenge", 9.0, 1.0, n.into())).collect()
}

#[test]
fn a_broken_budget_is_named_and_has_its_own_exit_code() {
    let log = ramp().concat();
    for (option, kept, broken, found) in [
        ("--max-pause", "100ms", "99.9ms", "100.00 ms"),
        ("--max-percentile", "75=75ms", "p75=0.074s", "75.00 ms"),
        ("--min-utilization", "94%", "95%", "94.9%"),
        ("--min-utilization", "50%@200ms", "51%@200ms", "50.0%"),
    ] {
        clean(&[option, kept], &log);
        for form in [&[][..], &["--json"], &["--csv"]] {
            let run = run(&[form, &[option, broken]].concat(), &log);
            assert_eq!(run.code, Some(3));
            assert!(run.errors.contains(option) && run.errors.contains(found), "{}", run.errors);
        }
    }
    let (_, closed) = std::io::pipe().unwrap();
    let status =
        command(&["--csv", "--max-pause", "1ms"], &log).stdout(closed).output().unwrap().status;
    assert_eq!(status.code(), Some(3));
    for unclear in [["--max-pause", "50"], ["--min-utilization", "0.9"], ["--from", "12"]] {
        assert_eq!(run(&unclear, &log).code, Some(2));
    }
}

#[test]
fn a_period_has_only_its_own_collections() {
    let lines = ramp();
    let dated = lines
        .iter()
        .zip(1..)
        .map(|(line, n)| format!("2027-01-04T13:{:02}:{:02}+01:00 {line}", n / 60, n % 60));
    let dated: String = dated.collect();
    let by_age = clean(&["--json", "--from", "11s", "--to", "1m"], &dated);
    let heap = &serde_json::from_str::<Value>(&by_age).unwrap()["heaps"][0];
    assert_eq!(heap["pauses"], heaps(lines[10..60].concat())[0]["pauses"]);
    assert_eq!(heap["whole_log"], heaps(lines[9..60].concat())[0]["whole_log"]);
    assert_eq!(
        clean(&["--json", "--from", "2027-01-04T12:00:11Z", "--to", "2027-01-04 12:01"], &dated),
        by_age
    );
    assert!(crate::page(&dated).contains(" s (2027-01-04 12:01:40.000 UTC). "));
    for (from, expected) in [("2h", "no collection between"), ("2027-01-04", "have no dates")] {
        let run = run(&["--from", from], lines.concat());
        assert!(!run.succeeded && run.errors.contains(expected), "{}", run.errors);
    }
}

#[test]
fn a_job_can_fail_on_longer_pauses_or_too_few_to_judge() {
    let code = |after: String| {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("before"), noisy_run(1, 1.0, 20.0)).unwrap();
        std::fs::write(folder.path().join("after"), after).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_gc-tracer"));
        command.args(["compare", "--fail-if-longer", "before", "after"]).current_dir(&folder);
        command.output().unwrap().status.code()
    };
    assert_eq!([0.5, 1.0, 1.6].map(|factor| code(noisy_run(2, factor, 20.0))), [0, 0, 3].map(Some));
    assert_eq!(code(noisy_run(2, 9.0, 20.0).split_inclusive('\n').take(4).collect()), Some(3));
}

/// `count` pauses of 1 to 2 ms, of which `long` take 40 ms.
fn run_with_long_pauses(seed: u64, count: u32, long: u32) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let line = |n: u32| {
        let pause = if n % 45 == 7 && n / 45 < long { 40.0 } else { 1.0 + random.f64() };
        node_line(100 * n, "Scavenge", 9.0, 1.0, pause)
    };
    (1..=count).map(line).collect()
}

#[test]
fn a_few_long_pauses_that_the_other_log_lacks_stand_out() {
    let logs = |[before, after]: [(u32, u32); 2]| {
        [run_with_long_pauses(1, before.0, before.1), run_with_long_pauses(2, after.0, after.1)]
    };
    for (runs, expected) in [
        ([(300, 0), (300, 3)], ["noise", "noise", "higher"]),
        ([(300, 0), (300, 6)], ["noise", "higher", "higher"]),
        ([(300, 3), (300, 0)], ["noise", "noise", "lower"]),
        ([(300, 1), (300, 3)], ["noise", "noise", "noise"]),
        ([(300, 0), (300, 1)], ["noise", "noise", "too_few_samples"]),
        // The shorter run may have ended before its first long pause.
        ([(300, 0), (3000, 3)], ["noise", "noise", "too_few_samples"]),
    ] {
        let comparison: Value = serde_json::from_str(&compare(&["--json"], logs(runs))).unwrap();
        let verdicts = [0, 2, 3].map(|row| comparison["changes"][row]["verdict"].clone());
        assert_eq!(json!(verdicts), json!(expected), "{runs:?}");
    }
    let text = compare(&[], logs([(300, 0), (300, 3)]));
    assert!(text.contains("3 of the 300 pauses after took 20.00 ms or more"), "{text}");
}

fn verdicts_on<const N: usize>(names: [&str; N], logs: [String; 2]) -> [Value; N] {
    let comparison: Value = serde_json::from_str(&compare(&["--json"], logs)).unwrap();
    let changes = comparison["changes"].as_array().unwrap();
    names.map(|name| {
        changes.iter().find(|change| change["name"] == name).unwrap()["verdict"].clone()
    })
}

#[test]
fn a_heap_that_has_doubled_is_higher_though_both_runs_start_alike() {
    let sizes = ["peak", "after full collections, mean"];
    let growing = |count, top: f64| log_of(count, |n| 10.0 + top * (n / f64::from(count)).powi(4));
    assert_eq!(verdicts_on(sizes, [growing(40, 200.0), growing(40, 480.0)]), ["higher"; 2]);
    assert_eq!(verdicts_on(sizes, [growing(40, 480.0), growing(40, 200.0)]), ["lower"; 2]);
    assert_eq!(verdicts_on(sizes, [growing(40, 200.0), growing(40, 230.0)]), ["noise"; 2]);
}

#[test]
fn the_counts_and_the_total_pause_are_compared() {
    let totals = ["collections", "full collections", "total pause"];
    let run = |count| log_of(count, |_| 50.0);
    assert_eq!(verdicts_on(totals, [run(40), run(120)]), ["higher"; 3]);
    assert_eq!(verdicts_on(totals, [run(40), run(44)]), ["noise"; 3]);
}
