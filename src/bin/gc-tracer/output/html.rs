//! The summary as one page, with no script and nothing to fetch.
//!
//! What a click, a touch or a key reveals is the target of a link, which the style sheet shows.

use super::plots::{self, Plot};
use super::verdict::{Line, Verdict};
use super::{page_file, tables};
use crate::findings::Id;
use crate::summary::{HeapSummary, Summary};
use anyhow::Result;
use maud::{Markup, PreEscaped, html};

/// A log can have thousands of heaps, and a page of all their plots would be slow.
const MOST_PLOTTED: usize = 16;
/// How many heaps get a line in the list.
const MOST_LISTED: usize = 500;

/// `sources` are the names of the logs.
pub(crate) fn page(summary: &Summary, sources: &[String]) -> Result<String> {
    // Those with the worst findings come first. So each finding that is shown has its plots.
    let worst = |heap: &HeapSummary| heap.stories.first().map(|story| story.id());
    let mut heaps: Vec<_> = summary.heaps.iter().enumerate().collect();
    heaps.sort_by(|(_, a), (_, b)| match (worst(a), worst(b)) {
        (None, None) => b.pauses.total_ms.total_cmp(&a.pauses.total_ms),
        (a, b) => (a.is_none(), a).cmp(&(b.is_none(), b)),
    });
    let body = html! {
        @match Verdict::of(summary) {
            Verdict::Healthy(text) => p.healthy { (text) },
            Verdict::Findings(lines) => ul.findings { @for line in &lines { (finding(summary, line)) } },
        }
        @for budget in summary.broken_budgets.iter().take(MOST_LISTED) { p.warning { "Over budget: " (budget.text) } }
        @if let Some(text) = tables::left_out(summary.lines_left_out) { p.warning { (text) } }
        @if heaps.len() > 1 { (list(&heaps)) }
        @for &(place, heap) in heaps.iter().take(MOST_PLOTTED) { (section(place, heap)?) }
    };
    Ok(page_file::frame("GC report", sources, &body, None))
}

fn heap_id(place: usize) -> String {
    format!("heap-{place}")
}

fn finding(summary: &Summary, line: &Line) -> Markup {
    html! {
        li.lesser[line.id > Id::Thrashing] {
            (line.text)
            @if let Some((place, story)) = line.story {
                @let (heap, id) = (&summary.heaps[place], heap_id(place));
                div.links {
                    @for span in plots::spans(heap, &id).iter().filter(|span| span.story == story) {
                        a href={ "#" (span.id) } { "See " (span.label) }
                    }
                    @if summary.heaps.len() > 1 { a href={ "#" (id) } { "Go to this heap" } }
                }
            }
        }
    }
}

fn list(heaps: &[(usize, &HeapSummary)]) -> Markup {
    html! {
        nav aria-label="Heaps" {
            h2 { (heaps.len()) " heaps" }
            ul.heaps {
                @for (rank, &(place, heap)) in heaps.iter().enumerate().take(MOST_LISTED) {
                    li {
                        @if rank < MOST_PLOTTED {
                            a href={ "#" (heap_id(place)) } { (tables::title(heap)) }
                        } @else {
                            (tables::title(heap))
                        }
                        ": " (tables::headline(heap))
                    }
                }
                @if heaps.len() > MOST_LISTED { li { "and " (heaps.len() - MOST_LISTED) " more, which --json lists" } }
            }
        }
    }
}

fn section(place: usize, heap: &HeapSummary) -> Result<Markup> {
    let id = heap_id(place);
    let [start, end] = [heap.start_ms, heap.end_ms].map(|ms| tables::moment(ms, heap.born));
    Ok(html! {
        section id=(id) {
            h2 { "Heap " (tables::title(heap)) " " small { (heap.format) } }
            p { (tables::headline(heap)) ", from " (start) " to " (end) ". " (heap.shape.text) }
            @for warning in &heap.warnings { p.warning { "Warning: " (warning) } }
            div.plots { @for plot in plots::of(heap, &id) { (figure(&plot)?) } }
            div.tables { @for table in tables::tables(heap, heap.born) { div { (table.markup()) } } }
        }
    })
}

fn figure(plot: &Plot) -> Result<Markup> {
    Ok(html! {
        figure {
            figcaption.legend {
                strong { (plot.subject.title()) }
                @for series in &plot.series {
                    " " span { i style={ "--colour:" (series.colour.css()) } {} (series.name) }
                }
                @if !plot.rings.is_empty() { " " span { i.ring {} "in a finding: choose one for its cause" } }
            }
            @match plot.svg()? {
                Some(svg) => (PreEscaped(svg)),
                None => p.empty { "This log does not have the figures." },
            }
            @for ring in &plot.rings {
                p.explanation id=(ring.id) tabindex="-1" { (ring.text) " " a href={ "#" (ring.id) "-ring" } { "Close" } }
            }
        }
    })
}
