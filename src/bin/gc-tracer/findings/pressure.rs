//! A heap that has too little room: thrashing, and death by lack of memory.

use super::memory::{FullCollection, Memory};
use crate::formats::{Certainty, Trigger};
use crate::units::MEBIBYTE;

/// A full collection that frees less than this share of the heap frees little.
const LITTLE: f32 = 0.2;
/// Thrashing takes at least this many such collections in a row.
const FEWEST_IN_A_ROW: usize = 4;

/// The sum of all the runs of futile collections that took most of their time.
#[derive(Default)]
pub(super) struct Thrashing {
    pub start_ms: f64,
    pub elapsed_ms: f64,
    pub cost_ms: f64,
    pub collections: usize,
    /// The sum of the shares that they freed.
    pub freed: f64,
    /// What the last of them left.
    pub live_bytes: f64,
}

/// Whether `this` freed little of a heap that had hardly grown. While a program builds up its
/// data, collections free little too, but the heap is given more room each time.
fn is_futile(previous: &FullCollection, this: &FullCollection) -> bool {
    this.freed < LITTLE
        && this.after.bytes <= 1.05 * previous.after.bytes
        && this.trigger != Trigger::Requested
}

/// `span_ms` is the length of the log.
pub(super) fn thrashing(memory: &Memory, span_ms: f64) -> Option<Thrashing> {
    let mut sum = Thrashing::default();
    // A long calm between two futile collections ends a run, so that it cannot dilute it.
    let goes_on = |previous: &FullCollection, this: &FullCollection| {
        let elapsed_ms = this.after.time_ms - previous.after.time_ms;
        is_futile(previous, this) && f64::from(this.cost_ms) >= 0.2 * elapsed_ms
    };
    for run in memory.full.chunk_by(goes_on).filter(|run| run.len() >= FEWEST_IN_A_ROW) {
        // The first one only marks where the run's time begins.
        let (start, futile, end) = (run[0].after, &run[1..], run[run.len() - 1].after);
        let cost_ms: f64 = futile.iter().map(|full| f64::from(full.cost_ms)).sum();
        let elapsed_ms = (end.time_ms - start.time_ms).max(cost_ms);
        if cost_ms > elapsed_ms / 2.0 {
            sum = Thrashing {
                start_ms: if sum.collections == 0 { start.time_ms } else { sum.start_ms },
                elapsed_ms: sum.elapsed_ms + elapsed_ms,
                cost_ms: sum.cost_ms + cost_ms,
                collections: sum.collections + futile.len(),
                freed: sum.freed
                    + futile.iter().map(|full| f64::from(full.freed.max(0.0))).sum::<f64>(),
                live_bytes: end.bytes,
            };
        }
    }
    // A moment of it in a long run harms nobody.
    (sum.collections > 0 && sum.elapsed_ms >= (0.1 * span_ms).min(1000.0)).then_some(sum)
}

/// How we know that the process ran out of memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Death {
    /// A message in the log says so.
    Reported,
    /// The log has no message, which goes to standard error, but it ends as such a log does.
    Inferred,
}

/// `gives_up_early` says that the runtime does not survive a few futile collections in a row.
pub(super) fn death(memory: &Memory, gives_up_early: bool, limit: Option<u64>) -> Option<Death> {
    let last = memory.full.last().filter(|_| memory.ends_with_full);
    match memory.death {
        _ if memory.goes_on => return None,
        Some(Certainty::Reported) => return Some(Death::Reported),
        Some(Certainty::Mentioned) if last.is_some_and(|last| last.freed < LITTLE) => {
            return Some(Death::Reported);
        }
        _ => {}
    }
    let last = last?;
    let had_no_room = last.trigger == Trigger::NearLimit && last.freed < 0.01;
    if last.trigger == Trigger::LastResort || had_no_room {
        return Some(Death::Inferred);
    }
    let has_died = match gives_up_early {
        true => has_given_up(&memory.full),
        false => {
            let is_at_limit = limit.is_some_and(|limit| last.after.bytes >= 0.9 * limit as f64);
            is_at_limit && ends_with(&memory.full, 2, |_, this| this.freed < 0.005)
        }
    };
    has_died.then_some(Death::Inferred)
}

/// Whether each of the last `count` collections passes a test, which gets the one before it too.
fn ends_with(
    all: &[FullCollection],
    count: usize,
    test: impl Fn(&FullCollection, &FullCollection) -> bool,
) -> bool {
    let mut pairs = all.windows(2).rev().take(count);
    all.len() > count
        && pairs.all(|pair| pair[1].trigger != Trigger::Requested && test(&pair[0], &pair[1]))
}

/// Whether the collections end as they do before V8 gives up: they take most of the time, and the
/// heap is large and gets little more room.
fn has_given_up(all: &[FullCollection]) -> bool {
    /// V8 gives up after a few such collections, so a heap that lasts for this many lives with it.
    const LASTING: usize = 12;
    let is_cramped = |previous: &FullCollection, this: &FullCollection| {
        f64::from(this.cost_ms) >= (this.after.time_ms - previous.after.time_ms) / 2.0
            && (16.0 * MEBIBYTE..1.3 * previous.after.bytes).contains(&this.after.bytes)
    };
    let frees_nothing = ends_with(all, 1, |previous, this| {
        is_cramped(previous, this) && previous.freed.max(this.freed) < LITTLE / 2.0
    });
    // A busy machine makes any growing heap look cramped, but only a full one fails an allocation.
    let was_in_time = all.last().is_some_and(|last| last.trigger == Trigger::InTime);
    let keeps_growing = !was_in_time
        && ends_with(all, 4, |previous, this| {
            is_cramped(previous, this) && this.after.bytes > 1.01 * previous.after.bytes
        });
    let size_before = |back: usize| all.iter().rev().nth(back).map_or(0.0, |full| full.after.bytes);
    let has_lasted =
        ends_with(all, LASTING, is_cramped) || size_before(0) <= 1.002 * size_before(LASTING);
    (frees_nothing || keeps_growing) && !has_lasted
}
