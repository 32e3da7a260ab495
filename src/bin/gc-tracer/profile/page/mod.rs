//! A profile as a page: its summary, its holders, and a flame graph that `flames.js` draws.

mod ages;
mod tree;

use super::heap::Heap;
use super::holders::{self, Holder};
use super::stacks::{Call, Stacks};
use super::view::View;
use crate::output::{page_file, printable};
use anyhow::Result;
use maud::{Markup, html};

/// How many holders are in sight, and how many there are once the list is opened.
const FIRST_HOLDERS: usize = 5;
const MOST_HOLDERS: usize = 30;

pub(super) fn page(heap: &Heap, stacks: &Stacks, views: &[View]) -> Result<String> {
    let body = html! {
        @if let Some(history) = &heap.history { p.note { (printable(&history.process)) } }
        @for note in &heap.notes { p.note { (printable(note)) } }
        @if views.len() > 1 {
            nav.tabs aria-label="Views" {
                @for (place, view) in views.iter().enumerate() { a href={ "#view=" (place) } { (view.label) } }
            }
        }
        @for (place, view) in views.iter().enumerate() {
            section.view hidden[place > 0] {
                (summary(stacks, view))
                @if let Some(history) = &heap.history && view.sample_type.is_in_use() && !view.is_peak && heap.base.is_none() {
                    (ages::chart(history, stacks, view))
                }
            }
        }
        (flame_graph(&tree::packed(stacks, views)?))
        @if !heap.others.is_empty() {
            h2 { "Other heaps" }
            ul { @for other in &heap.others { li { (printable(other)) } } }
        }
    };
    let title = match views[0].base_total.map(|base| views[0].total - base) {
        Some(change) => format!("Heap growth: {}", views[0].show(change)),
        None => "Heap profile".to_owned(),
    };
    let base = heap.base.iter().map(|base| base.name.clone());
    let sources: Vec<_> = [heap.name.clone()].into_iter().chain(base).collect();
    Ok(page_file::frame(&title, &sources, &body, Some(include_str!("flames.js"))))
}

fn summary(stacks: &Stacks, view: &View) -> Markup {
    let all = view.allocators();
    let (first, rest) = all[..all.len().min(MOST_HOLDERS)].split_at(all.len().min(FIRST_HOLDERS));
    html! {
        p.headline { (view.headline) }
        @if let Some(text) = &view.unexplained { p.warning { (text) } }
        @if let Some(text) = &view.caveat { p.note { (text) } }
        @if !first.is_empty() { (holders(stacks, view, first)) }
        @if !rest.is_empty() {
            details {
                summary { (rest.len()) " more of the " (all.len()) " functions that allocated" }
                (holders(stacks, view, rest))
            }
        }
    }
}

fn holders(stacks: &Stacks, view: &View, holders: &[Holder]) -> Markup {
    html! {
        table.holders {
            tr { th { (view.label) } th { "share" } th { "allocated by" } }
            @for holder in holders {
                tr {
                    td { (view.show(holder.flat)) }
                    td { (view.share(holder.flat)) }
                    td {
                        (call(stacks, holder.call))
                        @for path in holders::paths(stacks, &view.weighted, holder.call.function) {
                            div.path {
                                (view.show(path.value)) " from " (call(stacks, path.from))
                                @if let Some(through) = path.describe_through(stacks) { " " (through) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn call(stacks: &Stacks, call: Call) -> Markup {
    html! {
        button.function title="Find it in the flame graph" { (stacks.name(call.function)) }
        @let place = stacks.place(call);
        @if !place.is_empty() { " " small { (place) } }
    }
}

fn flame_graph(packed: &str) -> Markup {
    html! {
        h2 #graph-title { "Flame graph" }
        div.controls {
            input #search type="search" placeholder="Find a function" aria-label="Find a function";
            button #reset { "Reset zoom" }
            span.legend { span { i.own {} "your code" } span { i.library {} "libraries" } span { i.match {} "found" } }
            output #found {}
        }
        p #folded .warning hidden {}
        noscript { p.warning { "The flame graph needs JavaScript." } }
        div #flames role="group" aria-labelledby="graph-title" data-packed=(packed) {}
        p #details aria-live="polite" {
            "Callers are above what they call. Click a frame to zoom, or use the arrow keys, Enter and Escape."
        }
    }
}
