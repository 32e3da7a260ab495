//! The runtime's own counts, which the tracer's totals must equal.

use gc_tracer::Totals;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

// Read only after every thread has been joined.
static ALLOCATED: AtomicU64 = AtomicU64::new(0);
static SCANNED: AtomicU64 = AtomicU64::new(0);
static PAUSES: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static SCANNED_HERE: Cell<u64> = const { Cell::new(0) };
}

#[inline]
pub fn scanned(bytes: u64) {
    SCANNED_HERE.set(SCANNED_HERE.get() + bytes);
}

pub fn worker_exited() {
    SCANNED.fetch_add(SCANNED_HERE.get(), Relaxed);
}

pub fn mutator_exited(allocated: u64) {
    ALLOCATED.fetch_add(allocated, Relaxed);
}

pub fn pause_ended() {
    PAUSES.fetch_add(1, Relaxed);
}

pub fn check(totals: &Totals) -> Result<(), String> {
    let scanned = totals.phases.iter().map(|(_, steps)| steps.bytes).sum();
    let counts = [
        ("bytes allocated", totals.allocated_bytes, &ALLOCATED),
        ("bytes scanned", scanned, &SCANNED),
        ("pauses", totals.pauses, &PAUSES),
    ];
    counts.into_iter().try_for_each(|(what, traced, own)| match own.load(Relaxed) {
        own if own == traced => Ok(()),
        own => Err(format!("the tracer counted {traced} {what}, but the runtime {own}")),
    })
}
