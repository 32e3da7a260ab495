//! The heap profiler's goals, with the measured figures. It needs x86-64 Linux and valgrind.
//!
//! ```text
//! cargo run --release --manifest-path benches/profilers/Cargo.toml --target-dir target/profilers
//! ```
//!
//! After `--`, `programs`, `peers`, `parts`, `memory` or `live` runs only that section.

mod live;

use std::path::PathBuf;
use std::process::{Command, Stdio};

const DEFAULT_INTERVAL: u64 = 512 << 10;
/// Each with its rounds or requests, which make about a billion instructions.
const PROGRAMS: [(&str, usize); 3] = [("serde_json", 30), ("syn", 5), ("axum", 5000)];
/// jemalloc tidies its heap by the clock, which moves a count by about 0.2%.
const COUNTED_RUNS: usize = 7;
/// The peers are far from any goal, and slow to count.
const PEERS_COUNTED_RUNS: usize = 3;
const TIMED_RUNS: usize = 9;

/// A build of `subject`, and its sampling interval, where 0 is off.
#[derive(Clone)]
struct Subject {
    program: PathBuf,
    is_plain_jemalloc: bool,
    counted_runs: usize,
    interval: u64,
    live_folder: Option<PathBuf>,
    jemalloc_options: &'static str,
}

impl Subject {
    fn build(allocator: &str) -> Self {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
        // This program is in the target folder's `release`.
        cargo.env("CARGO_TARGET_DIR", std::env::current_exe().unwrap().ancestors().nth(2).unwrap());
        cargo.args(
            "rustc --quiet --release --bin subject --message-format json -- --cfg".split(' '),
        );
        let built = PathBuf::from(built_by(cargo.arg(format!("allocator=\"{allocator}\""))));
        let program = built.with_file_name(format!("subject-{allocator}"));
        std::fs::copy(built, &program).unwrap();
        let has_goal = ["jemalloc", "sampling", "profiling"].contains(&allocator);
        let counted_runs = if has_goal { COUNTED_RUNS } else { PEERS_COUNTED_RUNS };
        let is_plain_jemalloc = allocator == "jemalloc";
        Self {
            program,
            is_plain_jemalloc,
            counted_runs,
            interval: DEFAULT_INTERVAL,
            live_folder: None,
            jemalloc_options: "",
        }
    }

    fn every(&self, interval: u64) -> Self {
        Self { interval, ..self.clone() }
    }

    fn run(&self, command: &mut Command, task: &str, number: usize) -> String {
        command.env("_RJEM_MALLOC_CONF", self.jemalloc_options);
        if self.is_plain_jemalloc && self.interval > 0 {
            let options =
                format!("prof:true,lg_prof_sample:{},prof_bt_max:512", self.interval.ilog2());
            command.env("_RJEM_MALLOC_CONF", options);
        }
        command.envs(self.live_folder.iter().map(|folder| ("GC_TRACER_LIVE", folder)));
        stdout_of(command.args([self.interval.to_string(), task.to_owned(), number.to_string()]))
    }

    /// The figures that a timed task prints.
    fn time(&self, task: &str, number: usize) -> Vec<f64> {
        let printed = self.run(&mut Command::new(&self.program), task, number);
        printed.split_whitespace().map(|figure| figure.parse().unwrap()).collect()
    }

    /// The instructions of each whole program, from its start to its exit.
    fn instructions(&self) -> [f64; 3] {
        let count = |task: &str, number| {
            let counts = self.program.with_extension(task);
            let mut valgrind = Command::new("valgrind");
            valgrind.args(["--log-file=/dev/null", "--tool=cachegrind", "--cache-sim=no"]);
            valgrind.arg(format!("--cachegrind-out-file={}", counts.display())).arg(&self.program);
            self.run(&mut valgrind, task, number);
            let counts = std::fs::read_to_string(counts).unwrap();
            counts.lines().find_map(|line| line.strip_prefix("summary: ")?.parse().ok()).unwrap()
        };
        let median_of =
            |(task, number)| median((0..self.counted_runs).map(|_| count(task, number)));
        std::thread::scope(|scope| {
            let threads = PROGRAMS.map(|program| scope.spawn(move || median_of(program)));
            threads.map(|thread| thread.join().unwrap())
        })
    }

    /// Prints and returns the percentage of instructions that it adds to each program.
    fn added_to(&self, plain: [f64; 3], name: &str) -> [f64; 3] {
        let counts = self.instructions();
        let added = [0, 1, 2].map(|program| 100.0 * (counts[program] / plain[program] - 1.0));
        println!("| {name} | {} |", added.map(|percent| format!("{percent:.2}%")).join(" | "));
        added
    }
}

fn stdout_of(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8(output.stdout).unwrap()
}

/// Runs Cargo with messages in JSON, and returns the program that it built.
fn built_by(cargo: &mut Command) -> String {
    let executable = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(String::from)
    };
    stdout_of(cargo).lines().find_map(executable).unwrap()
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median of each figure, over runs that take turns so that all meet the same noise.
fn medians<const N: usize>(run: impl Fn() -> [f64; N]) -> [f64; N] {
    let runs: Vec<_> = (0..TIMED_RUNS).map(|_| run()).collect();
    std::array::from_fn(|figure| median(runs.iter().map(|run| run[figure])))
}

