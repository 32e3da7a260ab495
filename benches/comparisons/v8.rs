//! Our estimates from a Node log's raw figures, against those that V8 printed on the same lines.

use crate::logs::{self, Row};
use crate::programs::{median, stdout_of};
use regex::Regex;
use std::process::Command;

/// Node 20's default. A quarter of it fills in 0.4 ms, which the log's rounding to 0.1 ms spoils.
const SEMI_SPACE_MIB: u32 = 16;
/// From this version on, V8's printed speed is of the survivors, and its rate is smoothed.
const FIRST_SMOOTHING_NODE: u32 = 24;
/// How many entries V8's rings hold, and ours by default.
pub const RING: usize = 10;
const MOST_ERROR_PERCENT: f64 = 3.0;
const MOST_SURVIVAL_POINTS: f64 = 0.15;

/// The share of its old value that V8's smoothed allocation rate keeps over this much time.
pub fn kept_by_smoothing(ms: f64) -> f64 {
    const HALF_LIFE_MS: f64 = 100.0;
    (-ms / HALF_LIFE_MS).exp2()
}

pub fn compare() {
    let version = stdout_of(Command::new("node").args(["-p", "parseInt(process.versions.node)"]));
    let version: u32 = version.trim().parse().unwrap();
    let smooths = version >= FIRST_SMOOTHING_NODE;
    println!(
        "| Node | program | collections | young speed, median error | allocation rate, median error \
         | survival, largest error |\n|--:|---|--:|--:|--:|--:|"
    );
    for workload in ["even", "steps", "waves", "bursts"] {
        let log = logs::of_node("--trace-gc-nvp", workload, SEMI_SPACE_MIB);
        let rows = logs::rows(&log);
        let pairs = |column: &str, of_v8: Vec<Option<f64>>| {
            assert_eq!(rows.len(), of_v8.len());
            let pairs = rows.iter().zip(of_v8).filter_map(|(row, v8)| row.get(column).zip(v8));
            let pairs: Vec<_> = pairs.collect();
            assert!(2 * pairs.len() > rows.len(), "most lines have no {column} to compare");
            pairs.into_iter()
        };
        let median_error = |column, of_v8| {
            let errors = pairs(column, of_v8).map(|(ours, v8)| (ours / v8 - 1.0).abs());
            100.0 * median(errors.collect())
        };

        let speed = if smooths { "young_survivor_speed" } else { "young_speed" };
        let speed = median_error(speed, printed(&log, "scavenge_throughput"));
        let rates = printed(&log, "new_space_allocation_throughput");
        let rates = if smooths { ring_from_smoothed(&rows, &rates) } else { rates };
        let rate = median_error("allocation_rate", rates);
        let survival = pairs("survival_percent", printed(&log, "average_survival_ratio"))
            .fold(0.0, |largest, (ours, v8)| (ours - v8).abs().max(largest));
        println!(
            "| {version} | {workload} | {} | {speed:.1}% | {rate:.1}% | {survival:.2} points |",
            rows.len()
        );
        assert!(speed <= MOST_ERROR_PERCENT, "V8's young speed disagrees");
        assert!(rate <= MOST_ERROR_PERCENT, "V8's allocation rate disagrees");
        assert!(survival <= MOST_SURVIVAL_POINTS, "V8's survival disagrees");
    }
}

/// The value of `key` on each collection's line, whether that has pairs or JSON.
fn printed(log: &str, key: &str) -> Vec<Option<f64>> {
    let pattern = Regex::new(&format!(r#"[ "]{key}(?:=|":)([0-9.e+]+)"#)).unwrap();
    let lines = log.lines().filter(|line| line.contains("pause"));
    lines.map(|line| pattern.captures(line)?[1].parse().ok()).collect()
}

/// What a ring of V8's own samples would say on each line.
///
/// Two smoothed rates in a row, and the time between them, give back the sample that V8 added. So
/// these bytes are V8's own, and owe nothing to the counts that our estimate is made from.
fn ring_from_smoothed(rows: &[Row], smoothed: &[Option<f64>]) -> Vec<Option<f64>> {
    let bytes_and_ms = |line: usize| {
        let before = if line == 0 { 0.0 } else { smoothed[line - 1]? };
        let ms = rows[line].get("mutator_ms")?;
        let kept = kept_by_smoothing(ms);
        Some(((smoothed[line]? - kept * before) / (1.0 - kept) * ms, ms))
    };
    let ring = |last: usize| {
        let samples = (last.saturating_sub(RING - 1)..=last).map(bytes_and_ms);
        let samples: Vec<_> = samples.collect::<Option<_>>()?;
        let (bytes, ms): (Vec<f64>, Vec<f64>) = samples.into_iter().unzip();
        Some(bytes.iter().sum::<f64>() / ms.iter().sum::<f64>())
    };
    (0..rows.len()).map(ring).collect()
}
