//! The collector's handle: it joins the clock and the buffers to the ledger.

use super::ledger::Ledger;
use super::outlets::Outlets;
use super::reader::{PausePercentiles, Publisher, Reader};
use super::{Outcome, Totals, TracerBuilder};
use crate::estimate::Estimates;
use crate::lockfree::sync::Arc;
use crate::record::{Recorder, Recorders, Role, Sink};
use crate::values::{Anomaly, Collection, Kind, Nanos, PhaseSteps, Rate, Space, TracerId};
use std::fmt;
use std::time::Duration;

/// The collector's side of one heap.
///
/// Each boundary drains every thread's buffer, and is **wait-free**: it takes a bounded number of
/// steps, with no lock and no allocation, even if a recording, registering or reading thread is
/// frozen. A pause may end on another thread than it began on. Calls out of order are counted as
/// an [`Anomaly`], and never panic.
///
/// ```
/// use gc_tracer::{Outcome, Space, Tracer};
///
/// let mut tracer = Tracer::new();
/// let mut recorder = tracer.recorder();
/// recorder.allocated(Space::Young, 4096);
///
/// tracer.begin_pause();
/// // ... stop the mutators ...
/// tracer.world_stopped();
/// // ... collect ...
/// let collection = tracer.end_pause(Outcome::young().reason("nursery full")).unwrap();
/// assert_eq!(collection.allocated.total(), 4096);
/// ```
pub struct Tracer {
    ledger: Box<Ledger>,
    pub(super) outlets: Outlets,
}

impl Tracer {
    /// A tracer with the default settings, and no phase but marking.
    pub fn new() -> Self {
        Self::builder().build()
    }

    /// Starts on a tracer with phases or other settings.
    pub fn builder() -> TracerBuilder {
        TracerBuilder::new()
    }

    pub(super) fn from_parts(ledger: Ledger, outlets: Outlets) -> Self {
        Self { ledger: Box::new(ledger), outlets }
    }

    /// The id that its log lines and exports carry.
    pub fn id(&self) -> TracerId {
        self.outlets.shared.id
    }

    /// A recorder for a mutator thread: short for `recorders().mutator()`.
    pub fn recorder(&self) -> Recorder {
        Recorder::new(&self.outlets.shared, Role::Mutator)
    }

    /// A handle from which threads get their own recorders.
    pub fn recorders(&self) -> Recorders {
        Recorders(Arc::clone(&self.outlets.shared))
    }

    /// A handle from which other threads read the totals and estimates. This allocates.
    pub fn reader(&mut self) -> Reader {
        let publisher = self.outlets.publisher.get_or_insert_with(|| Publisher::new(&self.ledger));
        publisher.reader(&self.outlets.shared)
    }

    /// Drains the buffers between collections, to bring the totals and rates up to date.
    ///
    /// Within 1 ms of the previous sample, or inside a pause, the rates wait for a later one.
    pub fn sample(&mut self) {
        self.drain();
        self.ledger.sample();
        self.publish();
    }

    /// Begins a pause. Call it just before asking the mutators to stop.
    pub fn begin_pause(&mut self) {
        self.drain();
        self.ledger.begin_pause(&mut self.outlets);
        if let Some(publisher) = &self.outlets.publisher {
            publisher.announce_pause();
        }
    }

    /// Marks the moment at which every mutator has stopped, which gives the time to safepoint.
    ///
    /// Bytes recorded up to here are the ending interval's, and later ones the next's. Without
    /// this call, that line is the pause's begin.
    pub fn world_stopped(&mut self) {
        self.drain();
        self.ledger.world_stopped(&mut self.outlets);
    }

    /// Ends the pause, and says what it was. Call it just before the mutators resume.
    ///
    /// Returns the record of the collection that this finished. There is none if the cycle
    /// continues, if sweeping goes on, or if no pause was open.
    pub fn end_pause(&mut self, outcome: Outcome) -> Option<Collection> {
        self.drain();
        let finished = self.ledger.end_pause(&outcome, &mut self.outlets);
        self.publish();
        self.ledger.take_record(finished?)
    }

