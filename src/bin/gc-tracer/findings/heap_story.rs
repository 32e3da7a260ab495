//! Puts what the log shows of a heap's size and its collections into words, with one piece of advice.

use super::growth::{self, CLEARLY, Growth};
use super::pressure::{self, Death, FULL, Stretch};
use super::shape::{self, Shape};
use super::{BUSY, FEW, Finding, Id, SHORTEST_MS, Story};
use crate::memory::{Level, Memory};
use crate::statistics::Statistics;
use crate::units::in_ms;
use crate::units::show::{count, rough_time, share, size};

pub(super) fn of(statistics: &Statistics, utilization: Option<f64>) -> (Shape, Vec<Story>) {
    let (memory, limit, form) = (&statistics.memory, statistics.limit_bytes, statistics.label.form);
    let span_ms = statistics.span_ms();
    let death = pressure::death(memory, form.gives_up_early, limit);
    let (levels, latest) = levels_before_exit(memory);
    let growth = growth::find(&levels, latest, death.is_some());
    let shape = Shape::of(&levels, latest, growth.as_ref());
    let thrashing =
        pressure::thrashing(memory).filter(|run| run.elapsed_ms >= SHORTEST_MS || death.is_some());

    let limit = limit.filter(|_| death.is_none());
    let mut room = Vec::from_iter(death.map(|death| died(death, statistics)));
    room.extend(growth.as_ref().map(|growth| grew(growth, limit)));
    room.extend(thrashing.map(thrashed));
    if room.is_empty() {
        room.extend(levels.last().zip(limit).and_then(near_limit));
    }
    if growth.is_some() {
        room.extend(limit.and_then(|limit| cannot_expand(memory, limit)));
    }
    let advice = advice(death, growth.as_ref(), &shape);
    let mut stories =
        Vec::from_iter((!room.is_empty()).then_some(Story { findings: room, advice }));
    if growth.is_none() {
        stories.extend(pressure::fragmentation(memory).map(fragmented));
    }
    // Close to its limit, V8 too starts collections early.
    if death.is_none() && thrashing.is_none() {
        match (pressure::early(memory, span_ms).map(came_early), stories.first_mut()) {
            (Some(mut early), Some(story)) if growth.is_some() => {
                story.findings.append(&mut early.findings);
                story.advice = "Memory outside the heap may be growing too, and far faster, which this \
                    log does not measure. Watch `external` in process.memoryUsage(). Either is a leak, \
                    or a job or a cache that needs the room: two heap snapshots show what grows.";
            }
            (early, _) => stories.extend(early),
        }
        stories.extend(pressure::requested(memory, span_ms).map(were_requested));
        if let Some(finding) = utilization.and_then(|share| low_utilization(statistics, share)) {
            // Whatever drives the collections is the cause of their time too.
            match stories.iter_mut().rfind(|story| story.id() != Id::Fragmentation) {
                Some(story) => story.findings.push(finding),
                None => stories.push(Story::of_one(
                    finding,
                    "Give that generation more room, or keep less of what is allocated alive.",
                )),
            }
        }
    }
    (shape, stories)
}

/// What survived each full collection, and the latest collection of any kind. A program lets go of
/// its data as it ends, so the last few are left out if they freed most of the heap.
fn levels_before_exit(memory: &Memory) -> (Vec<Level>, Level) {
    let mut levels = memory.levels();
    let is_last_high = |level: &Level| level.bytes > CLEARLY * memory.latest.bytes;
    match levels.iter().rev().take(FEW).position(is_last_high) {
        Some(after_it) if memory.ends_with_full() && hardly_ran(&levels, after_it) => {
            levels.truncate(levels.len() - after_it);
            let last = levels[levels.len() - 1];
            (levels, last)
        }
        _ => (levels, memory.latest),
    }
}

/// Whether the program did less work between the last `count` collections than it did up to the
/// first of them. Otherwise it went on running with the smaller heap.
fn hardly_ran(levels: &[Level], count: usize) -> bool {
    match &levels[levels.len() - count - 1..] {
        [high, first, .., last] => CLEARLY * (last.work - first.work) < first.work - high.work,
        _ => true,
    }
}

/// The one step to take, for a heap that grows or lacks room.
fn advice(death: Option<Death>, growth: Option<&Growth>, shape: &Shape) -> &'static str {
    match (death, growth) {
        (Some(Death::ObjectTooLarge), _) => {
            "A bigger heap will not help. Look for the array, map or object that grows, and split it."
        }
        (_, Some(Growth { is_leak: true, .. })) => {
            "Growth that keeps its pace for so long is most likely a leak, though a long job or a \
             large cache may need the room. Compare two heap profiles or snapshots: they show what \
             grows, and so whether the program still needs it."
        }
        (_, Some(_)) => {
            "The growth is either a leak, or a job or a cache that needs the room, and a log cannot \
             show which. Run it for longer with a higher limit: a job ends and a cache levels off, \
             but a leak goes on. Two heap profiles or snapshots show what grows."
        }
        (Some(_), None) if shape.kind == shape::ShapeKind::Unknown => {
            "There are too few full collections to tell a leak from a heap that is too small. Run it \
             with a higher limit, or see in a heap profile what holds the memory."
        }
        _ => "Raise the heap's limit, or see in a heap profile what holds the memory.",
    }
}

