//! Bytes traced against the mean heap limit, under MMTk's own sizing and under our advice.

use crate::hindsight::Hindsight;
use crate::logs;
use gc_tracer::log::LineReader;
use regex::Regex;

const MIB: f64 = (1 << 20) as f64;
/// MMTk's rule has no setting but its least size, in MiB.
const LEAST_SIZES: &[u32] = &[32, 48, 72, 108, 162];
/// On a changing load the curve is jagged, since it matters in which phase a collection falls.
const LEAST_SIZES_FOR_PHASES: &[u32] = &[32, 40, 48, 60, 72, 88, 108, 132, 162];
/// MemBalancer's cost of memory, which is our rule's setting.
const COSTS: [&str; 5] = ["3e-7", "1e-7", "3e-8", "1e-8", "3e-9"];
/// The goals, for the advice's bytes traced over those of MMTk's sizing at an equal mean limit.
const GOAL_ON_ANY_LOAD: f64 = 1.05;
const GOAL_ON_A_CHANGING_LOAD: f64 = 0.7;

/// The time between two collections, and the collection at its end.
pub struct Interval {
    pub mutator_ms: f64,
    pub allocated_mib: f64,
    pub traced_mib: f64,
    limit_mib: f64,
}

struct Run {
    intervals: Vec<Interval>,
    /// The limit's mean over mutator time.
    mean_limit_mib: f64,
    traced_mib: f64,
}

pub fn compare() {
    println!(
        "| plan | load | cost of memory | mean heap, MiB | MiB traced: advice | MMTk's sizing \
         | change | floor in hindsight | goal |\n|---|---|--:|--:|--:|--:|--:|--:|---|"
    );
    let dense = run("Immix", "phases", "dynamic:8");
    for (workload, changes) in [("phases", true), ("trees", false), ("cache", false)] {
        for (plan, has_nursery) in [("Immix", false), ("GenImmix", true)] {
            let run = |heap: String| run(plan, workload, &heap);
            let sizes = if changes { LEAST_SIZES_FOR_PHASES } else { LEAST_SIZES };
            let runs: Vec<_> = sizes.iter().map(|size| run(format!("dynamic:{size}"))).collect();
            let tightest = (changes && !has_nursery).then_some(&dense);
            let mmtk: Vec<_> = tightest.into_iter().chain(&runs).collect();
            let hindsight = changes.then(|| {
                let unlimited = has_nursery.then(|| run("dynamic:2048".into()).intervals);
                Hindsight::new(&dense.intervals, unlimited.as_deref())
            });
            for cost in COSTS {
                let advice = run(format!("advice:{cost}"));
                let cells = cells(&advice, &mmtk, hindsight.as_ref());
                println!("| {plan} | {workload} | {cost} | {cells} |");
            }
        }
    }
}

/// Only a changing load has `hindsight`.
fn cells(advice: &Run, mmtk: &[&Run], hindsight: Option<&Hindsight>) -> String {
    let (limit, traced) = (advice.mean_limit_mib, advice.traced_mib);
    let Some(rival) = traced_at(mmtk, limit) else {
        return format!("{limit:.0} | {traced:.0} | no run at this size | | |");
    };
    let floor = hindsight.map(|hindsight| {
        for run in mmtk.iter().chain([&advice]) {
            let floor = hindsight.least_traced_mib(run.mean_limit_mib);
            assert!(floor <= run.traced_mib, "a real run beats the floor, so the model is wrong");
        }
        hindsight.least_traced_mib(limit)
    });
    let verdict = match (traced / rival, floor.map(|floor| floor / rival)) {
        (ratio, _) if ratio > GOAL_ON_ANY_LOAD => "**over 5% worse**",
        (ratio, Some(best)) if ratio > GOAL_ON_A_CHANGING_LOAD => {
            if best > GOAL_ON_A_CHANGING_LOAD { "no rule gains 30%" } else { "**gains under 30%**" }
        }
        _ => "met",
    };
    let change = |traced: f64| format!("{:+.0}%", 100.0 * (traced / rival - 1.0));
    let (change, floor) = (change(traced), floor.map(change).unwrap_or_default());
    format!("{limit:.0} | {traced:.0} | {rival:.0} | {change} | {floor} | {verdict}")
}

/// With one thread of each kind, so that the program allocates the same objects in every run.
fn run(plan: &str, workload: &str, heap: &str) -> Run {
    // A few collections of a large cache make most of a changing load's work, so it runs longer.
    let rounds = if workload == "phases" { 480 } else { 120 };
    let log = logs::of_mmtk_on_cpu_clock(&format!(
        "--plan {plan} --workload {workload} --heap {heap} --mutators 1 --workers 1 --rounds {rounds}"
    ));
    let mut reader = LineReader::new();
    let interval = |line| {
        let collection = reader.read(line).unwrap()?.collection;
        let scavenge = collection.phases.iter().find(|&(name, _)| name == "scavenge");
        let traced = collection.marking.bytes + scavenge.map_or(0, |(_, steps)| steps.bytes);
        Some(Interval {
            mutator_ms: collection.mutator_time.as_secs_f64() * 1e3,
            allocated_mib: collection.allocated.total() as f64 / MIB,
            traced_mib: traced as f64 / MIB,
            limit_mib: collection.before.committed_bytes.unwrap() as f64 / MIB,
        })
    };
    let intervals: Vec<_> = log.lines().filter_map(interval).collect();
    let sum = |of: fn(&Interval) -> f64| intervals.iter().map(of).sum::<f64>();

    // What follows the last collection is charged its share of another like it. Otherwise a run
    // that ends just before a collection would gain a whole one.
    let allocated = Regex::new(r"allocated +(\d+) bytes").unwrap();
    let allocated_mib = allocated.captures(&log).unwrap()[1].parse::<f64>().unwrap() / MIB;
    let last = intervals.last().unwrap();
    let share = (allocated_mib - sum(|each| each.allocated_mib)) / last.allocated_mib;
    Run {
        mean_limit_mib: sum(|each| each.limit_mib * each.mutator_ms) / sum(|each| each.mutator_ms),
        traced_mib: sum(|each| each.traced_mib) + share.min(1.0) * last.traced_mib,
        intervals,
    }
}

/// Between the two nearest runs, on logarithmic axes, or `None` outside them all.
fn traced_at(curve: &[&Run], limit_mib: f64) -> Option<f64> {
    let [low, high] = curve
        .windows(2)
        .find(|pair| (pair[0].mean_limit_mib..pair[1].mean_limit_mib).contains(&limit_mib))?
    else {
        return None;
    };
    let along = (limit_mib / low.mean_limit_mib).log(high.mean_limit_mib / low.mean_limit_mib);
    Some(low.traced_mib * (high.traced_mib / low.traced_mib).powf(along))
}
