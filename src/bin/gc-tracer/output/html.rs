//! The summary as one page, with no script and nothing to fetch.

use super::plots;
use super::tables::{self, Table};
use crate::summary::{HeapSummary, Summary};
use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// A log can have thousands of heaps, and a page of all their plots would be slow.
const MOST_PLOTTED: usize = 16;

pub(crate) fn page(summary: &Summary) -> Result<String> {
    let mut heaps: Vec<_> = summary.heaps.iter().collect();
    heaps.sort_by(|a, b| b.pauses.total_ms.total_cmp(&a.pauses.total_ms));
    let (plotted, others) = heaps.split_at(heaps.len().min(MOST_PLOTTED));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "GC report" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "GC report" }
                @if let Some(text) = tables::left_out(summary.lines_left_out) { p.warning { (text) } }
                @for heap in plotted { (section(heap)?) }
                @if !others.is_empty() {
                    h2 { "Heaps that paused less" }
                    ul { @for heap in others { li { (tables::title(heap)) ": " (tables::headline(heap)) } } }
                }
            }
        }
    };
    Ok(page.into_string())
}

fn section(heap: &HeapSummary) -> Result<Markup> {
    Ok(html! {
        section {
            h2 { "Heap " (tables::title(heap)) " " small { (heap.format) } }
            p { (tables::headline(heap)) }
            @for warning in &heap.warnings { p.warning { "Warning: " (warning) } }
            div.plots {
                @for plot in plots::of(heap) {
                    figure {
                        figcaption {
                            strong { (plot.title) }
                            @for series in &plot.series {
                                span { i style={ "background:" (series.css_colour()) } {} (series.name) }
                            }
                        }
                        @match plot.svg()? {
                            Some(svg) => (PreEscaped(svg)),
                            None => p.empty { "This log does not have the figures." },
                        }
                    }
                }
            }
            div.tables { @for table in tables::tables(heap) { (render(&table)) } }
        }
    })
}

fn render(table: &Table) -> Markup {
    html! {
        table {
            @if let Some(note) = &table.note { caption { (note) } }
            tr { @for heading in &table.headings { th { (heading) } } }
            @for row in &table.rows { tr { @for cell in row { td { (cell) } } } }
        }
    }
}
