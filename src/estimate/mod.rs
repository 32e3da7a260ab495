//! The estimators: pure code from intervals and finished collections to [`Estimates`].
//!
//! A live tracer and a replayed log both go through [`Estimators`]. `docs/estimators.md` defines
//! every figure.

mod allocation;
mod allocation_forecaster;
mod causes;
mod collections;
mod estimates;
mod forecaster;
mod forecasts;
mod old_generation;
mod percentiles;
mod ring;
mod usual;
mod whole_run;
mod work;

pub(crate) use allocation::{AllocationHistory, Interval};
pub use estimates::Estimates;
pub(crate) use estimates::Figures;
pub use forecasts::Forecast;
pub(crate) use percentiles::PauseHistogram;
pub(crate) use whole_run::WholeRun;

use crate::values::{Collection, Kind, LoggedRates, Nanos, PhaseIds, Space, Tally};
pub(crate) use crate::values::{DEFAULT_HISTORY, LONGEST_HISTORY};
use collections::CollectionHistory;
use forecasts::Forecasts;
use usual::Usual;

/// A voluntary sample this soon after the previous one would add only noise to the rate.
pub(crate) const SHORTEST_SAMPLE: Nanos = Nanos(1_000_000);

pub(crate) struct Estimators {
    /// How many entries each ring holds.
    history: usize,
    allocation: AllocationHistory,
    collections: CollectionHistory,
    forecasts: Option<Box<Forecasts>>,
    /// By kind of collection.
    usual: Box<[Usual]>,
    /// Every change brings these up to date, so that a query is a division.
    estimates: Box<Estimates>,
}

impl Estimators {
    pub(crate) fn new(history: usize, phase_ids: PhaseIds, phase_slots: usize) -> Self {
        Self {
            history,
            allocation: AllocationHistory::new(history),
            collections: CollectionHistory::new(history, phase_slots),
            forecasts: Some(Box::default()),
            usual: Kind::ALL.iter().map(|_| Usual::new(phase_slots)).collect(),
            estimates: Estimates::empty(phase_ids),
        }
    }

    pub(crate) fn stop_forecasting(&mut self) {
        self.forecasts = None;
    }

    pub(crate) fn estimates(&self) -> &Estimates {
        &self.estimates
    }

    pub(crate) fn allocation(&self) -> &AllocationHistory {
        &self.allocation
    }

    /// Adds a sample to the open interval.
    pub(crate) fn extend_interval(&mut self, sample: Interval) {
        self.allocation.extend(sample);
        if let Some(forecasts) = &mut self.forecasts {
            forecasts.extend(sample);
        }
        self.estimates.0.allocation = self.allocation.sums();
    }

    /// Follows a voluntary sample, from which the forecasts learn as from a whole interval.
    pub(crate) fn end_sample(&mut self) {
        let figures = &mut self.estimates.0;
        if let Some(forecasts) = &mut self.forecasts {
            forecasts.end_sample(figures.open_cycle, &mut figures.outlooks);
        }
    }

    /// Ends the open interval, as a collection's last pause does.
    pub(crate) fn close_interval(&mut self) {
        self.allocation.close();
        if let Some(forecasts) = &mut self.forecasts {
            forecasts.close_interval(&mut self.estimates.0.outlooks);
        }
        self.estimates.0.allocation = self.allocation.sums();
    }

    pub(crate) fn set_open_cycle(&mut self, marking: Tally) {
        self.estimates.0.open_cycle = marking;
    }

    /// Learns from a complete record. The record gets the verdict on its pause, and the estimates
    /// that its log line prints.
    pub(crate) fn add_collection(&mut self, collection: &mut Collection) {
        let usual = &mut self.usual[collection.kind as usize];
        collection.explanation = causes::explain(collection, usual);
        usual.add(collection);
        let figures = &mut self.estimates.0;
        self.collections.add(collection, &mut figures.collections);
        if let Some(forecasts) = &mut self.forecasts {
            forecasts.add_collection(collection, figures.open_cycle, &mut figures.outlooks);
        }
        collection.rates = LoggedRates {
            history: self.history,
            young_speed: self.estimates.young_speed(),
            marking_speed: self.estimates.marking_speed(),
            young_allocation: self.allocation.closed_sums().rate_in(Space::Young),
        };
    }
}
