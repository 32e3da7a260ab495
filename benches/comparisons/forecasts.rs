//! Each forecast against what then happened, beside the ring's estimate.

use crate::logs::{self, Row};

/// The workload, whether its load changes, and whether the forecasts were tuned on it.
const WORKLOADS: [(&str, bool, bool); 14] = [
    ("steps", true, true),
    ("waves", true, true),
    ("tasks", true, false),
    ("bursts", true, false),
    ("sawtooth", true, false),
    ("--plan GenImmix --workload phases", true, true),
    ("--plan StickyImmix --workload phases", true, false),
    ("--plan SemiSpace --workload phases --heap fixed:64", true, false),
    ("even", false, true),
    ("scattered", false, true),
    ("json", false, false),
    ("spiky", false, false),
    ("--plan GenImmix --workload trees", false, true),
    ("--plan Immix --workload cache --heap fixed:48", false, false),
];

/// What was said before an interval, and what then happened.
struct Trial {
    ring: f64,
    expected: f64,
    cautious: f64,
    actual: f64,
}

pub fn compare() {
    println!(
        "Each cell: the error over the ring's, how often the cautious value held, and its mean distance\n"
    );
    println!(
        "| workload | load | tuned on | collections | allocation rate | pause | marking speed |\n|---|---|---|--:|---|---|---|"
    );
    for (workload, changes, tuned) in WORKLOADS {
        let is_mmtk = workload.starts_with("--");
        let rows = logs::rows(&if is_mmtk {
            logs::of_mmtk(workload)
        } else {
            logs::of_node("--trace-gc-nvp", workload, logs::SMALL_SEMI_SPACE_MIB)
        });
        let allocation = rates(
            &rows.iter().collect::<Vec<_>>(),
            "allocation_rate",
            "allocation_forecast",
            ["allocated_bytes", "mutator_ms"],
        );
        let fulls: Vec<_> = rows.iter().filter(|row| row.kind() == "full").collect();
        let marking = rates(
            if fulls.len() == rows.len() { &fulls } else { &[] },
            "marking_speed",
            "marking_forecast",
            ["marked_bytes", "marking_ms"],
        );
        let [allocation, pause, marking] =
            [judge(&allocation, 1.0), judge(&pauses(&rows), 1.0), judge(&marking, -1.0)];
        let name = if is_mmtk { format!("`{workload}`") } else { format!("Node, {workload}") };
        let (load, tuned) =
            (if changes { "changing" } else { "steady" }, if tuned { "yes" } else { "no" });
        println!(
            "| {name} | {load} | {tuned} | {} | {allocation} | {pause} | {marking} |",
            rows.len()
        );
    }
}

fn rates(rows: &[&Row], ring: &str, forecast: &str, [bytes, time]: [&str; 2]) -> Vec<Trial> {
    let trial = |pair: &[&Row]| {
        Some(Trial {
            ring: pair[0].get(ring)?,
            expected: pair[0].get(forecast)?,
            cautious: pair[0].get(&format!("{forecast}_cautious"))?,
            actual: pair[1].ratio(bytes, time)?,
        })
    };
    rows.windows(2).filter_map(trial).collect()
}

/// Of the commonest kind of collection.
fn pauses(rows: &[Row]) -> Vec<Trial> {
    let (young, full): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.kind() == "young");
    let rows = if young.len() > full.len() { young } else { full };
    let trial = |next: usize| {
        let ring = &rows[next.saturating_sub(10)..next];
        Some(Trial {
            ring: ring.iter().filter_map(|row| row.get("pause_ms")).sum::<f64>()
                / ring.len() as f64,
            expected: rows[next - 1].get("pause_forecast_ms")?,
            cautious: rows[next - 1].get("pause_forecast_cautious_ms")?,
            actual: rows[next].get("pause_ms").filter(|&pause| pause > 0.0)?,
        })
    };
    (1..rows.len()).filter_map(trial).collect()
}

/// `worse` is 1 if more is worse, and -1 if less is.
fn judge(trials: &[Trial], worse: f64) -> String {
    if trials.is_empty() {
        return String::new();
    }
    let mean =
        |of: &dyn Fn(&Trial) -> f64| trials.iter().map(of).sum::<f64>() / trials.len() as f64;
    let error = mean(&|trial| (trial.expected / trial.actual).ln().abs())
        / mean(&|trial| (trial.ring / trial.actual).ln().abs());
    let held = mean(&|trial| f64::from(worse * trial.actual <= worse * trial.cautious));
    let distance = mean(&|trial| (trial.cautious / trial.expected).ln().abs()).exp();
    format!("{error:.2}, {:.0}%, ×{distance:.1}", 100.0 * held)
}
