//! Misuse and oddities, which are counted because a collector must not panic.

use std::fmt;

/// Something that the tracer worked around. No bytes or steps are lost in any of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Anomaly {
    /// A call had nothing to act on and was ignored: an end without a begin, a second "world
    /// stopped", or a finish with nothing left sweeping.
    UnmatchedCall,
    /// A pause began inside an open one. Nobody knows when the first really ended, so it counts
    /// as never begun: its time is the mutators'. If the collector re-enters, build the tracer
    /// with [`reentrant`](crate::TracerBuilder::reentrant).
    MissedEnd,
    /// A collection was still sweeping when the next of its kind came, and was finished without
    /// its final sizes.
    MissedFinish,
    /// The clock went back, or a lap had no start. The duration was taken as 0.
    ClockReversal,
    /// A step named another tracer's phase. It is counted in
    /// [`Totals::foreign_steps`](crate::Totals::foreign_steps).
    ForeignPhase,
    /// A thread outran a drain, so its new steps wait for the next one. This is not misuse.
    DeferredSteps,
    /// A thread outran a drain, so its longest step in one interval is an upper bound. This is not
    /// misuse.
    LongestIsBound,
}

impl Anomaly {
    pub(crate) const COUNT: usize = 7;
    const NAMES: [(Self, &str); Self::COUNT] = [
        (Self::UnmatchedCall, "unmatched_call"),
        (Self::MissedEnd, "missed_end"),
        (Self::MissedFinish, "missed_finish"),
        (Self::ClockReversal, "clock_reversal"),
        (Self::ForeignPhase, "foreign_phase"),
        (Self::DeferredSteps, "deferred_steps"),
        (Self::LongestIsBound, "longest_is_bound"),
    ];

    /// Whether it points at a fault in the host or its clock. The others can happen to any
    /// thread that records steps while the collector drains.
    fn is_misuse(self) -> bool {
        !matches!(self, Self::DeferredSteps | Self::LongestIsBound)
    }
}

/// The name in snake case, as metrics label it.
impl fmt::Display for Anomaly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

/// How often each [`Anomaly`] happened.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Anomalies(pub(crate) [u64; Anomaly::COUNT]);

impl Anomalies {
    /// The count of one kind.
    pub fn get(&self, anomaly: Anomaly) -> u64 {
        self.0[anomaly as usize]
    }

    /// The count of all kinds but [`DeferredSteps`](Anomaly::DeferredSteps) and
    /// [`LongestIsBound`](Anomaly::LongestIsBound). It is 0 in a correct host.
    pub fn total(&self) -> u64 {
        let misuse = self.iter().filter(|(anomaly, _)| anomaly.is_misuse());
        misuse.map(|(_, count)| count).fold(0, u64::saturating_add)
    }

    /// Every kind with its count, zeros included.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Anomaly, u64)> + use<> {
        Anomaly::NAMES.into_iter().map(|(kind, _)| kind).zip(self.0)
    }

    #[inline]
    pub(crate) fn add(&mut self, anomaly: Anomaly, count: u64) {
        self.0[anomaly as usize] = self.get(anomaly).saturating_add(count);
    }
}

impl fmt::Debug for Anomalies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seen = self.iter().filter(|&(_, count)| count > 0);
        f.debug_map().entries(seen).finish()
    }
}
