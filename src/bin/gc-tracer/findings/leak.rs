//! Tells a leak from the other ways in which a heap grows.
//!
//! The evidence is the heap's size after each full collection. A stretch of those that runs to the
//! end of the log is split into parts of equal count, and each part's lowest size is its *floor*.
//! Garbage and batches of work come and go above the floors, so only a leak keeps lifting them:
//!
//! ```text
//!      leak               cache or warm-up     batch job
//!               /\/           ___________        /|  /|  /|
//!         /\/\/             /                   / | / | / |
//!    /\/\/                 /                   /  |/  |/  |
//! ```

use super::memory::{Level, Memory};
use crate::units::MEBIBYTE;

/// Fewer full collections than this give no verdict.
pub(super) const FEWEST_COLLECTIONS: usize = 10;
/// In a log that has enough, a leak over this many will do if they are at least half of them.
const FEWEST_IN_HALF: usize = 7;
/// If the process died of its growth, fewer will do. V8 lets a heap double between two of them.
pub(super) const FEWEST_BEFORE_DEATH: usize = 4;
/// Some of those can come once the heap is at its limit, but this many must show the growth.
const FEWEST_UP_TO_LIMIT: usize = 3;
/// From this many collections on, a floor is sure enough to show a leak under larger swings.
const MANY_COLLECTIONS: usize = 40;
/// The floor must rise by both of these. Compiled code and the like add less as a program runs.
const LEAST_GROWTH_BYTES: f64 = 2.0 * MEBIBYTE;
const LEAST_GROWTH_SHARE: f64 = 0.05;
/// Growth has stopped where it is under this share of the stretch's mean pace.
const STOPPED: f64 = 0.25;

/// The growth from one level to a later one.
#[derive(Clone, Copy)]
pub(super) struct Rise {
    pub from: Level,
    pub to: Level,
}

impl Rise {
    fn bytes(self) -> f64 {
        self.to.bytes - self.from.bytes
    }

    pub(super) fn bytes_per_ms(self) -> f64 {
        self.bytes() / (self.to.time_ms - self.from.time_ms)
    }

    /// The growth that this pace would give over `other`. A leak may follow the clock or the
    /// program's work, so this is the lower of the two.
    fn expected_over(self, other: Self) -> f64 {
        let by = |axis: fn(Level) -> f64| {
            self.bytes() * (axis(other.to) - axis(other.from)) / (axis(self.to) - axis(self.from))
        };
        // An axis that stands still gives NaN, which `min` passes over.
        by(|level| level.time_ms).min(by(|level| level.work))
    }

    /// Whether its pace is under this share of `earlier`'s.
    fn is_slower_than(self, share: f64, earlier: Self) -> bool {
        self.bytes() < share * earlier.expected_over(self)
    }
}

pub(super) struct Leak {
    pub rise: Rise,
    /// How many full collections there have been since it began.
    pub collections: usize,
}

pub(super) fn find(memory: &Memory, has_died: bool) -> Option<Leak> {
    let mut levels: Vec<_> = memory.full.iter().map(|full| full.after).collect();
    let last = *levels.last()?;
    if has_died {
        // At its limit a heap cannot grow, and that must not look like a cache that has filled.
        let at_limit = levels.iter().rev().take_while(|level| level.bytes >= 0.95 * last.bytes);
        levels.truncate(levels.len() + 1 - at_limit.count());
    }
    let count = levels.len();
    let has_enough_for_death =
        has_died && memory.full.len() >= FEWEST_BEFORE_DEATH && count >= FEWEST_UP_TO_LIMIT;
    let is_levelling_off = !has_died && is_levelling_off(&levels);
    // A leak can follow a warm-up or begin late, so ever shorter stretches are tried.
    let halves = (1..usize::BITS).map(|halvings| count.div_ceil(1 << halvings));
    let lengths = [count, count - count / 4].into_iter().chain(halves);
    let is_enough = |&length: &usize| {
        length >= FEWEST_COLLECTIONS
            || count >= FEWEST_COLLECTIONS && length >= FEWEST_IN_HALF.max(count / 2)
            || has_enough_for_death && length == count
    };
    let mut starts = lengths.take_while(is_enough).map(|length| count - length);
    let (start, rise) =
        starts.find_map(|start| Some((start, rise_of(&levels, start, has_died)?)))?;
    // Young collections can go on long after the last full one, and the heap then holds any leak.
    let since_full = Rise { from: last, to: memory.latest };
    let has_stopped =
        since_full.bytes() + 0.1 * rise.bytes() < STOPPED * rise.expected_over(since_full);
    if is_levelling_off || has_stopped && !has_died {
        return None;
    }
    let onset = onset(&levels, start, rise);
    let rise = Rise { from: levels[onset], to: rise.to };
    (rise.bytes_per_ms().is_normal() && rise.bytes() > 0.0)
        .then_some(Leak { rise, collections: memory.full.len() - onset })
}

