//! What starts a heap's full collections, and whether it ran out of room.

use super::growth::{self, CLEARLY, Growth, LEAST_GROWTH_BYTES};
use super::{BUSY, FEW, SLIGHT};
use crate::formats::{OutOfMemory, Trigger};
use crate::memory::{FullCollection, Level, Memory};

/// A full collection that frees less than this share of the heap frees little.
const LITTLE: f64 = 0.2;
/// A heap is full at this share of its limit.
pub(super) const FULL: f64 = 0.9;

/// Some full collections, and the time from the one before each to its own end.
#[derive(Clone, Copy, Default)]
pub(super) struct Stretch {
    pub from_ms: f64,
    pub collections: usize,
    pub elapsed_ms: f64,
    pub cost_ms: f64,
    /// The sum of the shares that they freed.
    pub freed: f64,
    /// What the last of them left.
    pub last: Level,
}

impl Stretch {
    fn with(self, [previous, this]: &[FullCollection; 2]) -> Self {
        let elapsed_ms = (this.after.time_ms - previous.after.time_ms).max(this.cost_ms);
        Self {
            from_ms: if self.collections == 0 { previous.after.time_ms } else { self.from_ms },
            collections: self.collections + 1,
            elapsed_ms: self.elapsed_ms + elapsed_ms,
            cost_ms: self.cost_ms + this.cost_ms,
            freed: self.freed + this.freed().max(0.0),
            last: this.after,
        }
    }

    /// The time that they took beyond what is tolerable.
    fn excess_ms(&self) -> f64 {
        self.cost_ms - BUSY * self.elapsed_ms
    }
}

/// Whether something other than a full heap started the second collection. V8 lets a heap grow by
/// several MiB before it marks again, unless it is short of room or counts other memory too.
fn is_early([previous, this]: &[FullCollection; 2]) -> bool {
    let has_barely_grown = this.bytes_before - previous.after.bytes < CLEARLY * LEAST_GROWTH_BYTES;
    this.trigger == Trigger::Outside
        || this.trigger == Trigger::InTime && !this.reduces_memory && has_barely_grown
}

/// Whether the heap filled up, and then got no more room. While a program builds up its data,
/// collections free little too, but each leaves a larger heap.
fn is_cramped(pair @ [previous, this]: &[FullCollection; 2]) -> bool {
    this.trigger != Trigger::Requested
        && !is_early(pair)
        && this.after.bytes <= (1.0 + SLIGHT) * previous.after.bytes
}

fn all_that(memory: &Memory, test: fn(&[FullCollection; 2]) -> bool) -> Option<Stretch> {
    let pairs = memory.full.array_windows().filter(|pair| test(pair));
    Some(pairs.fold(Stretch::default(), Stretch::with)).filter(|all| all.collections >= FEW)
}

/// The collections that came early, if they did so for most of the log.
pub(super) fn early(memory: &Memory, span_ms: f64) -> Option<Stretch> {
    all_that(memory, is_early).filter(|early| early.elapsed_ms > span_ms / 2.0)
}

/// The collections that the program asked for, if they took more than a slight share of the log.
pub(super) fn requested(memory: &Memory, span_ms: f64) -> Option<Stretch> {
    all_that(memory, |[_, this]| this.trigger == Trigger::Requested)
        .filter(|requested| requested.cost_ms > SLIGHT * span_ms)
}

/// The worst run of collections that free little of a cramped heap, and take much of the time.
pub(super) fn thrashing(memory: &Memory) -> Option<Stretch> {
    // This is Kadane's search for the run with the highest sum.
    let runs = memory.measured().array_windows().scan(Stretch::default(), |run, pair| {
        let is_futile = is_cramped(pair) && pair[1].freed() < LITTLE;
        *run = Some(run.with(pair))
            .filter(|run| is_futile && run.excess_ms() > 0.0)
            .unwrap_or_default();
        Some(*run)
    });
    runs.filter(|run| run.collections >= FEW).max_by(|a, b| a.excess_ms().total_cmp(&b.excess_ms()))
}

/// The growth of the committed size, and the most that objects filled meanwhile, if that is under half.
pub(super) fn fragmentation(memory: &Memory) -> Option<(Growth, f64)> {
    let known =
        || memory.full.iter().filter(|full| (full.committed_bytes + full.bytes_before).is_finite());
    let levels: Vec<_> =
        known().map(|full| Level { bytes: full.committed_bytes, ..full.after }).collect();
    let growth = growth::find(&levels, *levels.last()?, false)?;
    let since = known().filter(|full| full.after.work >= growth.from.work);
    let fullest = since.map(|full| full.bytes_before).fold(0.0, f64::max);
    (growth.collections > FEW && growth.to.bytes > CLEARLY * fullest).then_some((growth, fullest))
}

/// How we know that the process ran out of memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Death {
    /// A message in the log says so.
    Reported,
    /// The message says that one object would have been larger than V8 allows.
    ObjectTooLarge,
    /// The log has no message, which goes to standard error, but it ends as such a log does.
    Inferred,
}

/// `gives_up_early` says that the runtime does not survive a few futile collections in a row.
pub(super) fn death(memory: &Memory, gives_up_early: bool, limit: Option<u64>) -> Option<Death> {
    let last = memory.full.last().filter(|_| memory.ends_with_full());
    match memory.message {
        _ if memory.goes_on => None,
        Some(OutOfMemory::ObjectTooLarge) => Some(Death::ObjectTooLarge),
        Some(OutOfMemory::Reported) => Some(Death::Reported),
        Some(OutOfMemory::Mentioned) if last?.freed() < LITTLE => Some(Death::Reported),
        _ if last?.trigger == Trigger::LastResort => Some(Death::Inferred),
        _ if gives_up_early => has_given_up(memory).then_some(Death::Inferred),
        _ => has_no_room(memory, limit).then_some(Death::Inferred),
    }
}

/// Whether the heap grew until V8 said that it was at its limit, or until allocations failed and
/// collecting took most of the time. A tight heap that has lived with either is not dying of it.
fn has_given_up(memory: &Memory) -> bool {
    let last_pairs = || memory.full.array_windows().rev();
    let is_at_limit = last_pairs().take(FEW).any(|[_, this]| this.trigger == Trigger::NearLimit);
    let is_stuck = last_pairs().take(2).all(|pair| {
        let one = Stretch::default().with(pair);
        is_cramped(pair) && pair[1].trigger != Trigger::InTime && one.cost_ms > one.elapsed_ms / 2.0
    });
    (is_at_limit || is_stuck) && has_grown(memory)
}

fn has_grown(memory: &Memory) -> bool {
    growth::find(&memory.levels(), memory.latest, true).is_some()
}

/// Whether the heap was full, and the last collection came before the program could get on.
fn has_no_room(memory: &Memory, limit: Option<u64>) -> bool {
    let Some([previous, last]) = memory.full.last_chunk() else { return false };
    // libgc grows its heap well before it is full, unless it cannot.
    let committed = (memory.sweeps_lazily && has_grown(memory)).then_some(last.committed_bytes);
    limit.map(|limit| limit as f64).or(committed).is_some_and(|room| {
        last.trigger != Trigger::Requested
            && previous.after.bytes.min(last.after.bytes) >= FULL * room
            && last.after.work - previous.after.work < SLIGHT * room
            && last.freed() < SLIGHT
    })
}
