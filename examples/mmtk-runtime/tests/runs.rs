//! Runs the program, which fails by itself if the heap or the tracer's totals are wrong.

use std::process::{Command, Output};

fn run(arguments: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_mmtk-runtime")).args(arguments.split(' ')).output().unwrap()
}

fn stdout_of(arguments: &str) -> String {
    let output = run(arguments);
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_plan_counts_exactly_with_more_mutators_than_cores() {
    let mutators = (std::thread::available_parallelism().unwrap().get() + 2).min(256);
    let plans = [
        ("Immix", "trees", "Mark-sweep"),
        ("GenImmix", "phases", "Scavenge"),
        ("StickyImmix", "cache", "Scavenge"),
        ("SemiSpace", "cache", "Mark-sweep"),
        ("MarkSweep", "phases", "Mark-sweep"),
        ("ConcurrentImmix", "cache", "Mark-sweep"),
    ];
    for (plan, workload, line) in plans {
        let out = stdout_of(&format!(
            "--plan {plan} --workload {workload} --mutators {mutators} --rounds 12"
        ));
        assert!(out.contains(line), "{plan} did not collect:\n{out}");
        assert!(out.ends_with("the tracer's totals equal the runtime's own.\n"), "{out}");
    }
}

#[test]
fn a_concurrent_cycle_is_one_record_of_two_pauses() {
    let out = stdout_of("--plan ConcurrentImmix --workload cache --rounds 12 --trace nvp");
    let is_cycle =
        |line: &str| line.contains(" gc.pauses=2 ") && line.contains(" gc.incremental=1 ");
    assert!(out.lines().any(is_cycle), "{out}");
}

#[test]
fn the_heap_follows_the_advice_or_mmtks_own_sizing() {
    let limits = |arguments: &str| -> Vec<u64> {
        let out = stdout_of(&format!("{arguments} --mutators 2 --rounds 3 --trace nvp"));
        let limits = out.split(' ').filter_map(|pair| pair.strip_prefix("gc.committed_before="));
        limits.map(|bytes| bytes.parse().unwrap()).collect()
    };
    for plan in ["Immix", "SemiSpace"] {
        let limits = limits(&format!("--plan {plan} --workload trees --heap advice:1e-7"));
        // Advice follows measured speeds, so any one limit can happen to equal the first.
        let has_moved = limits.iter().any(|&limit| limit != limits[0]);
        assert!(limits[0] == 32 << 20 && has_moved, "{limits:?}");
    }
    assert_eq!(limits("--heap dynamic:40")[0], 40 << 20);
}

/// The verdicts depend on the machine's load, so a benchmark counts those.
#[test]
fn every_fault_strikes_and_leaves_the_heap_and_the_totals_right() {
    for fault in ["skip-polls", "long-list", "surge", "slow-phase", "sleep"] {
        let out =
            stdout_of(&format!("--workload requests --rounds 30 --mutators 2 --fault {fault}"));
        assert!(out.contains("\nFault ") && out.contains(" explained\n"), "{out}");
    }
}

#[test]
fn the_production_set_up_logs_each_collection_and_saves_a_slow_pause() {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("production");
    _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_mmtk-runtime"))
        .args("--rounds 4 --log gc.log --slow-pauses saved --slow-pause-ms 0".split(' '))
        .current_dir(&folder)
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let collections = printed.lines().filter(|line| line.starts_with('[')).count();
    let logged = std::fs::read_to_string(folder.join("gc.log")).unwrap().lines().count();
    assert!(output.status.success() && collections > 0 && logged == collections, "{printed}");
    assert!(folder.join("saved").read_dir().unwrap().count() > 0);
}

#[test]
fn bad_values_get_an_error_that_names_the_flag() {
    for arguments in [
        "--plan G1",
        "--mutators 0",
        "--workers many",
        "--trace xml",
        "--workload x",
        "--heap big",
        "--heap fixed:1",
        "--heap advice:0",
    ] {
        let output = run(arguments);
        let (flag, error) =
            (arguments.split(' ').next().unwrap(), String::from_utf8_lossy(&output.stderr));
        assert_eq!(output.status.code(), Some(2));
        assert!(error.contains("invalid value") && error.contains(flag), "{error}");
    }
}

#[test]
fn a_bad_path_stops_the_run_early_and_a_full_disk_only_at_its_end() {
    for flag in ["--metrics", "--profile", "--timeline"] {
        let output = run(&format!("{flag} /no/such/folder/file"));
        let error = String::from_utf8_lossy(&output.stderr);
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &[][..]));
        assert!(error.starts_with("error: cannot write /no/such/folder/file: "), "{error}");
    }
    if cfg!(target_os = "linux") {
        let output = run("--rounds 4 --profile /dev/full");
        assert!(String::from_utf8_lossy(&output.stdout).contains("totals equal the runtime's own"));
        assert!(String::from_utf8_lossy(&output.stderr).contains("/dev/full: No space left"));
    }
}