fn floor(levels: &[Level]) -> Level {
    // Of equal sizes, the last is where a rise begins.
    *levels.iter().rev().min_by(|a, b| a.bytes.total_cmp(&b.bytes)).expect("no part is empty")
}

fn peak(levels: &[Level]) -> f64 {
    levels.iter().map(|level| level.bytes).fold(0.0, f64::max)
}

fn median(levels: &[Level]) -> f64 {
    let mut sizes: Vec<_> = levels.iter().map(|level| level.bytes).collect();
    *sizes.select_nth_unstable_by(levels.len() / 2, f64::total_cmp).1
}

fn split(levels: &[Level], parts: usize) -> Vec<&[Level]> {
    let edge = |part: usize| part * levels.len() / parts;
    (0..parts).map(|part| &levels[edge(part)..edge(part + 1)]).collect()
}

/// The rises from each part's floor to the next one's.
fn steps(parts: &[&[Level]]) -> Vec<Rise> {
    parts.windows(2).map(|pair| Rise { from: floor(pair[0]), to: floor(pair[1]) }).collect()
}

/// Whether the growth has been slowing all along, as that of a cache which has yet to fill.
fn is_levelling_off(levels: &[Level]) -> bool {
    levels.len() >= FEWEST_COLLECTIONS
        && steps(&split(levels, 5))
            .windows(2)
            .all(|pair| pair[0].bytes() > 0.0 && pair[1].is_slower_than(0.8, pair[0]))
}

/// The rise of the floor from `start` to the end, if it is that of a leak.
fn rise_of(levels: &[Level], start: usize, has_died: bool) -> Option<Rise> {
    let (earlier, stretch) = levels.split_at(start);
    let is_long = stretch.len() >= MANY_COLLECTIONS;
    let parts = split(stretch, if is_long { 6 } else { stretch.len().min(4) });
    let (first, last) = (parts[0], parts[parts.len() - 1]);
    let steps = steps(&parts);
    let (older, newer) = last.split_at(last.len() / 2);
    let rise = Rise { from: floor(first), to: floor(newer) };
    let growth = rise.bytes();

    let is_large = growth >= LEAST_GROWTH_BYTES.max(LEAST_GROWTH_SHARE * rise.from.bytes);
    let is_steady =
        steps.iter().all(|step| step.bytes() > 0.0 && !step.is_slower_than(STOPPED, rise));
    // If the heap was about this large before and shrank again, this is one more batch.
    let is_new = peak(earlier) + growth / 2.0 < peak(stretch);
    if !(is_large && is_steady && is_new) {
        return None;
    }
    if has_died {
        return Some(rise);
    }
    let falls = stretch.windows(2).map(|pair| pair[0].bytes - pair[1].bytes);
    let stands_out = median(last) - median(first) >= growth / 2.0
        && (is_long || growth >= 2.0 * falls.fold(0.0, f64::max));
    let tail = &stretch[stretch.len() - (stretch.len() / 10).max(3)..];
    let whole_tail = Rise { from: tail[0], to: tail[tail.len() - 1] };
    let tail_is_flat = peak(tail) - floor(tail).bytes < STOPPED * rise.expected_over(whole_tail);
    let is_fading = steps[steps.len() - 1].is_slower_than(0.5, steps[0])
        || Rise { from: floor(older), to: floor(newer) }.is_slower_than(STOPPED, rise)
        || floor(newer).bytes <= floor(older).bytes;
    (stands_out && !tail_is_flat && !is_fading).then_some(rise)
}

/// The place at which the leak began, which can lie some way before or after `start`.
fn onset(levels: &[Level], start: usize, rise: Rise) -> usize {
    // What a level has that no later collection freed.
    let mut kept: Vec<_> = levels.iter().map(|level| level.bytes).collect();
    (1..kept.len()).rev().for_each(|place| kept[place - 1] = kept[place - 1].min(kept[place]));
    // Going back from the stretch, follow the leak's line until the heap leaves it.
    let is_off_line = |&place: &usize| {
        let back = Rise { from: levels[place], to: rise.from };
        let on_line = rise.from.bytes - rise.bytes_per_ms() * (back.to.time_ms - back.from.time_ms);
        (kept[place] - on_line).abs() > 0.1 * rise.bytes()
    };
    let first_on_line = (0..start).rev().find(is_off_line).map_or(0, |place| place + 1);
    // Then go forward over whatever is still flat.
    let flat = kept[first_on_line] + 0.005 * rise.bytes();
    (kept.partition_point(|&bytes| bytes <= flat).max(1) - 1).min(levels.len() - 2)
}
