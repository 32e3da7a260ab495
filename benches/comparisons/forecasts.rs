//! Each forecast against what then happened, beside three simpler ways to forecast.

use crate::logs::{self, Row};
use crate::v8::{RING, kept_by_smoothing};
use Load::*;

#[derive(Clone, Copy, PartialEq)]
enum Load {
    Changing,
    Steady,
}

/// The loads on which the forecaster's constants or its guessers were chosen. A name that starts
/// with `--` is the options of `mmtk-runtime`, and any other is a program in `workloads.js`.
const TUNED_ON: &[(&str, Load)] = &[
    ("steps", Changing),
    ("waves", Changing),
    ("tasks", Changing),
    ("bursts", Changing),
    ("sawtooth", Changing),
    ("drift", Changing),
    ("tenants", Changing),
    ("outages", Changing),
    ("--plan Immix --workload phases --heap fixed:48", Changing),
    ("--plan GenImmix --workload phases", Changing),
    ("--plan StickyImmix --workload phases", Changing),
    ("--plan SemiSpace --workload phases --heap fixed:64", Changing),
    ("even", Steady),
    ("scattered", Steady),
    ("json", Steady),
    ("spiky", Steady),
    ("strings", Steady),
    ("mixed", Steady),
    ("--plan Immix --workload requests --heap fixed:32", Steady),
    ("--plan GenImmix --workload trees", Steady),
    ("--plan Immix --workload cache --heap fixed:48", Steady),
];

/// The loads on which nothing was chosen. One that informs a choice moves to the list above.
const HELD_OUT: &[(&str, Load)] = &[
    ("swell", Changing),
    ("shifts", Changing),
    ("spikes", Changing),
    ("--plan Immix --workload phases --heap fixed:72", Changing),
    ("arrays", Steady),
    ("pairs", Steady),
    ("--plan SemiSpace --workload requests --heap fixed:48", Steady),
];

const COLUMNS: &str = "forecast | ring of 10 | last value | smoothing | forecast ÷ ring \
                       | cautious value held |";

/// One value of a series, as `amount / per`, and the forecast that was made once it was known.
struct Sample {
    amount: f64,
    per: f64,
    expected: f64,
    cautious: f64,
    /// The share of its old value that exponential smoothing keeps at this sample.
    kept: f64,
}

/// How well a series was forecast.
#[derive(Clone, Copy)]
struct Score {
    /// The mean of |log(forecast / actual)|: ours, the ring's, the last value's and smoothing's.
    errors: [f64; 4],
    /// The share of the values that were no worse than the cautious forecast.
    held: f64,
}

pub fn compare() {
    println!("The typical error in the next allocation rate\n");
    println!("| load | kind | tuned on | {COLUMNS}\n|---|---|---|{}", "--:|".repeat(6));
    let [held_out, tuned_on] = [(HELD_OUT, "no"), (TUNED_ON, "yes")].map(|(loads, tuned)| {
        let scores = loads.iter().map(|&(name, load)| {
            let scores = scores_of(name);
            let (kind, rate) = (if load == Steady { "steady" } else { "changing" }, scores[0]);
            println!("| {} | {kind} | {tuned} | {}", label(name), cells(rate.unwrap()));
            (load, scores)
        });
        scores.collect::<Vec<_>>()
    });

    println!("\nThe typical error, over all the loads of a group\n");
    println!("| forecast of | tuned on | {COLUMNS}\n|---|---|{}", "--:|".repeat(6));
    let groups = [
        ("allocation rate, changing loads", 0, Some(Changing)),
        ("allocation rate, steady loads", 0, Some(Steady)),
        ("pause", 1, None),
        ("marking speed", 2, None),
    ];
    let over = |loads: &[(Load, [Option<Score>; 3])], series: usize, only: Option<Load>| {
        let loads = loads.iter().filter(|(load, _)| only.is_none_or(|only| only == *load));
        overall(&loads.filter_map(|(_, scores)| scores[series]).collect::<Vec<_>>())
    };
    for (loads, tuned) in [(&held_out, "no"), (&tuned_on, "yes")] {
        for (name, series, only) in groups {
            println!("| {name} | {tuned} | {}", cells(over(loads, series, only)));
        }
    }
    let [ours, rivals @ ..] = over(&held_out, 0, None).errors;
    assert!(rivals.iter().all(|&rival| ours < rival), "a rival forecasts the rate better");
}

