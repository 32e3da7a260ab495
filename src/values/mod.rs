//! Plain values that every layer shares. Nothing here is concurrent or reads a clock.

mod anomaly;
mod collection;
mod name;
mod phase;
mod steps;
mod units;

pub use anomaly::{Anomalies, Anomaly};
pub use collection::{Collection, HeapSize, Kind, TracerId};
pub(crate) use collection::{DEFAULT_HISTORY, LONGEST_HISTORY, LoggedRates, survival_percent};
pub use name::Name;
pub(crate) use name::NameWords;
pub(crate) use phase::{MARKING, PHASE_SLOTS, PhaseIds, PhaseTable};
pub use phase::{Phase, PhaseClass, PhaseSteps};
pub use steps::Steps;
pub(crate) use steps::Tally;
pub(crate) use units::Nanos;
pub use units::{Allocated, Rate, Space};
