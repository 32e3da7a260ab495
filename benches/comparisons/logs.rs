//! Logs of real runs, and what `gc-tracer report --csv` makes of them.
//!
//! Each log is kept under `target/tmp`. With `--reuse`, a kept log stands in for a new run, so
//! that two versions of an estimator can be judged on the same data.

use crate::programs::{mmtk_runtime, report, scratch, stdout_of};
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

/// A young generation that gives a few hundred collections a second.
pub const SMALL_SEMI_SPACE_MIB: u32 = 4;
pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/comparisons");

pub fn of_node(flag: &str, workload: &str, semi_space_mib: u32) -> String {
    let name = format!("{flag} {workload} {semi_space_mib}");
    kept("logs", &name, || stdout_of(node(flag, workload, semi_space_mib).arg("6")))
}

/// Four seconds of name=value lines, timed by the program's CPU time.
pub fn of_node_on_cpu_clock(workload: &str) -> String {
    let (flag, mib) = ("--trace-gc-nvp", SMALL_SEMI_SPACE_MIB);
    let run = || stdout_of(on_cpu_clock(node(flag, workload, mib).arg("4")));
    kept("logs-cpu-clock", &format!("{flag} {workload} {mib}"), run)
}

/// It fails if the run does, as when it is out of memory.
pub fn of_mmtk(arguments: &str) -> String {
    kept("logs", arguments, || stdout_of(&mut mmtk(arguments)))
}

/// For runs in which one thread works at a time, since only then is CPU time like a quiet machine's.
pub fn of_mmtk_on_cpu_clock(arguments: &str) -> String {
    kept("logs-cpu-clock", arguments, || stdout_of(on_cpu_clock(&mut mmtk(arguments))))
}

fn node(flag: &str, workload: &str, semi_space_mib: u32) -> Command {
    let mut node = Command::new("node");
    // Or V8 now and then allocates straight into the old generation, and a run has no young rate.
    node.arg("--no-allocation-site-pretenuring");
    node.arg(format!("--max-semi-space-size={semi_space_mib}"));
    node.args([flag, &format!("{SOURCES}/workloads.js"), workload]);
    node
}

fn mmtk(arguments: &str) -> Command {
    static RUNTIME: LazyLock<PathBuf> = LazyLock::new(mmtk_runtime);
    let mut runtime = Command::new(&*RUNTIME);
    runtime.args(["--trace", "nvp"]).args(arguments.split(' '));
    runtime
}

/// Preloads `cpu_clock.c`. On systems other than Linux, the program keeps the wall clock.
fn on_cpu_clock(program: &mut Command) -> &mut Command {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let (source, library) = (format!("{SOURCES}/cpu_clock.c"), scratch("cpu_clock.so"));
        stdout_of(Command::new("cc").args(["-shared", "-fPIC", &source, "-o"]).arg(&library));
        library
    });
    if cfg!(target_os = "linux") { program.env("LD_PRELOAD", &*LIBRARY) } else { program }
}

pub fn kept(folder: &str, name: &str, run: impl FnOnce() -> String) -> String {
    let folder = scratch(folder);
    let path = folder.join(name.replace(|c: char| !c.is_ascii_alphanumeric(), "_") + ".log");
    if path.exists() && std::env::args().any(|word| word == "--reuse") {
        return std::fs::read_to_string(path).unwrap();
    }
    let log = run();
    std::fs::create_dir_all(folder).unwrap();
    std::fs::write(path, &log).unwrap();
    log
}

/// One collection's cells, by the names of their columns.
pub struct Row(HashMap<String, String>);

impl Row {
    pub fn get(&self, column: &str) -> Option<f64> {
        self.0[column].parse().ok()
    }

    pub fn kind(&self) -> &str {
        &self.0["kind"]
    }
}

pub fn rows(log: &str) -> Vec<Row> {
    let path = scratch("comparison.log");
    std::fs::write(&path, log).unwrap();
    let table = stdout_of(report().arg("--csv").arg(path));
    csv::Reader::from_reader(table.as_bytes()).deserialize().map(|row| Row(row.unwrap())).collect()
}
