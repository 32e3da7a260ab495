//! Keeps apart the heaps that share a log.
//!
//! A line's *source* is the process and heap in its brackets. One source can stand for several
//! heaps, which are its *namesakes*: a container's next process has the same id, so have its
//! replicas, and a new worker gets an old one's address. Each form has its own rule for telling
//! namesakes apart.

use super::event::{HeapId, HeapLabel};
use foldhash::HashMap;
use gc_tracer::{Allocated, Collection, Space};
use std::time::Duration;

/// Every heap of the log, whatever its form.
#[derive(Default)]
pub(crate) struct Directory {
    /// By [`HeapId`].
    pub labels: Vec<HeapLabel>,
    /// How many heaps each source has had.
    runs: HashMap<String, usize>,
}

/// One form's heaps by their source, oldest first, each with what that form remembers of it.
pub(super) struct Namesakes<State> {
    format: &'static str,
    has_whole_intervals: bool,
    heaps: HashMap<String, Vec<(HeapId, State)>>,
}

impl<State: Default> Namesakes<State> {
    pub(super) fn new(format: &'static str, has_whole_intervals: bool) -> Self {
        Self { format, has_whole_intervals, heaps: HashMap::default() }
    }

    /// Gives `visit` the namesake whose place `choose` returns, or else a new heap.
    #[inline]
    pub(super) fn visit<R>(
        &mut self,
        source: &str,
        directory: &mut Directory,
        choose: impl FnOnce(&[(HeapId, State)]) -> Option<usize>,
        visit: impl FnOnce(HeapId, &mut State) -> R,
    ) -> R {
        let known = self.heaps.get_mut(source);
        if let Some((heap, state)) = known.and_then(|all| choose(all).map(|place| &mut all[place]))
        {
            return visit(*heap, state);
        }
        let runs = directory.runs.entry(source.to_owned()).or_default();
        *runs += 1;
        let name = if *runs == 1 { source.to_owned() } else { format!("{source} run {runs}") };
        let (heap, mut state) = (directory.labels.len(), State::default());
        let Self { format, has_whole_intervals, .. } = *self;
        directory.labels.push(HeapLabel { name, format, has_whole_intervals });
        let result = visit(heap, &mut state);
        self.heaps.entry(source.to_owned()).or_default().push((heap, state));
        result
    }
}

/// What a form whose lines have no numbers remembers of a heap.
#[derive(Default)]
pub(super) struct Previous {
    lines: u64,
    /// The previous line's time.
    pub end: Duration,
    /// The object bytes after that collection.
    bytes: Option<u64>,
}

/// How much a heap has grown since its previous line.
pub(super) struct Growth {
    pub since: Duration,
    pub bytes: u64,
}

impl Previous {
    /// The latest namesake, if this line can be its next.
    pub(super) fn latest_if(
        all: &[(HeapId, Self)],
        goes_on: impl Fn(&Self) -> bool,
    ) -> Option<usize> {
        all.last().filter(|(_, heap)| goes_on(heap)).map(|_| all.len() - 1)
    }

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
