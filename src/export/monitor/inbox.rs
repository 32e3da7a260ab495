//! Where the heaps leave their records for the monitor.

use crate::Collection;
use crate::collect::Listener;
use crate::lockfree::Mailbox;
use crate::lockfree::sync::{AtomicU64, Relaxed};

/// The one queue through which all of a monitor's heaps send it their records, so that its
/// backlog is bounded however many heaps come and go.
pub(super) struct Inbox {
    records: Mailbox<Collection>,
    /// The records that found it full, or that the monitor could not pass on. It is a plain
    /// count, so it needs no loom model.
    lost: AtomicU64,
    /// 1 until the monitor stops. It needs no loom model, since a record that slips in after that
    /// is merely not read.
    is_open: AtomicU64,
}

impl Inbox {
    pub(super) fn new(capacity: usize) -> Self {
        let records = Mailbox::new(capacity);
        Self { records, lost: AtomicU64::new(0), is_open: AtomicU64::new(1) }
    }

    /// The records that are waiting now. Each heap's come in the order in which they finished.
    pub(super) fn receive(&self) -> impl Iterator<Item = Collection> + '_ {
        self.records.receive()
    }

    pub(super) fn count_lost(&self, records: u64) {
        self.lost.fetch_add(records, Relaxed);
    }

    pub(super) fn lost(&self) -> u64 {
        self.lost.load(Relaxed)
    }

    pub(super) fn close(&self) {
        self.is_open.store(0, Relaxed);
    }
}

impl Listener for Inbox {
    fn send(&self, record: &Collection) {
        if self.is_open() && !self.records.send(|| record.clone()) {
            self.count_lost(1);
        }
    }

    fn is_open(&self) -> bool {
        self.is_open.load(Relaxed) != 0
    }
}
