//! The goals of the live file, which is read by the command as a user would.

use crate::{Goals, Subject, median, stdout_of};
use serde_json::Value;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use tempfile::TempDir;

const MIB: f64 = (1 << 20) as f64;

fn with_file(subject: &Subject) -> (Subject, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (Subject { live_folder: Some(folder.path().into()), ..subject.clone() }, folder)
}

/// Runs a task, and returns its folder and the figures that it printed.
fn leave_file(subject: &Subject, task: &str, number: usize) -> (TempDir, Vec<f64>) {
    let (subject, folder) = with_file(subject);
    let printed = subject.time(task, number);
    (folder, printed)
}

fn build_command() -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    crate::built_by(cargo.args(
        "build --quiet --release --features cli --bin gc-tracer --message-format json".split(' '),
    ))
}

pub fn run(sampling: &Subject, goals: &mut Goals) {
    let command = build_command();
    let profile = |folder: &TempDir, options: &[&str]| {
        stdout_of(Command::new(&command).arg("profile").arg(folder.path()).args(options))
    };
    let at_peak = |folder: &TempDir| {
        serde_json::from_str::<Value>(&profile(folder, &["--peak", "--json"])).unwrap()
    };

    // jemalloc's tidying by the clock would move a count by more than the goal allows.
    let steady = Subject { jemalloc_options: "dirty_decay_ms:-1", ..sampling.clone() };
    let (live, _folder) = with_file(&steady);
    let (with, without) = (live.instructions(), steady.instructions());
    let points = [0, 1, 2].map(|program| 100.0 * (with[program] / without[program] - 1.0));
    let measured = points.map(|points| format!("{points:.2}")).join(", ") + " points";
    goals.add(
        "instructions that a live file adds to each program".into(),
        measured,
        "≤ 0.1",
        points.iter().all(|&points| points <= 0.1),
    );

    let (folder, _) = leave_file(sampling, "long-run", 100_000_000);
    let file = std::fs::read_dir(&folder).unwrap().next().unwrap().unwrap().metadata().unwrap();
    let (used, allowed) = (file.blocks() as f64 * 512.0 / MIB, 4.0 + 0.002 * 256.0);
    goals.add(
        "its blocks after 100 million samples in a heap of 256 MiB".into(),
        format!("{used:.2} MiB"),
        &format!("≤ {allowed:.2}"),
        used <= allowed,
    );

    let (folder, _) = leave_file(&sampling.every(1), "many-stacks", 10_000);
    let seconds = median((0..crate::TIMED_RUNS).map(|_| {
        let start = Instant::now();
        assert!(profile(&folder, &[]).contains("subject::"), "it found no names");
        start.elapsed().as_secs_f64()
    }));
    goals.add(
        "reading 65,536 samples in 10,000 stacks, with names".into(),
        format!("{seconds:.2} s"),
        "< 1",
        seconds < 1.0,
    );

    let (folder, millis) = leave_file(sampling, "spike", 300);
    let peak = at_peak(&folder);
    let is_spike = |function: &&Value| function["name"].as_str().unwrap().ends_with("::spikes");
    let found = peak["functions"]
        .as_array()
        .unwrap()
        .iter()
        .find(is_spike)
        .map_or(0.0, |one| one["cumulative"].as_f64().unwrap() / MIB);
    // Each block is sampled with a chance of 0.86, so the standard error is 6.9 MiB.
    goals.add(
        format!("a spike of 300 MiB, made in {:.1} ms", millis[0]),
        format!("{found:.0} MiB"),
        "300 ± 21",
        (found - 300.0).abs() <= 21.0,
    );

    for mebibytes in [16, 256, 4096] {
        let total = |_| {
            at_peak(&leave_file(sampling, "level", mebibytes).0)["total"].as_f64().unwrap() / MIB
        };
        let excess = 100.0 * (median((0..3).map(total)) / mebibytes as f64 - 1.0);
        println!("The peak of a level heap of {mebibytes} MiB is {excess:.0}% too high.");
    }
}
