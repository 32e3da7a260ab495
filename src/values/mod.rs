//! Plain values that every layer shares. None of them reads a clock. The only state that threads
//! share here is the two counters from which tracers and phases get unique ids.

mod anomaly;
mod collection;
mod explanation;
mod name;
mod phase;
mod steps;
mod thread;
mod units;

pub use anomaly::{Anomalies, Anomaly};
pub use collection::{Collection, HeapSize, Kind, TracerId};
pub(crate) use collection::{DEFAULT_HISTORY, LONGEST_HISTORY, LoggedRates, survival_percent};
pub use explanation::{Cause, Explanation};
pub use name::Name;
pub(crate) use name::NameWords;
pub(crate) use phase::{MARKING, PHASE_SLOTS, PhaseIds, PhaseTable};
pub use phase::{Phase, PhaseClass, PhaseSteps};
pub use steps::Steps;
pub(crate) use steps::Tally;
pub(crate) use thread::{LastToStop, Roles, Scheduling, ThreadWords, Who};
pub use thread::{Thread, Workers};
pub use units::{Allocated, Rate, Space};
pub(crate) use units::{Nanos, PAUSE_BUCKETS};
