//! Single pauses and stalls that held the program up for long enough to be felt.

use super::{Finding, Id, SHORTEST_MS, Story};
use crate::pauses::ByLength;
use crate::slow_pauses::{OfOneCause, Remark, SlowPause};
use crate::statistics::Statistics;
use crate::units::show::{rough_time, time};
use crate::units::{FELT_MS, in_ms, to_ms};
use gc_tracer::{Cause, Kind};
use std::cell::LazyCell;
use std::cmp::Reverse;

/// How many causes of slow pauses get a finding.
const MOST_CAUSES: usize = 3;
/// Every run has some delays of ordinary work that are felt. They are a finding from this length.
const LONG_MS: f64 = 100.0;
/// They must also be this many times the 75th percentile of their kind in the whole log.
const RARE: f64 = 4.0;

/// With `lacks_room`, it leaves out the pauses that are long only because the heap is large or full.
pub(super) fn slow_pauses(statistics: &Statistics, lacks_room: bool) -> Vec<Story> {
    let mut causes: Vec<_> = statistics.slow_pauses.by_cause.iter().collect();
    causes.retain(|OfOneCause { worst, .. }| {
        let is_size = worst.explanation.cause == Cause::MoreWork;
        !(lacks_room && (is_size || worst.remark == Some(Remark::ReducesMemory)))
    });
    causes.sort_by_key(|group| Reverse(group.worst.pause.length));
    let usual_ms = LazyCell::new(|| {
        let sorted = ByLength::new(&statistics.pauses);
        [Kind::Young, Kind::Full]
            .map(|kind| sorted.percentiles(Some(kind), [75.0])[0].map_or(0.0, in_ms))
    });
    let stands_out = |slow: &SlowPause| {
        let (length_ms, is_full) = (in_ms(slow.pause.length), slow.pause.kind == Kind::Full);
        match is_fault(slow) {
            true => length_ms >= FELT_MS,
            false => length_ms >= LONG_MS && length_ms >= RARE * usual_ms[usize::from(is_full)],
        }
    };
    let story = |group: &OfOneCause| {
        let (worst, cause) = (group.worst, group.worst.cause());
        let when = rough_time(in_ms(worst.pause.end()));
        let text = match group.count {
            1 => format!("A pause at {when} was slow ({cause}). {worst}"),
            many => format!("{many} pauses were slow ({cause}), the worst at {when}. {worst}"),
        };
        let shown_in = in_ms(worst.pause.start)..=in_ms(worst.pause.end());
        let mut finding = Finding::new(Id::SlowPauses, shown_in, text);
        let longest = statistics.slow_pauses.longest.iter().copied();
        finding.pauses.extend(longest.filter(|slow| slow.cause() == cause && stands_out(slow)));
        if finding.pauses.is_empty() {
            finding.pauses.push(worst);
        }
        Story::of_one(finding, advice(&worst))
    };
    causes
        .into_iter()
        .filter(|group| stands_out(&group.worst))
        .take(MOST_CAUSES)
        .map(story)
        .collect()
}

/// Whether a thread, the embedder or the system held the pause up, and not the collector's work.
fn is_fault(slow: &SlowPause) -> bool {
    use Cause::*;
    matches!(slow.remark, Some(Remark::Embedder(_)))
        || matches!(slow.explanation.cause, LateThread | Imbalance | CpuStarved | PageFaults)
}

fn advice(slow: &SlowPause) -> &'static str {
    match (slow.remark, slow.explanation.cause) {
        (Some(Remark::Embedder(_)), _) => {
            "Look at the GC callbacks and the finalizers of Node and of native add-ons."
        }
        (Some(Remark::ReducesMemory), _) => {
            "V8 does that once a program has gone quiet, or when its heap is near the limit."
        }
        (_, Cause::LateThread) => match slow.explanation.ran {
            Some(true) => {
                "Look for a loop there with no safepoint, or code that blocks the suspend signal."
            }
            Some(false) => {
                "It was asleep, or waiting for a CPU. Look for a blocking call there, and at the \
                 machine's load."
            }
            None => "Look at what that thread was doing, and at the machine's load.",
        },
        (_, Cause::SlowPhase) if slow.explanation.ran == Some(false) => {
            "Look for a sleep, a lock or I/O in that phase."
        }
        (_, Cause::Imbalance) => "Look for a long list or array, which cannot be shared.",
        (_, Cause::CpuStarved) => "Look at the CPU quota, and at what else is running.",
        (_, Cause::PageFaults) => "Look at swapping, and at the machine's free memory.",
        (_, Cause::SlowPhase) => "Look at what that phase had to do, or to wait for.",
        (_, Cause::MoreWork) => "Look at what the program kept alive just then.",
        _ => "Look at the machine's load at that time.",
    }
}

pub(super) fn hang(statistics: &Statistics) -> Option<Story> {
    let (sentences, after) = statistics.hang.as_ref()?;
    let after_ms = in_ms(*after);
    let text =
        format!("A pause hung, after the collection at {}.{sentences}", rough_time(after_ms));
    Some(Story::of_one(
        Finding::new(Id::HungPause, after_ms..=after_ms, text),
        "Look at what that thread was doing, and for code that blocks the suspend signal.",
    ))
}

/// Stalls are a finding if they held a thread up for longer than the pauses would have one think.
pub(super) fn stalls(statistics: &Statistics) -> Option<Story> {
    let (total_ms, span_ms) = (in_ms(statistics.stalled), statistics.span_ms());
    let longest = statistics.longest_stall.map(|(length, end)| (to_ms(length), in_ms(end)));
    let longest_pause_ms = statistics.longest.first().map_or(0.0, |long| in_ms(long.pause.each()));
    let long_one = longest.filter(|&(length_ms, _)| length_ms >= longest_pause_ms.max(LONG_MS));
    let add_up = total_ms >= in_ms(statistics.paused()).max(span_ms / 2.0).max(SHORTEST_MS);
    let shown_in = match long_one {
        Some((length_ms, end_ms)) => (end_ms - length_ms).max(0.0)..=end_ms,
        None if add_up => in_ms(statistics.start)..=in_ms(statistics.end),
        None => return None,
    };
    let text = format!(
        "Outside the pauses, mutators stalled for {} in all{}, which utilization does not count.",
        time(total_ms),
        longest.map_or_else(String::new, |(ms, _)| format!(" and {} at a stretch", time(ms))),
    );
    Some(Story::of_one(
        Finding::new(Id::Stalls, shown_in, text),
        "They collected or waited for memory, so start cycles earlier or make the steps shorter.",
    ))
}
