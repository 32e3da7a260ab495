//! The tracer's verdicts on a real collector: with faults planted, and without any.

use crate::logs;
use gc_tracer::{Cause, Collection, Estimates, Replay, log::LineReader};
use regex::Regex;

/// Each plan, with the rounds that give it about 80 faults.
const PLANS: [(&str, u32); 3] = [("GenImmix", 1600), ("StickyImmix", 1600), ("Immix", 8000)];
const FAULTS: [&str; 5] = ["SkipPolls", "LongList", "Surge", "SlowPhase", "Stop"];

pub fn compare() {
    println!("| plan | {} | all |\n|---|{}", FAULTS.join(" | "), "--:|".repeat(FAULTS.len() + 1));
    let pattern = Regex::new(r"(?m)^Faults, (\w+) +(\d+) of (\d+)").unwrap();
    for (plan, rounds) in PLANS {
        let log =
            logs::of_mmtk(&format!("--plan {plan} --workload requests --rounds {rounds} --fault"));
        let scores = FAULTS.map(|fault| {
            let found = pattern.captures_iter(&log).find(|found| &found[1] == fault);
            [2, 3]
                .map(|group| found.as_ref().map_or(0, |found| found[group].parse::<u32>().unwrap()))
        });
        let all = [0, 1].map(|side| scores.iter().map(|score| score[side]).sum());
        let cells: Vec<_> = scores
            .iter()
            .chain([&all])
            .map(|[right, struck]| format!("{right} of {struck}"))
            .collect();
        println!("| {plan} | {} |", cells.join(" | "));
    }

    println!(
        "\n| plan | workload | pauses | slow | blame a thread or a phase |\n|---|---|--:|--:|--:|"
    );
    for (plan, _) in PLANS {
        for workload in ["requests --rounds 1000", "trees --rounds 400", "cache --rounds 400"] {
            let [pauses, slow, blaming] =
                verdicts(&logs::of_mmtk(&format!("--plan {plan} --workload {workload}")));
            let share = |count| format!("{:.1}%", 100.0 * f64::from(count) / f64::from(pauses));
            let name = workload.split(' ').next().unwrap();
            println!("| {plan} | {name} | {pauses} | {} | {} |", share(slow), share(blaming));
        }
    }
}

/// How many collections there are, how many were slow, and how many blame somebody.
fn verdicts(log: &str) -> [u32; 3] {
    let (mut reader, mut replay, mut counts) = (LineReader::new(), Replay::new(), [0; 3]);
    let mut count = |record: &Collection, _: &Estimates| {
        let cause = record.explanation().cause;
        let blames = matches!(cause, Cause::LateThread | Cause::Imbalance | Cause::SlowPhase);
        counts
            .iter_mut()
            .zip([true, cause != Cause::Usual, blames])
            .for_each(|(count, is)| *count += u32::from(is));
    };
    for line in log.lines() {
        if let Some(line) = reader.read(line).unwrap() {
            replay.add(line.collection, &mut count);
        }
    }
    replay.flush(count);
    counts
}
