//! Fresh logs of real runs, and what `gc-tracer report --csv` makes of them.

use crate::programs::{mmtk_runtime, report, scratch, stdout_of};
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

/// A young generation that gives a few hundred collections a second.
pub const SMALL_SEMI_SPACE_MIB: u32 = 4;

pub fn of_node(flag: &str, workload: &str, semi_space_mib: u32) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/comparisons/workloads.js");
    let mut node = Command::new("node");
    // Or V8 now and then allocates straight into the old generation, and a run has no young rate.
    node.arg("--no-allocation-site-pretenuring");
    node.arg(format!("--max-semi-space-size={semi_space_mib}"));
    stdout_of(node.args([flag, script, workload, "6"]))
}

/// It fails if the run does, as when it is out of memory.
pub fn of_mmtk(arguments: &str) -> String {
    static RUNTIME: LazyLock<PathBuf> = LazyLock::new(|| mmtk_runtime(true));
    stdout_of(Command::new(&*RUNTIME).args(["--trace", "nvp"]).args(arguments.split(' ')))
}

pub struct Row(HashMap<String, String>);

impl Row {
    pub fn get(&self, column: &str) -> Option<f64> {
        self.0[column].parse().ok()
    }

    pub fn kind(&self) -> &str {
        &self.0["kind"]
    }

    /// One column over another, if both are above 0.
    pub fn ratio(&self, above: &str, below: &str) -> Option<f64> {
        Some(self.get(above)? / self.get(below)?).filter(|ratio| ratio.is_normal())
    }
}

pub fn rows(log: &str) -> Vec<Row> {
    let path = scratch("comparison.log");
    std::fs::write(&path, log).unwrap();
    let table = stdout_of(report().arg("--csv").arg(path));
    csv::Reader::from_reader(table.as_bytes()).deserialize().map(|row| Row(row.unwrap())).collect()
}
