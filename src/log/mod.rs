//! Reading log lines back.
//!
//! A [`Collection`] displays as the short line, and [`Collection::name_value_line`] gives the other
//! form. [`LineReader`] turns either into a record again, and [`Replay`](crate::Replay) takes it on.

#[cfg(feature = "tracing")]
mod event;
mod keys;
mod name_value;
mod read;
mod run;
mod short;

pub(crate) use keys::{can_carry, is_reserved};
/// For the command, which reads Node's lines into records too.
#[doc(hidden)]
pub use read::Names;
pub use read::{Line, LineError, LineReader};

use crate::values::Collection;
use std::fmt;
use std::time::Duration;

fn write_prefix(f: &mut fmt::Formatter<'_>, record: &Collection) -> fmt::Result {
    write!(f, "[{}:{}] {:8} ms: ", std::process::id(), record.tracer_id, record.end.as_millis())
}

/// Displays milliseconds, rounded to `DECIMALS` places, with no floating-point error.
fn millis<const DECIMALS: u32>(time: Duration) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let (per_ms, unit) = (10_u128.pow(DECIMALS), 10_u128.pow(6 - DECIMALS));
        let units = (time.as_nanos() + unit / 2) / unit;
        write!(f, "{}.{:02$}", units / per_ms, units % per_ms, DECIMALS as usize)
    })
}
