//! Keeps apart the heaps that share a log.
//!
//! A line's *source* is the process and heap in its brackets. One source can stand for several
//! heaps, which are its *namesakes*: a container's next process has the same id, so have its
//! replicas, and a new worker gets an old one's address. Each form has its own rule for telling
//! namesakes apart.

use super::event::{Form, HeapId, HeapLabel};
use foldhash::HashMap;
use gc_tracer::{Allocated, Collection, Space};
use std::time::Duration;

/// What a heap is called whose lines have no source, as in a crash report of Node 6.
pub(super) const NO_SOURCE: &str = "unknown";

/// Every heap of the log, whatever its form.
#[derive(Default)]
pub(crate) struct Directory {
    /// By [`HeapId`].
    pub labels: Vec<HeapLabel>,
    /// The time on each heap's latest line, by [`HeapId`].
    pub latest_times: Vec<Duration>,
    /// How many heaps each source has had, and the newest of them.
    runs: HashMap<String, (usize, HeapId)>,
}

impl Directory {
    pub(super) fn add(&mut self, source: &str, form: Form) -> HeapId {
        let (runs, newest) = self.runs.entry(source.to_owned()).or_default();
        (*runs, *newest) = (*runs + 1, self.labels.len());
        let name = if *runs == 1 { source.to_owned() } else { format!("{source} run {runs}") };
        self.labels.push(HeapLabel { name, form, born: None });
        self.latest_times.push(Duration::ZERO);
        *newest
    }

    pub(super) fn latest_of(&self, source: &str) -> Option<HeapId> {
        self.runs.get(source).map(|&(_, newest)| newest)
    }

    pub(super) fn source_of(&self, heap: HeapId) -> &str {
        self.labels[heap].name.split(' ').next().unwrap_or_default()
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = &str> {
        self.runs.keys().map(String::as_str)
    }
}

/// The newest heap of each source, with what a form remembers of it. This serves the forms whose
/// lines have no numbers or dates, and so cannot tell apart namesakes that run at once.
pub(super) struct Newest<State> {
    form: Form,
    heaps: HashMap<String, (HeapId, State)>,
}

impl<State: Default> Newest<State> {
    pub(super) fn new(form: Form) -> Self {
        Self { form, heaps: HashMap::default() }
    }

    /// Gives `visit` the source's newest heap if the line `goes_on` from it, or else a new heap.
    #[inline]
    pub(super) fn visit<R>(
        &mut self,
        source: &str,
        directory: &mut Directory,
        goes_on: impl FnOnce(&State) -> bool,
        visit: impl FnOnce(HeapId, &mut State) -> R,
    ) -> R {
        if let Some((heap, state)) = self.heaps.get_mut(source).filter(|(_, state)| goes_on(state))
        {
            return visit(*heap, state);
        }
        let (heap, mut state) = (directory.add(source, self.form), State::default());
        let result = visit(heap, &mut state);
        self.heaps.insert(source.to_owned(), (heap, state));
        result
    }
}

/// What a form whose lines have no numbers remembers of a heap.
#[derive(Default)]
pub(super) struct Previous {
    /// How many lines it has had.
    lines: u64,
    /// The previous line's time.
    pub end: Duration,
    /// The object bytes after that collection.
    bytes: Option<u64>,
}

/// How much a heap has grown since its previous line.
pub(super) struct Growth {
    /// The time of that line.
    pub since: Duration,
    pub bytes: u64,
}

impl Previous {
    /// Numbers the record, and returns the growth before it, if the sizes show any.
    pub(super) fn advance(&mut self, record: &mut Collection) -> Option<Growth> {
        let Self { lines, end: since, bytes } = *self;
        *self = Self { lines: lines + 1, end: record.end, bytes: record.after.object_bytes };
        (record.sequence, record.paused_in_interval) = (lines + 1, record.pause);
        Some(Growth { since, bytes: record.before.object_bytes?.checked_sub(bytes?)? })
    }
}

impl Growth {
    /// Makes this the interval of a record whose line gives none.
    pub(super) fn fill_in(self, record: &mut Collection) {
        record.allocated = Allocated::default().with(Space::Young, self.bytes);
        record.mutator_time = record.start.saturating_sub(self.since);
    }
}
