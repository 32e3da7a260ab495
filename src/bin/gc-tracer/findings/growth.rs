//! Whether what survives a heap's full collections is still growing at the end of its log.
//!
//! The log is split into 4 parts in which the program allocated equally much. The heap grows if it
//! is clearly larger in each of the last two parts than in the one before, and has not levelled off.
//! Growth may have begun late, so the same is tried with 8 parts, 16, and so on.
//!
//! A part's size is its mean, which evens out noise. In a heap that swings, it is the part's lowest
//! size, or *floor*: batches, a daily cycle and a start-up peak come and go above the floors.
//!
//! ```text
//!      growing            a cache that filled     batches
//!               /\/           ___________        /|  /|  /|
//!         /\/\/             /                   / | / | / |
//!    /\/\/                 /                   /  |/  |/  |
//! ```

use super::{FEW, SLIGHT};
use crate::memory::Level;
use crate::units::MEBIBYTE;

/// Compiled code and the like add less than this as a program runs.
pub(super) const LEAST_GROWTH_BYTES: f64 = 2.0 * MEBIBYTE;
/// Two figures differ clearly if one is this many times the other.
pub(super) const CLEARLY: f64 = 2.0;
/// A heap swings if it falls under this share of an earlier size. Garbage that died during the
/// marking can account for less.
pub(super) const SWING: f64 = 2.0 / 3.0;
/// A rise stands out if it is this many times the noise.
const ABOVE_NOISE: f64 = 3.0;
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
    let mut peak = 0.0_f64;
    let swings = levels.iter().any(|level| {
        peak = peak.max(level.bytes);
        level.bytes < SWING * peak
    });
    let counts = std::iter::successors(Some(4), |count| Some(2 * count));
    // Collections can be far apart at first and close later, so there may be more parts than them.
    let mut counts = counts.take_while(|&count| count <= MOST_PARTS.min(16 * levels.len()));
    counts.find_map(|count| {
        let part_of = |level: &Level| {
            let share = (level.work - first.work) / (to.work - first.work);
            ((share * count as f64) as usize).min(count - 1)
        };
        let parts: Vec<_> = levels.chunk_by(|a, b| part_of(a) == part_of(b)).collect();
        let sizes: Vec<_> = parts.iter().copied().map(if swings { floor } else { mean }).collect();
        let (&[a, b, c], noise) = (sizes.last_chunk()?, noise(&parts, &sizes, swings)?);
        // A floor rests on one collection, so it is less sure than a mean.
        let noise = if swings { CLEARLY * noise } else { noise };
        let least = LEAST_GROWTH_BYTES.max(SLIGHT * c.bytes);
        let rises = c.bytes - a.bytes >= least.max(ABOVE_NOISE * noise);
        // One step up is no growth, and neither is the small last step of a cache that has filled.
        let goes_on = pace(a, b).min(pace(b, c)) >= pace(a, c) / ABOVE_NOISE;
        let has_slowed = c.bytes - b.bytes + noise < pace(a, b) * (c.work - b.work) / CLEARLY
            && b.bytes >= SWING * c.bytes;
        let has_stopped = has_stopped(parts[parts.len() - 1], latest, pace(a, c), c.work - b.work);
        let grows = match hit_limit {
            true => (b.bytes - a.bytes).min(c.bytes - b.bytes) >= least / 2.0,
            false => goes_on && !has_slowed && !has_stopped,
        };
        (rises && grows).then(|| describe(levels, &parts, &sizes, swings))?
    })
}