fn died(death: Death, statistics: &Statistics) -> Finding {
    let end_ms = in_ms(statistics.end);
    let when = rough_time(end_ms);
    let mut text = match death {
        Death::Reported if statistics.label.form.gives_up_early => {
            format!("It ran out of memory and died, at {when}.")
        }
        Death::Reported => format!("It ran out of memory, at {when}."),
        Death::ObjectTooLarge => {
            format!("It died at {when}, because one object hit V8's limit on an object's size.")
        }
        Death::Inferred => format!(
            "It very likely ran out of memory, at {when}: the log ends in full collections that \
             cannot make room. Its standard error would have the message."
        ),
    };
    let last = statistics.memory.full.last().filter(|_| death != Death::ObjectTooLarge);
    if let Some(last) = last {
        text += &format!(" The last full collection left {}", size(last.after.bytes));
        if last.freed().is_finite() {
            text += &format!(" and freed {}", share(last.freed().max(0.0)));
        }
        text += ".";
    }
    Finding::new(Id::OutOfMemory, last.map_or(end_ms, |last| last.after.time_ms)..=end_ms, text)
}

fn grew(growth: &Growth, limit: Option<u64>) -> Finding {
    let Growth { from, to, .. } = *growth;
    let mut text = format!(
        "What survives full collections grows by {}, since {}: over {} of them, it went from {} to {}.",
        shape::rate(growth),
        rough_time(from.time_ms),
        growth.collections,
        size(from.bytes),
        size(to.bytes),
    );
    if let Some(limit) = limit.map(|limit| limit as f64) {
        let left = rough_time((limit - to.bytes).max(0.0) / growth.bytes_per_ms);
        text += &format!(" At that rate it reaches its limit of {} in {left}.", size(limit));
    }
    let id = if growth.is_leak { Id::Leak } else { Id::Growth };
    Finding::new(id, from.time_ms..=to.time_ms, text)
}

fn thrashed(run: Stretch) -> Finding {
    let text = format!(
        "The collector thrashes, from {}: {} took {} of {}, and freed {} of the heap each, with {} live.",
        rough_time(run.from_ms),
        count(run.collections as u64, "full collection"),
        share(run.cost_ms / run.elapsed_ms),
        rough_time(run.elapsed_ms),
        share(run.freed / run.collections as f64),
        size(run.last.bytes),
    );
    Finding::new(Id::Thrashing, run.from_ms..=run.last.time_ms, text)
}

fn near_limit((last, limit): (&Level, u64)) -> Option<Finding> {
    (limit > 0 && last.bytes >= FULL * limit as f64).then(|| {
        let text = format!(
            "The heap is nearly full: the last full collection left {} of its limit of {}.",
            size(last.bytes),
            size(limit as f64)
        );
        Finding::new(Id::NearLimit, last.time_ms..=last.time_ms, text)
    })
}

/// libgc would rather expand its heap than collect early, and can fail an allocation if it cannot.
fn cannot_expand(memory: &Memory, limit: u64) -> Option<Finding> {
    let last = memory.full.last().filter(|_| memory.sweeps_lazily)?;
    (last.committed_bytes >= FULL * limit as f64).then(|| {
        let text = format!(
            "The heap has already taken {} of its limit, so an allocation can fail at any time. \
             Its standard error would say whether one did.",
            size(last.committed_bytes)
        );
        Finding::new(Id::NearLimit, last.after.time_ms..=last.after.time_ms, text)
    })
}

fn fragmented((committed, fullest_bytes): (Growth, f64)) -> Story {
    let Growth { from, to, .. } = committed;
    let text = format!(
        "The committed size grows by {} while what survives does not, which is fragmentation. Since \
         {}, it went from {} to {}, and objects never filled more than {}.",
        shape::rate(&committed),
        rough_time(from.time_ms),
        size(from.bytes),
        size(to.bytes),
        size(fullest_bytes),
    );
    Story::of_one(
        Finding::new(Id::Fragmentation, from.time_ms..=to.time_ms, text),
        "Look for pinned or long-lived objects among short-lived ones, and at whether the collector \
         compacts and gives memory back.",
    )
}

fn came_early(early: Stretch) -> Story {
    let text = format!(
        "{} came while the heap had barely grown, and took {} of {}. So memory outside the heap, such \
         as Buffers, may be starting them, or else the program itself.",
        count(early.collections as u64, "full collection"),
        share(early.cost_ms / early.elapsed_ms),
        rough_time(early.elapsed_ms),
    );
    Story::of_one(
        Finding::new(Id::ExternalMemory, early.from_ms..=early.last.time_ms, text),
        "Memory outside the heap may be growing, or only coming and going, and this log does not \
         measure it. Watch `external` in process.memoryUsage().",
    )
}

fn were_requested(requested: Stretch) -> Story {
    let text = format!(
        "The program itself starts full collections, as by calling gc(): {} of them took {} of {}.",
        requested.collections,
        share(requested.cost_ms / requested.elapsed_ms),
        rough_time(requested.elapsed_ms),
    );
    Story::of_one(
        Finding::new(Id::RequestedCollections, requested.from_ms..=requested.last.time_ms, text),
        "Ask for them less often, or leave them to the collector.",
    )
}

fn low_utilization(statistics: &Statistics, utilization: f64) -> Option<Finding> {
    let (&(kind, reason), worst) =
        statistics.groups.iter().max_by_key(|&(key, group)| (group.paused, key))?;
    (1.0 - utilization > BUSY && statistics.span_ms() >= SHORTEST_MS).then(|| {
        let text = format!(
            "Pauses took {} of {}, and {kind} collections for {reason:?} took the most, {}.",
            share(1.0 - utilization),
            rough_time(statistics.span_ms()),
            rough_time(in_ms(worst.paused)),
        );
        Finding::new(Id::LowUtilization, in_ms(statistics.start)..=in_ms(statistics.end), text)
    })
}
