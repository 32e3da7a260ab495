//! Whether what survives a heap's full collections is still growing at the end of its log.
//!
//! The log is split into 4 parts in which the program allocated equally much, and each part's
//! lowest size is its *floor*. Garbage, batches, a daily cycle and a start-up peak come and go above
//! the floors. The heap grows if each of the last two floors lies clearly above the one before.
//!
//! ```text
//!      growing            a cache that filled     batches
//!               /\/           ___________        /|  /|  /|
//!         /\/\/             /                   / | / | / |
//!    /\/\/                 /                   /  |/  |/  |
//! ```
//!
//! Growth may have begun late, so the same is tried with 8 parts, 16, and so on.

use super::{FEW, SLIGHT};
use crate::memory::Level;
use crate::units::MEBIBYTE;

/// Compiled code and the like add less than this as a program runs.
pub(super) const LEAST_GROWTH_BYTES: f64 = 2.0 * MEBIBYTE;
/// Two figures differ clearly if one is this many times the other.
pub(super) const CLEARLY: f64 = 2.0;
/// Jobs and caches grow steadily too, but seldom for this long.
const LEAK_LASTS_MS: f64 = 600e3;
/// This only bounds the time that the search takes.
const MOST_PARTS: usize = 1024;

pub(super) struct Growth {
    /// Where it took up its present pace.
    pub from: Level,
    pub to: Level,
    pub bytes_per_ms: f64,
    /// How many full collections show it.
    pub collections: usize,
    /// Whether it has lasted long, and shows no sign of slowing.
    pub is_leak: bool,
}

/// `latest` is the heap after its last collection of any kind. With `hit_limit`, growth counts
/// though it slowed or stopped, since it had to.
pub(super) fn find(levels: &[Level], latest: Level, hit_limit: bool) -> Option<Growth> {
    let (first, to) = (*levels.first()?, *levels.last()?);
    let counts = std::iter::successors(Some(4), |count| Some(2 * count));
    let mut counts = counts.take_while(|&count| count <= MOST_PARTS.min(16 * levels.len()));
    counts.find_map(|count| {
        let part_of = |level: &Level| {
            let share = (level.work - first.work) / (to.work - first.work);
            ((share * count as f64) as usize).min(count - 1)
        };
        let parts: Vec<_> = levels.chunk_by(|a, b| part_of(a) == part_of(b)).collect();
        let floors: Vec<_> = parts.iter().map(|part| floor(part)).collect();
        let &[a, b, c] = floors.last_chunk()?;
        let recent = parts.last_chunk::<3>()?;
        // A first part of some length may be all start-up, so its floor is no guide to the noise.
        let least = LEAST_GROWTH_BYTES.max(SLIGHT * c.bytes) / 2.0;
        let least =
            least.max(CLEARLY * noise(&floors[usize::from(parts[0].len() > FEW)..], recent));
        if (b.bytes - a.bytes).min(c.bytes - b.bytes) < least {
            return None;
        }
        let has_slowed = CLEARLY * pace(b, c) < pace(a, b);
        let has_ended = has_slowed || has_stopped(recent[2], latest, pace(a, c), c.work - b.work);
        (hit_limit || !has_ended).then(|| describe(levels, &floors))?
    })
}

fn floor(part: &[Level]) -> Level {
    // Of equal sizes, the last is where a rise begins.
    *part.iter().rev().min_by(|a, b| a.bytes.total_cmp(&b.bytes)).expect("no part is empty")
}

/// The growth for each byte that the program allocated.
fn pace(from: Level, to: Level) -> f64 {
    (to.bytes - from.bytes) / (to.work - from.work)
}

/// The most by which any of the sizes lies below an earlier one.
fn deepest_fall<'a>(levels: impl IntoIterator<Item = &'a Level>) -> f64 {
    let follow = |(peak, fall): (f64, f64), level: &Level| {
        (peak.max(level.bytes), fall.max(peak - level.bytes))
    };
    levels.into_iter().fold((0.0, 0.0), follow).1
}

/// How far a floor can move in a heap that does not grow.
fn noise(floors: &[Level], recent: &[&[Level]; 3]) -> f64 {
    // The lowest of n sizes misses the bottom of their swing by about one nth of it.
    let sizes = recent.iter().copied().flatten();
    let by_chance = deepest_fall(sizes.clone()) / (sizes.count() as f64 / 3.0);
    // Floors that have come down before can do so again.
    by_chance.max(deepest_fall(floors))
}

/// Whether the heap has stayed level, where it would have grown at this `pace`: all through the
/// last part, or for a `step` of work since the last full collection.
fn has_stopped(last_part: &[Level], latest: Level, pace: f64, step: f64) -> bool {
    let (first, last) = (last_part[0], last_part[last_part.len() - 1]);
    let peak = last_part.iter().map(|level| level.bytes).fold(0.0, f64::max);
    let is_level = |rise: f64, work: f64| CLEARLY * rise < pace * work;
    // A few collections at one size prove nothing, since sizes can rise in steps.
    last_part.len() > FEW && is_level(peak - floor(last_part).bytes, last.work - first.work)
        || latest.work - last.work >= step
            && is_level(latest.bytes - last.bytes, latest.work - last.work)
}

/// Follows the last three floors back for as long as their pace holds.
fn describe(levels: &[Level], floors: &[Level]) -> Option<Growth> {
    let (earlier, &[a, b, c]) = (&floors[..floors.len() - 2], floors.last_chunk()?);
    let like_recent = pace(a, c) / CLEARLY..=pace(a, c) * CLEARLY;
    let steps = earlier.array_windows().rev();
    let steady = steps.take_while(|&&[from, to]| like_recent.contains(&pace(from, to))).count();
    let floors = &floors[floors.len() - 3 - steady..];
    let (from, to) = (floors[0], *levels.last()?);
    let collections = levels.len() - levels.partition_point(|level| level.work < from.work);
    // A cache fills ever more slowly, so the pace must hold up by more than `like_recent` asks.
    let keeps_pace = CLEARLY.sqrt() * pace(b, c) >= pace(from, floors[1]);
    let is_leak = keeps_pace && collections > FEW && to.time_ms - from.time_ms >= LEAK_LASTS_MS;
    Some(Growth { from, to, bytes_per_ms: theil_sen_slope(floors)?, collections, is_leak })
}

/// The median of the slopes between all pairs, which an idle stretch or an outlier does not move.
fn theil_sen_slope(floors: &[Level]) -> Option<f64> {
    let from_each = floors.iter().enumerate().flat_map(|(place, from)| {
        let later = floors[place + 1..].iter();
        later.map(|to| (to.bytes - from.bytes) / (to.time_ms - from.time_ms))
    });
    let mut slopes: Vec<_> = from_each.filter(|slope| slope.is_normal()).collect();
    slopes.sort_unstable_by(f64::total_cmp);
    slopes.get(slopes.len() / 2).copied()
}
