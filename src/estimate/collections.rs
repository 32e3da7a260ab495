//! The rings of finished collections, and their sums.

use super::ring::Ring;
use super::work::{Durations, Work};
use crate::values::{Collection, Kind, PHASE_SLOTS};
use bytemuck::{Pod, Zeroable};
use std::ops::Add;

/// What one collection adds to the ring of its kind, or the sum of that ring.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct KindSums {
    pub pauses: Durations,
    /// The bytes that it had to look at, over the time that it took.
    pub collected: Work,
    /// The bytes that survived it, over the same time.
    pub survivors: Work,
    pub marking_steps: Durations,
    /// The bytes that it marked, over all threads' time, and below, over the wall time.
    pub marked: Work,
    pub marked_by_wall_time: Work,
}

impl KindSums {
    pub(super) fn of(collection: &Collection) -> Self {
        let (pause, marking) = (collection.pause, collection.marking);
        let pauses = Durations::new(collection.pauses, pause, collection.longest_pause);
        let busy = pause.saturating_add(collection.marking_outside_pauses);
        let if_timed =
            |bytes: Option<u64>| bytes.filter(|_| !collection.lacks_marking_outside_pauses);
        match collection.kind {
            Kind::Young => Self {
                pauses,
                collected: Work::new(collection.young_bytes_before, pause),
                survivors: Work::new(collection.survivor_bytes(), pause),
                ..Self::default()
            },
            Kind::Full => Self {
                pauses,
                collected: Work::new(if_timed(collection.before.object_bytes), busy),
                survivors: Work::new(if_timed(collection.after.object_bytes), busy),
                marking_steps: Durations::new(marking.steps, marking.duration, marking.longest),
                marked: Work::of_steps(marking.bytes, marking.duration),
                marked_by_wall_time: Work::of_steps(marking.bytes, collection.marking_wall_time),
            },
        }
    }
}

impl Add for KindSums {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self {
            pauses: self.pauses + other.pauses,
            collected: self.collected + other.collected,
            survivors: self.survivors + other.survivors,
            marking_steps: self.marking_steps + other.marking_steps,
            marked: self.marked + other.marked,
            marked_by_wall_time: self.marked_by_wall_time + other.marked_by_wall_time,
        }
    }
}

/// The sums of all the rings in a [`CollectionHistory`], from which estimates are one division.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct CollectionSums {
    pub(super) kinds: [KindSums; Kind::ALL.len()],
    /// The heap before each incremental collection, over the time of its last pause.
    pub(super) final_pauses: Work,
    /// `collected` and `survivors` of the latest full collection, and of the one before.
    pub(super) recent_full: [[Work; 2]; 2],
    /// This is in bytes/ms. It is 0 until a speed has been measured, which is always above 0.
    pub(super) smoothed_marking_speed: f64,
    pub(super) survival_percent_sum: f64,
    pub(super) survival_count: f64,
    pub(super) phases: [Work; PHASE_SLOTS],
}

pub(super) struct CollectionHistory {
    kinds: [Ring<KindSums>; Kind::ALL.len()],
    final_pauses: Ring<Work>,
    survival_percent: Ring<f64>,
    phases: Box<[Ring<Work>]>,
}

impl CollectionHistory {
    pub(super) fn new(history: usize, phase_slots: usize) -> Self {
        Self {
            kinds: Kind::ALL.map(|_| Ring::new(history)),
            final_pauses: Ring::new(history),
            survival_percent: Ring::new(history),
            phases: (0..phase_slots).map(|_| Ring::new(history)).collect(),
        }
    }

    /// Pushes the collection into each ring that it belongs in, and updates those rings' sums.
    pub(super) fn add(&mut self, collection: &Collection, sums: &mut CollectionSums) {
        let (kind, entry) = (collection.kind as usize, KindSums::of(collection));
        sums.kinds[kind] = self.kinds[kind].push_and_sum(entry);

        if let Some(speed) = entry.marked.rate().map(|speed| speed.bytes_per_ms()) {
            let smoothed = &mut sums.smoothed_marking_speed;
            *smoothed = if *smoothed > 0.0 { smoothed.midpoint(speed) } else { speed };
        }
        if collection.kind == Kind::Full {
            sums.recent_full = [[entry.collected, entry.survivors], sums.recent_full[0]];
        }
        if collection.incremental {
            let work = Work::new(collection.before.object_bytes, collection.last_pause);
            sums.final_pauses = self.final_pauses.push_and_sum(work);
        }
        if let Some(percent) = collection.survival_percent {
            sums.survival_percent_sum = self.survival_percent.push_and_sum(percent);
            sums.survival_count = self.survival_percent.newest_first().len() as f64;
        }
        let rings = self.phases.iter_mut().zip(&mut sums.phases);
        for ((ring, sum), &(_, tally)) in rings.zip(&collection.phases.slots) {
            if tally.steps > 0 {
                *sum = ring.push_and_sum(tally.into());
            }
        }
    }
}
