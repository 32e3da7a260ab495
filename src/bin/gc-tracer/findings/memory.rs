//! What the findings need to know of a heap's size over time.

use crate::formats::{Certainty, Extras, Trigger};
use crate::units::{in_ms, nanos};
use gc_tracer::{Collection, Kind};

/// The heap as one collection left it.
#[derive(Clone, Copy, Default)]
pub(super) struct Level {
    pub time_ms: f64,
    /// All the bytes by which the heap has grown between collections, up to here. This measures
    /// the program's work, and stands still while the program is idle or held up.
    pub work: f64,
    pub bytes: f64,
}

#[derive(Clone, Copy)]
pub(super) struct FullCollection {
    /// Its bytes are those that were live.
    pub after: Level,
    /// The share of the heap that it freed, or NaN if that is unknown.
    pub freed: f32,
    /// The time that it took from the program: its pauses, and its own stalls.
    pub cost_ms: f32,
    pub trigger: Trigger,
}

#[derive(Default)]
pub(crate) struct Memory {
    /// Those that have a size, in the order of the log.
    pub(super) full: Vec<FullCollection>,
    /// After the latest collection of any kind.
    pub(super) latest: Level,
    pub(super) ends_with_full: bool,
    /// The message of a lack of memory that followed the latest collection, if there was one.
    pub(super) death: Option<Certainty>,
    /// Whether the heap has collections after the period that counts, and so did not die in it.
    pub goes_on: bool,
}

impl Memory {
    #[inline]
    pub(crate) fn add(&mut self, record: &Collection, extras: Extras) {
        // It is still collecting, so any message so far was another heap's.
        (self.death, self.ends_with_full) = (None, false);
        let Some(after) = record.after.object_bytes.map(|bytes| bytes as f64) else { return };
        let before = record.before.object_bytes.map_or(f64::NAN, |bytes| bytes as f64);
        let work = self.latest.work + (before - self.latest.bytes).max(0.0);
        let time_ms = in_ms(nanos(record.end)).max(self.latest.time_ms);
        self.latest = Level { time_ms, work, bytes: after };
        if record.kind == Kind::Full {
            let own_stalls = record.mutator_step_time.min(record.marking_outside_pauses);
            self.ends_with_full = true;
            self.full.push(FullCollection {
                after: self.latest,
                freed: (1.0 - after / before) as f32,
                cost_ms: in_ms(nanos(record.pause) + nanos(own_stalls)) as f32,
                trigger: extras.trigger,
            });
        }
    }

    pub(crate) fn add_death(&mut self, certainty: Certainty) {
        self.death = self.death.max(Some(certainty));
    }
}
