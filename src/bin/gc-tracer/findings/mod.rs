//! The verdict on a heap: its shape, and its findings, worst first. Each says what the log shows,
//! and gives advice only as far as that goes. `docs/report.md` has the rules in words.

mod delays;
mod growth;
mod heap_story;
mod pressure;
mod shape;

pub(crate) use shape::{Shape, ShapeKind};

use crate::slow_pauses::SlowPause;
use crate::statistics::Statistics;
use serde::{Serialize, Serializer};
use std::ops::RangeInclusive;

/// Fewer full collections than this show no pattern.
const FEW: usize = 4;
/// A share of a size or of a time that is too small to matter.
const SLIGHT: f64 = 0.05;
/// Collecting takes too much of the time above this share.
const BUSY: f64 = 1.0 / 3.0;
/// A share of less time than this says nothing: it may be all start-up.
const SHORTEST_MS: f64 = 1000.0;

/// What an all-clear rules out, besides growth.
pub(crate) const CHECKED: &str =
    "lack of memory, thrashing or needless collections, and no pause or stall that stands out";

/// The kinds of finding, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Id {
    HungPause,
    OutOfMemory,
    Leak,
    Growth,
    Thrashing,
    NearLimit,
    Fragmentation,
    ExternalMemory,
    RequestedCollections,
    LowUtilization,
    SlowPauses,
    Stalls,
}

/// One thing that the log shows.
#[derive(Clone, Serialize)]
pub(crate) struct Finding {
    pub id: Id,
    pub text: String,
    /// The part of the heap's life that shows it.
    pub from_ms: f64,
    pub to_ms: f64,
    /// The longest of the pauses that it names, if it is about single ones.
    #[serde(skip)]
    pub pauses: Vec<SlowPause>,
}

impl Finding {
    fn new(id: Id, shown_in_ms: RangeInclusive<f64>, text: String) -> Self {
        let (from_ms, to_ms) = shown_in_ms.into_inner();
        Self { id, text, from_ms, to_ms, pauses: Vec::new() }
    }
}

/// Findings that have one cause, and so one piece of advice.
pub(crate) struct Story {
    /// Worst first, and never empty.
    pub findings: Vec<Finding>,
    advice: &'static str,
}

impl Story {
    fn of_one(finding: Finding, advice: &'static str) -> Self {
        Self { findings: vec![finding], advice }
    }

    /// That of its worst finding.
    pub(crate) fn id(&self) -> Id {
        self.findings[0].id
    }

    pub(crate) fn text(&self) -> String {
        let sentences = self.findings.iter().map(|finding| finding.text.as_str());
        sentences.chain([self.advice]).collect::<Vec<_>>().join(" ")
    }

    /// The JSON lists each finding on its own. The advice goes with the growth that it is about,
    /// or else with the worst.
    pub(crate) fn serialize_each<S: Serializer>(all: &[Self], out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(all.iter().flat_map(|story| {
            let mut findings = story.findings.clone();
            let growth = findings.iter().position(|one| matches!(one.id, Id::Leak | Id::Growth));
            findings[growth.unwrap_or(0)].text += &format!(" {}", story.advice);
            findings
        }))
    }
}

/// `utilization` is the mutators' over the whole log.
pub(crate) fn of(statistics: &Statistics, utilization: Option<f64>) -> (Shape, Vec<Story>) {
    let (shape, mut stories) = heap_story::of(statistics, utilization);
    let lacks_room = stories.first().is_some_and(|story| story.id() <= Id::NearLimit);
    stories.splice(..0, delays::hang(statistics));
    stories.extend(delays::slow_pauses(statistics, lacks_room));
    stories.extend(delays::stalls(statistics));
    (shape, stories)
}
