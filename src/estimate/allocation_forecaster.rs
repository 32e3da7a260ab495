//! Turns the bytes that samples find into values for a [`Forecaster`].

use super::forecaster::{Forecaster, Outlook};
use crate::values::Nanos;

/// Learns a rate in bytes per nanosecond, one *stretch* of mutator time after another.
#[derive(Default)]
pub(super) struct AllocationForecaster {
    forecaster: Forecaster,
    /// The bytes of the stretch that has not been learnt yet.
    bytes: u64,
    /// The length of that stretch.
    time: Nanos,
    /// The first part of that stretch, in which samples found no bytes.
    silence: Nanos,
    /// The length of the last stretch that had any bytes.
    usual_time: Nanos,
}

impl AllocationForecaster {
    pub(super) fn extend(&mut self, bytes: u64, time: Nanos) {
        self.bytes = self.bytes.saturating_add(bytes);
        self.time += time;
    }

    /// Ends the stretch and updates `outlook`, unless the stretch is shorter than `shortest`.
    pub(super) fn learn(&mut self, shortest: Nanos, outlook: &mut Outlook) {
        let Self { bytes, time, silence, .. } = *self;
        if time - silence < shortest {
            return;
        }
        if bytes > 0 {
            self.usual_time = time;
        } else if time.0 / 2 <= self.usual_time.0 {
            // Hosts count whole allocation buffers, so a short silence is not yet idleness.
            self.silence = time;
            return;
        }
        (self.bytes, self.time, self.silence) = (0, Nanos::ZERO, Nanos::ZERO);
        *outlook = self.forecaster.add(bytes.max(1) as f64 / time.0 as f64);
        if bytes > 0 && silence > Nanos::ZERO {
            // The silence may have been idleness after all, and then the bytes came this fast.
            *outlook = self.forecaster.raise_latest(bytes as f64 / (time - silence).0 as f64);
        }
    }
}
