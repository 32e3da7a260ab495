//! The flight recorder's memory: the latest events, each in a journal with one writer.
#![cfg_attr(not(feature = "timeline"), allow(dead_code))]

use crate::lockfree::Journal;
use crate::values::Nanos;
use bytemuck::{Pod, Zeroable};

/// How many of a buffer's owners keep their names.
const NAMES: usize = 8;

/// The start of some text, in a form that atomics can carry.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(8))]
pub(crate) struct Label {
    length: u8,
    bytes: [u8; 63],
}

impl Label {
    pub(crate) fn new(text: &str) -> Self {
        let mut label = Self::zeroed();
        let length = text.len().min(label.bytes.len());
        label.bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
        Self { length: length as u8, ..label }
    }

    /// Without the last character, if that was cut.
    pub(crate) fn text(&self) -> &str {
        self.bytes[..self.length.into()].utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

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
    pub names: Journal<Label>,
}

impl Track {
    pub(super) fn new(events: usize) -> Self {
        Self { steps: Journal::new(events), names: Journal::new(NAMES) }
    }

    pub(super) fn rename(&self, name: &str) {
        self.names.push(&Label::new(name));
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
    pub title: Label,
    pub reason: Label,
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
