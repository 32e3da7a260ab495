//! Node's `--trace-gc-nvp`, as pairs or as JSON. Only raw figures are read, never V8's estimates.

use super::event::{Damage, Event, Extras, Finished, Form, Parsed, Trigger};
use super::fields::{Dictionary, number, take_value};
use super::node_short::place_marking;
use super::prefix::GcLine;
use super::sources::{Directory, Newest, Previous};
use crate::units::from_ms;
use foldhash::HashMap;
use gc_tracer::log::{LineError, Names};
use gc_tracer::{Allocated, Collection, Kind, Space, Steps};
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;
use std::fmt;
use std::time::Duration;

pub(super) const PAIRS_START: &str = "pause=";
pub(super) const JSON_START: &str = "GC: {";
const FORM: Form = Form { name: "V8 name=value", gives_up_early: true, has_whole_intervals: false };

/// Declares `Field`: the keys that we read. A field's value as a number is its place in `NAMES`.
macro_rules! fields {
    ($($field:ident = $name:literal,)*) => {
        #[derive(Clone, Copy)]
        enum Field { $($field),* }

        impl Field {
            const NAMES: &[&str] = &[$($name),*];
        }
    };
}

fields! {
    Pause = "pause",
    Mutator = "mutator",
    GcKind = "gc",
    Reason = "reason",
    CollectorReason = "collector_reason",
    TimeToSafepoint = "time_to_safepoint",
    ObjectsBefore = "total_size_before",
    ObjectsAfter = "total_size_after",
    CommittedBefore = "start_memory_size",
    CommittedAfter = "end_memory_size",
    HolesBefore = "holes_size_before",
    HolesAfter = "holes_size_after",
    AllocatedTotal = "allocated",
    Promoted = "promoted",
    StayedYoung = "new_space_survived",
    PromotedPercent = "promotion_ratio",
    StayedYoungPercent = "new_space_survive_rate",
    ReducesMemory = "reduce_memory",
    StepCount = "incremental_steps_count",
    StepsTime = "incremental",
    LongestStep = "incremental_longest_step",
}
use Field::*;

/// What other versions, or the other kind of line, call the same figure.
const ALIASES: [(&str, Field); 12] = [
    ("start_object_size", ObjectsBefore),
    ("end_object_size", ObjectsAfter),
    ("start_holes_size", HolesBefore),
    ("end_holes_size", HolesAfter),
    ("semi_space_copied", StayedYoung),
    ("new_space_survive_rate_", StayedYoungPercent),
    ("semi_space_copy_rate", StayedYoungPercent),
    ("incremental.steps_count", StepCount),
    ("steps_count", StepCount),
    ("steps_took", StepsTime),
    ("longest_step", LongestStep),
    ("incremental.steps_took", StepsTime),
];

/// A *scope* is a timed part of V8's work. Its key has a dot, or is one of these.
const OUTER_SCOPES: [&str; 17] = [
    "code",
    "old_new",
    "roots",
    "semispace",
    "weak",
    "clear",
    "conservative_stack_scanning",
    "epilogue",
    "evacuate",
    "fast_promote",
    "finish",
    "mark",
    "minor_ms",
    "prologue",
    "scavenge",
    "sweep",
    "unmapper",
];

/// This has a dot too, but counts objects. So does any key that ends in `count`.
const NOT_A_SCOPE: &str = "mark.js_global_proxies";

/// How the scopes of the embedder's callbacks inside the pause begin.
const EMBEDDER_SCOPES: &str = "heap.external";

/// The scopes that lie inside the pause and do not hold each other. They become the record's
/// phases, so that a slow pause can be traced to one. A scavenge is all one scope, so its parts
/// stand here in its place.
const PHASES: [&str; 22] = [
    "clear",
    "complete.sweep_array_buffers",
    "complete.sweeping",
    "epilogue",
    "evacuate",
    "finish",
    "heap.external.epilogue",
    "heap.external.prologue",
    "heap.external.weak_global_handles",
    "heap.external_weak_global_handles",
    "mark",
    "old_new",
    "prologue",
    "roots",
    "scavenge.free_remembered_set",
    "scavenge.parallel",
    "scavenge.resize_new_space",
    "scavenge.roots",
    "scavenge.update_refs",
    "scavenge.weak",
    "semispace",
    "sweep",
];

