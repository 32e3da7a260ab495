//! How far a heap may grow before its next full collection.

use super::{higher, most_room};
use crate::estimate::Estimates;
use crate::values::Rate;
use std::ops::RangeInclusive;

const TARGET_UTILIZATION: f64 = 0.97;
const FACTORS: (f64, f64) = (1.1, 4.0);
const LEAST_ROOM: u64 = 2 << 20;

/// A rule for the next heap limit.
///
/// Both rules follow the *fill rate*: old and external bytes, and promotions, since only a full
/// collection frees those. Where no young collections run, or they do not give their promoted
/// bytes, it is the rate of all allocation.
///
/// ```
/// use gc_tracer::{Tracer, pacing::HeapPolicy};
///
/// let policy = HeapPolicy::mem_balancer().within(16 << 20..=1 << 30);
/// // After each full collection:
/// let limit = policy.next_limit(Tracer::new().estimates(), 100 << 20, 0);
/// assert_eq!(limit, 400 << 20); // no data yet
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct HeapPolicy {
    rule: Rule,
    least_bytes: u64,
    most_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    GrowingFactor,
    MemBalancer { cost_per_byte: f64 },
}

impl HeapPolicy {
    /// V8's rule: the live bytes times the factor, from 1.1 to 4, that leaves the mutators 97% of
    /// the time.
    pub fn growing_factor() -> Self {
        Self { rule: Rule::GrowingFactor, least_bytes: 0, most_bytes: u64::MAX }
    }

    /// MemBalancer's rule, which gives the least collection time for the memory used: room of
    /// `sqrt(live × fill rate / (cost × collection speed))`, at V8's cost of 3e-10. That room
    /// is tens or hundreds of MiB at high rates, so a small heap wants a higher cost, or bounds.
    pub fn mem_balancer() -> Self {
        Self::mem_balancer_at(3e-10)
    }

    /// MemBalancer's rule at another cost of memory: the share of time worth spending to save one
    /// byte. A quarter of the cost gives twice the room, up to 16 times the live bytes or 1 GiB,
    /// whichever is more. A cost that is not above 0 gives that most.
    pub fn mem_balancer_at(cost_per_byte: f64) -> Self {
        Self {
            rule: Rule::MemBalancer { cost_per_byte: cost_per_byte.max(f64::MIN_POSITIVE) },
            ..Self::growing_factor()
        }
    }

    /// Keeps the limit within these bytes. The end wins over everything else.
    pub fn within(self, bytes: RangeInclusive<u64>) -> Self {
        Self { least_bytes: *bytes.start(), most_bytes: *bytes.end(), ..self }
    }

    /// The limit after a full collection that left `live_bytes`, with allocations of
    /// `pending_bytes` waiting for it. It leaves at least 2 MiB beyond both, if the bounds allow.
    /// Without data, either rule gives four times the live bytes.
    pub fn next_limit(&self, estimates: &Estimates, live_bytes: u64, pending_bytes: u64) -> u64 {
        let live = live_bytes as f64;
        let rate = estimates.likely_fill_rate();
        let room = match self.rule {
            // A lull would drop the factor to its least, so it goes by the mean if that is higher.
            Rule::GrowingFactor => higher(rate, estimates.mean_fill_rate())
                .zip(estimates.safe_full_speed(false))
                .map(|(rate, speed)| live * (factor(speed / rate) - 1.0)),
            Rule::MemBalancer { cost_per_byte } => {
                let speed = estimates.safe_full_speed(true).or(estimates.safe_full_speed(false));
                rate.map(Rate::bytes_per_ms).zip(speed).map(|(rate, speed)| {
                    (live * rate / speed / cost_per_byte).sqrt().min(most_room(live_bytes))
                })
            }
        };
        let room = (room.unwrap_or(live * (FACTORS.1 - 1.0)) as u64).max(LEAST_ROOM);
        live_bytes
            .saturating_add(pending_bytes)
            .saturating_add(room)
            .max(self.least_bytes)
            .min(self.most_bytes)
    }
}

fn factor(speed_per_rate: f64) -> f64 {
    let pace = speed_per_rate * (1.0 - TARGET_UTILIZATION);
    if pace > TARGET_UTILIZATION {
        (1.0 / (1.0 - TARGET_UTILIZATION / pace)).clamp(FACTORS.0, FACTORS.1)
    } else {
        FACTORS.1
    }
}
