//! A fork at the worst moment in the start of one of the host's threads.

use crate::process::*;
use crate::wait_until;
use gc_tracer::monitor::Monitor;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

static STALLS_NEW_THREADS: AtomicBool = AtomicBool::new(false);
/// The new threads that are stalled or running.
static SETTLED: AtomicU32 = AtomicU32::new(0);
static HAS_STALLED: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_THE_TEST: Cell<bool> = const { Cell::new(false) });

fn stay() -> ! {
    SETTLED.fetch_add(1, Relaxed);
    loop {
        std::thread::sleep(std::time::Duration::from_secs(100));
    }
}

/// A starting thread enters itself in a table of the standard library, under a lock. This stops it
/// there when that table grows, which is its only large allocation.
struct Stalling;

#[global_allocator]
static ALLOCATOR: Stalling = Stalling;

// SAFETY: every call that returns goes on to `System`.
unsafe impl GlobalAlloc for Stalling {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if STALLS_NEW_THREADS.load(Relaxed) && !IS_THE_TEST.get() && layout.size() > 256 {
            HAS_STALLED.store(true, Relaxed);
            stay();
        }
        // SAFETY: the same contract.
        unsafe { System.alloc(layout) }
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn a_child_that_was_forked_as_a_thread_started_can_start_a_monitor() {
    in_own_process(|| {
        IS_THE_TEST.set(true);
        STALLS_NEW_THREADS.store(true, Relaxed);
        for threads in (1..=50).take_while(|_| !HAS_STALLED.load(Relaxed)) {
            std::thread::spawn(stay);
            wait_until(|| SETTLED.load(Relaxed) == threads);
        }
        STALLS_NEW_THREADS.store(false, Relaxed);
        assert!(HAS_STALLED.load(Relaxed), "the standard library no longer has that table");
        assert_eq!(wait_for(fork(|| Monitor::builder().start().unwrap().stop().unwrap())), 0);
    });
}