fn label(name: &str) -> String {
    match name.split(' ').collect::<Vec<_>>()[..] {
        [_, plan, _, workload, ..] => format!("{plan}, {workload}"),
        _ => format!("Node, {name}"),
    }
}

/// The scores for the allocation rate, the commonest kind of pause, and the marking speed.
fn scores_of(name: &str) -> [Option<Score>; 3] {
    let is_mmtk = name.starts_with("--");
    let log = if is_mmtk { logs::of_mmtk(name) } else { logs::of_node_on_cpu_clock(name) };
    let rows = logs::rows(&log);
    let allocation = |row: &Row| {
        let per = row.get("mutator_ms")?;
        Some(Sample {
            amount: row.get("allocated_bytes")?,
            per,
            expected: row.get("allocation_forecast")?,
            cautious: row.get("allocation_forecast_cautious")?,
            kept: kept_by_smoothing(per),
        })
    };
    // V8 averages each marking speed half and half with the old value. It does not smooth pauses,
    // so they get the same treatment.
    let pause = |row: &Row| {
        Some(Sample {
            amount: row.get("pause_ms")?,
            per: 1.0,
            expected: row.get("pause_forecast_ms")?,
            cautious: row.get("pause_forecast_cautious_ms")?,
            kept: 0.5,
        })
    };
    let marking = |row: &Row| {
        Some(Sample {
            amount: row.get("marked_bytes")?,
            per: row.get("marking_ms")?,
            expected: row.get("marking_forecast")?,
            cautious: row.get("marking_forecast_cautious")?,
            kept: 0.5,
        })
    };
    let (young, full): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.kind() == "young");
    let commonest = if young.len() > full.len() { &young } else { &full };
    [
        score(rows.iter().filter_map(allocation), f64::le),
        score(commonest.iter().copied().filter_map(pause), f64::le),
        score(rows.iter().filter(|_| young.is_empty()).filter_map(marking), f64::ge),
    ]
}

/// `is_no_worse` compares an actual value with the cautious one.
fn score(
    samples: impl Iterator<Item = Sample>,
    is_no_worse: fn(&f64, &f64) -> bool,
) -> Option<Score> {
    let value = |sample: &Sample| sample.amount / sample.per;
    let samples: Vec<_> = samples.filter(|sample| value(sample).is_normal()).collect();
    // V8's smoothing starts from 0. Starting from the first value favours it.
    let mut smoothed = value(samples.first()?);
    let (mut score, trials) = (Score { errors: [0.0; 4], held: 0.0 }, (samples.len() - 1) as f64);
    for next in 1..samples.len() {
        let (last, actual) = (&samples[next - 1], value(&samples[next]));
        let ring = &samples[next.saturating_sub(RING)..next];
        let ring = ring.iter().map(|sample| sample.amount).sum::<f64>()
            / ring.iter().map(|sample| sample.per).sum::<f64>();
        smoothed = last.kept * smoothed + (1.0 - last.kept) * value(last);
        let forecasts = [last.expected, ring, value(last), smoothed];
        for (error, forecast) in score.errors.iter_mut().zip(forecasts) {
            *error += (forecast / actual).ln().abs() / trials;
        }
        score.held += f64::from(is_no_worse(&actual, &last.cautious)) / trials;
    }
    Some(score)
}

/// The errors' geometric mean, so that a noisy load counts no more than a calm one.
fn overall(scores: &[Score]) -> Score {
    let mean =
        |of: &dyn Fn(&Score) -> f64| scores.iter().map(of).sum::<f64>() / scores.len() as f64;
    Score {
        errors: std::array::from_fn(|place| mean(&|score| score.errors[place].ln()).exp()),
        held: mean(&|score| score.held),
    }
}

fn cells(Score { errors, held }: Score) -> String {
    let percents = errors.map(|error| format!("{:.1}%", 100.0 * error.exp_m1())).join(" | ");
    format!("{percents} | {:.2} | {:.0}% |", errors[0] / errors[1], 100.0 * held)
}
