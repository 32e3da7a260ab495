//! What the monitor knows of each heap.
//!
//! It reads the threads' counters without draining them, so it never disturbs the collector.

use super::host::ForkSafeMutex;
use super::hung_pauses::{HangWatch, HungPauses};
use super::inbox::Inbox;
use super::memory::{self, Cgroup};
#[cfg(feature = "timeline")]
use super::slow_pauses::{PauseWatch, SlowPauses};
use super::{HeapStatus, Status, Sums};
use crate::allocator::{self, RateMeter, SampledRate};
use crate::lockfree::sync::Arc;
use crate::record::Ticks;
use crate::values::{Allocated, Nanos, Rate, TracerId};
use crate::{Activity, Reader, Recorders, Tracer};
use std::collections::BTreeMap;
use std::mem;

/// So many heaps can always be added before `watch` checks for dropped ones.
const HEAPS_BETWEEN_CHECKS: usize = 64;

/// Measures a heap's allocation rate over its time outside pauses.
struct MutatorRate {
    meter: SampledRate,
    /// The heap's clock at the latest sample.
    sampled_at: Ticks,
    /// The time from the first sample to the latest, pauses included.
    elapsed: Nanos,
    /// The heap's total of pauses at the first sample.
    paused_at_first: Nanos,
}

struct WatchedHeap {
    reader: Reader,
    recorders: Recorders,
    hang_watch: HangWatch,
    /// The sum of the threads' wrapping counters when they were last read.
    counters: Allocated,
    /// All that those counters have gained, which does not wrap.
    allocated: Allocated,
    /// `None` until the heap has been seen outside a pause.
    mutator_rate: Option<MutatorRate>,
    /// The last known value of each estimate, which a gauge keeps while there is no newer one.
    allocation_rate: Option<Rate>,
    marking_speed: Option<Rate>,
    survival_percent: Option<f64>,
    #[cfg(feature = "timeline")]
    pause_watch: Option<PauseWatch>,
}

impl WatchedHeap {
    fn status(&mut self) -> HeapStatus {
        // This comes first, so that the snapshot of a heap that is gone is its last.
        let activity = self.reader.activity();
        self.remember_estimates();
        let snapshot = self.reader.read().clone();
        let counters = self.recorders.allocated();
        self.allocated.merge(counters.wrapping_sub(mem::replace(&mut self.counters, counters)));
        HeapStatus {
            snapshot,
            activity,
            allocated: self.allocated,
            allocation_rate: self.allocation_rate,
            marking_speed: self.marking_speed,
            survival_percent: self.survival_percent,
        }
    }

    fn remember_estimates(&mut self) {
        let estimates = self.reader.read().estimates();
        self.marking_speed = estimates.marking_speed().or(self.marking_speed);
        self.survival_percent = estimates.survival_percent().or(self.survival_percent);
    }

    /// A pause joins the heap's totals only when it ends, so one that is open would pass for time
    /// in which nothing was allocated. The sample is then left to a later look.
    fn sample_rate(&mut self) {
        let (timebase, paused) =
            (&self.recorders.0.timebase, Nanos::from(self.reader.read().totals().paused));
        let (now, counters) = (timebase.now(), self.recorders.allocated());
        let is_paused = self.reader.activity() == Activity::Paused;
        // If the total has moved, a pause may have been open when the clock was read.
        if is_paused || Nanos::from(self.reader.read().totals().paused) != paused {
            return;
        }
        let rate = self.mutator_rate.get_or_insert_with(|| MutatorRate {
            meter: SampledRate::new(counters),
            sampled_at: now,
            elapsed: Nanos::ZERO,
            paused_at_first: paused,
        });
        let previous = mem::replace(&mut rate.sampled_at, now);
        rate.elapsed += timebase.between(previous, now).unwrap_or_default();
        let mutator_time = rate.elapsed - (paused - rate.paused_at_first);
        self.allocation_rate = rate.meter.sample(counters, mutator_time).or(self.allocation_rate);
    }
}

/// The heaps as the monitor's handles and its thread share them.
pub(super) type SharedHeaps = Arc<ForkSafeMutex<WatchedHeaps>>;

impl ForkSafeMutex<WatchedHeaps> {
    /// The status, which is empty in a child that was forked while the heaps were in use.
    pub(super) fn status(&self) -> Status {
        self.with(WatchedHeaps::status).unwrap_or_else(|| WatchedHeaps::new(None).status())
    }
}