    /// Finishes the collection of `outcome`'s kind that was
    /// [`still_sweeping`](Outcome::still_sweeping), adds `outcome`'s figures, and returns its record.
    ///
    /// Call it before the next pause of that kind of collection ends. Otherwise that end finishes
    /// it, as [`Anomaly::MissedFinish`], and returns it unless it has a record of its own.
    ///
    /// ```
    /// use gc_tracer::{HeapSize, Outcome, Tracer};
    ///
    /// let mut tracer = Tracer::new();
    /// tracer.begin_pause();
    /// assert!(tracer.end_pause(Outcome::full().still_sweeping()).is_none());
    /// // ... sweep while the mutators run ...
    /// let swept = Outcome::full().after(HeapSize::new().objects(1 << 20));
    /// assert!(tracer.finish_sweeping(swept).is_some());
    /// ```
    pub fn finish_sweeping(&mut self, outcome: Outcome) -> Option<Collection> {
        self.drain();
        let finished = self.ledger.finish_sweeping(&outcome, &mut self.outlets);
        self.publish();
        self.ledger.take_record(finished?)
    }

    /// Ends a pause that collected nothing, with any nested in it. It counts in the totals as a
    /// pause, and its bytes and steps carry forward to the next collection.
    pub fn abandon_pause(&mut self) {
        self.drain();
        self.ledger.abandon_pause(&mut self.outlets);
        self.publish();
    }

    /// Gives up the open full cycle. Its pauses stay in the totals but join no record, and its
    /// steps carry forward to the next full collection.
    pub fn abandon_cycle(&mut self) {
        self.drain();
        self.ledger.abandon_collection(Kind::Full);
        self.publish();
    }

    /// Gives up a young collection that [continues](Outcome::young_continues), as when it turns
    /// into a full one. Its pauses stay in the totals but join no record, and its steps carry
    /// forward to the next young collection.
    pub fn abandon_young(&mut self) {
        self.drain();
        self.ledger.abandon_collection(Kind::Young);
        self.publish();
    }

    /// The steps that are credited to no finished collection yet, as of the last drain. Together
    /// with those of the records, they add up to the totals.
    pub fn open_steps(&self) -> PhaseSteps {
        self.ledger.open_steps()
    }

    /// The lifetime figures, as of the last drain.
    pub fn totals(&self) -> Totals {
        self.ledger.lifetime.totals(&self.outlets.shared.phases)
    }

    /// The rates, speeds and pauses of the latest collections, as of the last drain.
    #[inline]
    pub fn estimates(&self) -> &Estimates {
        self.ledger.estimators.estimates()
    }

    /// Percentiles of all pauses so far, or `None` before the first.
    pub fn pause_percentiles(&self) -> Option<PausePercentiles> {
        self.ledger.histogram.percentiles().map(PausePercentiles::new)
    }

    /// The allocation rate over the newest whole intervals that cover `window` of time outside
    /// pauses, in one space or, with `None`, in all.
    pub fn allocation_rate_over(&self, window: Duration, space: Option<Space>) -> Option<Rate> {
        let sums = self.ledger.estimators.allocation().sums_over(window.into());
        space.map_or_else(|| sums.rate(), |space| sums.rate_in(space))
    }

    /// The bytes allocated in the last `window` of time outside pauses, at the rate of the
    /// intervals that cover it. `None` if the history is shorter than that.
    pub fn allocated_in_last(&self, window: Duration) -> Option<u64> {
        self.ledger.estimators.allocation().bytes_in_last(window.into())
    }

    fn drain(&mut self) {
        let (shared, ledger) = (&*self.outlets.shared, &mut *self.ledger);
        let now = shared.timebase.now();
        // Time is a sum of differences, so it moves on at once after a step back.
        let elapsed = shared.timebase.between(self.outlets.last_drain, now);
        ledger.anomaly(Anomaly::ClockReversal, elapsed.is_none().into());
        let allocated = shared.drain(ledger);
        ledger.advance(elapsed.unwrap_or(Nanos::ZERO), allocated);
        self.outlets.drained(now, ledger.lifetime.elapsed);
    }

    fn publish(&mut self) {
        if let Some(publisher) = &mut self.outlets.publisher {
            publisher.publish(&self.ledger);
        }
    }
}

impl Default for Tracer {
    fn default() -> Self {
        Self::new()
    }
}

/// Finishes any collection that is still sweeping, which subscribers then get. Readers keep the
/// figures of one last sample.
impl Drop for Tracer {
    fn drop(&mut self) {
        let publisher = self.outlets.publisher.take();
        if publisher.is_some() || self.ledger.is_sweeping() {
            self.sample();
            self.ledger.finish_all_sweeping(&mut self.outlets);
        }
        if let Some(publisher) = publisher {
            publisher.close(&self.ledger);
        }
    }
}

impl fmt::Debug for Tracer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracer").field("id", &self.id()).finish_non_exhaustive()
    }
}
