//! Timing on a noisy machine, and the rows of the table.

use std::fmt::Display;
use std::time::Duration;

const ROUNDS: usize = 31;
const TURN: Duration = Duration::from_millis(4);

/// Does some work so many times, and returns how long that took.
pub type Timed<'a> = &'a dyn Fn(u64) -> Duration;

/// Each one's nanoseconds a time, in the best of many interleaved turns.
pub fn best_nanos(runs: &[Timed<'_>]) -> Vec<f64> {
    let fills_a_turn = |run: &Timed<'_>| {
        (4..).map(|power| 1 << power).find(|&times| run(times).min(run(times)) >= TURN)
    };
    let times: Vec<u64> = runs.iter().filter_map(fills_a_turn).collect();
    let mut best = vec![f64::INFINITY; runs.len()];
    for _ in 0..ROUNDS {
        for ((run, &times), best) in runs.iter().zip(&times).zip(&mut best) {
            *best = best.min(run(times).as_secs_f64() * 1e9 / times as f64);
        }
    }
    best
}

#[derive(Clone, Copy)]
pub enum Goal {
    AtMost(f64),
    AtLeast(f64),
    Unset,
}

pub fn row(work: &str, figure: f64, unit: impl Display, goal: Goal) {
    let verdict = |is_met| if is_met { "met" } else { "**missed**" };
    let (goal, verdict) = match goal {
        Goal::AtMost(most) => (
            format!("≤ {}", if most < 50.0 { most } else { most.round() }),
            verdict(figure <= most),
        ),
        Goal::AtLeast(least) => (format!("≥ {least}"), verdict(figure >= least)),
        Goal::Unset => (String::new(), ""),
    };
    let decimals = if figure >= 100.0 || figure.fract() == 0.0 {
        0
    } else if figure >= 10.0 {
        1
    } else {
        2
    };
    println!("| {work} | {figure:.decimals$} {unit} | {goal} | {verdict} |");
}
