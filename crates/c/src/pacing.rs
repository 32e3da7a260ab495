//! Advice for steering a collector.

use crate::arguments::need;
use crate::reader::{gct_reader, latest};
use crate::results::{Failure, Result, gct_result, guard};
use crate::values::{self, gct_kind};
use gc_tracer::Estimates;
use gc_tracer::pacing::{self, HeapPolicy};
use std::mem::MaybeUninit;
use std::time::Duration;

fn advise<T>(
    reader: Option<&mut gct_reader>,
    out: Option<&mut MaybeUninit<T>>,
    advice: impl FnOnce(&Estimates) -> Result<T>,
) -> gct_result {
    guard(|| {
        need(out)?.write(advice(latest(reader)?.estimates())?);
        Ok(())
    })
}

fn not_negative(value: f64) -> Result<f64> {
    let message = c"a number is negative or NaN: pass one that is 0 or more";
    if value >= 0.0 { Ok(value) } else { Err(Failure::invalid(message)) }
}

/// Gives the bytes that one thread should mark, to stay within a budget nineteen times in twenty.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_bytes_to_mark(
    reader: Option<&mut gct_reader>,
    budget_ns: u64,
    out: Option<&mut MaybeUninit<u64>>,
) -> gct_result {
    advise(reader, out, |known| Ok(pacing::bytes_to_mark(known, Duration::from_nanos(budget_ns))))
}

/// Says whether the cautious forecast of a collection's pause fits in the time that is left. It does
/// not until there has been a collection of that kind.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_collection_fits(
    reader: Option<&mut gct_reader>,
    kind: gct_kind,
    time_left_ns: u64,
    out: Option<&mut MaybeUninit<bool>>,
) -> gct_result {
    let time_left = Duration::from_nanos(time_left_ns);
    advise(reader, out, |known| Ok(pacing::collection_fits(known, values::kind(kind)?, time_left)))
}

/// Gives the free bytes at which marking must start, to end before the heap is full. `threads` is
/// marking time per wall time: 2.0 for two background threads, or 0.25 for a quarter of a mutator.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_marking_headroom(
    reader: Option<&mut gct_reader>,
    live_bytes: u64,
    threads: f64,
    out: Option<&mut MaybeUninit<u64>>,
) -> gct_result {
    advise(reader, out, |known| {
        Ok(pacing::marking_headroom(known, live_bytes, not_negative(threads)?))
    })
}

/// Says whether so little is being allocated that it is worth giving memory back.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_is_allocation_rate_low(
    reader: Option<&mut gct_reader>,
    out: Option<&mut MaybeUninit<bool>>,
) -> gct_result {
    advise(reader, out, |known| Ok(pacing::is_allocation_rate_low(known)))
}

/// Gives the heap limit after a full collection that left `live_bytes`, with allocations of
/// `pending_bytes` waiting for it. This is V8's rule: 1.1 to 4 times the live bytes.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_growing_factor_limit(
    reader: Option<&mut gct_reader>,
    live_bytes: u64,
    pending_bytes: u64,
    out: Option<&mut MaybeUninit<u64>>,
) -> gct_result {
    advise(reader, out, |known| {
        Ok(HeapPolicy::growing_factor().next_limit(known, live_bytes, pending_bytes))
    })
}

/// The same by MemBalancer's rule. `cost_per_byte` is the share of time that is worth spending to
/// save a byte: V8 has 3e-10, and a quarter of the cost gives twice the room.
///
/// Threads: one at a time. Signal handler: if idle. GC lock: yes.
#[unsafe(no_mangle)]
pub extern "C" fn gct_mem_balancer_limit(
    reader: Option<&mut gct_reader>,
    cost_per_byte: f64,
    live_bytes: u64,
    pending_bytes: u64,
    out: Option<&mut MaybeUninit<u64>>,
) -> gct_result {
    advise(reader, out, |known| {
        let policy = HeapPolicy::mem_balancer_at(not_negative(cost_per_byte)?);
        Ok(policy.next_limit(known, live_bytes, pending_bytes))
    })
}
