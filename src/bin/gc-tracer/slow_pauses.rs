//! The pauses that were slow, each with its explanation.

use crate::formats::Extras;
use crate::pauses::Pause;
use crate::units::{FELT_MS, Nanos, in_ms, nanos};
use gc_tracer::{Cause, Collection, Explanation, Thread};
use std::fmt;

/// How many of the slow pauses a page marks. More would hide each other, and make it large.
const MOST_KEPT: usize = 100;

/// What one of V8's lines says about its own pause. It goes before what the library works out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Remark {
    /// The embedder's callbacks took this long, which is most of the pause.
    Embedder(Nanos),
    ReducesMemory,
}

/// It displays as a sentence with the figures.
#[derive(Clone, Copy)]
pub(crate) struct SlowPause {
    pub pause: Pause,
    pub explanation: Explanation,
    pub remark: Option<Remark>,
    /// The thread that worked longest in the phase that the explanation names.
    pub busiest: Option<Thread>,
}

impl SlowPause {
    /// Returns `None` if the pause was not slow.
    #[inline]
    pub(crate) fn new(pause: Pause, record: &Collection, extras: Extras) -> Option<Self> {
        let explanation = record.explanation();
        let embedder = nanos(extras.embedder_time);
        let remark = match explanation.cause {
            // The embedder may hold up every pause, and the library then finds that usual.
            _ if embedder > pause.length - embedder && in_ms(embedder) >= FELT_MS => {
                Some(Remark::Embedder(embedder))
            }
            Cause::Usual => return None,
            Cause::Unknown if extras.reduces_memory => Some(Remark::ReducesMemory),
            _ => None,
        };
        let busiest = explanation.phase.and_then(|phase| record.workers(phase)?.busiest.copied());
        Some(Self { pause, explanation: *explanation, remark, busiest })
    }

    /// The cause's name, as the JSON has it.
    pub(crate) fn cause(&self) -> &'static str {
        match self.remark {
            Some(Remark::Embedder(_)) => "embedder",
            Some(Remark::ReducesMemory) => "memory_reducer",
            None => self.explanation.cause.name(),
        }
    }
}

impl fmt::Display for SlowPause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(remark) = self.remark else { return self.explanation.fmt(f) };
        write!(f, "The {} pause took {:.1} ms: ", self.pause.kind, in_ms(self.pause.length))?;
        match remark {
            Remark::Embedder(time) => {
                write!(f, "the embedder's callbacks took {:.1} ms of that.", in_ms(time))
            }
            Remark::ReducesMemory => f.write_str("V8 compacted the heap to reduce its memory."),
        }
    }
}

/// All the slow pauses that have one cause.
pub(crate) struct OfOneCause {
    pub count: u64,
    pub paused: Nanos,
    pub worst: SlowPause,
}

#[derive(Default)]
pub(crate) struct SlowPauses {
    /// The longest of them, longest first.
    pub longest: Vec<SlowPause>,
    pub by_cause: Vec<OfOneCause>,
}

impl SlowPauses {
    pub(crate) fn add(&mut self, slow: SlowPause) {
        let length = slow.pause.length;
        keep_longest(&mut self.longest, MOST_KEPT, length, |kept| kept.pause.length, || slow);
        match self.by_cause.iter_mut().find(|group| group.worst.cause() == slow.cause()) {
            None => self.by_cause.push(OfOneCause { count: 1, paused: length, worst: slow }),
            Some(group) => {
                (group.count, group.paused) = (group.count + 1, group.paused + length);
                if length > group.worst.pause.length {
                    group.worst = slow;
                }
            }
        }
    }
}

/// Adds an item of this `length` to a list that has the `most` longest, longest first.
#[inline]
pub(crate) fn keep_longest<T>(
    kept: &mut Vec<T>,
    most: usize,
    length: Nanos,
    length_of: impl Fn(&T) -> Nanos,
    item: impl FnOnce() -> T,
) {
    if kept.get(most - 1).is_none_or(|shortest| length_of(shortest) < length) {
        kept.insert(kept.partition_point(|longer| length_of(longer) >= length), item());
        kept.truncate(most);
    }
}
