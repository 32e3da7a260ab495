//! Node's `--trace-gc`, from version 6 on. Its interval is the growth since the line before.
//!
//! All versions agree up to the pause, and a line counts if that much is whole. What follows is
//! read as far as it goes, since Node cuts its own last lines when it runs out of memory.

use super::event::{Damage, Event, Extras, Finished, Form, NEAR_LIMIT, Parsed};
use super::fields::{split_at_byte, take_number};
use super::our_short;
use super::prefix::GcLine;
use super::sources::{Directory, Newest, Previous};
use crate::units::from_ms;
use gc_tracer::log::Names;
use gc_tracer::{Collection, HeapSize, Kind, Steps};
use std::time::Duration;

const FORM: Form = Form { name: "V8 short", gives_up_early: true, has_whole_intervals: false };

/// What the versions call a collection.
pub(super) const NAMES: [(&str, Kind); 7] = [
    ("Scavenge ", Kind::Young),
    ("Mark-sweep ", Kind::Full),
    ("Mark-Compact ", Kind::Full),
    ("Incremental Mark-Compact ", Kind::Full),
    ("Minor Mark-Sweep ", Kind::Young),
    ("Incremental Minor Mark-Sweep ", Kind::Young),
    ("Minor Mark-Compact ", Kind::Young),
];

/// V8's usual reasons for choosing a full collection. From Node 8 to 16, only a space parts one of
/// these from the reason before it.
const COLLECTOR_REASONS: [&str; 5] = [
    "GC in old space requested",
    NEAR_LIMIT,
    "GC in old space forced by flags",
    "promotion limit reached",
    "incremental marking needs finalization",
];

/// Whether a crash report could have repeated this line. It repeats no other form.
pub(super) fn is_repeatable(body: &str) -> bool {
    NAMES.iter().any(|(name, _)| body.starts_with(name)) && !our_short::wrote(body)
}

/// Whether a crash report's line is so long that V8 has cut it, to fit a buffer of 256 bytes.
pub(super) fn fills_crash_buffer(line: &str) -> bool {
    line.len() >= 254
}

/// Whether this is a line of Node 6, whose crash report prints no source in front of it.
pub(super) fn is_bare_by_design(body: &[u8]) -> bool {
    str::from_utf8(body).is_ok_and(|body| is_repeatable(body) && body.trim_end().ends_with("]."))
}

/// V8's steps are those that the main thread took before a full collection's pause, so they are
/// stalls too. A young line repeats some of them, so they are taken off its record.
pub(super) fn place_marking(record: &mut Collection) {
    if record.kind == Kind::Full {
        record.credited_marking = record.marking;
        record.marking_outside_pauses = record.marking.duration;
        record.incremental = record.marking.steps > 0 || !record.marking.duration.is_zero();
        record.mutator_step_time = record.marking.duration;
        record.longest_mutator_step = Some(record.marking.longest).filter(|step| !step.is_zero());
    } else {
        record.marking = Steps::default();
    }
}

pub(super) struct NodeShort {
    reasons: Reasons,
    record: Collection,
    heaps: Newest<Previous>,
}

impl NodeShort {
    pub(super) fn new() -> Self {
        let (record, heaps) = (Collection::new(Kind::Young), Newest::new(FORM));
        Self { reasons: Reasons::default(), record, heaps }
    }

    pub(super) fn read(
        &mut self,
        line: &GcLine<'_>,
        directory: &mut Directory,
    ) -> Parsed<Event<'_>> {
        let (record, mut scanner) = (&mut self.record, Scanner(line.body));
        let reduces_memory = scanner.figures(line.time, record).ok_or(Damage::GARBLED)?;
        let embedder_time = scanner.embedder_time();
        if embedder_time.and_then(|_| scanner.details(record)).is_some() {
            let (reason, collector_reason) = self.reasons.read(scanner.0, line.is_ended);
            record.reason = reason.unwrap_or(record.reason);
            record.collector_reason = collector_reason;
        }
        let goes_on = |heap: &Previous| line.time >= heap.end;
        self.heaps.visit(line.source, directory, goes_on, |heap, previous| {
            let has_interval =
                previous.advance(record).map(|growth| growth.fill_in(record)).is_some();
            let embedder_time = embedder_time.unwrap_or_default();
            let extras =
                Extras { reduces_memory, embedder_time, ..Extras::of(record, has_interval) };
            place_marking(record);
            Ok(Event::Collection(Finished { heap, record, extras, scopes: &[] }))
        })
    }
}

/// Why a collection ran, and why V8 chose its kind.
type BothReasons = (Option<&'static str>, Option<&'static str>);

#[derive(Default)]
struct Reasons {
    names: Names,
    /// The first few ways in which whole lines have ended, and what each meant. A log has few.
    known: Vec<(String, BothReasons)>,
}

