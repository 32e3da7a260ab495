//! A heap's four plots, with the places in them that its findings point at.

mod drawing;

use super::{printable, tables};
use crate::dates::Date;
use crate::findings::{Finding, Id};
use crate::statistics::Point;
use crate::summary::HeapSummary;
use crate::units::show::rough_time;
use crate::units::{MEBIBYTE, in_ms};
use drawing::Colour;
use gc_tracer::Kind;

/// A plot's width is divided into this many columns, and each keeps only its lowest and its highest
/// point. So the page is small however long the log, and still has every outlier.
const COLUMNS: usize = 400;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subject {
    Size,
    Pauses,
    Rate,
    /// Percentages, against the logarithm of a window's length. The others are against time.
    Windows,
}

impl Subject {
    pub(super) fn title(self) -> &'static str {
        match self {
            Self::Size => "Heap size, MiB",
            Self::Pauses => "Pauses, ms",
            Self::Rate => "Allocation rate, MiB/s",
            Self::Windows => "Minimum mutator utilization, %",
        }
    }

    /// The plot that shows a finding, and what a link calls that.
    fn showing(id: Id) -> (Self, &'static str) {
        use Id::*;
        match id {
            OutOfMemory | Leak | Growth | NearLimit | Fragmentation | ExternalMemory => {
                (Self::Size, "the heap's size")
            }
            _ => (Self::Pauses, "the pauses"),
        }
    }
}

pub(super) struct Series {
    pub name: &'static str,
    pub colour: Colour,
    points: Vec<(f64, f64)>,
}

/// The stretch of a plot that shows a finding. It is shaded once its link has been followed.
pub(super) struct Span {
    /// Its id on the page.
    pub id: String,
    /// The place of its story among the heap's.
    pub story: usize,
    pub label: String,
    subject: Subject,
    ends_ms: [f64; 2],
}

/// Marks a pause that a finding names, and leads to its explanation.
pub(super) struct Ring {
    /// The explanation's id on the page.
    pub id: String,
    pub text: String,
    point: (f64, f64),
}

pub(super) struct Plot {
    pub subject: Subject,
    pub series: Vec<Series>,
    pub rings: Vec<Ring>,
    spans: Vec<Span>,
    /// The ends of the horizontal axis. Times are in milliseconds.
    x: (f64, f64),
    /// The date at time zero.
    born: Option<Date>,
}

/// `heap_id` starts the ids of their parts.
pub(super) fn of(heap: &HeapSummary, heap_id: &str) -> [Plot; 4] {
    let x = (heap.start_ms, heap.end_ms.max(heap.start_ms + 1.0));
    let series = |name, colour, points: &mut dyn Iterator<Item = (f64, f64)>| Series {
        name,
        colour,
        points: extremes(points.filter(|point| point.1.is_finite()), x),
    };
    let over_time = |name, colour, figure: fn(&Point) -> f32| {
        let point = |point: &Point| (in_ms(point.time), f64::from(figure(point)) / MEBIBYTE);
        series(name, colour, &mut heap.points.iter().map(point))
    };
    let pauses = |kind: Kind, colour| {
        let pauses = heap.single_pauses.iter().filter(|pause| pause.kind == kind);
        series(
            kind.name(),
            colour,
            &mut pauses.map(|pause| (in_ms(pause.start), in_ms(pause.each()))),
        )
    };
    let plot = |subject, mut series: Vec<Series>| {
        series.retain(|series| !series.points.is_empty());
        let spans =
            spans(heap, heap_id).into_iter().filter(|span| span.subject == subject).collect();
        Plot { subject, series, rings: Vec::new(), spans, x, born: heap.born }
    };
    let finding = |id| findings(heap).find(|finding| finding.id == id);

    let mut sizes = vec![
        over_time("before", Colour::Orange, |point| point.bytes_before),
        over_time("after", Colour::Blue, |point| point.bytes_after),
    ];
    // These would flatten the others, so they are drawn only where a finding is about them.
    if finding(Id::Fragmentation).is_some() {
        sizes.push(over_time("committed", Colour::Green, |point| point.committed_bytes));
    }
    if let Some(limit) =
        finding(Id::OutOfMemory).or(finding(Id::NearLimit)).and(heap.heap_limit_bytes)
    {
        let points = [x.0, x.1].map(|ms| (ms, limit as f64 / MEBIBYTE)).into();
        sizes.push(Series { name: "limit", colour: Colour::Pink, points });
    }
    // A finding that spans the whole log is about the sum of the stalls, and not about one.
    let stall =
        finding(Id::Stalls).filter(|one| one.from_ms > heap.start_ms || one.to_ms < heap.end_ms);
    let stall = stall.map(|stall| (stall.from_ms, stall.to_ms - stall.from_ms));
    let stall = series("longest stall", Colour::Green, &mut stall.into_iter());
    let pauses = vec![pauses(Kind::Young, Colour::Blue), pauses(Kind::Full, Colour::Orange), stall];
    let rate = over_time("latest collections", Colour::Blue, |point| point.allocated_per_second);
    let windows = heap.minimum_utilization.iter();
    let windows = windows.map(|row| ((row.window_ms as f64).log10(), 100.0 * row.utilization));
    let windows = Series { name: "worst window", colour: Colour::Blue, points: windows.collect() };
    let widest = windows.points.last().map_or(0.0, |point| point.0).ceil().max(1.0);
    [
        plot(Subject::Size, sizes),
        Plot { rings: rings(heap, heap_id), ..plot(Subject::Pauses, pauses) },
        plot(Subject::Rate, vec![rate]),
        Plot { x: (0.0, widest), ..plot(Subject::Windows, vec![windows]) },
    ]
}

