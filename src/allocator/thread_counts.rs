//! Each thread's running totals, in the same registry as recorders' buffers.
//!
//! Its memory comes from `System`, so nothing here calls the global allocator.

use super::Usage;
use crate::host::keeping_errno;
use crate::lockfree::sync::{AtomicU64, CachePadded, Relaxed};
use crate::lockfree::{Claim, Counter, Registry};
use std::alloc::System;
use std::cell::{Cell, OnceCell};

#[derive(Clone, Copy)]
pub(super) enum Flow {
    Allocated,
    Freed,
}

/// They need no loom model beyond that of the registry below.
type Counts = CachePadded<[Counter; 2]>;

/// See the loom model `running_totals_have_every_earlier_count_and_never_fall_while_a_buffer_changes_owner`.
static THREADS: Registry<Counts, System> = Registry::new();
/// The counts, by [`Flow`], of exiting threads whose thread-locals are already gone. They are
/// plain sums that order nothing else, so they need no loom model.
static EXITING: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

thread_local! {
    /// Has no destructor, so that reading it is one instruction and works at any time.
    static COUNTS: Cell<Option<&'static Counts>> = const { Cell::new(None) };
    static OWNER: Owner = const { Owner(OnceCell::new()) };
}

/// Holds the thread's place in [`THREADS`], and gives it back when the thread exits.
struct Owner(OnceCell<Claim<Counts, System>>);

impl Drop for Owner {
    fn drop(&mut self) {
        COUNTS.set(None);
    }
}

/// Counts the bytes, unless this is one of the thread's calls that need [`count_slowly`].
#[inline]
pub(super) fn try_count(flow: Flow, bytes: usize) -> bool {
    COUNTS.get().map(|counts| counts[flow as usize].add(bytes as u64)).is_some()
}

#[inline]
pub(super) fn count(flow: Flow, bytes: usize) {
    if !try_count(flow, bytes) {
        count_slowly(flow, bytes);
    }
}

/// For a thread's first call, and those after its locals are gone.
#[cold]
pub(super) fn count_slowly(flow: Flow, bytes: usize) {
    // SAFETY: a static neither moves nor is dropped.
    let claim = || keeping_errno(|| unsafe { THREADS.claim(Counts::default) });
    let _ = OWNER.try_with(|owner| {
        let counts: *const Counts = &**owner.0.get_or_init(claim);
        // SAFETY: a static registry never frees a buffer.
        COUNTS.set(Some(unsafe { &*counts }));
    });
    if !try_count(flow, bytes) {
        EXITING[flow as usize].fetch_add(bytes as u64, Relaxed);
    }
}

pub(super) fn sum() -> Usage {
    let sum_of = |flow: Flow| {
        let threads = THREADS.all().map(|counts| counts[flow as usize].get());
        threads.fold(EXITING[flow as usize].load(Relaxed), u64::wrapping_add)
    };
    // Frees first, so that work in between errs towards more live bytes, not fewer.
    let freed_bytes = sum_of(Flow::Freed);
    Usage { freed_bytes, allocated_bytes: sum_of(Flow::Allocated) }
}
