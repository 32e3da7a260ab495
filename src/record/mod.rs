//! The recording side: what threads write, and how the collector takes it from them.

mod attribution;
mod buffer;
mod cpu_meter;
pub(crate) mod flight;
mod host_counter;
pub mod local;
mod nesting;
mod owner;
mod pause_state;
mod recorder;
mod recorders;
mod safepoint;
mod shared;
mod system;
mod timebase;
mod timer;

pub(crate) use attribution::{Account, Settlement};
pub(crate) use buffer::{Role, Sink};
pub(crate) use cpu_meter::{CpuMeter, PauseUsage};
pub use host_counter::HostCounter;
pub(crate) use pause_state::PauseState;
pub use recorder::Recorder;
pub use recorders::{OpenPause, RecorderTotals, Recorders};
pub use safepoint::Safepoint;
pub(crate) use shared::Shared;
pub(crate) use timebase::{Ticks, Timebase};
pub use timer::Timer;
