//! A profile as one screen of text.

use super::heap::Heap;
use super::holders::{self, Holder};
use super::stacks::{Call, Stacks};
use super::view::View;
use crate::output::printable;
use foldhash::HashMap;
use std::io::{self, Write};

/// A holder gets its paths if it has one part in this many of the largest one's value.
const LARGE_PART: i128 = 10;
const BRIEF_HOLDERS: usize = 3;
const MOST_CALLERS: usize = 4;
const MOST_OTHER_HEAPS: usize = 5;

pub(super) fn write(
    out: &mut impl Write,
    heap: &Heap,
    stacks: &Stacks,
    views: &[View],
    top: usize,
) -> io::Result<()> {
    let first = &views[0];
    heading(out, heap, views)?;
    allocators(out, stacks, first, top)?;
    match views.get(1).filter(|view| view.base_total.is_some()) {
        Some(growth) => {
            writeln!(out, "\n{}", growth.headline)?;
            allocators(out, stacks, growth, top.div_ceil(2))?;
        }
        None => callers(out, stacks, first, top.min(MOST_CALLERS))?,
    }
    if let [shown, other] = views
        && heap.base.is_none()
    {
        other_moment(out, stacks, shown, other)?;
    }
    // Line tables do not say which function an inlined closure or `async fn` belongs to.
    let listed = || first.allocators().iter().take(top);
    if listed().any(|one| stacks.function(one.call.function).name.starts_with('{')) {
        writeln!(
            out,
            "\nA name in braces is an inlined closure or async fn, at the line that is shown. \
             For its full name, build with debug = \"limited\"."
        )?;
    }
    other_heaps(out, heap)
}

/// Points to a live file's other moment, if some function held much more then.
fn other_moment(
    out: &mut impl Write,
    stacks: &Stacks,
    shown: &View,
    other: &View,
) -> io::Result<()> {
    let here: HashMap<_, _> =
        shown.allocators().iter().map(|one| (one.call.function, one.flat)).collect();
    let more = |one: &&Holder| one.flat - here.get(&one.call.function).unwrap_or(&0);
    let most = other.allocators().iter().max_by_key(more);
    let Some(most) = most.filter(|most| more(most) > shown.total / LARGE_PART) else {
        return Ok(());
    };
    let (name, value) = (stacks.name(most.call.function), other.show(most.flat));
    let step = if other.is_peak { "add" } else { "leave out" };
    writeln!(out, "\nTo see {name}, with {value} {}, {step} --peak.", other.label)
}

/// The heading, and the first few holders at the peak, and at the end if that differs.
pub(super) fn write_briefly(
    out: &mut impl Write,
    heap: &Heap,
    stacks: &Stacks,
    views: &[View],
) -> io::Result<()> {
    heading(out, heap, views)?;
    let first_holders = |view: &View| -> Vec<_> {
        view.allocators()
            .iter()
            .take(BRIEF_HOLDERS)
            .map(|one| (one.call, view.show(one.flat)))
            .collect()
    };
    let mut distinct = views.chunk_by(|a, b| first_holders(a) == first_holders(b));
    distinct.try_for_each(|same| allocators(out, stacks, &same[0], BRIEF_HOLDERS))
}

fn heading(out: &mut impl Write, heap: &Heap, views: &[View]) -> io::Result<()> {
    let mut lines: Vec<_> = heap.history.iter().map(|history| &history.process).collect();
    // A live file's end and peak both get their line, and the first that can warns of a gap.
    let moments = if heap.history.is_some() { views } else { &views[..1] };
    let mut has_warned = false;
    for (place, view) in moments.iter().enumerate() {
        lines.push(if place == 0 { &view.headline } else { &view.mention });
        lines.extend(view.unexplained.iter().filter(|_| !std::mem::replace(&mut has_warned, true)));
    }
    lines.extend(views[0].caveat.iter().chain(&heap.notes));
    lines.into_iter().try_for_each(|line| writeln!(out, "{}", printable(line)))
}

/// The `top` functions that allocated most, with the paths to the large ones.
fn allocators(out: &mut impl Write, stacks: &Stacks, view: &View, top: usize) -> io::Result<()> {
    let all = view.allocators();
    let Some(largest) = all.iter().map(|holder| holder.flat.abs()).max() else { return Ok(()) };
    writeln!(out, "\n{:>12}{:>8}  allocated by", view.label, "share")?;
    for &Holder { call, flat, .. } in all.iter().take(top) {
        row(out, stacks, view, call, flat)?;
        if flat.abs() < largest / LARGE_PART {
            continue;
        }
        for path in holders::paths(stacks, &view.weighted, call.function) {
            let (value, from) = (view.show(path.value), describe(stacks, path.from));
            let through = path.describe_through(stacks).map(|text| format!(", {text}"));
            writeln!(out, "{:24}{value} from {from}{}", "", through.unwrap_or_default())?;
        }
    }
    match all.len().saturating_sub(top) {
        0 => Ok(()),
        more => writeln!(out, "{:22}(and {more} more, which --top or --json lists)", ""),
    }
}

/// The program's own functions under which most was allocated. Where the memory is spread over many
/// holders, these still show whose it is.
fn callers(out: &mut impl Write, stacks: &Stacks, view: &View, top: usize) -> io::Result<()> {
    // A function that has nearly everything under it, as `main` does, tells nothing.
    let all = view.total - view.base_total.unwrap_or(0);
    let mut callers: Vec<_> = (view.holders.iter())
        .filter(|one| stacks.is_own(one.call.function))
        .filter(|one| one.cumulative > one.flat.max(0) && 20 * one.cumulative < 19 * all)
        .collect();
    callers.sort_by_key(|one| -one.cumulative);
    callers.truncate(top);
    if !callers.is_empty() {
        writeln!(
            out,
            "\n{:>12}{:>8}  your functions, with all that they call",
            view.label, "share"
        )?;
    }
    callers.iter().try_for_each(|one| row(out, stacks, view, one.call, one.cumulative))
}

fn row(
    out: &mut impl Write,
    stacks: &Stacks,
    view: &View,
    call: Call,
    value: i128,
) -> io::Result<()> {
    writeln!(out, "{:>12}{:>8}  {}", view.show(value), view.share(value), describe(stacks, call))
}

fn describe(stacks: &Stacks, call: Call) -> String {
    match (stacks.name(call.function), stacks.place(call)) {
        (name, place) if place.is_empty() || name.starts_with('{') => name,
        (name, place) => format!("{name} ({place})"),
    }
}

fn other_heaps(out: &mut impl Write, heap: &Heap) -> io::Result<()> {
    if !heap.others.is_empty() {
        writeln!(out, "\nOther heaps, each of which can be read by its file's name:")?;
    }
    let mut listed = heap.others.iter().take(MOST_OTHER_HEAPS);
    listed.try_for_each(|other| writeln!(out, "  {}", printable(other)))?;
    match heap.others.len().saturating_sub(MOST_OTHER_HEAPS) {
        0 => Ok(()),
        more => writeln!(out, "  (and {more} more)"),
    }
}
