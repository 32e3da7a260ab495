//! Estimates over all of a replay's collections, where the rings have only the latest.

use super::collections::KindSums;
use super::{Estimates, Interval};
use crate::values::Collection;

pub(crate) struct WholeRun(Estimates);

impl WholeRun {
    pub(crate) fn new() -> Self {
        Self(Estimates(bytemuck::Zeroable::zeroed()))
    }

    pub(crate) fn add_interval(&mut self, interval: Interval) {
        self.0.0.allocation = self.0.0.allocation + interval.into();
    }

    pub(crate) fn add_collection(&mut self, collection: &Collection) {
        let sums = &mut self.0.0.collections;
        let kind = &mut sums.kinds[collection.kind as usize];
        *kind = *kind + KindSums::of(collection);
        if let Some(percent) = collection.survival_percent {
            sums.survival_percent_sum += percent;
            sums.survival_count += 1.0;
        }
        // Smoothing is for what is recent, so here the marking speed is the pooled one.
        let pooled = self.0.pooled_marking_speed();
        self.0.0.collections.smoothed_marking_speed =
            pooled.map_or(0.0, |speed| speed.bytes_per_ms());
    }

    /// These have no speeds for the phases or the final pause.
    pub(crate) fn estimates(&self) -> &Estimates {
        &self.0
    }
}
