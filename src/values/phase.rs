//! Named phases of a collector's work, and tables keyed by them.

use super::{Steps, Tally};
use crate::lockfree::sync::{Relaxed, unmodelled::AtomicU64};
use arrayvec::ArrayVec;
use bytemuck::{Pod, Zeroable};
use std::fmt;

/// The slot of the built-in marking phase in every per-phase table.
pub(crate) const MARKING: usize = 0;
/// A *slot* is a phase's place in a tracer's tables. Marking has the first, and the host's follow.
pub(crate) const PHASE_SLOTS: usize = Phase::LIMIT + 1;

/// A kind of collector work, declared with [`TracerBuilder::phase`](crate::TracerBuilder::phase).
///
/// It is valid for the tracers of the builder that declared it. Steps recorded into any other
/// tracer count as [`Anomaly::ForeignPhase`](crate::Anomaly::ForeignPhase).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Phase(u64);

impl Phase {
    /// Marking: the [cycle](PhaseClass::Cycle) phase that every tracer has.
    pub const MARKING: Self = Self(0);
    /// How many phases a host can declare.
    pub const LIMIT: usize = 32;
}

/// Which collection a phase's steps are credited to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PhaseClass {
    /// The one whose pause is open. Outside a pause, the one that is sweeping, or else the next.
    Pause,
    /// The next full collection to finish. While none is under way or sweeping, a young one that
    /// is takes the steps outside its pauses.
    Cycle,
}

/// One builder's range of phase ids, which no other builder's range overlaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct PhaseIds(u64);

impl PhaseIds {
    fn unique() -> Self {
        /// Only the uniqueness of its values matters, so it needs no loom model.
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(PHASE_SLOTS as u64, Relaxed))
    }

    /// The phase's slot. For another builder's phase it is past the end of every table.
    #[inline]
    pub(crate) fn slot(self, phase: Phase) -> usize {
        match phase {
            Phase::MARKING => MARKING,
            Phase(id) => usize::try_from(id.wrapping_sub(self.0)).unwrap_or(usize::MAX),
        }
    }
}

/// The names and classes of a tracer's phases, by slot.
#[derive(Clone, Debug)]
pub(crate) struct PhaseTable {
    pub ids: PhaseIds,
    pub slots: Vec<(&'static str, PhaseClass)>,
}

impl PhaseTable {
    pub(crate) const MARKING_NAME: &str = "marking";

    pub(crate) fn new() -> Self {
        Self { ids: PhaseIds::unique(), slots: vec![(Self::MARKING_NAME, PhaseClass::Cycle)] }
    }

    pub(crate) fn push(&mut self, name: &'static str, class: PhaseClass) -> Phase {
        let phase = Phase(self.ids.0 + self.slots.len() as u64);
        self.slots.push((name, class));
        phase
    }

    /// Fills an empty `steps` with tallies that are by slot. It works in place, since `steps` is large.
    pub(crate) fn label_into(&self, steps: &mut PhaseSteps, tallies: impl Iterator<Item = Tally>) {
        steps.ids = self.ids;
        steps.slots.extend(self.slots.iter().map(|&(name, _)| name).zip(tallies));
    }
}

/// The steps of each of a tracer's phases.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PhaseSteps {
    ids: PhaseIds,
    pub(crate) slots: ArrayVec<(&'static str, Tally), PHASE_SLOTS>,
}

impl PhaseSteps {
    #[inline]
    pub(crate) const fn empty() -> Self {
        Self { ids: PhaseIds(0), slots: ArrayVec::new_const() }
    }

    /// One phase's steps, or `None` if it belongs to another tracer.
    pub fn get(&self, phase: Phase) -> Option<Steps> {
        let &(_, tally) = self.slots.get(self.ids.slot(phase))?;
        Some(tally.into())
    }

    /// Adds a phase, for a record that is [built by hand](crate::Collection::new). Its time should
    /// lie inside the pauses. Past [`Phase::LIMIT`] phases, it does nothing.
    pub fn push(&mut self, name: &'static str, steps: Steps) {
        if self.slots.is_empty() {
            self.slots.push((PhaseTable::MARKING_NAME, Tally::default()));
        }
        let _ = self.slots.try_push((name, steps.into()));
    }

    /// Each phase's name and steps: `"marking"`, then the host's in the order declared.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&'static str, Steps)> + '_ {
        self.slots.iter().map(|&(name, tally)| (name, tally.into()))
    }
}

impl fmt::Debug for PhaseSteps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
