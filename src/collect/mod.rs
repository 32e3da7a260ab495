//! The collector's side: boundaries, the records that they yield, and the hand-over to readers.

mod accounts;
mod builder;
mod ledger;
mod outcome;
mod pauses;
mod reader;
mod shared_tracer;
mod totals;
mod tracer;

pub use builder::{PhaseError, TracerBuilder};
pub use outcome::Outcome;
pub use reader::{Activity, PausePercentiles, Reader, Snapshot};
pub use shared_tracer::SharedTracer;
pub use totals::Totals;
pub use tracer::Tracer;
