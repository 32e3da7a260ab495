//! The flight recorder's memory: the latest events, each in a journal with one writer.
#![cfg_attr(not(feature = "timeline"), allow(dead_code))]

use crate::lockfree::Journal;
use crate::values::{NameWords, Nanos};
use bytemuck::{Pod, Zeroable};

/// How many of a buffer's owners keep their names.
const NAMES: usize = 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct StepEvent {
    /// Since the tracer was built.
    pub end: Nanos,
    pub time: Nanos,
    pub bytes: u64,
    pub slot: u32,
    /// The low bits of the number of its thread's name.
    pub name: u32,
}

/// One buffer's events.
pub(crate) struct Track {
    pub steps: Journal<StepEvent>,
    pub names: Journal<NameWords>,
}

impl Track {
    pub(super) fn new(events: usize) -> Self {
        Self { steps: Journal::new(events), names: Journal::new(NAMES) }
    }

    pub(super) fn rename(&self, name: &str) {
        self.names.push(&NameWords::new(name));
    }
}

/// A pause, or the end of a sweep, which takes no time.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct PauseEvent {
    pub start: Nanos,
    pub length: Nanos,
    pub time_to_safepoint: Nanos,
    /// Object bytes before and after, or `UNKNOWN`.
    pub heap: [u64; 2],
    /// Empty for the end of a sweep.
    pub title: NameWords,
    pub reason: NameWords,
}

impl PauseEvent {
    pub(crate) const UNKNOWN: u64 = u64::MAX;
}

/// A tracer's part of the flight recorder.
pub(crate) struct Flight {
    pub events_per_track: usize,
    pub pauses: Journal<PauseEvent>,
}

impl Flight {
    pub(crate) fn new(events_per_track: usize) -> Self {
        Self { events_per_track, pauses: Journal::new(events_per_track) }
    }
}
