//! The monitor's own view of each heap: it has its own cursors, and never cuts.

use super::{HeapStatus, Status, Sums};
use crate::allocator::{self, RateMeter};
use crate::estimate::SampledRate;
use crate::record::Ticks;
use crate::values::{Allocated, Nanos, Rate, TracerId};
use crate::{Reader, Subscriber, Tracer};
use std::collections::BTreeMap;
use std::mem;

/// Records that can wait between two looks, per heap, at about 2 KiB each.
pub(super) const QUEUE_CAPACITY: usize = 128;

struct Heap {
    reader: Reader,
    lost_records: Box<dyn Fn() -> u64 + Send>,
    /// The threads' wrapping totals when last read, and all that they have gained.
    counters: Allocated,
    allocated: Allocated,
    last_look: Ticks,
    watched: Nanos,
    paused_before_watched: Nanos,
    meter: SampledRate,
    rate: Option<Rate>,
}

impl Heap {
    fn status(&mut self) -> HeapStatus {
        let snapshot = self.reader.read().clone();
        let counters = snapshot.shared().running_allocation();
        self.allocated.merge(counters.wrapping_sub(mem::replace(&mut self.counters, counters)));
        HeapStatus {
            snapshot,
            activity: self.reader.activity(),
            allocated: self.allocated,
            allocation_rate: self.rate,
        }
    }

    fn sample_rate(&mut self) {
        let snapshot = self.reader.read();
        let timebase = &snapshot.shared().timebase;
        let now = timebase.now();
        self.watched +=
            timebase.between(mem::replace(&mut self.last_look, now), now).unwrap_or_default();
        let paused = snapshot.lifetime().paused - self.paused_before_watched;
        self.rate =
            self.meter.sample(snapshot.shared().running_allocation(), self.watched - paused);
    }
}

/// What the monitor's thread follows of one heap, outside the lock.
pub(super) struct Feed {
    pub reader: Reader,
    pub subscriber: Option<Subscriber>,
    #[cfg(feature = "timeline")]
    pub timeline: Option<super::slow_pauses::Watched>,
}

pub(super) struct Heaps {
    live: BTreeMap<TracerId, Heap>,
    dropped: Sums,
    wants_records: bool,
    new_feeds: Vec<Feed>,
    allocator_meter: RateMeter,
    allocator_rate: Option<Rate>,
}

impl Heaps {
    pub(super) fn new(wants_records: bool) -> Self {
        Self {
            live: BTreeMap::new(),
            dropped: Sums::default(),
            wants_records,
            new_feeds: Vec::new(),
            allocator_meter: RateMeter::new(),
            allocator_rate: None,
        }
    }

    pub(super) fn watch(&mut self, tracer: &mut Tracer) {
        if self.live.contains_key(&tracer.id()) {
            return;
        }
        let mut reader = tracer.reader();
        let subscriber = self.wants_records.then(|| tracer.subscribe(QUEUE_CAPACITY));
        let snapshot = reader.read();
        let counters = snapshot.shared().running_allocation();
        let heap = Heap {
            lost_records: subscriber
                .as_ref()
                .map_or(Box::new(|| 0), |subscriber| Box::new(subscriber.loss_counter())),
            counters,
            allocated: counters,
            last_look: snapshot.shared().timebase.now(),
            watched: Nanos::ZERO,
            paused_before_watched: snapshot.lifetime().paused,
            meter: SampledRate::new(counters),
            rate: None,
            reader: reader.clone(),
        };
        self.live.insert(tracer.id(), heap);
        self.new_feeds.push(Feed {
            reader,
            subscriber,
            #[cfg(feature = "timeline")]
            timeline: tracer.timeline().map(super::slow_pauses::Watched::new),
        });
    }

    /// Samples the rates, folds dropped heaps into the sums, and hands over the new heaps' feeds.
    pub(super) fn look(&mut self) -> Vec<Feed> {
        self.allocator_rate = self.allocator_meter.sample();
        self.live.retain(|_, heap| {
            heap.sample_rate();
            let is_dropped = heap.reader.read().is_final();
            if is_dropped {
                self.dropped.add(&heap.status(), (heap.lost_records)());
            }
            !is_dropped
        });
        mem::take(&mut self.new_feeds)
    }

    pub(super) fn status(&mut self) -> Status {
        let (mut heaps, mut sums) = (Vec::with_capacity(self.live.len()), self.dropped.clone());
        for heap in self.live.values_mut() {
            let status = heap.status();
            sums.add(&status, (heap.lost_records)());
            heaps.extend((!status.snapshot.is_final()).then_some(status));
        }
        let allocator = Some(allocator::usage()).filter(|usage| usage.allocated_bytes > 0);
        Status { heaps, sums, allocator, allocator_rate: allocator.and(self.allocator_rate) }
    }
}
