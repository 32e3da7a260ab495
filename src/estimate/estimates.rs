//! The public face of the estimators.

use super::allocation::AllocationSums;
use super::collections::{CollectionSums, KindSums};
use super::forecasts::Outlooks;
use super::work::{Durations, Work};
use crate::values::{Kind, Phase, PhaseIds, Rate, Space, Steps, Tally};
use bytemuck::{Pod, Zeroable};
use std::fmt;
use std::time::Duration;

/// The sums behind [`Estimates`], as plain words that can be published through atomics.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Figures {
    pub(super) phase_ids: PhaseIds,
    pub(super) allocation: AllocationSums,
    /// The marking that no finished collection has been credited with.
    pub(super) open_cycle: Tally,
    pub(super) collections: CollectionSums,
    pub(super) outlooks: Outlooks,
}

/// Rates, speeds and pauses over the latest collections: ten of each kind, by default.
///
/// No estimate is NaN, infinite or negative, and "no data" is `None`. A speed is a ratio of sums,
/// and leaves out the collections that lack its bytes.
#[derive(Clone)]
pub struct Estimates(pub(crate) Figures);

impl Estimates {
    pub(crate) fn empty(phase_ids: PhaseIds) -> Box<Self> {
        let mut estimates = Box::new(Self(Zeroable::zeroed()));
        estimates.0.phase_ids = phase_ids;
        estimates
    }

    /// Bytes allocated per time outside pauses, in all spaces.
    pub fn allocation_rate(&self) -> Option<Rate> {
        self.0.allocation.rate()
    }

    /// Bytes allocated per time outside pauses, in one space.
    pub fn allocation_rate_in(&self, space: Space) -> Option<Rate> {
        self.0.allocation.rate_in(space)
    }

    /// The share of wall time outside every pause, from 0 to 1.
    pub fn mutator_utilization(&self) -> Option<f64> {
        self.0.allocation.mutator_utilization()
    }

    /// Young bytes before a young collection, per time paused.
    pub fn young_speed(&self) -> Option<Rate> {
        self.kind(Kind::Young).collected.rate()
    }

    /// Bytes that survived a young collection, per time paused.
    pub fn young_survivor_speed(&self) -> Option<Rate> {
        self.kind(Kind::Young).survivors.rate()
    }

    /// Object bytes before a full collection, per time paused or marking outside its pauses.
    pub fn full_speed(&self) -> Option<Rate> {
        self.kind(Kind::Full).collected.rate()
    }

    /// Object bytes after a full collection, per the same time: its speed over what is live.
    pub fn full_survivor_speed(&self) -> Option<Rate> {
        self.kind(Kind::Full).survivors.rate()
    }

    /// Object bytes before an incremental collection, per time in its last pause.
    pub fn final_pause_speed(&self) -> Option<Rate> {
        self.0.collections.final_pauses.rate()
    }

    /// Bytes per thread time, over the collections that used the phase.
    pub fn phase_speed(&self, phase: Phase) -> Option<Rate> {
        self.0.collections.phases.get(self.0.phase_ids.slot(phase))?.rate()
    }

    /// One thread's marking speed, in which each full collection weighs as much as all before it.
    /// Until there is one, the open cycle's.
    pub fn marking_speed(&self) -> Option<Rate> {
        match self.0.collections.smoothed_marking_speed {
            0.0 => Work::from(self.0.open_cycle).rate(),
            speed => Some(Rate::from_bytes_per_ms(speed)),
        }
    }

    /// Marked bytes per thread time over the full collections, or else the open cycle.
    pub fn pooled_marking_speed(&self) -> Option<Rate> {
        let open = || Work::from(self.0.open_cycle).rate();
        self.kind(Kind::Full).marked.rate().or_else(open)
    }

    /// Marked bytes per wall time over the full collections: all threads together. It errs low;
    /// see [`Collection::marking_wall_time`](crate::Collection::marking_wall_time).
    pub fn parallel_marking_speed(&self) -> Option<Rate> {
        self.kind(Kind::Full).marked_by_wall_time.rate()
    }

    /// The mean marking step of the full collections, or else of the open cycle.
    pub fn mean_marking_step(&self) -> Option<Duration> {
        self.of_marking_steps(Durations::mean)
    }

    /// The longest marking step of the full collections, or else of the open cycle.
    pub fn longest_marking_step(&self) -> Option<Duration> {
        self.of_marking_steps(Durations::longest)
    }

    /// The marking since the last full collection was finished.
    pub fn open_cycle_marking(&self) -> Steps {
        self.0.open_cycle.into()
    }

    /// The mean of the single pauses of one kind of collection.
    pub fn mean_pause(&self, kind: Kind) -> Option<Duration> {
        self.kind(kind).pauses.mean()
    }

    /// The longest single pause of one kind of collection.
    pub fn longest_pause(&self, kind: Kind) -> Option<Duration> {
        self.kind(kind).pauses.longest()
    }

    /// The mean percentage of young bytes that survived, over collections of either kind.
    pub fn survival_percent(&self) -> Option<f64> {
        let sums = &self.0.collections;
        (sums.survival_count > 0.0).then(|| sums.survival_percent_sum / sums.survival_count)
    }

    /// The lowest of the full speed and those of the last two full collections, so that one
    /// absurd size cannot make collections look free. With `of_survivors`, the survivor speeds.
    pub(crate) fn safe_full_speed(&self, of_survivors: bool) -> Option<f64> {
        let ring = if of_survivors { self.full_survivor_speed() } else { self.full_speed() };
        let recent =
            self.0.collections.recent_full.map(|full| full[usize::from(of_survivors)].rate());
        let speeds = recent.into_iter().chain([ring]).flatten().map(Rate::bytes_per_ms);
        speeds.filter(|&speed| speed > 0.0).reduce(f64::min)
    }

    fn kind(&self, kind: Kind) -> &KindSums {
        &self.0.collections.kinds[kind as usize]
    }

    fn of_marking_steps(&self, figure: fn(Durations) -> Option<Duration>) -> Option<Duration> {
        figure(self.kind(Kind::Full).marking_steps).or_else(|| figure(self.0.open_cycle.into()))
    }
}

impl fmt::Debug for Estimates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Estimates")
            .field("allocation_rate", &self.allocation_rate())
            .field("young_speed", &self.young_speed())
            .field("full_speed", &self.full_speed())
            .field("marking_speed", &self.marking_speed())
            .field("survival_percent", &self.survival_percent())
            .field("mutator_utilization", &self.mutator_utilization())
            .finish_non_exhaustive()
    }
}
