use crate::common::{PACKAGE, PREFIX, Scratch, installed_library, succeed};
use std::process::Command;
use std::time::Instant;
use std::{env, fs, mem};

const JEMALLOC: &str = "libjemalloc.so.2";
const SCRIPTS: [&[&str]; 3] = [
    &["jq", "--null-input", "--from-file", "groups.jq"],
    &["sqlite3", ":memory:", ".read table.sql"],
    &["lua5.4", "trees.lua"],
];

pub fn main() {
    let scratch = Scratch::new();
    let build = "cp \"$0\"/benches/goals/* . && cc -O2 pairs.c -o pairs && \
        c++ -O2 -g -pthread threads.cpp -o threads";
    succeed(scratch.command("sh").args(["-c", build, PACKAGE]));
    let ours =
        ["malloc", "bdwgc"].map(|name| installed_library(name).display().to_string()).join(":");
    let part = env::args().skip(1).find(|argument| !argument.starts_with('-'));
    println!("| work | ours | baseline | goal | |\n|---|--:|--:|--:|---|");
    if part.as_deref() != Some("times") {
        one_pair(&scratch, &ours);
        against_jemalloc(&scratch, &ours);
    }
    if part.as_deref() != Some("instructions") {
        against_heaptrack(&scratch);
        start(&scratch, &ours);
    }
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "**missed**" }
}

/// `jemalloc_options` are for `MALLOC_CONF`.
fn instructions(scratch: &Scratch, command: &[&str], preload: &str, jemalloc_options: &str) -> f64 {
    let mut valgrind = scratch.sampled("valgrind", preload);
    valgrind.args(["--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=counts"]);
    succeed(valgrind.args(command).env("MALLOC_CONF", jemalloc_options));
    if preload.contains("gc_tracer") && command != ["./pairs", "0"] {
        let is_sampled = scratch.heaps().iter().any(|file| !file.samples.is_empty());
        assert!(is_sampled, "{command:?} was not sampled");
    }
    let counts = fs::read_to_string(scratch.path("counts")).unwrap();
    counts.rsplit_once("summary:").unwrap().1.trim().parse().unwrap()
}

fn one_pair(scratch: &Scratch, ours: &str) {
    let [plain, sampled] = ["", ours].map(|preload| {
        let count = |pairs| instructions(scratch, &["./pairs", pairs], preload, "");
        (count("10000000") - count("0")) / 1e7
    });
    let added = sampled - plain;
    println!(
        "| instructions added to a `malloc` of 64 bytes and its `free`, samples included | {added:.1} \
         | glibc takes {plain:.0} | ≤ 12 | {} |",
        verdict(added <= 12.0)
    );
}

fn against_jemalloc(scratch: &Scratch, ours: &str) {
    let (mut sums, over_jemalloc) = ([0.0; 2], format!("{ours}:{JEMALLOC}"));
    for command in SCRIPTS {
        let plain = instructions(scratch, command, JEMALLOC, "");
        let added = [(&*over_jemalloc, ""), (JEMALLOC, "prof:true")]
            .map(|(preload, options)| instructions(scratch, command, preload, options) - plain);
        let [ours, theirs] = added.map(|added| 100.0 * added / plain);
        println!(
            "| instructions added to {} over jemalloc | {ours:.2}% | its own profiler adds {theirs:.2}% | | |",
            command[0]
        );
        sums = [sums[0] + added[0], sums[1] + added[1]];
    }
    let ([ours, theirs], ratio) = (sums.map(|sum| sum / 1e6), sums[0] / sums[1]);
    println!(
        "| the same, summed | {ours:.1} million, {ratio:.2} times | {theirs:.1} million | ≤ 0.75 times | {} |",
        verdict(ratio <= 0.75)
    );
}

/// Each one's median, from rounds in which they take turns.
fn medians<const N: usize>(rounds: usize, mut measure: impl FnMut(usize) -> f64) -> [f64; N] {
    let mut figures = [const { Vec::new() }; N];
    (0..rounds * N).for_each(|turn| figures[turn % N].push(measure(turn % N)));
    figures.map(|mut figures| *figures.select_nth_unstable_by(rounds / 2, f64::total_cmp).1)
}

/// Those of the command and all its children, in the kernel too.
fn cpu_seconds(command: &mut Command) -> f64 {
    let so_far = || {
        // SAFETY: zeroes are a valid value, and the call fills it in.
        let usage = unsafe {
            let mut usage: libc::rusage = mem::zeroed();
            libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
            usage
        };
        [usage.ru_utime, usage.ru_stime]
            .iter()
            .map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
            .sum::<f64>()
    };
    let before = so_far();
    succeed(command);
    so_far() - before
}

/// Both tools are run as users run them, so their summaries are included.
fn against_heaptrack(scratch: &Scratch) {
    let gc_tracer = PREFIX.join("bin/gc-tracer").display().to_string();
    let tools = [&[][..], &[&*gc_tracer, "run", "--"], &["heaptrack", "--output", "track"]];
    for command in SCRIPTS.into_iter().chain([&["./threads"][..]]) {
        let [plain, ours, theirs] = medians(9, |tool| {
            let line = [tools[tool], command].concat();
            cpu_seconds(scratch.command(line[0]).args(&line[1..]))
        });
        let (ours, theirs) = (ours - plain, theirs - plain);
        println!(
            "| CPU time that `run` adds to the {plain:.2} s of {} | {ours:.3} s, {:.3} times | heaptrack adds \
             {theirs:.2} s | < 0.1 times | {} |",
            command[0].trim_start_matches("./"),
            ours / theirs,
            verdict(ours < theirs / 10.0)
        );
    }
}

/// The folder is used again, as in a build, so this includes keeping it bounded.
fn start(scratch: &Scratch, ours: &str) {
    const STARTS: u32 = 64;
    let mut commands = ["", ours].map(|preload| scratch.sampled("./pairs", preload));
    commands
        .iter_mut()
        .for_each(|command| _ = command.arg("0").env("GC_TRACER_LOG", "heaps/gc.log"));
    let [plain, sampled] = medians(15, |which| {
        let began = Instant::now();
        (0..STARTS).for_each(|_| assert!(commands[which].status().unwrap().success()));
        (began.elapsed() / STARTS).as_secs_f64() * 1e3
    });
    let added = sampled - plain;
    println!(
        "| time that both libraries add to a program's start and exit | {added:.2} ms | it takes {plain:.2} ms \
         | < 1 ms | {} |",
        verdict(added < 1.0)
    );
}