/// The rows of the table of goals.
#[derive(Default)]
struct Goals(Vec<String>);

impl Goals {
    fn add(&mut self, work: String, measured: String, goal: &str, is_met: bool) {
        let verdict = if is_met { "met" } else { "**missed**" };
        self.0.push(format!("| {work} | {measured} | {goal} | {verdict} |"));
    }
}

fn programs(jemalloc: &Subject, sampling: &Subject, with_peers: bool, goals: &mut Goals) {
    println!(
        "| instructions added to plain jemalloc | serde_json | syn | axum |\n|---|--:|--:|--:|"
    );
    let plain = jemalloc.every(0).instructions();
    let sampled = sampling.added_to(plain, "`SamplingAllocator`");
    let counted = Subject::build("profiling").added_to(plain, "`ProfilingAllocator`");
    let theirs = jemalloc.added_to(plain, "jemalloc's own profiler");
    if with_peers {
        Subject::build("rpprof").added_to(plain, "rpprof");
        Subject::build("libdd")
            .added_to(plain, "libdd-profiling-heap-allocator, with no agent and so no samples");
        let system = Subject::build("system").instructions();
        Subject::build("pprof-alloc").added_to(system, "pprof-alloc, over the system's allocator");
        let mimalloc = Subject::build("mimalloc");
        mimalloc
            .added_to(mimalloc.every(0).instructions(), "mimalloc-pprof, over itself switched off");
    }
    println!();
    let ratio = (sampled[0] + sampled[1]) / (theirs[0] + theirs[1]);
    let measured = format!("{ratio:.2} × the instructions that jemalloc's profiler adds");
    goals.add(
        "`SamplingAllocator`: serde_json and syn".into(),
        measured,
        "≤ 0.95; aim 0.8",
        ratio <= 0.95,
    );
    for (((program, _), percent), most) in PROGRAMS.into_iter().zip(counted).zip([3.5, 7.5]) {
        let (work, goal) = (format!("`ProfilingAllocator`: {program}"), format!("≤ {most}%"));
        goals.add(work, format!("{percent:.2}% more instructions"), &goal, percent <= most);
    }
}

fn parts(jemalloc: &Subject, sampling: &Subject, goals: &mut Goals) {
    for depth in [20, 60, 150] {
        let time = |subject: &Subject| subject.every(1).time("sample", depth)[0] / 1e3;
        let [ours, theirs] = medians(|| [sampling, jemalloc].map(time));
        let ratio = theirs / ours;
        let measured = format!("{ratio:.1} × as fast as jemalloc's: {ours:.2} µs and {theirs:.2}");
        goals.add(
            format!("one sample, {depth} frames deep"),
            measured,
            "≥ 5; aim 15",
            ratio >= 5.0,
        );
    }

    for (bytes, samples) in
        [(512 << 10, "in a heap of 32 GiB"), (64, "from an interval of 8 bytes")]
    {
        let tasks = ["small-block-with-samples", "small-block"];
        let [with, without] = medians(|| tasks.map(|task| sampling.time(task, bytes)[0]));
        let ratio = with / without;
        let work = format!("a small block's allocation and free, beside 65,536 samples {samples}");
        let measured = format!("{ratio:.2} × its time with none: {with:.2} ns and {without:.2}");
        goals.add(work, measured, "≤ 1.1", ratio <= 1.1);
    }

    let [millis, mebibytes] =
        medians(|| sampling.every(1).time("write", 10_000).try_into().unwrap());
    goals.add(
        "a profile without names, of 10,000 stacks".into(),
        format!("{millis:.1} ms and {mebibytes:.1} MiB"),
        "≤ 10 ms and 8 MiB",
        millis <= 10.0 && mebibytes <= 8.0,
    );
}

fn memory(subject: &Subject, goals: &mut Goals) {
    for allocator in ["glibc", "jemalloc", "mimalloc"] {
        for (largest_bytes, sizes) in [(512, "equal"), (8192, "mixed")] {
            let resident = |interval| {
                subject.every(interval).time(&format!("cache-{allocator}"), largest_bytes)[0]
            };
            let [with, without] = [DEFAULT_INTERVAL, 0].map(resident);
            goals.add(
                format!("a cache's resident memory over {allocator}, with {sizes} sizes"),
                format!("{with:.1} MiB, and {without:.1} without sampling"),
                "≤ 2% + 8 MiB more",
                with <= 1.02 * without + 8.0,
            );
        }
    }
}

fn main() {
    let sections: Vec<_> = std::env::args().skip(1).collect();
    let is_wanted = |section| sections.is_empty() || sections.iter().any(|name| name == section);
    let (jemalloc, sampling) = (Subject::build("jemalloc"), Subject::build("sampling"));
    let mut goals = Goals::default();
    if is_wanted("programs") || is_wanted("peers") {
        programs(&jemalloc, &sampling, is_wanted("peers"), &mut goals);
    }
    if is_wanted("parts") {
        parts(&jemalloc, &sampling, &mut goals);
    }
    if is_wanted("memory") {
        memory(&Subject::build("system"), &mut goals);
    }
    if is_wanted("live") {
        live::run(&sampling, &mut goals);
    }
    println!("| work | measured | goal | |\n|---|---|---|---|\n{}", goals.0.join("\n"));
}