/// Node 8 and Node 24 forget the space after the values of these keys.
const LACK_A_SPACE: [&str; 3] = [
    "scavenge.weak_global_handles.identify",
    "scavenge.weak_global_handles.process",
    "clear.join_filter_job",
];

/// What a key means to us.
#[derive(Clone, Copy)]
enum Key {
    /// The field at this place in [`Field::NAMES`].
    Field(usize),
    Scope {
        is_phase: bool,
    },
    Other,
}

impl Key {
    fn of(name: &'static str) -> Self {
        let alias =
            ALIASES.iter().find(|&&(alias, _)| alias == name).map(|&(_, field)| field as usize);
        match Field::NAMES.iter().position(|&field| field == name).or(alias) {
            Some(place) => Self::Field(place),
            None if name == NOT_A_SCOPE || name.ends_with("count") => Self::Other,
            None if name.contains('.') || OUTER_SCOPES.contains(&name) => {
                Self::Scope { is_phase: PHASES.contains(&name) }
            }
            None => Self::Other,
        }
    }
}

/// The text of each field that a line has.
struct Line<'a>([Option<&'a str>; Field::NAMES.len()]);

impl<'a> Line<'a> {
    #[inline]
    fn optional<T>(
        &self,
        field: Field,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Parsed<Option<T>> {
        let bad = LineError::BadValue(Field::NAMES[field as usize]);
        self.0[field as usize].map(|text| parse(text).ok_or(bad.into())).transpose()
    }

    #[inline]
    fn required<T>(&self, field: Field, parse: impl FnOnce(&'a str) -> Option<T>) -> Parsed<T> {
        self.optional(field, parse)?.ok_or(LineError::Missing(Field::NAMES[field as usize]).into())
    }
}

pub(super) struct NodePairs {
    keys: Dictionary<Key>,
    reasons: Names,
    record: Collection,
    /// The latest line's scopes that took any time.
    scopes: Vec<(&'static str, Duration)>,
    /// The latest line's phases. Those that took no time are here too, since that is usual for them.
    phases: Vec<(&'static str, Duration)>,
    /// V8 marks no end of a line, so a line with fewer pairs than before was cut. This holds that
    /// count, by a hash of the source and by the length of the `gc` value, which differs for each
    /// kind of collection that one version prints.
    pair_counts: HashMap<(u64, u8), usize>,
    heaps: Newest<Previous>,
}

impl NodePairs {
    pub(super) fn new() -> Self {
        Self {
            keys: Dictionary::new(Key::of),
            reasons: Names::default(),
            record: Collection::new(Kind::Young),
            scopes: Vec::new(),
            phases: Vec::new(),
            pair_counts: HashMap::default(),
            heaps: Newest::new(FORM),
        }
    }

    pub(super) fn read(
        &mut self,
        line: &GcLine<'_>,
        directory: &mut Directory,
    ) -> Parsed<Event<'_>> {
        let reduces_memory = match line.body.starts_with(JSON_START) {
            true => self.json(line.time, &line.body[JSON_START.len() - 1..])?,
            false => self.name_value(line)?,
        };
        let (record, scopes) = (&mut self.record, &self.scopes);
        for &(name, duration) in &self.phases {
            let mut steps = Steps::default();
            steps.duration = duration;
            record.phases.push(name, steps);
        }
        let goes_on = |heap: &Previous| line.time >= heap.end;
        self.heaps.visit(line.source, directory, goes_on, |heap, previous| {
            let growth = previous.advance(record);
            // Most versions give no reason here. A heap that is under pressure reduces its memory,
            // and one that is not has no need to collect before it has grown.
            let is_at_ease = record.reason == "unknown" && !reduces_memory;
            let trigger = match &growth {
                _ if !is_at_ease => Trigger::of(record),
                Some(growth) if growth.bytes < 64 << 10 => Trigger::Outside,
                _ if record.marking.steps > 0 => Trigger::InTime,
                _ => Trigger::Ordinary,
            };
            let embedder = scopes.iter().filter(|(name, _)| name.starts_with(EMBEDDER_SCOPES));
            let embedder_time =
                embedder.fold(Duration::ZERO, |sum, &(_, time)| sum.saturating_add(time));
            // Around a full collection, V8's figures may be those of another event.
            let has_interval = growth.is_some_and(|growth| {
                !record.mutator_time.is_zero() && record.allocated.total() == growth.bytes
            });
            let extras = Extras {
                trigger,
                reduces_memory,
                embedder_time,
                ..Extras::of(record, has_interval)
            };
            place_marking(record);
            Ok(Event::Collection(Finished { heap, record, extras, scopes }))
        })
    }

    /// Fills in the record, and returns whether V8 was trying to reduce its memory.
    fn name_value(&mut self, line: &GcLine<'_>) -> Parsed<bool> {
        let GcLine { source, time, body: mut rest, is_ended, .. } = *line;
        let (mut line, mut pairs) = (self.start_line(), 0);
        while !rest.is_empty() {
            let key = self.keys.take_key(&mut rest)?;
            let (whole, mut text) = (rest, take_value(&mut rest));
            if LACK_A_SPACE.contains(&self.keys.last_key()) && text.contains('=') {
                (text, rest) =
                    whole.split_at(text.find(char::is_alphabetic).ok_or(Damage::GARBLED)?);
            }
            self.keep(key, text, &mut line)?;
            pairs += 1;
        }
        let reduces_memory = fill_in(&line, time, &mut self.reasons, &mut self.record)?;
        let heap = std::hash::BuildHasher::hash_one(self.pair_counts.hasher(), source);
        let most = self
            .pair_counts
            .entry((heap, line.required(GcKind, |text| Some(text.len()))? as u8))
            .or_default();
        let last = self.keys.last_key();
        let ends_as_usual = match self.record.kind {
            Kind::Full => last == "compaction_speed",
            _ => ["_chunks", "_throughput", "_disposal_rate"].iter().any(|end| last.ends_with(end)),
        };
        if pairs < *most || !(is_ended || pairs == *most || ends_as_usual) {
            return Err(Damage::CUT);
        }
        // The program's own output can add a pair. If that counted, every later line would look cut.
        if ends_as_usual {
            *most = pairs;
        }
        Ok(reduces_memory)
    }

    /// As [`name_value`](Self::name_value). The object's end shows that the line is whole.
    fn json(&mut self, time: Duration, text: &str) -> Parsed<bool> {
        let mut json = serde_json::Deserializer::from_str(text);
        let line = json.deserialize_map(JsonLine(self));
        fill_in(&line.map_err(|_| Damage::GARBLED)?, time, &mut self.reasons, &mut self.record)
    }

    fn start_line<'a>(&mut self) -> Line<'a> {
        self.keys.start_line();
        self.scopes.clear();
        self.phases.clear();
        Line([None; _])
    }

    #[inline]
    fn keep<'a>(&mut self, key: Key, text: &'a str, line: &mut Line<'a>) -> Parsed<()> {
        match key {
            Key::Field(place) => line.0[place] = Some(text),
            Key::Scope { is_phase } => {
                let (name, mut time) = (self.keys.last_key(), Duration::ZERO);
                if !matches!(text, "0" | "0.0" | "0.00") {
                    time = from_ms(number(text).ok_or(LineError::BadValue(name))?);
                    self.scopes.push((name, time));
                }
                if is_phase {
                    self.phases.push((name, time));
                }
            }
            Key::Other if text.is_empty() => return Err(Damage::CUT),
            Key::Other => {}
        }
        Ok(())
    }
}

/// Takes the pairs of a JSON line one by one, without building the object.
struct JsonLine<'r>(&'r mut NodePairs);

impl<'a> Visitor<'a> for JsonLine<'_> {
    type Value = Line<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut pairs: A) -> Result<Line<'a>, A::Error> {
        let mut line = self.0.start_line();
        while let Some((name, value)) = pairs.next_entry::<&str, &RawValue>()? {
            let key = self.0.keys.key(name).map_err(A::Error::custom)?;
            self.0.keep(key, value.get(), &mut line).map_err(A::Error::custom)?;
        }
        Ok(line)
    }
}