pub(super) struct WatchedHeaps {
    live: BTreeMap<TracerId, WatchedHeap>,
    /// What the heaps that are gone had counted.
    dropped: Sums,
    /// The number of heaps at which `watch` next checks for dropped ones.
    next_check: usize,
    /// Where the heaps send their records, if any log or callback wants them.
    inbox: Option<Arc<Inbox>>,
    allocator_meter: RateMeter,
    allocator_rate: Option<Rate>,
    cgroup: Option<Cgroup>,
    pub hung_pauses: HungPauses,
    #[cfg(feature = "profile")]
    pub profilers: super::profiles::Profilers,
    #[cfg(feature = "timeline")]
    pub slow_pauses: SlowPauses,
}

impl WatchedHeaps {
    pub(super) fn new(inbox: Option<Arc<Inbox>>) -> Self {
        Self {
            live: BTreeMap::new(),
            dropped: Sums::default(),
            next_check: HEAPS_BETWEEN_CHECKS,
            inbox,
            allocator_meter: RateMeter::new(),
            allocator_rate: None,
            hung_pauses: HungPauses::default(),
            cgroup: Cgroup::of_this_process(),
            #[cfg(feature = "profile")]
            profilers: Default::default(),
            #[cfg(feature = "timeline")]
            slow_pauses: SlowPauses::default(),
        }
    }

    pub(super) fn watch(&mut self, tracer: &mut Tracer) {
        if self.live.contains_key(&tracer.id()) {
            return;
        }
        // Looks do this too, but memory must stay bounded while a callback or a disk holds them up.
        if self.live.len() >= self.next_check {
            self.check_heaps();
            #[cfg(feature = "timeline")]
            self.slow_pauses.limit_backlog();
        }
        if let Some(inbox) = &self.inbox {
            tracer.add_listener(inbox.clone());
        }
        let mut heap = WatchedHeap {
            reader: tracer.reader(),
            recorders: tracer.recorders(),
            hang_watch: HangWatch::default(),
            counters: Allocated::default(),
            allocated: Allocated::default(),
            mutator_rate: None,
            allocation_rate: None,
            marking_speed: None,
            survival_percent: None,
            #[cfg(feature = "timeline")]
            pause_watch: self.slow_pauses.watch(tracer),
        };
        heap.sample_rate();
        self.live.insert(tracer.id(), heap);
    }

    /// Brings the rates up to date, notes slow and hung pauses, and lets go of dropped heaps.
    pub(super) fn look(&mut self) {
        self.allocator_rate = self.allocator_meter.sample();
        for heap in self.live.values_mut() {
            heap.sample_rate();
            heap.remember_estimates();
            if heap.reader.activity() != Activity::Paused {
                continue;
            }
            if let Some(threshold) = self.hung_pauses.threshold {
                self.hung_pauses
                    .unreported
                    .extend(heap.hang_watch.look(&heap.recorders, threshold));
            }
            #[cfg(feature = "timeline")]
            if let Some(watch) = &mut heap.pause_watch {
                self.slow_pauses.check_open_pause(watch, &heap.recorders);
            }
        }
        self.check_heaps();
    }

    /// Notes slow pauses, and folds the heaps that were dropped into the sums.
    fn check_heaps(&mut self) {
        self.live.retain(|_, heap| {
            // Read first, so that the check below sees every pause of a heap that we let go.
            let is_dropped = heap.reader.activity() == Activity::Dropped;
            #[cfg(feature = "timeline")]
            if let Some(watch) = &mut heap.pause_watch {
                self.slow_pauses.check(watch);
            }
            if is_dropped {
                self.dropped.add(&heap.status());
            }
            !is_dropped
        });
        self.next_check = 2 * self.live.len() + HEAPS_BETWEEN_CHECKS;
    }

    fn status(&mut self) -> Status {
        let (mut heaps, mut sums) = (Vec::with_capacity(self.live.len()), self.dropped.clone());
        for heap in self.live.values_mut() {
            let status = heap.status();
            sums.add(&status);
            heaps.extend((status.activity != Activity::Dropped).then_some(status));
        }
        sums.lost_records = self.inbox.as_ref().map_or(0, |inbox| inbox.lost());
        let allocator = Some(allocator::usage()).filter(|usage| usage.allocated_bytes > 0);
        let limit = self.cgroup.as_ref().and_then(Cgroup::tightest_limit);
        Status {
            heaps,
            sums,
            allocator,
            allocator_rate: allocator.and(self.allocator_rate),
            resident_bytes: memory::resident_bytes(),
            cgroup_limit_bytes: limit.map(|limit| limit.limit_bytes),
            cgroup_used_bytes: limit.map(|limit| limit.used_bytes),
            #[cfg(feature = "profile")]
            profiles: self.profilers.sums(),
        }
    }
}