impl Reasons {
    fn read(&mut self, text: &str, is_ended: bool) -> BothReasons {
        const MOST_KNOWN: usize = 16;
        if let Some(&(_, both)) = self.known.iter().find(|(known, _)| is_ended && known == text) {
            return both;
        }
        let (reason, collector_reason) = split_reasons(text, is_ended);
        let mut intern = |text: Option<&str>| {
            let text = text.map(str::trim_ascii).filter(|text| !text.is_empty())?;
            Some(self.names.keep_reason(text))
        };
        let both = (intern(reason), intern(collector_reason));
        if is_ended && self.known.len() < MOST_KNOWN {
            self.known.push((text.to_owned(), both));
        }
        both
    }
}

/// Splits the end of a line into its two reasons, and leaves out one that may have been cut.
fn split_reasons(text: &str, is_ended: bool) -> (Option<&str>, Option<&str>) {
    // Node 6 puts each in brackets.
    if let Some(rest) = text.strip_prefix('[') {
        let Some((reason, rest)) = rest.split_once(']') else { return (None, None) };
        let second = rest.strip_prefix(" [").and_then(|rest| rest.split_once(']'));
        return (Some(reason), second.map(|(collector_reason, _)| collector_reason));
    }
    let known = COLLECTOR_REASONS.iter().find_map(|&known| Some((text.find(known)?, known)));
    match (text.split_once(';'), known) {
        (Some((reason, _)), Some((_, known))) => (Some(reason), Some(known)),
        (Some((reason, rest)), None) => (Some(reason), words_of(rest).filter(|_| is_ended)),
        (None, Some((place, known))) => (Some(&text[..place]), Some(known)),
        // Nearly every young line ends so, and no longer reason starts with these words.
        (None, None) if text.starts_with("allocation failure") => {
            (Some("allocation failure"), None)
        }
        (None, None) => (words_of(text).filter(|_| is_ended), None),
    }
}

/// The words with which `text` starts, without any fields that a logger has added after them.
fn words_of(text: &str) -> Option<&str> {
    let is_in_words = |character: char| character.is_ascii_alphabetic() || " -".contains(character);
    let end = text.find(|character| !is_in_words(character)).unwrap_or(text.len());
    match text[end..].starts_with(['=', ':', '_']) {
        // The last word is then the key of such a field.
        true => text[..end].rsplit_once(' ').map(|(words, _)| words),
        false => Some(&text[..end]),
    }
}

/// What is left of the line. A method returns `None` if the line does not go on as it expects.
struct Scanner<'a>(&'a str);

impl Scanner<'_> {
    /// Reads up to the pause, and makes `record` that of a collection which ended at `end`.
    /// Returns whether V8 was trying to reduce its memory.
    fn figures(&mut self, end: Duration, record: &mut Collection) -> Option<bool> {
        let &(_, kind) = NAMES.iter().find(|(name, _)| self.text(name).is_some())?;
        // Remarks such as `(reduce)` and `(interleaved)` can follow the name.
        let mut reduces_memory = false;
        while self.text("(").is_some() {
            reduces_memory |= self.0.starts_with("reduce");
            self.close_parenthesis()?;
        }
        let (before, _, after, _) =
            (self.sizes()?, self.text("-> ")?, self.sizes()?, self.text("MB, ")?);
        if self.text("pooled: ").is_some() {
            self.number().and(self.text(" MB, "))?;
        }
        record.reset_to_one_pause(kind, end, self.time()?);
        (record.before, record.after) = (before, after);
        self.text(" /").map(|()| reduces_memory)
    }

    fn embedder_time(&mut self) -> Option<Duration> {
        self.text(" ").and(self.time()).filter(|_| self.text(" ms").is_some())
    }

    /// Reads on up to the reasons. The marking keeps whatever came before a cut.
    fn details(&mut self, record: &mut Collection) -> Option<()> {
        self.0 = self.0.trim_ascii_start();
        if self.text("(+ ").is_some() {
            record.marking.duration = self.time().zip(self.text(" ms in "))?.0;
            record.marking.steps = self.number().zip(self.text(" steps"))?.0 as u64;
            if self.text(" since start of marking, biggest step ").is_some() {
                record.marking.longest = self.time().zip(self.text(" ms"))?.0;
            }
            self.close_parenthesis()?;
        }
        // From Node 10 on, V8's own estimates of utilization come next.
        if self.text("(").is_some() {
            self.close_parenthesis()?;
        }
        Some(())
    }

    fn sizes(&mut self) -> Option<HeapSize> {
        let (objects, _, committed, _) =
            (self.size()?, self.text(" (")?, self.size()?, self.text(") ")?);
        Some(HeapSize::new().objects(objects).committed(committed))
    }

    fn size(&mut self) -> Option<u64> {
        Some((self.number()? * f64::from(1 << 20) + 0.5) as u64)
    }

    fn close_parenthesis(&mut self) -> Option<()> {
        split_at_byte(self.0, b')').map(|(_, rest)| self.0 = rest.trim_ascii_start())
    }

    #[inline]
    fn text(&mut self, text: &str) -> Option<()> {
        self.0.strip_prefix(text).map(|rest| self.0 = rest)
    }

    #[inline]
    fn number(&mut self) -> Option<f64> {
        take_number(&mut self.0)
    }

    fn time(&mut self) -> Option<Duration> {
        self.number().map(from_ms)
    }
}
