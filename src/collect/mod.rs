//! The collector's side: boundaries, the records that they yield, and the hand-over to readers.

mod accounts;
mod builder;
mod ledger;
mod outcome;
mod outlets;
mod pauses;
mod reader;
mod shared_tracer;
#[cfg(feature = "subscribe")]
mod subscriber;
mod totals;
mod tracer;

pub use builder::{PhaseError, TracerBuilder};
pub use outcome::Outcome;
pub use reader::{Activity, PausePercentiles, Reader, Snapshot};
pub use shared_tracer::SharedTracer;
#[cfg(feature = "subscribe")]
pub(crate) use subscriber::Listener;
#[cfg(feature = "subscribe")]
pub use subscriber::Subscriber;
pub use totals::Totals;
pub use tracer::Tracer;
