//! The goals that are counted in instructions, by valgrind.

use crate::programs::{build, median, scratch, stdout_of};
use crate::table::{Goal::AtMost, row};
use std::path::Path;
use std::process::Command;

fn count(program: &Path, arguments: &str, preload: &Path) -> f64 {
    let counts = scratch("cachegrind.out");
    let mut valgrind = Command::new("valgrind");
    valgrind
        .args(["--tool=cachegrind", "--cache-sim=no", "--fair-sched=yes"])
        .arg(format!("--log-file={}", scratch("valgrind.log").display()))
        .arg(format!("--cachegrind-out-file={}", counts.display()));
    valgrind.env("LD_PRELOAD", preload).current_dir(scratch(""));
    stdout_of(valgrind.arg(program).args(arguments.split(' ')));
    let counts = std::fs::read_to_string(counts).unwrap();
    counts.lines().find_map(|line| line.strip_prefix("summary: ")?.parse().ok()).unwrap()
}

pub fn allocator() {
    let [system, peer, tracing, sampling] = ["system", "peer", "tracing", "sampling"].map(|name| {
        let program =
            build(&format!("--package speed --bench allocate -- --cfg allocator=\"{name}\""), name);
        ["inlined", "library"].map(|form| {
            let [fewer, more] = [100_000, 200_000]
                .map(|times| count(&program, &format!("{form} {times}"), Path::new("")));
            ((more - fewer) / 1e5).round()
        })
    });
    for (work, counts, most) in
        [("the allocator wrapper", tracing, 10.0), ("with sampling on", sampling, 17.0)]
    {
        for (form, name) in ["a `Box`", "a `String` cloned in `std`"].into_iter().enumerate() {
            let text = format!(
                "instructions more than `System`'s {} (alloc_tracker adds {})",
                system[form],
                peer[form] - system[form]
            );
            row(&format!("{work}: {name}"), counts[form] - system[form], text, AtMost(most));
        }
    }
}

/// The flight recorder, the log and the metrics. Valgrind makes every pause about 50 times as long,
/// so the threshold of a slow one is 50 times the usual 50 ms.
const PRODUCTION: &str = "--slow-pauses pauses --slow-pause-ms 2500 --log gc.log --metrics gc.prom";

pub fn mmtk() {
    let (source, preload) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/goals/fixed_mmap.rs"), scratch("fixed_mmap.so"));
    stdout_of(
        Command::new("rustc")
            .args(["--edition=2024", "--crate-type=cdylib", "-O", source, "-o"])
            .arg(&preload),
    );
    // In several units, the compiler inlines MMTk's own code differently from build to build, and
    // that moves the count by more than the tracer does.
    let [traced, untraced] = ["traced", "untraced"].map(|name| {
        let flags = if name == "untraced" { " --cfg untraced" } else { "" };
        build(&format!("--package mmtk-runtime -- -C codegen-units=1{flags}"), name)
    });
    for (plan, workload) in [("GenImmix", "phases"), ("Immix", "trees"), ("StickyImmix", "cache")] {
        let arguments =
            format!("--plan {plan} --workload {workload} --mutators 4 --workers 2 --rounds 20");
        let in_production = format!("{arguments} {PRODUCTION}");
        let runs = [(&untraced, &arguments), (&traced, &arguments), (&traced, &in_production)];
        // The threads take different turns in each run.
        let round = |_| runs.map(|(runtime, arguments)| count(runtime, arguments, &preload));
        let rounds: Vec<_> = (0..5).map(round).collect();
        let [plain, counts @ ..] =
            [0, 1, 2].map(|run| median(rounds.iter().map(|round| round[run]).collect()));
        let text = format!("% more than the untraced {:.1} billion instructions", plain / 1e9);
        let set_ups = ["traced", "with the flight recorder, the log and metrics"];
        for (set_up, count) in set_ups.into_iter().zip(counts) {
            let work = format!("`mmtk-runtime` {set_up}: {plan}, {workload}");
            row(&work, 100.0 * (count / plain - 1.0), &text, AtMost(1.0));
        }
    }
}
