//! Places one thread's steps so that a viewer shows them all.
//!
//! A viewer builds a tree of each track's slices, and leaves out any slice that begins inside
//! another and ends outside it. Steps can overlap like that through rounding, because the host
//! reported them in a batch, or because they really did, as when a lap ends inside a timer.

use crate::record::flight::StepEvent;
use crate::values::Nanos;
use std::cmp::Reverse;

/// An overlap up to this long comes from rounding.
const ROUNDING: Nanos = Nanos(100);
/// Steps that the host reports within this time of each other can be one batch.
const BATCH_GAP: Nanos = Nanos(50_000);

/// A step, and where it is drawn.
#[derive(Clone, Copy)]
pub(super) struct Slice<'a> {
    pub step: &'a StepEvent,
    pub start: Nanos,
    pub end: Nanos,
}

/// The slices of one track, each before those that it contains.
#[derive(Default)]
pub(super) struct Lane<'a> {
    pub slices: Vec<Slice<'a>>,
    /// The ends of the slices that a later one could still fall inside, outermost first.
    open_ends: Vec<Nanos>,
}

impl Lane<'_> {
    /// Whether `slice` nests here. Slices must be offered in the order of their starts.
    fn accepts(&mut self, slice: &Slice) -> bool {
        while self.open_ends.pop_if(|end| *end <= slice.start).is_some() {}
        self.open_ends.last().is_none_or(|&end| slice.end <= end)
    }
}

/// Lays out `steps`, given in the order of recording. Those that cannot nest get further lanes.
pub(super) fn lanes(steps: &[StepEvent]) -> Vec<Lane<'_>> {
    let as_recorded = |step| Slice { step, start: step.end - step.time, end: step.end };
    let mut slices: Vec<_> = steps.iter().map(as_recorded).collect();
    slices.chunk_by_mut(is_same_batch).for_each(spread_batch);
    trim_rounding(&mut slices);
    // Of two steps with the same extent, the one that was recorded later is the outer one.
    slices.reverse();
    slices.sort_by_key(|slice| (slice.start, Reverse(slice.end)));

    let mut lanes: Vec<Lane> = Vec::new();
    for slice in slices {
        let place = lanes.iter_mut().position(|lane| lane.accepts(&slice)).unwrap_or_else(|| {
            lanes.push(Lane::default());
            lanes.len() - 1
        });
        lanes[place].open_ends.push(slice.end);
        lanes[place].slices.push(slice);
    }
    lanes
}

/// Whether the host reported `next` too soon after `one` for it to have run in between.
fn is_same_batch(one: &Slice, next: &Slice) -> bool {
    let are_host_timed = one.step.is_host_timed != 0 && next.step.is_host_timed != 0;
    are_host_timed && one.end <= next.end && next.end - one.end < next.step.time.min(BATCH_GAP)
}

/// Draws a batch's steps one after another, so that the last ends when it was reported.
fn spread_batch(batch: &mut [Slice]) {
    // Different phases that end together, each inside the next, are nested phases.
    let is_nested = batch.is_sorted_by(|inner, outer| {
        inner.step.slot != outer.step.slot && inner.start >= outer.start
    });
    let Some(last) = batch.last().filter(|_| !is_nested) else { return };
    let total = batch.iter().fold(Nanos::ZERO, |total, slice| total + slice.step.time);
    let mut start = last.end - total;
    for slice in batch {
        (slice.start, slice.end) = (start, start + slice.step.time);
        start = slice.end;
    }
}

/// Makes a step that begins just before the previous one's end begin at that end.
fn trim_rounding(slices: &mut [Slice]) {
    for next in 1..slices.len() {
        let (Slice { start, end, .. }, next) = (slices[next - 1], &mut slices[next]);
        if start < next.start && next.start < end && end <= next.end.min(next.start + ROUNDING) {
            next.start = end;
        }
    }
}
