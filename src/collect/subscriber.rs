//! Bounded queues of finished collections.

use crate::lockfree::sync::{Arc, ArrayQueue, AtomicU64, Relaxed};
use crate::values::Collection;
use std::fmt;

const LONGEST_QUEUE: usize = 1 << 16;

/// The queue from one tracer to one subscriber.
struct Queue {
    /// Has one slot more than it uses. A push onto a slot whose pop is frozen halfway would spin,
    /// and with one consumer and a spare slot, no push gets there.
    records: ArrayQueue<Collection>,
    /// The records that found it full. Relaxed: a plain count.
    lost: AtomicU64,
}

/// The collector's ends of the queues.
#[derive(Default)]
pub(crate) struct Subscribers {
    queues: Vec<Arc<Queue>>,
    #[cfg(feature = "monitor")]
    inboxes: Vec<Arc<Inbox>>,
}

impl Subscribers {
    pub(super) fn add(&mut self, capacity: usize) -> Subscriber {
        // Queues whose subscribers are gone are freed here, because a pause must not free memory.
        self.queues.retain(|queue| Arc::strong_count(queue) > 1);
        let records = ArrayQueue::new(capacity.clamp(1, LONGEST_QUEUE) + 1);
        let queue = Arc::new(Queue { records, lost: AtomicU64::new(0) });
        self.queues.push(Arc::clone(&queue));
        Subscriber(queue)
    }

    /// Sends every later record to a monitor too.
    #[cfg(feature = "monitor")]
    pub(crate) fn add_inbox(&mut self, inbox: &Arc<Inbox>) {
        self.inboxes.retain(|inbox| inbox.is_open());
        self.inboxes.push(Arc::clone(inbox));
    }

    pub(super) fn send(&self, record: &Collection) {
        #[cfg(feature = "monitor")]
        self.inboxes.iter().for_each(|inbox| inbox.send(record));
        for queue in &self.queues {
            let has_room = queue.records.len() + 1 < queue.records.capacity();
            if !has_room || queue.records.push(record.clone()).is_err() {
                queue.lost.fetch_add(1, Relaxed);
            }
        }
    }
}

/// The one queue through which all of a monitor's heaps send it their records, so that its
/// backlog is bounded however many heaps come and go.
#[cfg(feature = "monitor")]
pub(crate) struct Inbox {
    records: crate::lockfree::Mailbox<Collection>,
    /// The records that found it full, or that the monitor could not pass on. Relaxed: a count.
    lost: AtomicU64,
    /// 1 until the monitor stops. Relaxed: a record that slips in after that is merely not read.
    is_open: AtomicU64,
}

#[cfg(feature = "monitor")]
impl Inbox {
    pub(crate) fn new(capacity: usize) -> Self {
        let records = crate::lockfree::Mailbox::new(capacity);
        Self { records, lost: AtomicU64::new(0), is_open: AtomicU64::new(1) }
    }

    fn send(&self, record: &Collection) {
        if self.is_open() && !self.records.send(|| record.clone()) {
            self.count_lost(1);
        }
    }

    /// The records that are waiting now. Each heap's come in the order in which they finished.
    pub(crate) fn receive(&self) -> impl Iterator<Item = Collection> + '_ {
        self.records.receive()
    }

    pub(crate) fn count_lost(&self, records: u64) {
        self.lost.fetch_add(records, Relaxed);
    }

    pub(crate) fn lost(&self) -> u64 {
        self.lost.load(Relaxed)
    }

    pub(crate) fn close(&self) {
        self.is_open.store(0, Relaxed);
    }

    fn is_open(&self) -> bool {
        self.is_open.load(Relaxed) != 0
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
