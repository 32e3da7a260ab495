//! Bounded queues of finished collections.

use crate::lockfree::sync::{Arc, ArrayQueue, AtomicU64, Relaxed};
use crate::values::Collection;
use std::fmt;

const LONGEST_QUEUE: usize = 1 << 16;

struct Queue {
    /// Has one slot more than it uses. A push onto a slot whose pop is frozen halfway would spin,
    /// and with one consumer and a spare slot, no push gets there.
    records: ArrayQueue<Collection>,
    /// Relaxed: a plain count.
    lost: AtomicU64,
}

/// The collector's ends of the queues.
#[derive(Default)]
pub(super) struct Subscribers(Vec<Arc<Queue>>);

impl Subscribers {
    pub(super) fn add(&mut self, capacity: usize) -> Subscriber {
        // Here, because a pause must not free memory.
        self.0.retain(|queue| Arc::strong_count(queue) > 1);
        let records = ArrayQueue::new(capacity.clamp(1, LONGEST_QUEUE) + 1);
        let queue = Arc::new(Queue { records, lost: AtomicU64::new(0) });
        self.0.push(Arc::clone(&queue));
        Subscriber(queue)
    }

    pub(super) fn send(&self, record: &Collection) {
        for queue in &self.0 {
            let has_room = queue.records.len() + 1 < queue.records.capacity();
            if !has_room || queue.records.push(record.clone()).is_err() {
                queue.lost.fetch_add(1, Relaxed);
            }
        }
    }
}

/// Receives a tracer's finished collections, from [`Tracer::subscribe`](crate::Tracer::subscribe).
///
/// A subscriber that is slow or frozen loses the newest records, and never delays a pause.
///
/// ```
/// let mut tracer = gc_tracer::Tracer::new();
/// let mut subscriber = tracer.subscribe(64);
/// tracer.begin_pause();
/// tracer.end_pause(gc_tracer::Outcome::young());
///
/// while let Some(collection) = subscriber.try_recv() {
///     println!("{collection}");
/// }
/// ```
pub struct Subscriber(Arc<Queue>);

impl Subscriber {
    /// The oldest waiting record, or `None` if there is none.
    pub fn try_recv(&mut self) -> Option<Collection> {
        self.0.records.pop()
    }

    /// How many records found the queue full.
    pub fn lost(&self) -> u64 {
        self.0.lost.load(Relaxed)
    }

    /// [`lost`](Self::lost), for another thread than the one that receives.
    #[cfg(feature = "monitor")]
    pub(crate) fn loss_counter(&self) -> impl Fn() -> u64 + Send + use<> {
        let queue = Arc::clone(&self.0);
        move || queue.lost.load(Relaxed)
    }
}

impl fmt::Debug for Subscriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscriber")
            .field("waiting", &self.0.records.len())
            .field("lost", &self.lost())
            .finish()
    }
}
