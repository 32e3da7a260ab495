#![doc = concat!(include_str!("manual_links.md"), include_str!("../README.md"))]
// Under loom, some modules are left out, and with them the users of some shared code.
#![cfg_attr(gc_tracer_loom, allow(dead_code, unused_imports))]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(not(gc_tracer_models), warn(missing_debug_implementations))]

mod clock;
mod collect;
mod estimate;
mod export;
#[doc(hidden)]
pub mod host;
mod lockfree;
pub mod log;
pub mod pacing;
mod record;
mod replay;
mod values;

// These have statics or threads of their own, which a loom model cannot hold.
#[cfg(all(feature = "allocator", not(gc_tracer_loom)))]
pub mod allocator;
#[cfg(all(feature = "profile", not(gc_tracer_loom)))]
pub mod profile;

#[cfg(all(feature = "allocator", not(gc_tracer_loom)))]
pub use allocator::wrapper::TracingAllocator;
#[cfg(feature = "subscribe")]
pub use collect::Subscriber;
#[cfg(all(feature = "monitor", not(gc_tracer_loom)))]
pub use export::monitor;
#[cfg(feature = "timeline")]
pub use export::timeline::{Timeline, TimelineEvents};

pub use clock::{Clock, ManualClock};
pub use collect::{
    Activity, Outcome, PausePercentiles, PhaseError, Reader, SharedTracer, Snapshot, Totals,
    Tracer, TracerBuilder,
};
pub use estimate::{Estimates, Forecast};
pub use record::{
    HostCounter, OpenPause, Recorder, RecorderTotals, Recorders, Safepoint, Timer, local,
};
pub use replay::Replay;
pub use values::{
    Allocated, Anomalies, Anomaly, Cause, Collection, Explanation, HeapSize, Kind, Name, Phase,
    PhaseClass, PhaseSteps, Rate, Space, Steps, Thread, TracerId, Workers,
};

#[cfg(any(doc, doctest))]
pub mod manual;

/// Parts that the package `loom_tests` models directly.
#[cfg(gc_tracer_models)]
#[doc(hidden)]
pub mod internals {
    pub use crate::lockfree::{
        CellState, FreeList, HashIndex, Journal, Mailbox, Mirror, Pool, Published, Role,
        TreiberStack,
    };
}
