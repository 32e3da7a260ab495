//! The recording side: what threads write, and how the collector takes it from them.

mod buffer;
pub(crate) mod flight;
mod host_counter;
pub mod local;
mod nesting;
mod recorder;
mod shared;
mod timebase;
mod timer;

pub(crate) use buffer::{Role, Sink};
pub use host_counter::HostCounter;
pub use recorder::{Recorder, Recorders};
pub(crate) use shared::Shared;
pub(crate) use timebase::{Ticks, Timebase};
pub use timer::Timer;
