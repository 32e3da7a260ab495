//! Our estimates from a Node log's raw figures, against those that V8 printed on the same lines.

use crate::logs;
use crate::programs::{median, stdout_of};
use regex::Regex;
use std::process::Command;

/// Node 20's default. A quarter of it fills in 0.4 ms, which the log's rounding to 0.1 ms spoils.
const SEMI_SPACE_MIB: u32 = 16;

pub fn compare() {
    let version = stdout_of(Command::new("node").args(["-p", "parseInt(process.versions.node)"]));
    let version: u32 = version.trim().parse().unwrap();
    // From Node 24 on, V8's printed speed is of the survivors, and its rate no longer a ring's.
    let speed = if version < 24 { "young_speed" } else { "young_survivor_speed" };
    println!("Node {version}: the median error, and for survival the largest\n");
    println!(
        "| workload | collections | {speed} | allocation_rate | survival_percent |\n|---|--:|--:|--:|--:|"
    );
    for workload in ["even", "steps", "waves", "bursts"] {
        let log = logs::of_node("--trace-gc-nvp", workload, SEMI_SPACE_MIB);
        let rows = logs::rows(&log);
        let lines = log.lines().filter(|line| line.contains("pause"));
        assert_eq!(rows.len(), lines.clone().count());
        let pairs = |column: &str, key: &str| -> Vec<(f64, f64)> {
            let pattern = Regex::new(&format!(r#"[ "]{key}(?:=|":)([0-9.e+]+)"#)).unwrap();
            let printed = lines.clone().map(|line| pattern.captures(line)?[1].parse().ok());
            rows.iter()
                .zip(printed)
                .filter_map(|(row, printed)| row.get(column).zip(printed))
                .collect()
        };
        let [speed, rate] = [
            (speed, "scavenge_throughput"),
            ("allocation_rate", "new_space_allocation_throughput"),
        ]
        .map(|(column, key)| {
            100.0
                * median(
                    pairs(column, key).iter().map(|(ours, v8)| (ours / v8 - 1.0).abs()).collect(),
                )
        });
        let survival = pairs("survival_percent", "average_survival_ratio");
        let survival =
            survival.iter().map(|(ours, v8)| (ours - v8).abs()).reduce(f64::max).unwrap();
        println!(
            "| {workload} | {} | {speed:.1}% | {rate:.1}% | {survival:.2} points |",
            rows.len()
        );
        assert!(version >= 24 || speed <= 3.0 && rate <= 3.0 && survival <= 0.15, "V8 disagrees");
    }
}
