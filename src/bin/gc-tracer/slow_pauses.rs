//! The pauses that the library's replay found slow, each with its explanation.

use crate::pauses::Pause;
use crate::units::Nanos;
use gc_tracer::{Cause, Explanation};

/// How many of the slow pauses a page marks. More would hide each other, and make it large.
const MOST_KEPT: usize = 100;

#[derive(Clone, Copy)]
pub(crate) struct SlowPause {
    pub pause: Pause,
    pub explanation: Explanation,
}

/// All the slow pauses that have one cause.
pub(crate) struct OfOneCause {
    pub count: u64,
    pub paused: Nanos,
    pub worst: SlowPause,
}

impl OfOneCause {
    pub(crate) fn cause(&self) -> Cause {
        self.worst.explanation.cause
    }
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
        match self.by_cause.iter_mut().find(|group| group.cause() == slow.explanation.cause) {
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
