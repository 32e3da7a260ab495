//! The hand-over of totals and estimates to other threads.

use super::ledger::Ledger;
use super::totals::{Lifetime, Totals};
use crate::estimate::{Estimates, Figures};
use crate::lockfree::sync::Arc;
use crate::lockfree::{Journal, Signal};
use crate::record::Shared;
use crate::values::{Nanos, TracerId};
use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};
use std::fmt;
use std::time::Duration;

/// What a tracer is doing, from [`Reader::activity`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activity {
    /// No pause is open.
    Running,
    /// A pause has begun and not ended.
    Paused,
    /// The tracer was dropped.
    Dropped,
}

/// [`Activity`] as the atomic holds it, which keeps bytemuck's traits out of the public API.
#[derive(Clone, Copy, NoUninit, CheckedBitPattern)]
#[repr(u8)]
enum State {
    Running,
    Paused,
    Dropped,
}

/// Percentiles of all pauses so far, each within 1%.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PausePercentiles {
    /// The median.
    pub p50: Duration,
    /// The 90th percentile.
    pub p90: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The 99.9th percentile.
    pub p999: Duration,
}

impl PausePercentiles {
    pub(super) fn new(nanos: [Nanos; 4]) -> Self {
        let [p50, p90, p99, p999] = nanos.map(Duration::from);
        Self { p50, p90, p99, p999 }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Published {
    lifetime: Lifetime,
    figures: Figures,
    pause_percentiles: [Nanos; 4],
}

/// What the collector and its readers share.
struct Channel {
    snapshots: Journal<Published>,
    /// It is set after the snapshot that goes with it has been published.
    activity: Signal<State>,
}

/// The collector's end. It exists once there is a reader, so that nobody else pays for it.
pub(super) struct Publisher {
    channel: Arc<Channel>,
    latest: Box<Published>,
}

impl Publisher {
    pub(super) fn new(ledger: &Ledger) -> Self {
        let channel = Channel { snapshots: Journal::new(1), activity: Signal::new(State::Running) };
        let mut publisher = Self { channel: Arc::new(channel), latest: bytemuck::zeroed_box() };
        publisher.publish(ledger);
        publisher
    }

    pub(super) fn publish(&mut self, ledger: &Ledger) {
        let latest = &mut *self.latest;
        if latest.lifetime.pauses != ledger.lifetime.pauses {
            latest.pause_percentiles = ledger.histogram.percentiles().unwrap_or_default();
        }
        latest.lifetime = *ledger.lifetime;
        latest.figures = ledger.estimators.estimates().0;
        self.channel.snapshots.push(latest);
        self.announce(if ledger.is_paused() { State::Paused } else { State::Running });
    }

    pub(super) fn close(mut self, ledger: &Ledger) {
        self.publish(ledger);
        self.announce(State::Dropped);
    }

    pub(super) fn announce_pause(&self) {
        self.announce(State::Paused);
    }

    fn announce(&self, activity: State) {
        self.channel.activity.set(activity);
    }

    pub(super) fn reader(&self, shared: &Arc<Shared>) -> Reader {
        Reader {
            channel: Arc::clone(&self.channel),
            known: 0,
            snapshot: Snapshot {
                shared: Arc::clone(shared),
                published: self.latest.clone(),
                estimates: Box::new(Estimates(self.latest.figures)),
            },
        }
    }
}

/// Reads a tracer's latest figures from any thread. Clone it for each thread that reads.
///
/// Reading is **wait-free**, and never delays the collector. The figures are those of the last
/// sample or end of a pause. A reader that loses the race with the collector a few times in a row
/// keeps its previous copy.
///
/// ```
/// let mut tracer = gc_tracer::Tracer::new();
/// let mut reader = tracer.reader();
/// tracer.recorder().allocated(gc_tracer::Space::Young, 64);
/// tracer.sample();
///
/// let bytes = std::thread::spawn(move || reader.read().totals().allocated_bytes);
/// assert_eq!(bytes.join().unwrap(), 64);
/// ```
#[derive(Clone)]
pub struct Reader {
    channel: Arc<Channel>,
    /// The number of the snapshot that it has a copy of.
    known: u64,
    snapshot: Snapshot,
}

impl Reader {
    /// The latest snapshot.
    pub fn read(&mut self) -> &Snapshot {
        let newest = self.channel.snapshots.refresh(self.known, &mut self.snapshot.published);
        if std::mem::replace(&mut self.known, newest) != newest {
            self.snapshot.estimates.0 = self.snapshot.published.figures;
        }
        &self.snapshot
    }

    /// What the tracer is doing right now. A pause that hangs shows here, and in no snapshot.
    ///
    /// After this has returned [`Activity::Dropped`], [`read`](Self::read) gives the final figures.
    pub fn activity(&self) -> Activity {
        match self.channel.activity.get() {
            State::Running => Activity::Running,
            State::Paused => Activity::Paused,
            State::Dropped => Activity::Dropped,
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Reader").field(&self.snapshot.tracer_id()).finish()
    }
}

/// A tracer's totals and estimates, all from one moment.
#[derive(Clone)]
pub struct Snapshot {
    shared: Arc<Shared>,
    published: Box<Published>,
    estimates: Box<Estimates>,
}

impl Snapshot {
    /// The tracer that it describes.
    pub fn tracer_id(&self) -> TracerId {
        self.shared.id
    }

    /// That tracer's [name](crate::TracerBuilder::name), if it has one.
    #[cfg(feature = "prometheus")]
    pub(crate) fn heap_name(&self) -> Option<&str> {
        self.shared.name.as_deref()
    }

    /// The lifetime figures.
    pub fn totals(&self) -> Totals {
        self.published.lifetime.totals(&self.shared.phases)
    }

    /// The rates, speeds and pauses of the latest collections.
    pub fn estimates(&self) -> &Estimates {
        &self.estimates
    }

    /// Percentiles of all pauses, or `None` before the first.
    pub fn pause_percentiles(&self) -> Option<PausePercentiles> {
        (self.published.lifetime.pauses > 0)
            .then(|| PausePercentiles::new(self.published.pause_percentiles))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("tracer", &self.tracer_id())
            .field("totals", &self.totals())
            .field("estimates", &self.estimates())
            .finish_non_exhaustive()
    }
}
