//! The ways in which figures leave the process: the monitor with its metrics, and the timeline.

// The monitor has threads of its own, which a loom model cannot hold.
#[cfg(all(feature = "monitor", not(gc_tracer_loom)))]
pub mod monitor;
#[cfg(feature = "timeline")]
pub(crate) mod timeline;
