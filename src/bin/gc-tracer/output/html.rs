//! The summary as one page, with no script and nothing to fetch.

use super::verdict::Verdict;
use super::{page_file, plots, tables};
use crate::findings::Id;
use crate::summary::{HeapSummary, Summary};
use crate::units::from_ms;
use anyhow::Result;
use maud::{Markup, PreEscaped, html};

/// A log can have thousands of heaps, and a page of all their plots would be slow.
const MOST_PLOTTED: usize = 16;
/// How many more heaps get a line each.
const MOST_LISTED: usize = 500;

pub(crate) fn page(summary: &Summary) -> Result<String> {
    // Those with the worst findings come first, and then those that paused longest.
    let rank =
        |heap: &HeapSummary| (heap.stories.is_empty(), heap.stories.first().map(|one| one.id()));
    let mut heaps: Vec<_> = summary.heaps.iter().collect();
    heaps.sort_by(|a, b| {
        rank(a).cmp(&rank(b)).then(b.pauses.total_ms.total_cmp(&a.pauses.total_ms))
    });
    let (plotted, others) = heaps.split_at(heaps.len().min(MOST_PLOTTED));
    let body = html! {
        (findings(summary))
        @for budget in summary.broken_budgets.iter().take(MOST_LISTED) { p.warning { "Over budget: " (budget.text) } }
        @if let Some(text) = tables::left_out(summary.lines_left_out) { p.warning { (text) } }
        @for heap in plotted { (section(heap)?) }
        @if !others.is_empty() {
            h2 { "Other heaps" }
            ul {
                @for heap in others.iter().take(MOST_LISTED) { li { (tables::title(heap)) ": " (tables::headline(heap)) } }
                @if others.len() > MOST_LISTED { li { "and " (others.len() - MOST_LISTED) " more, which --json lists" } }
            }
        }
    };
    Ok(page_file::frame("GC report", &[], &body, None))
}

fn findings(summary: &Summary) -> Markup {
    match Verdict::of(summary) {
        Verdict::Healthy(text) => html! { p.healthy { (text) } },
        Verdict::Findings(findings) => html! {
            ul.findings { @for (id, text) in findings { li.lesser[id > Id::Thrashing] { (text) } } }
        },
    }
}

/// When the heap's part of the log begins and ends, if it has dates.
fn dates(heap: &HeapSummary) -> Option<String> {
    let born = heap.born?;
    let [start, end] =
        [heap.start_ms, heap.end_ms].map(|ms| born.later_by(from_ms(ms)).time.strftime("%F %T"));
    Some(format!(", from {start} to {end}{}", born.zone()))
}

fn section(heap: &HeapSummary) -> Result<Markup> {
    Ok(html! {
        section {
            h2 { "Heap " (tables::title(heap)) " " small { (heap.format) } }
            p { (tables::headline(heap)) (dates(heap).unwrap_or_default()) }
            @for warning in &heap.warnings { p.warning { "Warning: " (warning) } }
            div.plots {
                @for plot in plots::of(heap) {
                    figure {
                        figcaption {
                            strong { (plot.title) }
                            @for series in &plot.series {
                                span { i style={ "background:" (series.css_colour()) } {} (series.name) }
                            }
                            @if !plot.marks.is_empty() { span { i.ring {} "slow: point at one for its cause" } }
                        }
                        @match plot.svg()? {
                            Some(svg) => (PreEscaped(svg)),
                            None => p.empty { "This log does not have the figures." },
                        }
                    }
                }
            }
            div.tables { @for table in tables::tables(heap, heap.born) { (table.markup()) } }
        }
    })
}