fn mean(part: &[Level]) -> Level {
    let of = |figure: fn(&Level) -> f64| part.iter().map(figure).sum::<f64>() / part.len() as f64;
    Level { time_ms: of(|one| one.time_ms), work: of(|one| one.work), bytes: of(|one| one.bytes) }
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

/// How far a part's size can move in a heap that does not grow.
fn noise(parts: &[&[Level]], sizes: &[Level], swings: bool) -> Option<f64> {
    let recent = parts.last_chunk::<3>()?;
    let count = |parts: &[&[Level]]| parts.iter().map(|part| part.len()).sum::<usize>();
    // A few collections often end on a rise by chance, so any fall before it counts as scatter.
    // Only a swing is then taken for the end of the start-up.
    let is_short = count(parts) < 2 * FEW && !swings;
    let scatter = deepest_fall(if is_short { parts } else { recent }.iter().copied().flatten());
    // The more collections a part has, the less their scatter moves it.
    let by_chance = scatter / (count(recent) as f64 / 3.0);
    // What has come down before can do so again. But the first part may be all start-up.
    Some(by_chance.max(deepest_fall(&sizes[1..])))
}

/// Whether the heap has stayed level, where it would have grown at this `pace`: all through the
/// last part, or since the last full collection. That must be for half a `step` of work, since a
/// program that is idle does not leak.
fn has_stopped(last_part: &[Level], latest: Level, pace: f64, step: f64) -> bool {
    let (first, last) = (last_part[0], last_part[last_part.len() - 1]);
    let peak = last_part.iter().map(|level| level.bytes).fold(0.0, f64::max);
    let is_level = |rise: f64, work: f64| CLEARLY * work >= step && CLEARLY * rise < pace * work;
    // A few collections at one size prove nothing, since sizes can rise in steps.
    last_part.len() > FEW && is_level(peak - floor(last_part).bytes, last.work - first.work)
        || is_level(latest.bytes - last.bytes, latest.work - last.work)
}

/// Follows the last three parts back for as long as their pace holds.
fn describe(levels: &[Level], parts: &[&[Level]], sizes: &[Level], swings: bool) -> Option<Growth> {
    let (earlier, &[a, b, c]) = (&sizes[..sizes.len() - 2], sizes.last_chunk()?);
    let like_recent = pace(a, c) / CLEARLY..=pace(a, c) * CLEARLY;
    let steps = earlier.array_windows().rev();
    let steady = steps.take_while(|&&[from, to]| like_recent.contains(&pace(from, to))).count();
    let start = sizes.len() - 3 - steady;
    let (from, to) = (floor(parts[start]), *levels.last()?);
    let since = &levels[levels.partition_point(|level| level.work < from.work)..];
    let bytes_per_ms = theil_sen_slope(if swings { &sizes[start..] } else { since })?;
    // A cache fills ever more slowly, so the pace must hold up by more than `like_recent` asks.
    let keeps_pace = CLEARLY.sqrt() * pace(b, c) >= pace(sizes[start], sizes[start + 1]);
    let is_leak = keeps_pace && since.len() > FEW && to.time_ms - from.time_ms >= LEAK_LASTS_MS;
    Some(Growth { from, to, bytes_per_ms, collections: since.len(), is_leak })
}

/// The median of the slopes between all pairs, which an idle stretch or an outlier does not move.
/// It is `None` unless they rise.
fn theil_sen_slope(levels: &[Level]) -> Option<f64> {
    // Collections crowd together near a limit, so the samples are spread evenly over the work.
    const SAMPLES: u32 = 64;
    let (first, last) = (levels.first()?.work, levels.last()?.work);
    let sample = |place: u32| {
        let work = first + (last - first) * f64::from(place) / f64::from(SAMPLES);
        levels[levels.partition_point(|level| level.work < work).min(levels.len() - 1)]
    };
    let some: Vec<_> = (0..=SAMPLES).map(sample).collect();
    let from_each = some.iter().enumerate().flat_map(|(place, from)| {
        let later = some[place + 1..].iter();
        later.map(|to| (to.bytes - from.bytes) / (to.time_ms - from.time_ms))
    });
    median(from_each.filter(|slope| slope.is_normal())).filter(|&slope| slope > 0.0)
}

pub(super) fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
