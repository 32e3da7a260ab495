//! A heap's size over time, as its shape and the findings need it.

use crate::formats::{Extras, OutOfMemory, Trigger};
use crate::units::to_ms;
use gc_tracer::{Collection, Kind};

/// The heap as one collection left it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Level {
    pub time_ms: f64,
    /// The bytes that the program has allocated up to here. As a clock, this stands still while
    /// the program is idle or held up.
    pub work: f64,
    pub bytes: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct FullCollection {
    /// Its bytes are those that survived.
    pub after: Level,
    /// These two are NaN if unknown.
    pub bytes_before: f64,
    pub committed_bytes: f64,
    /// The time that it took from the program: its pauses, and its own stalls.
    pub cost_ms: f64,
    pub trigger: Trigger,
    pub reduces_memory: bool,
}

impl FullCollection {
    /// The share of the heap that it freed, or NaN if that is unknown.
    pub(crate) fn freed(&self) -> f64 {
        1.0 - self.after.bytes / self.bytes_before
    }
}

#[derive(Default)]
pub(crate) struct Memory {
    /// Those that have a size, in the order of the log.
    pub full: Vec<FullCollection>,
    /// After the latest collection of any kind.
    pub latest: Level,
    /// The latest collection's number, if it is the last in `full`.
    latest_full: Option<u64>,
    /// Whether the heap's sizes have garbage in them, so that what survived is given apart.
    pub sweeps_lazily: bool,
    /// Whether that is known only from the next collection's line.
    tells_late: bool,
    /// The message of a lack of memory that followed the latest collection, if there was one.
    pub message: Option<OutOfMemory>,
    /// Whether the heap has collections after the period that counts, and so did not die in it.
    pub goes_on: bool,
}

impl Memory {
    /// Returns what survived the previous collection, if this record corrects that.
    #[inline]
    pub(crate) fn add(&mut self, record: &Collection, extras: Extras) -> Option<f64> {
        // It is still collecting, so any message so far was another heap's.
        self.message = None;
        let follows_full = self.latest_full.take() == Some(record.sequence.wrapping_sub(1));
        let corrected = extras.previous_live_bytes.filter(|_| follows_full).and_then(|live| {
            // The figure rests on what has been allocated since. Without any, the one before stands.
            let earlier = self.full.iter().nth_back(1).filter(|_| record.allocated.total() == 0);
            let live = earlier.map_or(live as f64, |earlier| earlier.after.bytes);
            let previous = &mut self.full.last_mut()?.after;
            previous.bytes = previous.bytes.min(live);
            self.latest = *previous;
            Some(previous.bytes)
        });
        self.tells_late |= corrected.is_some();
        self.sweeps_lazily = self.tells_late || record.live_bytes.is_some();
        let Some(after) = record.live_bytes.or(record.after.object_bytes) else { return corrected };
        let known = |bytes: Option<u64>| bytes.map_or(f64::NAN, |bytes| bytes as f64);
        let bytes_before = known(record.before.object_bytes);
        // Not every line has its allocation, or its size before. If none has either, the byte that
        // is added makes the collections themselves the clock.
        let allocated = match record.allocated.total() {
            0 if !self.sweeps_lazily => (bytes_before - self.latest.bytes).max(0.0),
            bytes => bytes as f64,
        };
        self.latest = Level {
            time_ms: to_ms(record.end).max(self.latest.time_ms),
            work: self.latest.work + allocated + 1.0,
            bytes: after as f64,
        };
        if record.kind == Kind::Full {
            let own_stalls = record.mutator_step_time.min(record.marking_outside_pauses);
            self.latest_full = Some(record.sequence);
            self.full.push(FullCollection {
                after: self.latest,
                bytes_before,
                committed_bytes: known(record.after.committed_bytes),
                cost_ms: to_ms(record.pause.saturating_add(own_stalls)),
                trigger: extras.trigger,
                reduces_memory: extras.reduces_memory,
            });
        }
        corrected
    }

    pub(crate) fn ends_with_full(&self) -> bool {
        self.latest_full.is_some()
    }

    /// The full collections whose survivors are known.
    pub(crate) fn measured(&self) -> &[FullCollection] {
        &self.full[..self.full.len() - usize::from(self.tells_late && self.ends_with_full())]
    }

    /// What survived each of those.
    pub(crate) fn levels(&self) -> Vec<Level> {
        self.measured().iter().map(|full| full.after).collect()
    }
}
