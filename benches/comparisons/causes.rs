//! The tracer's verdicts on a real collector: with faults planted, and without any. With
//! `--busy`, a thread spins on each core meanwhile.

use crate::logs;
use gc_tracer::{Cause, Collection, Estimates, Replay, log::LineReader};
use regex::Regex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

/// Each plan, with the rounds that give it about 80 faults.
const PLANS: [(&str, u32); 3] = [("GenImmix", 1600), ("StickyImmix", 1600), ("Immix", 8000)];
const FAULTS: [&str; 6] = ["SkipPolls", "LongList", "Surge", "SlowPhase", "Sleep", "Stop"];

pub fn compare() {
    static IS_BUSY: AtomicBool = AtomicBool::new(false);
    IS_BUSY.store(std::env::args().any(|word| word == "--busy"), Relaxed);
    for _ in 0..thread::available_parallelism().unwrap().get() {
        thread::spawn(|| {
            while IS_BUSY.load(Relaxed) {
                std::hint::spin_loop()
            }
        });
    }
    with_faults();
    without_faults();
    IS_BUSY.store(false, Relaxed);
}

fn with_faults() {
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
}

fn without_faults() {
    let (mut all_pauses, mut all_blaming) = (0, 0);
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
            (all_pauses, all_blaming) = (all_pauses + pauses, all_blaming + blaming);
        }
    }
    let percent = 100.0 * f64::from(all_blaming) / f64::from(all_pauses);
    println!("| all | | {all_pauses} | | {percent:.1}% (goal: under 1%, or 2% if busy) |");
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
