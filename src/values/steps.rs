//! The sum of some steps.

use super::Nanos;
use crate::lockfree::StepTotals;
use bytemuck::{Pod, Zeroable};
use std::ops::AddAssign;
use std::time::Duration;

/// The steps of one phase over some span of time, summed over all threads. Sums saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Steps {
    /// How many steps there were.
    pub steps: u64,
    /// The bytes that they processed.
    pub bytes: u64,
    /// Their thread time, which can exceed wall time when threads work side by side.
    pub duration: Duration,
    /// The longest one.
    pub longest: Duration,
}

impl Steps {
    pub(crate) const NONE: Self =
        Self { steps: 0, bytes: 0, duration: Duration::ZERO, longest: Duration::ZERO };
}

impl AddAssign for Steps {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.steps = self.steps.saturating_add(other.steps);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.duration = self.duration.saturating_add(other.duration);
        self.longest = self.longest.max(other.longest);
    }
}

/// [`Steps`] as plain words, which can be published through atomics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Tally {
    pub steps: u64,
    pub bytes: u64,
    pub time: Nanos,
    pub longest: Nanos,
}

impl Tally {
    #[inline]
    pub(crate) fn merge(&mut self, other: Self) {
        self.steps = self.steps.saturating_add(other.steps);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.time += other.time;
        self.longest = self.longest.max(other.longest);
    }

    /// These steps less `part` of them. The longest stays, as an upper bound.
    pub(crate) fn without(self, part: Self) -> Self {
        let steps = self.steps.saturating_sub(part.steps);
        Self {
            steps,
            bytes: self.bytes.saturating_sub(part.bytes),
            time: self.time - part.time,
            longest: if steps == 0 { Nanos::ZERO } else { self.longest },
        }
    }
}

impl From<Tally> for Steps {
    fn from(tally: Tally) -> Self {
        Self {
            steps: tally.steps,
            bytes: tally.bytes,
            duration: tally.time.into(),
            longest: tally.longest.into(),
        }
    }
}

impl From<Steps> for Tally {
    fn from(steps: Steps) -> Self {
        Self {
            steps: steps.steps,
            bytes: steps.bytes,
            time: steps.duration.into(),
            longest: steps.longest.into(),
        }
    }
}

impl From<StepTotals> for Tally {
    #[inline]
    fn from(StepTotals { steps, bytes, nanos, longest }: StepTotals) -> Self {
        Self { steps, bytes, time: Nanos(nanos), longest: Nanos(longest) }
    }
}