fn findings(heap: &HeapSummary) -> impl Iterator<Item = &Finding> {
    heap.stories.iter().flat_map(|story| &story.findings)
}

pub(super) fn spans(heap: &HeapSummary, heap_id: &str) -> Vec<Span> {
    let mut spans = Vec::<Span>::new();
    for (place, story) in heap.stories.iter().enumerate() {
        for &Finding { id, from_ms, to_ms, .. } in &story.findings {
            let (subject, what) = Subject::showing(id);
            let label = match [from_ms, to_ms].map(rough_time) {
                [from, to] if from == to || id == Id::SlowPauses => format!("{what} at {to}"),
                [from, to] => format!("{what} from {from} to {to}"),
            };
            if !spans.iter().any(|span| span.story == place && span.label == label) {
                let id = format!("{heap_id}-finding-{}", spans.len());
                spans.push(Span { id, story: place, label, subject, ends_ms: [from_ms, to_ms] });
            }
        }
    }
    spans
}

fn rings(heap: &HeapSummary, heap_id: &str) -> Vec<Ring> {
    let mut named: Vec<_> = findings(heap).flat_map(|finding| &finding.pauses).collect();
    // The keyboard then goes through them from left to right.
    named.sort_by_key(|slow| slow.pause.start);
    let rings = named.into_iter().enumerate().map(|(place, slow)| {
        let when = tables::moment(in_ms(slow.pause.end()), heap.born);
        let mut text = format!("{} at {when}. {slow}", slow.cause());
        if let (None, Some(thread)) = (slow.explanation.thread, slow.busiest) {
            text += &format!(" The busiest in that phase was {thread}.");
        }
        Ring {
            id: format!("{heap_id}-pause-{place}"),
            text: printable(&text).into_owned(),
            point: (in_ms(slow.pause.start), in_ms(slow.pause.each())),
        }
    });
    rings.collect()
}

/// The lowest and the highest of the points in each column, from left to right.
fn extremes(points: impl Iterator<Item = (f64, f64)>, (from, to): (f64, f64)) -> Vec<(f64, f64)> {
    let mut columns: Vec<Option<[(f64, f64); 2]>> = vec![None; COLUMNS];
    let columns_per_ms = COLUMNS as f64 / (to - from);
    // A damaged time can lie far outside, where the plot's arithmetic overflows.
    for point in points.map(|(x, y)| (x.clamp(from, to), y)) {
        let column = ((point.0 - from) * columns_per_ms) as u32 as usize;
        let [lowest, highest] = columns[column.min(COLUMNS - 1)].get_or_insert([point; 2]);
        if point.1 < lowest.1 {
            *lowest = point;
        } else if point.1 > highest.1 {
            *highest = point;
        }
    }
    let mut kept: Vec<_> = columns.into_iter().flatten().flatten().collect();
    kept.sort_by(|a, b| a.0.total_cmp(&b.0));
    kept.dedup();
    kept
}
