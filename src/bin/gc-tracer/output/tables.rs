//! A heap's summary in words and tables, for the terminal and the page alike.

use super::{MEBIBYTE, printable};
use crate::summary::{HeapSummary, Pauses, Rates};

const NO_DATA: &str = "-";
/// `--json` has the rest.
const MOST_ROWS: usize = 12;

pub(super) struct Table {
    /// The first heading is the table's title, over the column of names.
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub note: Option<String>,
}

impl Table {
    fn new<const N: usize>(
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let mut rows = rows.into_iter();
        let shown = rows.by_ref().take(MOST_ROWS).map(Vec::from).collect();
        let note = Some(rows.count())
            .filter(|&more| more > 0)
            .map(|more| format!("and {more} more, which --json lists"));
        Self { headings: headings.map(str::to_owned).into(), rows: shown, note }
    }
}

pub(super) fn title(heap: &HeapSummary) -> String {
    let name = heap.name.iter().map(|name| format!(", {}", printable(name)));
    heap.heap.clone() + &name.collect::<String>()
}

pub(super) fn headline(heap: &HeapSummary) -> String {
    format!(
        "{} collection{} ({} young, {} full) in {}, mutator utilization {}",
        heap.collections,
        if heap.collections == 1 { "" } else { "s" },
        heap.young_collections,
        heap.full_collections,
        time(heap.end_ms - heap.start_ms),
        shown(heap.mutator_utilization, share),
    )
}

pub(super) fn left_out(lines: u64) -> Option<String> {
    (lines > 0).then(|| format!("Cut or damaged GC lines left out: {lines}"))
}

pub(super) fn tables(heap: &HeapSummary) -> impl Iterator<Item = Table> {
    let tables = [
        reasons(heap),
        pauses(heap),
        longest(heap),
        phases(heap),
        rates(heap),
        windows(heap),
        trend(heap),
    ];
    tables.into_iter().filter(|table| !table.rows.is_empty())
}

fn reasons(heap: &HeapSummary) -> Table {
    let rows = heap
        .reasons
        .iter()
        .map(|row| [cause(row.kind, row.reason), row.collections.to_string(), time(row.paused_ms)]);
    Table::new(["Collections", "count", "paused"], rows)
}

fn pauses(heap: &HeapSummary) -> Table {
    let row = |(name, pauses): (&str, &Pauses)| {
        let lengths = [pauses.p50_ms, pauses.p90_ms, pauses.p99_ms, pauses.p999_ms, pauses.max_ms];
        let [p50, p90, p99, p999, max] = lengths.map(|length| shown(length, time));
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
        ..Table::new(
            ["Pauses", "count", "total", "median", "90%", "99%", "99.9%", "longest"],
            kinds.map(row),
        )
    }
}

fn longest(heap: &HeapSummary) -> Table {
    let at = |time_ms| format!("{time_ms:.0} ms");
    let rows = heap
        .longest_pauses
        .iter()
        .map(|row| [cause(row.kind, row.reason), time(row.pause_ms), at(row.time_ms)]);
    Table::new(["Longest pauses", "pause", "at"], rows)
}

fn phases(heap: &HeapSummary) -> Table {
    let rows = heap.phases.iter().map(|phase| {
        let speed =
            phase.bytes.filter(|_| phase.total_ms > 0.0).map(|bytes| bytes as f64 / phase.total_ms);
        let steps = shown(phase.steps, |steps| steps.to_string());
        [
            phase.name.to_owned(),
            time(phase.total_ms),
            steps,
            shown(phase.longest_ms, time),
            shown(speed, rate),
        ]
    });
    Table::new(["Time per phase", "thread time", "steps", "longest", "speed"], rows)
}

fn rates(heap: &HeapSummary) -> Table {
    let row = |name: &str, figure: &dyn Fn(&Rates) -> String| {
        [name.to_owned(), figure(&heap.whole_log), figure(&heap.latest)]
    };
    let rows = [
        row("allocation rate", &|rates| shown(rates.allocation_rate, rate)),
        row("young speed", &|rates| shown(rates.young_speed, rate)),
        row("full speed", &|rates| shown(rates.full_speed, rate)),
        row("marking speed", &|rates| shown(rates.marking_speed, rate)),
        row("survival", &|rates| shown(rates.survival_percent, |percent| share(percent / 100.0))),
    ];
    Table::new(["Estimates", "whole log", "at its end"], rows)
}

fn windows(heap: &HeapSummary) -> Table {
    let powers_of_ten = heap
        .minimum_utilization
        .iter()
        .filter(|row| 10_u64.pow(row.window_ms.ilog10()) == row.window_ms);
    let rows =
        powers_of_ten.map(|row| [format!("in any {} ms", row.window_ms), share(row.utilization)]);
    Table::new(["Minimum mutator utilization", ""], rows)
}

fn trend(heap: &HeapSummary) -> Table {
    let size = |bytes| format!("{:.1} MiB", bytes as f64 / MEBIBYTE);
    let row = heap.heap_after_full.iter().map(|trend| {
        let slope = shown(trend.bytes_per_second, |slope| {
            format!("{:+.2} MiB/min", slope * 60.0 / MEBIBYTE)
        });
        ["object bytes".to_owned(), size(trend.first_bytes), size(trend.last_bytes), slope]
    });
    Table::new(["Heap after full collections", "first", "last", "trend"], row)
}

fn cause(kind: &str, reason: &str) -> String {
    const LONGEST: usize = 100;
    let ellipsis = if reason.chars().nth(LONGEST).is_some() { "..." } else { "" };
    format!("{kind}: {:.LONGEST$}{ellipsis}", printable(reason))
}

fn shown<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map_or_else(|| NO_DATA.to_owned(), show)
}

fn time(ms: f64) -> String {
    match ms {
        ..1.0 => format!("{ms:.3} ms"),
        ..10_000.0 => format!("{ms:.2} ms"),
        _ => format!("{:.1} s", ms / 1e3),
    }
}

fn rate(bytes_per_ms: f64) -> String {
    format!("{:.1} MiB/s", bytes_per_ms * 1e3 / MEBIBYTE)
}

fn share(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
