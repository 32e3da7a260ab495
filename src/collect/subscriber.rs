//! Bounded queues of finished collections.

use super::Tracer;
use crate::lockfree::sync::{ArrayQueue, AtomicU64, Relaxed, unmodelled::Arc};
use crate::values::Collection;
use std::fmt;

const LONGEST_QUEUE: usize = 1 << 16;

/// The queue from one tracer to one subscriber.
struct Queue {
    /// Has one slot more than it uses. A push onto a slot whose pop is frozen halfway would spin,
    /// and with one consumer and a spare slot, no push gets there.
    records: ArrayQueue<Collection>,
    /// The records that found it full. It is a count that orders nothing, so it needs no loom model.
    lost: AtomicU64,
}

/// Something that takes each finished collection, inside the pause.
pub(crate) trait Listener: Send + Sync {
    /// This must neither wait, allocate nor free.
    fn send(&self, record: &Collection);

    /// Whether anybody still reads what it is sent.
    fn is_open(&self) -> bool {
        true
    }
}

impl Listener for Queue {
    fn send(&self, record: &Collection) {
        let has_room = self.records.len() + 1 < self.records.capacity();
        if !has_room || self.records.push(record.clone()).is_err() {
            self.lost.fetch_add(1, Relaxed);
        }
    }
}

impl Tracer {
    /// A queue that holds up to `capacity` finished collections, at about 4 KiB each, for one
    /// other thread to take. The capacity is kept within 1 to 65,536. This allocates.
    pub fn subscribe(&mut self, capacity: usize) -> Subscriber {
        let records = ArrayQueue::new(capacity.clamp(1, LONGEST_QUEUE) + 1);
        let queue = Arc::new(Queue { records, lost: AtomicU64::new(0) });
        self.add_listener(queue.clone());
        Subscriber(queue)
    }

    pub(crate) fn add_listener(&mut self, listener: Arc<dyn Listener>) {
        // Those that nobody reads any more are freed here, because a pause must not free memory.
        let listeners = &mut self.outlets.listeners;
        listeners.retain(|listener| Arc::strong_count(listener) > 1 && listener.is_open());
        listeners.push(listener);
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
}

impl fmt::Debug for Subscriber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscriber")
            .field("waiting", &self.0.records.len())
            .field("lost", &self.lost())
            .finish()
    }
}
