//! Replaceable sources of time.

use crate::lockfree::sync::Relaxed;
use crate::lockfree::sync::unmodelled::{Arc, AtomicU64};
use crate::values::Nanos;
use std::time::{Duration, SystemTime};

/// A source of time, for [`TracerBuilder::clock`](crate::TracerBuilder::clock).
///
/// It is read on recording threads and inside pauses, so it must not lock, allocate or panic.
pub trait Clock: Send + Sync + 'static {
    /// Monotonic time since any fixed origin. Every duration comes from this.
    fn now(&self) -> Duration;

    /// The date and time, used only to label a finished collection.
    fn wall_clock(&self) -> SystemTime {
        SystemTime::now()
    }
}

/// A clock that moves only when told to, for tests. Clones share one time, which starts at 0.
///
/// ```
/// use gc_tracer::{ManualClock, Tracer};
/// use std::time::Duration;
///
/// let clock = ManualClock::new();
/// let mut tracer = Tracer::builder().clock(clock.clone()).build();
/// clock.advance(Duration::from_secs(2));
/// tracer.sample();
/// assert_eq!(tracer.totals().elapsed, Duration::from_secs(2));
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManualClock {
    /// The time publishes no other memory, so it needs no loom model.
    nanos: Arc<AtomicU64>,
}

impl ManualClock {
    /// A clock at time 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the time forward.
    pub fn advance(&self, by: Duration) {
        let later = |now: u64| now.saturating_add(Nanos::from(by).0);
        self.nanos.update(Relaxed, Relaxed, later);
    }

    /// Moves the time to `now`, which may be in the past.
    pub fn set(&self, now: Duration) {
        self.nanos.store(Nanos::from(now).0, Relaxed);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.nanos.load(Relaxed))
    }
}
