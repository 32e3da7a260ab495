//! The verdict on a heap: a few sentences, worst first, each with its evidence and what to look at
//! next. A false alarm costs more than a silence, so each rule asks for plain evidence.
//! `docs/report.md` has the rules in words.

mod leak;
mod memory;
mod pressure;

pub(crate) use memory::Memory;

use crate::pauses::ByLength;
use crate::slow_pauses::OfOneCause;
use crate::statistics::Statistics;
use crate::summary::HeapSummary;
use crate::units::in_ms;
use crate::units::show::{count, rough_time, share, size, time};
use gc_tracer::Cause;
use leak::Leak;
use pressure::{Death, Thrashing};
use serde::Serialize;
use std::cmp::Reverse;

/// How many causes of slow pauses get a finding.
const MOST_CAUSES: usize = 3;

/// The kinds of finding, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Id {
    OutOfMemory,
    Leak,
    Thrashing,
    NearLimit,
    LowUtilization,
    SlowPauses,
    Stalls,
}

#[derive(Serialize)]
pub(crate) struct Finding {
    pub id: Id,
    pub text: String,
}

/// Whether the heap had enough full collections to show a leak, if it has one.
pub(crate) fn can_show_leak(memory: &Memory) -> bool {
    memory.full.len() >= leak::FEWEST_COLLECTIONS
}

pub(crate) fn of(statistics: &Statistics, heap: &HeapSummary) -> Vec<Finding> {
    let (memory, limit) = (&statistics.memory, statistics.limit_bytes);
    let span_ms = heap.end_ms - heap.start_ms;
    let death = pressure::death(memory, statistics.label.form.gives_up_early, limit);
    let leak = leak::find(memory, death.is_some());
    let thrashing = pressure::thrashing(memory, span_ms);
    // These two would only say again, and more weakly, what a graver finding says.
    let is_explained = death.is_some() || thrashing.is_some();
    let near_limit = near_limit(memory, limit).filter(|_| !is_explained && leak.is_none());
    let low_utilization = low_utilization(heap, span_ms).filter(|_| !is_explained);
    let is_growing = leak.is_some() || death.is_some();

    let texts = [
        (Id::OutOfMemory, death.map(|death| death_text(death, memory, heap, leak.is_some()))),
        (Id::Leak, leak.map(|leak| leak_text(&leak, memory, limit.filter(|_| death.is_none())))),
        (Id::Thrashing, thrashing.as_ref().map(thrashing_text)),
        (Id::NearLimit, near_limit),
        (Id::LowUtilization, low_utilization),
    ];
    let mut causes: Vec<_> = statistics.slow_pauses.by_cause.iter().collect();
    // A heap that grows without end has ever more work, which is no news beside that.
    causes.retain(|group| !(is_growing && group.cause() == Cause::MoreWork));
    causes.sort_by_key(|group| Reverse(group.worst.pause.length));
    let slow =
        causes.into_iter().filter_map(|group| slow_pauses(group, statistics)).take(MOST_CAUSES);
    let texts = texts.into_iter().chain(slow.map(|text| (Id::SlowPauses, Some(text))));
    let texts = texts.chain([(Id::Stalls, stalls(heap, span_ms))]);
    texts.filter_map(|(id, text)| Some(Finding { id, text: text? })).collect()
}

fn death_text(death: Death, memory: &Memory, heap: &HeapSummary, has_leak: bool) -> String {
    let when = rough_time(heap.end_ms);
    let mut text = match death {
        Death::Reported => format!("It ran out of memory and died, at {when}."),
        Death::Inferred => format!(
            "It very likely ran out of memory, at {when}: the log ends in full collections that \
             cannot make room. Its standard error would have the message."
        ),
    };
    if let Some(last) = memory.full.last() {
        text += &format!(" The last full collection left {}", size(last.after.bytes));
        if last.freed.is_finite() {
            text += &format!(" and freed {}", share(last.freed.max(0.0).into()));
        }
        text += ".";
    }
    text + match has_leak {
        true => " A higher limit would only delay that.",
        false if memory.full.len() < leak::FEWEST_BEFORE_DEATH => {
            " It had too few full collections to tell a leak from a heap that is too small. Run it \
             with a higher limit, or see in a heap profile what holds the memory."
        }
        false => " Raise the heap's limit, or see in a heap profile what holds the memory.",
    }
}

fn leak_text(leak: &Leak, memory: &Memory, limit: Option<u64>) -> String {
    let (from, pace) = (leak.rise.from, leak.rise.bytes_per_ms());
    let now = memory.full.last().map_or(leak.rise.to, |full| full.after);
    let (unit, unit_ms) = match now.time_ms - from.time_ms {
        ..60e3 => ("a second", 1e3),
        ..7200e3 => ("a minute", 60e3),
        _ => ("an hour", 3600e3),
    };
    let time_left = limit.map_or_else(String::new, |limit| {
        let left = rough_time((limit as f64 - now.bytes).max(0.0) / pace);
        format!(" At that rate it reaches its limit of {} in {left}.", size(limit as f64))
    });
    format!(
        "Memory leaks at {} {unit}, since {}: over {}, what survives them grew from {} to {}.\
         {time_left} Compare two heap profiles or snapshots to see what grows.",
        size(pace * unit_ms),
        rough_time(from.time_ms),
        count(leak.collections as u64, "full collection"),
        size(from.bytes),
        size(now.bytes),
    )
}

