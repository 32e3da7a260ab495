//! Advice for steering a collector, as pure functions of the [`Estimates`].
//!
//! The collector has them from [`Tracer::estimates`](crate::Tracer::estimates), and any other
//! thread from a [`Reader`](crate::Reader), without a lock. Every answer is bounded, whatever the
//! data, and has a stated default where there is none. Each allows for the last two values seen as
//! well as for the forecast, so one burst, sleep or absurd count moves it only to the safe side.
//!
//! ```
//! use gc_tracer::{Tracer, pacing};
//! use std::time::Duration;
//!
//! let mut tracer = Tracer::new();
//! let mut reader = tracer.reader(); // a mutator's
//!
//! let estimates = reader.read().estimates();
//! let bytes = pacing::bytes_to_mark(estimates, Duration::from_millis(1));
//! assert_eq!(bytes, 92_160); // no marking yet
//! ```

mod heap_limit;

pub use heap_limit::HeapPolicy;

use crate::estimate::Estimates;
use crate::values::{Kind, Rate};
use std::time::Duration;

/// The speed that is assumed until one has been measured, in bytes/ms.
const ASSUMED_SPEED: f64 = 100.0 * 1024.0;
/// How much of a time budget a step plans to use.
const BUDGET_SHARE: f64 = 0.9;
/// By what factor caution may shrink a step. A wait for the CPU is as long in a small step as in a
/// large one, so small steps scatter more, and without this bound would get ever smaller.
const MOST_CAUTION: f64 = 4.0;
/// The least and the most bytes of a step. The least is enough to make progress and measure it.
const STEP_BYTES: (u64, u64) = (64, 1 << 30);
/// Allocation is low if collecting it would leave the mutators this share of the time.
const IDLE_UTILIZATION: f64 = 0.993;
const MOST_ROOM_PER_LIVE_BYTE: f64 = 16.0;
const MOST_ROOM_IN_A_SMALL_HEAP: f64 = (1_u64 << 30) as f64;

/// How many bytes one thread should mark, to stay within `budget` nineteen times in twenty.
///
/// It is 90% of what the expected speed would mark, or what the cautious speed would if that is
/// less, and from 64 bytes to 1 GiB. Caution shrinks it to no less than a quarter of what the
/// slowest of the expected and the last two speeds would mark. Without data it assumes 100 KiB/ms.
///
/// One step that took a millisecond too long has probably waited for a CPU. It shrinks only the next
/// step, unless that is slow too. So on a shared core, the budget is one of running time.
pub fn bytes_to_mark(estimates: &Estimates, budget: Duration) -> u64 {
    let least =
        estimates.recent_marking_speed().map_or(0.0, |speed| speed.bytes_per_ms() / MOST_CAUTION);
    let speed = safe_marking_speed(estimates).max(least);
    let bytes = (speed * budget.as_secs_f64() * 1e3).round() as u64;
    bytes.clamp(STEP_BYTES.0, STEP_BYTES.1)
}

/// Whether the cautious forecast of a collection's pause fits in the time until a deadline.
///
/// It is `false` until there has been a collection of that kind.
pub fn collection_fits(estimates: &Estimates, kind: Kind, time_left: Duration) -> bool {
    estimates.safe_pause(kind).is_some_and(|pause| pause <= time_left)
}

/// Start marking once the heap has no more than this many bytes free, and it ends before the heap
/// is full: these are the bytes by which the old generation fills meanwhile, by the cautious
/// forecasts. It is at most 16 times `live_bytes` or 1 GiB, whichever is more.
///
/// `threads` is marking time per wall time: 2.0 for two background threads, or 0.25 if steps take
/// a quarter of one mutator. It counts as at least 0.01. Without an allocation rate, the answer
/// is `live_bytes`.
///
/// ```
/// # let tracer = gc_tracer::Tracer::new();
/// # let (live_bytes, free_bytes) = (50 << 20, 10 << 20);
/// if free_bytes <= gc_tracer::pacing::marking_headroom(tracer.estimates(), live_bytes, 2.0) {
///     // ... start a cycle ...
/// }
/// ```
pub fn marking_headroom(estimates: &Estimates, live_bytes: u64, threads: f64) -> u64 {
    // A cycle outlasts many samples, so a lull in the latest must not hide the mean.
    let Some(rate) = higher(estimates.safe_fill_rate(), estimates.mean_fill_rate()) else {
        return live_bytes;
    };
    // The forecast leaves out waits for a CPU, but they do make a cycle longer, and the mean has them.
    let mean_speed = estimates.marking_speed().map_or(f64::INFINITY, Rate::bytes_per_ms);
    let speed = safe_marking_speed(estimates).min(mean_speed);
    let cycle_ms = live_bytes as f64 / (speed * threads.max(0.01));
    (rate * cycle_ms).ceil().min(most_room(live_bytes)) as u64
}

/// Whether so little is being allocated that it is worth giving memory back: collecting it would
/// take under 0.7% of the time.
///
/// It is `false` before the first sample. Call [`Tracer::sample`](crate::Tracer::sample) now and
/// then while idle, since nothing else ends an interval then.
pub fn is_allocation_rate_low(estimates: &Estimates) -> bool {
    let young_speed =
        || estimates.young_speed().map(Rate::bytes_per_ms).filter(|&speed| speed > 0.0);
    let speed = estimates.safe_full_speed(false).or_else(young_speed).unwrap_or(ASSUMED_SPEED);
    let is_low = |rate: Rate| speed / (rate.bytes_per_ms() + speed) > IDLE_UTILIZATION;
    estimates.current_allocation_rate().is_some_and(is_low)
}

/// The speed to plan with, in bytes/ms. It is always above 0.
fn safe_marking_speed(estimates: &Estimates) -> f64 {
    let speeds = estimates.marking_speed_forecast().zip(estimates.safe_marking_speed());
    speeds.map_or(BUDGET_SHARE * ASSUMED_SPEED, |(forecast, safe)| {
        (BUDGET_SHARE * forecast.expected.bytes_per_ms()).min(safe.bytes_per_ms())
    })
}

/// The higher of a forecast and a mean, in bytes/ms. There is none without the forecast.
fn higher(forecast: Option<Rate>, mean: Option<Rate>) -> Option<f64> {
    Some(forecast?.bytes_per_ms().max(mean.map_or(0.0, Rate::bytes_per_ms)))
}

/// The formulas have no bound of their own, and absurd data must not ask for all memory.
fn most_room(live_bytes: u64) -> f64 {
    (MOST_ROOM_PER_LIVE_BYTE * live_bytes as f64).max(MOST_ROOM_IN_A_SMALL_HEAP)
}