/// Makes `record` that of the line, and returns whether V8 was trying to reduce its memory.
fn fill_in(
    line: &Line<'_>,
    end: Duration,
    reasons: &mut Names,
    record: &mut Collection,
) -> Parsed<bool> {
    let time = |text| number(text).map(from_ms);
    let count = |text: &str| text.parse().ok().or_else(|| number(text).map(|number| number as u64));
    let percent = |text: &str| {
        number(text.strip_suffix('%').unwrap_or(text)).filter(|&percent| percent < 1e15)
    };
    // Around a full collection, `mutator` and `allocated` may be negative, and are then of no use.
    let or_zero = |text: &str| text.parse::<f64>().ok().map(|number| number.max(0.0));
    let kind = |text: &str| match text.trim_matches('"') {
        "s" | "mms" | "mmc" => Some(Kind::Young),
        "mc" | "ms" => Some(Kind::Full),
        _ => None,
    };
    record.reset_to_one_pause(line.required(GcKind, kind)?, end, line.required(Pause, time)?);
    record.mutator_time = from_ms(line.required(Mutator, or_zero)?);
    record.time_to_safepoint = line.optional(TimeToSafepoint, time)?;
    record.before.object_bytes = Some(line.required(ObjectsBefore, count)?);
    record.after.object_bytes = Some(line.required(ObjectsAfter, count)?);
    record.before.committed_bytes = line.optional(CommittedBefore, count)?;
    record.after.committed_bytes = line.optional(CommittedAfter, count)?;
    record.before.hole_bytes = line.optional(HolesBefore, count)?;
    record.after.hole_bytes = line.optional(HolesAfter, count)?;
    record.allocated =
        Allocated::default().with(Space::Young, line.required(AllocatedTotal, or_zero)? as u64);
    record.promoted_bytes = Some(line.required(Promoted, count)?);
    record.stayed_young_bytes = line.optional(StayedYoung, count)?;

    let survival = line.required(PromotedPercent, percent)?
        + line.optional(StayedYoungPercent, percent)?.unwrap_or(0.0);
    let survivors =
        record.promoted_bytes.unwrap_or(0).saturating_add(record.stayed_young_bytes.unwrap_or(0));
    // With an empty young generation, V8 prints the previous collection's percentages.
    record.survival_percent = Some(survival).filter(|&survival| survivors > 0 || survival == 0.0);
    record.young_bytes_before = (survivors > 0 && survival > 0.0)
        .then(|| (100.0 * survivors as f64 / survival).round() as u64);

    record.marking.steps = line.optional(StepCount, count)?.unwrap_or(0);
    record.marking.duration = line.optional(StepsTime, time)?.unwrap_or_default();
    record.marking.longest = line.optional(LongestStep, time)?.unwrap_or_default();

    let mut reason =
        |json: &str| Some(reasons.keep_reason(&serde_json::from_str::<String>(json).ok()?));
    record.reason = line.optional(Reason, &mut reason)?.unwrap_or(record.reason);
    record.collector_reason =
        line.optional(CollectorReason, reason)?.filter(|reason| !reason.is_empty());
    Ok(matches!(line.0[ReducesMemory as usize], Some("1" | "true")))
}
