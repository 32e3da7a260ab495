//! What the program asks of libgc, and libgc's events do not tell: a collection, or a limit.

use crate::libgc::call;
use crate::threads;
use gc_tracer::Outcome;
use gc_tracer::host::atomic::{AtomicU64, Relaxed};

/// The thread that is in `GC_gcollect`, or 0. It needs no loom model, since only that thread acts on it.
static REQUESTER: AtomicU64 = AtomicU64::new(0);
/// The heap's limit in bytes, or 0. It needs no loom model, since it publishes only itself.
static HEAP_LIMIT: AtomicU64 = AtomicU64::new(0);

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_gcollect() {
    requesting(|| call!(GC_gcollect()));
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_gcollect_and_unmap() {
    requesting(|| call!(GC_gcollect_and_unmap()));
}

fn requesting(collect: impl FnOnce() -> Option<()>) {
    REQUESTER.store(threads::own_id(), Relaxed);
    collect();
    take_request();
}

fn take_request() -> bool {
    REQUESTER.compare_exchange(threads::own_id(), 0, Relaxed, Relaxed).is_ok()
}

/// libgc calls this too, for `GC_MAXIMUM_HEAP_SIZE`.
#[unsafe(no_mangle)]
extern "C" fn GC_set_max_heap_size(bytes: usize) {
    HEAP_LIMIT.store(if bytes == usize::MAX { 0 } else { bytes as u64 }, Relaxed);
    call!(GC_set_max_heap_size(bytes));
}

/// Adds what the program has asked of libgc: this collection, or a limit to the heap.
pub(crate) fn add_to(outcome: Outcome) -> Outcome {
    let outcome = if take_request() { outcome.reason("requested") } else { outcome };
    match HEAP_LIMIT.load(Relaxed) {
        0 => outcome,
        bytes => outcome.heap_limit_bytes(bytes),
    }
}
