//! The set of heaps that a monitor watches, as they come and go.

use super::gauges::HeapGauges;
use super::hung_pauses::{HangWatch, HungPauses};
use super::inbox::Inbox;
use super::memory::Cgroup;
#[cfg(feature = "timeline")]
use super::slow_pauses::{PauseWatch, SlowPauses};
use super::{Status, Sums};
use crate::allocator::{self, RateMeter};
use crate::host::fork::ForkSafeMutex;
use crate::lockfree::sync::Arc;
use crate::values::{Rate, TracerId};
use crate::{Activity, Tracer};
use std::collections::BTreeMap;

/// So many heaps can always be added before `watch` checks for dropped ones.
const HEAPS_BETWEEN_CHECKS: usize = 64;

struct WatchedHeap {
    gauges: HeapGauges,
    hang_watch: HangWatch,
    #[cfg(feature = "timeline")]
    pause_watch: Option<PauseWatch>,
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
    /// What the heaps that are gone had counted, and the records lost outside the monitor.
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
        let heap = WatchedHeap {
            gauges: HeapGauges::new(tracer),
            hang_watch: HangWatch::default(),
            #[cfg(feature = "timeline")]
            pause_watch: self.slow_pauses.watch(tracer),
        };
        self.live.insert(tracer.id(), heap);
    }

    pub(super) fn count_lost_records(&mut self, records: u64) {
        self.dropped.lost_records += records;
    }

    /// Brings the rates up to date, notes slow and hung pauses, and lets go of dropped heaps.
    pub(super) fn look(&mut self) {
        self.allocator_rate = self.allocator_meter.sample();
        for heap in self.live.values_mut() {
            heap.gauges.sample();
            if heap.gauges.reader.activity() != Activity::Paused {
                continue;
            }
            if let Some(threshold) = self.hung_pauses.threshold
                && let Some(pause) = heap.gauges.recorders.open_pause()
                && heap.hang_watch.is_due(&pause, threshold)
            {
                self.hung_pauses.unreported.push(pause);
            }
            #[cfg(feature = "timeline")]
            if let Some(watch) = &mut heap.pause_watch {
                self.slow_pauses.check_open_pause(watch, &heap.gauges.recorders);
            }
        }
        self.check_heaps();
    }

    /// Notes slow pauses, and folds the heaps that were dropped into the sums.
    fn check_heaps(&mut self) {
        self.live.retain(|_, heap| {
            // Read first, so that the check below sees every pause of a heap that we let go.
            let is_dropped = heap.gauges.reader.activity() == Activity::Dropped;
            #[cfg(feature = "timeline")]
            if let Some(watch) = &mut heap.pause_watch {
                self.slow_pauses.check(watch);
            }
            if is_dropped {
                self.dropped.add(&heap.gauges.status());
            }
            !is_dropped
        });
        self.next_check = 2 * self.live.len() + HEAPS_BETWEEN_CHECKS;
    }

    fn status(&mut self) -> Status {
        let (mut heaps, mut sums) = (Vec::with_capacity(self.live.len()), self.dropped.clone());
        for heap in self.live.values_mut() {
            let status = heap.gauges.status();
            sums.add(&status);
            heaps.extend((status.activity != Activity::Dropped).then_some(status));
        }
        sums.lost_records += self.inbox.as_ref().map_or(0, |inbox| inbox.lost());
        let allocator = Some(allocator::usage()).filter(|usage| usage.allocated_bytes > 0);
        let limit = self.cgroup.as_ref().and_then(Cgroup::tightest_limit);
        Status {
            heaps,
            sums,
            allocator,
            allocator_rate: allocator.and(self.allocator_rate),
            resident_bytes: crate::host::resident::resident_bytes(),
            cgroup_limit_bytes: limit.map(|limit| limit.limit_bytes),
            cgroup_used_bytes: limit.map(|limit| limit.used_bytes),
            #[cfg(feature = "profile")]
            profiles: self.profilers.sums(),
        }
    }
}
