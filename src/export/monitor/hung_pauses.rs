//! Noticing a pause that does not end.

use super::MonitorBuilder;
use super::builder::Callback;
use super::errors::Errors;
use super::heaps::SharedHeaps;
use super::looks::Job;
use crate::OpenPause;
use crate::lockfree::sync::Arc;
use std::time::Duration;
use std::{io, mem};

impl MonitorBuilder {
    /// Calls `report` once for each pause that is still open 100 to 200 ms after it has passed
    /// `threshold`. The pause says which mutators have not stopped.
    ///
    /// Without this, `save_slow_pauses` reports such a pause to [`on_error`](Self::on_error).
    pub fn on_hung_pause(
        mut self,
        threshold: Duration,
        report: impl FnMut(&OpenPause) + Send + 'static,
    ) -> Self {
        self.on_hung_pause = Some((threshold, Box::new(report)));
        self
    }
}

/// Follows one heap's open pauses against one threshold.
#[derive(Default)]
pub(super) struct HangWatch {
    /// The number of the pause that was last seen past the threshold, and at how many looks.
    seen: Option<(u64, u32)>,
}

impl HangWatch {
    /// Whether this is the second look that finds `pause` too long. One that is merely slow has
    /// mostly ended by then, and its record says more about it.
    pub(super) fn is_due(&mut self, pause: &OpenPause, threshold: Duration) -> bool {
        if pause.length <= threshold {
            return false;
        }
        let earlier_looks =
            self.seen.filter(|&(number, _)| number == pause.number).map_or(0, |(_, looks)| looks);
        self.seen = Some((pause.number, earlier_looks.saturating_add(1)));
        earlier_looks == 1
    }
}

/// The hung pauses that a look has found, until they are reported outside the heaps' lock.
#[derive(Default)]
pub(super) struct HungPauses {
    /// `None` if the host has no callback for them.
    pub threshold: Option<Duration>,
    pub unreported: Vec<OpenPause>,
}

pub(super) struct HangReporter {
    pub heaps: SharedHeaps,
    pub report: Callback<OpenPause>,
    pub errors: Arc<Errors>,
}

impl Job for HangReporter {
    fn after_look(&mut self) -> io::Result<()> {
        let pauses = self.heaps.with(|heaps| mem::take(&mut heaps.hung_pauses.unreported));
        for pause in pauses.into_iter().flatten() {
            self.errors.call(&mut self.report, &pause);
        }
        Ok(())
    }
}
