//! The rate at which the old generation fills, which is what brings on a full collection.

use super::allocation_forecaster::AllocationForecaster;
use super::forecaster::{Forecaster, Outlook};
use super::{Estimates, Interval};
use crate::values::{Collection, Kind, Nanos, Rate, Space};
use bytemuck::{Pod, Zeroable};

/// After this many full collections in a row, young ones no longer count as running.
const FULL_IN_A_ROW: u64 = 3;

/// What is known of the bytes that only a full collection frees.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct OldOutlook {
    /// Old and external bytes per nanosecond.
    direct: Outlook,
    /// Promoted bytes per nanosecond.
    promoted: Outlook,
    /// The share of the young bytes of its interval that the last young collection promoted.
    promoted_share: f64,
    /// Young bytes per nanosecond since that collection, as of the latest sample.
    young_since: f64,
    /// How many more full collections may come before the promotions are out of date. It is 0
    /// where no young collections run, or they do not say what they promoted.
    valid_for_full: u64,
}

#[derive(Default)]
pub(super) struct OldGeneration {
    /// It starts at the first old or external byte, since many hosts have none.
    direct: Option<AllocationForecaster>,
    promoted: Forecaster,
    /// The young bytes since the last sample or collection, and the mutator time.
    young: (u64, Nanos),
    /// The bytes that collections with no mutator time before them promoted.
    promoted_in_no_time: u64,
}

impl OldGeneration {
    pub(super) fn extend(&mut self, Interval { allocated, mutator, .. }: Interval) {
        let bytes = allocated.get(Space::Old).saturating_add(allocated.get(Space::External));
        if bytes > 0 || self.direct.is_some() {
            self.direct.get_or_insert_default().extend(bytes, mutator);
        }
        let young = self.young.0.saturating_add(allocated.get(Space::Young));
        self.young = (young, self.young.1 + mutator);
    }

    /// Follows a sample or a collection's last pause.
    pub(super) fn learn(&mut self, shortest: Nanos, outlook: &mut OldOutlook) {
        if let Some(direct) = &mut self.direct {
            direct.learn(shortest, &mut outlook.direct);
        }
        if self.young.1 >= shortest {
            let (bytes, time) = std::mem::take(&mut self.young);
            outlook.young_since = bytes as f64 / time.0 as f64;
        }
    }

    pub(super) fn add_collection(&mut self, collection: &Collection, outlook: &mut OldOutlook) {
        let young_bytes = collection.allocated.get(Space::Young);
        if collection.kind == Kind::Full {
            outlook.valid_for_full =
                outlook.valid_for_full.saturating_sub((young_bytes > 0).into());
            return;
        }
        let Some(promoted) = collection.promoted_bytes else { return outlook.valid_for_full = 0 };
        let promoted = promoted.saturating_add(std::mem::take(&mut self.promoted_in_no_time));
        let time = Nanos::from(collection.mutator_time);
        if time == Nanos::ZERO {
            return self.promoted_in_no_time = promoted;
        }
        outlook.promoted = self.promoted.add(promoted.max(1) as f64 / time.0 as f64);
        outlook.promoted_share = (promoted as f64 / young_bytes.max(1) as f64).min(1.0);
        outlook.young_since = 0.0;
        outlook.valid_for_full = FULL_IN_A_ROW;
    }
}

impl Estimates {
    /// A rate of filling that is no lower than the expected one, nor than the last two seen.
    pub(crate) fn likely_fill_rate(&self) -> Option<Rate> {
        self.fill_rate(Outlook::likely_or_recent)
    }

    /// A rate of filling that is no lower than the cautious one, nor than the last two seen.
    pub(crate) fn safe_fill_rate(&self) -> Option<Rate> {
        self.fill_rate(Outlook::cautious_or_recent)
    }

    /// The ring's mean rate of filling, where it has one: it does not hold promotions.
    pub(crate) fn mean_fill_rate(&self) -> Option<Rate> {
        if self.0.outlooks.old.valid_for_full == 0 {
            return self.allocation_rate();
        }
        let [old, external] = [Space::Old, Space::External].map(|to| self.allocation_rate_in(to));
        Some(Rate::from_bytes_per_ms(old?.bytes_per_ms() + external?.bytes_per_ms()))
    }

    fn fill_rate(&self, pick: fn(Outlook) -> Option<f64>) -> Option<Rate> {
        let old = &self.0.outlooks.old;
        let bytes_per_nano = if old.valid_for_full == 0 {
            pick(self.0.outlooks.bytes_per_nano)?
        } else {
            // A burst of young bytes shows in the promotions only at the next collection.
            let promoted = pick(old.promoted)?.max(old.young_since * old.promoted_share);
            promoted + pick(old.direct).unwrap_or(0.0)
        };
        Some(Rate::from_bytes_per_ms(bytes_per_nano * 1e6))
    }
}
