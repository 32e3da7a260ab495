//! The instructions that a wrapper adds to one allocation and its free, counted by single steps.

#[path = "../../tests/common/single_step.rs"]
mod single_step;

use crate::table::{Goal::*, row};
use gc_tracer::TracingAllocator;
use gc_tracer::profile::{DEFAULT_INTERVAL, ProfilingAllocator};
use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;

static TRACING: TracingAllocator<System> = TracingAllocator::new(System);
static SAMPLING: ProfilingAllocator<System> = ProfilingAllocator::new(System);
static PEER: alloc_tracker::Allocator<System> = alloc_tracker::Allocator::system();

/// The counts with the allocator inlined, as in the crate that declares it, and behind a call
/// that does not know the layout, as from a library.
macro_rules! instructions {
    ($allocator:expr) => {{
        const LAYOUT: Layout = Layout::new::<[u8; 64]>();
        extern "C" fn inlined(_: &mut ()) {
            // SAFETY: the layout is not empty, and the block is freed once with it.
            unsafe { $allocator.dealloc(black_box($allocator.alloc(LAYOUT)), LAYOUT) }
        }
        extern "C" fn called(_: &mut ()) {
            // SAFETY: as above.
            let alloc: fn(Layout) -> *mut u8 = |layout| unsafe { $allocator.alloc(layout) };
            // SAFETY: as above.
            let free: fn(*mut u8, Layout) =
                |block, layout| unsafe { $allocator.dealloc(block, layout) };
            black_box(free)(black_box(alloc)(LAYOUT), LAYOUT);
        }
        let usual = |cycle| {
            (0..5).map(|_| single_step::instructions_of(cycle, &mut ()).len()).min().unwrap()
        };
        [usual(inlined), usual(called)].map(|count| count as f64)
    }};
}

pub fn count() {
    SAMPLING.start_sampling(DEFAULT_INTERVAL);
    let (system, peer) = (instructions!(System), instructions!(PEER));
    for (work, counts, most) in [
        ("the allocator wrapper", instructions!(TRACING), 10.0),
        ("with sampling on", instructions!(SAMPLING), 17.0),
    ] {
        for (form, name) in ["inlined", "called"].into_iter().enumerate() {
            let text = format!(
                "instructions over `System`'s {}; alloc_tracker adds {}",
                system[form],
                peer[form] - system[form]
            );
            row(&format!("{work}, {name}"), counts[form] - system[form], text, AtMost(most));
        }
    }
}
