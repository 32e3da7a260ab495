//! A heap's figures in words and tables, for the terminal and the page alike.

use super::printable;
use super::table::Table;
use crate::dates::Date;
use crate::summary::{HeapSummary, Pauses, Rates};
use crate::units::from_ms;
use crate::units::show::{count, optional, rate, share, size, time};

pub(crate) fn title(heap: &HeapSummary) -> String {
    let name = heap.name.iter().map(|name| format!(", {}", printable(name)));
    heap.heap.clone() + &name.collect::<String>()
}

pub(crate) fn headline(heap: &HeapSummary) -> String {
    format!(
        "{} ({} young, {} full) in {}, mutator utilization {}",
        count(heap.collections, "collection"),
        heap.young_collections,
        heap.full_collections,
        time(heap.end_ms - heap.start_ms),
        optional(heap.mutator_utilization, share),
    )
}

/// A time in a heap's life, with its date if that of the heap's start is known.
pub(super) fn moment(age_ms: f64, born: Option<Date>) -> String {
    let date = born.map(|born| born.later_by(from_ms(age_ms)));
    let date = date.map(|date| format!(" ({}{})", date.time.strftime("%F %T%.3f"), date.zone()));
    let age = match age_ms {
        ..1e3 => format!("{age_ms:.0} ms"),
        ..120e3 => format!("{:.3} s", age_ms / 1e3),
        _ => format!("{:#}", jiff::SignedDuration::from_millis(age_ms as i64)),
    };
    age + &date.unwrap_or_default()
}

pub(super) fn left_out(lines: u64) -> Option<String> {
    (lines > 0).then(|| format!("Cut or damaged GC lines left out: {lines}"))
}

/// With `born`, the date at which the heap's age was zero, pauses get their dates too.
pub(super) fn tables(heap: &HeapSummary, born: Option<Date>) -> impl Iterator<Item = Table> {
    let tables = [
        reasons(heap),
        pauses(heap),
        stalls(heap),
        longest(heap, born),
        causes(heap),
        phases(heap),
        rates(heap),
        windows(heap),
        heap_after_full(heap),
    ];
    tables.into_iter().filter(|table| !table.rows.is_empty())
}

fn reasons(heap: &HeapSummary) -> Table {
    let rows = heap.reasons.iter().map(|row| {
        [kind_and_reason(row.kind, row.reason), row.collections.to_string(), time(row.paused_ms)]
    });
    Table::shortened(["Collections", "count", "paused"], rows)
}

fn pauses(heap: &HeapSummary) -> Table {
    let row = |(name, pauses): (&str, &Pauses)| {
        let lengths = [pauses.p50_ms, pauses.p90_ms, pauses.p99_ms, pauses.p999_ms, pauses.max_ms];
        let [p50, p90, p99, p999, max] = lengths.map(|length| optional(length, time));
        [name.to_owned(), pauses.count.to_string(), time(pauses.total_ms), p50, p90, p99, p999, max]
    };
    let kinds = [("all", &heap.pauses), ("young", &heap.young_pauses), ("full", &heap.full_pauses)];
    let note =
        "where a cycle has over two pauses, those that its line does not give count as equal";
    let waiting = heap
        .time_to_safepoint_ms
        .map(|wait| format!("{} of the total was time to safepoint", time(wait)));
    Table {
        note: waiting
            .into_iter()
            .chain(heap.some_pauses_are_estimated.then(|| note.to_owned()))
            .reduce(|a, b| format!("{a}; {b}")),
        ..Table::shortened(
            ["Pauses", "count", "total", "median", "90%", "99%", "99.9%", "longest"],
            kinds.map(row),
        )
    }
}

fn stalls(heap: &HeapSummary) -> Table {
    let stalls = Some(&heap.stalls).filter(|stalls| stalls.total_ms > 0.0);
    let row = stalls.map(|stalls| {
        ["outside pauses".to_owned(), time(stalls.total_ms), optional(stalls.longest_ms, time)]
    });
    Table::new(["Stalls of mutators", "thread time", "longest"], row)
}

fn longest(heap: &HeapSummary, born: Option<Date>) -> Table {
    let rows = heap.longest_pauses.iter().map(|row| {
        let culprits = row.thread.as_deref().into_iter().chain(row.phase).map(printable);
        let cause = culprits.fold(row.cause.to_owned(), |text, name| format!("{text}, {name}"));
        [
            kind_and_reason(row.kind, row.reason),
            time(row.pause_ms),
            moment(row.time_ms, born),
            cause,
        ]
    });
    Table::new(["Longest pauses", "pause", "at", "cause"], rows)
}

fn causes(heap: &HeapSummary) -> Table {
    let rows = heap.slow_pauses.iter().map(|row| {
        [row.cause.to_owned(), row.count.to_string(), time(row.total_ms), time(row.max_ms)]
    });
    Table::new(["Slow pauses by cause", "count", "total", "longest"], rows)
}

fn phases(heap: &HeapSummary) -> Table {
    let rows = heap.phases.iter().map(|phase| {
        let speed =
            phase.bytes.filter(|_| phase.total_ms > 0.0).map(|bytes| bytes as f64 / phase.total_ms);
        let steps = optional(phase.steps, |steps| steps.to_string());
        [
            printable(phase.name).into_owned(),
            time(phase.total_ms),
            steps,
            optional(phase.longest_ms, time),
            optional(speed, rate),
        ]
    });
    Table::shortened(["Time per phase", "thread time", "steps", "longest", "speed"], rows)
}

fn rates(heap: &HeapSummary) -> Table {
    let row = |name: &str, figure: &dyn Fn(&Rates) -> String| {
        [name.to_owned(), figure(&heap.whole_log), figure(&heap.latest)]
    };
    let rows = [
        row("allocation rate", &|rates| optional(rates.allocation_rate, rate)),
        row("young speed", &|rates| optional(rates.young_speed, rate)),
        row("full speed", &|rates| optional(rates.full_speed, rate)),
        row("marking speed", &|rates| optional(rates.marking_speed, rate)),
        row("survival", &|rates| {
            optional(rates.survival_percent, |percent| share(percent / 100.0))
        }),
    ];
    Table::shortened(["Estimates", "whole log", "at its end"], rows)
}

fn windows(heap: &HeapSummary) -> Table {
    let powers_of_ten = heap
        .minimum_utilization
        .iter()
        .filter(|row| 10_u64.pow(row.window_ms.ilog10()) == row.window_ms);
    let rows =
        powers_of_ten.map(|row| [format!("in any {} ms", row.window_ms), share(row.utilization)]);
    Table::shortened(["Minimum mutator utilization", ""], rows)
}

/// The slope of the trend is left to the findings. A cache that has filled has one too.
fn heap_after_full(heap: &HeapSummary) -> Table {
    let row = heap.heap_after_full.iter().map(|trend| {
        ["object bytes".to_owned(), size(trend.first_bytes as f64), size(trend.last_bytes as f64)]
    });
    Table::new(["Heap after full collections", "first", "last"], row)
}

fn kind_and_reason(kind: &str, reason: &str) -> String {
    const LONGEST: usize = 100;
    let ellipsis = if reason.chars().nth(LONGEST).is_some() { "..." } else { "" };
    format!("{kind}: {:.LONGEST$}{ellipsis}", printable(reason))
}