fn thrashing_text(thrashing: &Thrashing) -> String {
    format!(
        "The collector thrashes, from {}: {} took {} of {}, and freed {} of the heap each. The \
         heap is too small for the {} that is live, so raise its limit or keep less.",
        rough_time(thrashing.start_ms),
        count(thrashing.collections as u64, "full collection"),
        share(thrashing.cost_ms / thrashing.elapsed_ms),
        rough_time(thrashing.elapsed_ms),
        share(thrashing.freed / thrashing.collections as f64),
        size(thrashing.live_bytes),
    )
}

fn near_limit(memory: &Memory, limit: Option<u64>) -> Option<String> {
    let (live, limit) = (memory.full.last()?.after.bytes, limit? as f64);
    (live >= 0.9 * limit && limit > 0.0).then(|| {
        format!(
            "The heap is nearly full: the last full collection left {} of its limit of {}. Raise \
             the limit, or keep less.",
            size(live),
            size(limit)
        )
    })
}

/// A short run may be all start-up, in which much survives and collecting is slow.
fn low_utilization(heap: &HeapSummary, span_ms: f64) -> Option<String> {
    let utilization = heap.mutator_utilization.filter(|&share| share < 0.5 && span_ms >= 10e3)?;
    let worst = heap.reasons.first()?;
    Some(format!(
        "Pauses took {} of {}, and {} collections for {:?} took the most, {}. Give that generation \
         more room, or allocate less.",
        share(1.0 - utilization),
        rough_time(span_ms),
        worst.kind,
        worst.reason,
        rough_time(worst.paused_ms),
    ))
}

/// Every run has some pauses of several times the usual. One is a finding only if it is long
/// enough to be felt, and sooner if its cause is a fault than if it is ordinary work.
/// The latter must also stand far above the whole log's pauses, and not just above the latest.
fn slow_pauses(group: &OfOneCause, statistics: &Statistics) -> Option<String> {
    let (least_ms, is_fault, advice) = match group.cause() {
        Cause::LateThread => (20.0, true, "Look for a loop or a call there with no safepoint."),
        Cause::Imbalance => (20.0, true, "Look for a long list or array, which cannot be shared."),
        Cause::CpuStarved => (20.0, true, "Look at the CPU quota, and at what else is running."),
        Cause::PageFaults => (20.0, true, "Look at swapping, and at the machine's free memory."),
        Cause::SlowPhase => (50.0, false, "Look at what that phase had to do, or to wait for."),
        Cause::MoreWork => (100.0, false, "Look at what the program kept alive just then."),
        _ => (100.0, false, "Look at the machine's load at that time."),
    };
    let worst = &group.worst;
    let is_rare = || {
        let (pauses, kind) = (ByLength::new(&statistics.pauses), Some(worst.pause.kind));
        let [p75, p90] =
            pauses.percentiles(kind, [75.0, 90.0]).map(|length| length.unwrap_or_default().0);
        // Among a few pauses, the 90th percentile is the worst one itself.
        worst.pause.length.0 / 4 >= p75
            && (worst.pause.length.0 / 2 >= p90 || pauses.count(kind) < 20)
    };
    (in_ms(worst.pause.length) >= least_ms && (is_fault || is_rare())).then(|| {
        let when = rough_time(in_ms(worst.pause.end()));
        let opening = match group.count {
            1 => format!("A pause at {when} was slow ({}).", group.cause()),
            many => format!("{many} pauses were slow ({}), the worst at {when}.", group.cause()),
        };
        format!("{opening} {} {advice}", worst.explanation)
    })
}

/// Stalls are a finding if they held a thread up for longer than the pauses would have one think.
fn stalls(heap: &HeapSummary, span_ms: f64) -> Option<String> {
    let (total_ms, longest_ms) = (heap.stalls.total_ms, heap.stalls.longest_ms);
    let has_long_one = longest_ms.is_some_and(|longest_ms| {
        longest_ms >= heap.pauses.max_ms.unwrap_or(0.0).clamp(50.0, 500.0)
    });
    let add_up = total_ms >= 1e3 && total_ms >= heap.pauses.total_ms.max(span_ms / 2.0);
    (has_long_one || add_up).then(|| {
        format!(
            "Outside the pauses, mutators stalled for {} in all{}, which utilization does not \
             count. They collected or waited for memory, so start cycles earlier or make the steps \
             shorter.",
            time(total_ms),
            longest_ms.map_or_else(String::new, |ms| format!(" and {} at a stretch", time(ms))),
        )
    })
}
