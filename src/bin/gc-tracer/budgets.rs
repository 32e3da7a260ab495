//! Limits that a CI job sets on a log's pauses and utilization. Each holds for every heap.

use crate::pauses;
use crate::summary::{BrokenBudget, HeapSummary};
use crate::text::tell;
use crate::units::{from_ms, in_ms, nanos, parse_duration, show, to_ms};
use std::fmt::Display;
use std::process::ExitCode;
use std::time::Duration;

/// An error gives 1, and a wrong argument 2.
const EXIT_CODE: u8 = 3;

/// Names each broken budget on standard error, and returns the code to exit with if there was one.
pub(crate) fn announce(broken: impl Iterator<Item = impl Display>) -> Option<ExitCode> {
    let count = broken.inspect(|text| tell("over budget", text)).count();
    (count > 0).then_some(EXIT_CODE.into())
}

#[derive(clap::Args)]
pub(crate) struct Budgets {
    /// The longest that a pause may be, such as 50ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    max_pause: Option<Duration>,
    /// The longest that a percentile of the pauses may be, such as 99=10ms. It can be repeated
    #[arg(long, value_name = "PERCENT=TIME", value_parser = parse_percentile)]
    max_percentile: Vec<(f64, Duration)>,
    /// The least mutator utilization: 90% over the whole log, or 70%@100ms in every window of that
    /// length. It can be repeated
    #[arg(long, value_name = "PERCENT[@WINDOW]", value_parser = parse_utilization)]
    min_utilization: Vec<(f64, Option<Duration>)>,
}

fn parse_percent(text: &str) -> Option<f64> {
    text.parse().ok().filter(|percent| (0.0..=100.0).contains(percent))
}

fn parse_percentile(text: &str) -> Result<(f64, Duration), &'static str> {
    const HELP: &str = "give a percentile and a time, such as 99=10ms";
    let (percent, time) = text.split_once('=').ok_or(HELP)?;
    Ok((parse_percent(percent.trim_matches(['p', '%'])).ok_or(HELP)?, parse_duration(time)?))
}

fn parse_utilization(text: &str) -> Result<(f64, Option<Duration>), &'static str> {
    // Without its sign, 0.9 could be meant as 90%, and would then let every log pass.
    const HELP: &str = "give a percentage with its sign, such as 90% or 70%@100ms";
    let (percent, window) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
    let percent = percent.strip_suffix('%').and_then(parse_percent).ok_or(HELP)?;
    match window.map(parse_duration).transpose()? {
        Some(Duration::ZERO) => Err(HELP),
        window => Ok((percent, window)),
    }
}

impl Budgets {
    pub(crate) fn are_set(&self) -> bool {
        self.max_pause.is_some() || self.max_percentile.len() + self.min_utilization.len() > 0
    }

    pub(crate) fn broken_by(&self, heap: &HeapSummary) -> Vec<BrokenBudget> {
        let mut broken = Vec::new();
        let mut add = |budget, text: String| {
            let text = format!("--{budget}: heap {}: {text}", heap.heap);
            broken.push(BrokenBudget { budget, heap: heap.heap.clone(), text });
        };
        let too_long = |found_ms: Option<f64>, limit: Duration| {
            let limit_ms = to_ms(limit);
            let found_ms = found_ms.filter(|&found_ms| found_ms > limit_ms)?;
            Some(format!("{}, and the budget is {}", show::time(found_ms), show::time(limit_ms)))
        };
        if let Some(text) = self.max_pause.and_then(|limit| too_long(heap.pauses.max_ms, limit)) {
            add("max-pause", format!("the longest pause took {text}"));
        }
        for &(percent, limit) in &self.max_percentile {
            let [found] = pauses::ByLength::new(&heap.single_pauses).percentiles(None, [percent]);
            if let Some(text) = too_long(found.map(in_ms), limit) {
                add("max-percentile", format!("percentile {percent} of the pauses is {text}"));
            }
        }
        for &(percent, window) in &self.min_utilization {
            // A log that is shorter than the window is one window.
            let window = window.filter(|&window| window <= from_ms(heap.end_ms - heap.start_ms));
            let (found, span) = match window.map(nanos) {
                None => (heap.mutator_utilization, "over the whole log".to_owned()),
                Some(window) => (
                    Some(pauses::minimum_utilization(&heap.single_pauses, window)),
                    format!("in its worst {}", show::time(in_ms(window))),
                ),
            };
            // The allowance keeps a figure that equals the budget from failing by its rounding.
            if let Some(found) = found.filter(|found| 100.0 * found + 1e-9 < percent) {
                let found = show::share(found);
                let text = format!("utilization {span} is {found}, and the budget is {percent}%");
                add("min-utilization", text);
            }
        }
        broken
    }
}
