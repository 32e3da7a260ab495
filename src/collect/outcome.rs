//! What the host tells the tracer at the end of a pause.

use crate::values::{Collection, HeapSize, Kind};

/// What a pause turned out to be, with whatever figures the host knows.
///
/// ```
/// use gc_tracer::{HeapSize, Outcome};
///
/// let outcome = Outcome::young()
///     .reason("allocation failure")
///     .before(HeapSize::new().objects(9 << 20))
///     .after(HeapSize::new().objects(2 << 20))
///     .young_bytes_before(8 << 20)
///     .promoted_bytes(1 << 20);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Outcome {
    pub(super) kind: Kind,
    pub(super) progress: Progress,
    pub(super) reason: Option<&'static str>,
    pub(super) collector_reason: Option<&'static str>,
    pub(super) before: HeapSize,
    pub(super) after: HeapSize,
    young_bytes_before: Option<u64>,
    promoted_bytes: Option<u64>,
    stayed_young_bytes: Option<u64>,
    heap_limit_bytes: Option<u64>,
    live_bytes: Option<u64>,
    pub(super) marked_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    MorePauses,
    Sweeping,
    Finished,
}

impl Outcome {
    /// A young collection.
    pub fn young() -> Self {
        Self::new(Kind::Young, Progress::Finished)
    }

    /// A full collection, or the last pause of one.
    pub fn full() -> Self {
        Self::new(Kind::Full, Progress::Finished)
    }

    /// A pause of a full collection that goes on. Of its figures, the record keeps the reasons
    /// and the marked bytes.
    pub fn cycle_continues() -> Self {
        Self::new(Kind::Full, Progress::MorePauses)
    }

    /// A pause of a young collection that goes on. Of its figures, the record keeps the reasons
    /// and the marked bytes.
    pub fn young_continues() -> Self {
        Self::new(Kind::Young, Progress::MorePauses)
    }

    fn new(kind: Kind, progress: Progress) -> Self {
        Self {
            kind,
            progress,
            reason: None,
            collector_reason: None,
            before: HeapSize::new(),
            after: HeapSize::new(),
            young_bytes_before: None,
            promoted_bytes: None,
            stayed_young_bytes: None,
            heap_limit_bytes: None,
            live_bytes: None,
            marked_bytes: 0,
        }
    }

    /// Sweeping goes on after this last pause, so the record waits for
    /// [`Tracer::finish_sweeping`](crate::Tracer::finish_sweeping).
    pub fn still_sweeping(mut self) -> Self {
        if self.progress == Progress::Finished {
            self.progress = Progress::Sweeping;
        }
        self
    }

    /// Why the collection ran.
    pub fn reason(mut self, reason: &'static str) -> Self {
        self.reason = Some(reason);
        self
    }

    /// Why this kind of collection was chosen.
    pub fn collector_reason(mut self, reason: &'static str) -> Self {
        self.collector_reason = Some(reason);
        self
    }

    /// The heap before this pause.
    pub fn before(mut self, size: HeapSize) -> Self {
        self.before = size;
        self
    }

    /// The heap after it.
    pub fn after(mut self, size: HeapSize) -> Self {
        self.after = size;
        self
    }

    /// The bytes in the young generation before this pause.
    pub fn young_bytes_before(mut self, bytes: u64) -> Self {
        self.young_bytes_before = Some(bytes);
        self
    }

    /// The young bytes that moved to the old generation.
    pub fn promoted_bytes(mut self, bytes: u64) -> Self {
        self.promoted_bytes = Some(bytes);
        self
    }

    /// The young bytes that survived and stayed young.
    pub fn stayed_young_bytes(mut self, bytes: u64) -> Self {
        self.stayed_young_bytes = Some(bytes);
        self
    }

    /// The size beyond which the heap cannot grow. With it, the report can say when a leak will
    /// use up the heap.
    pub fn heap_limit_bytes(mut self, bytes: u64) -> Self {
        self.heap_limit_bytes = Some(bytes);
        self
    }

    /// The bytes that survived, for a collector that sweeps lazily, and whose size after a
    /// collection therefore still has garbage in it. The report takes these in place of that size.
    /// Only the libgc adapter needs it, so it is outside the promise of compatibility.
    #[doc(hidden)]
    pub fn live_bytes(mut self, bytes: u64) -> Self {
        self.live_bytes = Some(bytes);
        self
    }

    /// Marked bytes that no step has counted, for a host that learns them only at the end. They
    /// add to the collection's marking.
    pub fn marked_bytes(mut self, bytes: u64) -> Self {
        self.marked_bytes = bytes;
        self
    }

    /// Writes the figures that are known over those in `record`.
    pub(super) fn fill_in(&self, record: &mut Collection) {
        record.reason = self.reason.unwrap_or(record.reason);
        record.collector_reason = self.collector_reason.or(record.collector_reason);
        record.before = self.before.or(record.before);
        record.after = self.after.or(record.after);
        record.young_bytes_before = self.young_bytes_before.or(record.young_bytes_before);
        record.heap_limit_bytes = self.heap_limit_bytes.or(record.heap_limit_bytes);
        record.live_bytes = self.live_bytes.or(record.live_bytes);
        record.promoted_bytes = self.promoted_bytes.or(record.promoted_bytes);
        record.stayed_young_bytes = self.stayed_young_bytes.or(record.stayed_young_bytes);
    }
}
