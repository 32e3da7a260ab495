//! A heap's allocation rate over its time outside pauses.

use crate::allocator::SampledRate;
use crate::record::Ticks;
use crate::values::{Nanos, Rate};
use crate::{Activity, Reader, Recorders};
use std::mem;

#[derive(Default)]
pub(super) struct MutatorRate {
    /// `None` until the heap has been seen outside a pause.
    samples: Option<Samples>,
    /// The last known value, which a gauge keeps while there is no newer one.
    pub latest: Option<Rate>,
}

struct Samples {
    meter: SampledRate,
    /// The heap's clock at the latest sample.
    sampled_at: Ticks,
    /// The time from the first sample to the latest, pauses included.
    elapsed: Nanos,
    /// The heap's total of pauses at the first sample.
    paused_at_first: Nanos,
}

impl MutatorRate {
    /// A pause joins the heap's totals only when it ends, so one that is open would pass for time
    /// in which nothing was allocated. The sample is then left to a later look.
    pub(super) fn sample(&mut self, reader: &mut Reader, recorders: &Recorders) {
        let (timebase, paused) =
            (&recorders.0.timebase, Nanos::from(reader.read().totals().paused));
        let (now, counters) = (timebase.now(), recorders.allocated());
        let is_paused = reader.activity() == Activity::Paused;
        // If the total has moved, a pause may have been open when the clock was read.
        if is_paused || Nanos::from(reader.read().totals().paused) != paused {
            return;
        }
        let samples = self.samples.get_or_insert_with(|| Samples {
            meter: SampledRate::new(counters),
            sampled_at: now,
            elapsed: Nanos::ZERO,
            paused_at_first: paused,
        });
        let previous = mem::replace(&mut samples.sampled_at, now);
        samples.elapsed += timebase.between(previous, now).unwrap_or_default();
        let mutator_time = samples.elapsed - (paused - samples.paused_at_first);
        self.latest = samples.meter.sample(counters, mutator_time).or(self.latest);
    }
}
