//! Our own name=value line, back into the record that wrote it.

use super::fields::{Dictionary, Names, Values, take_value};
use super::{Damage, NAME_VALUE_START, Parsed};
use crate::estimate::{DEFAULT_HISTORY, LONGEST_HISTORY};
use crate::log::keys::{self, Key as Fixed, Key::*};
use crate::values::{
    Allocated, Collection, Kind, MARKING, Name, PhaseTable, Tally, TracerId, survival_percent,
};
use std::time::{Duration, SystemTime};

#[derive(Clone, Copy)]
pub(super) enum Key {
    Fixed(usize),
    PhaseTime(&'static str),
    PhaseSteps,
    PhaseBytes,
    PhaseLongest,
    /// Added by a later version.
    Unknown,
}

impl Key {
    pub(super) fn of(name: &'static str) -> Self {
        match place_of(name) {
            Some(place) => Self::Fixed(place),
            None if name.starts_with(keys::OUR_PREFIX) => Self::Unknown,
            None if name.ends_with(keys::STEPS_SUFFIX) => Self::PhaseSteps,
            None if name.ends_with(keys::BYTES_SUFFIX) => Self::PhaseBytes,
            None if name.ends_with(keys::LONGEST_SUFFIX) => Self::PhaseLongest,
            None => Self::PhaseTime(name),
        }
    }
}

fn place_of(name: &str) -> Option<usize> {
    Fixed::NAMES.iter().position(|&fixed| fixed == name)
}

type Line<'a> = Values<'a, { Fixed::NAMES.len() }>;

pub(super) fn wrote(mut body: &str) -> bool {
    body.starts_with(NAME_VALUE_START)
        && !take_value(&mut body).is_empty()
        && body.starts_with(Format.name())
}

pub(super) fn parse(
    mut rest: &str,
    keys: &mut Dictionary<Key>,
    reasons: &mut Names,
    record: &mut Collection,
) -> Parsed<()> {
    *record = Collection::blank(TracerId(0), Kind::Young);
    let (mut line, phases) = (Line::new(Fixed::NAMES), &mut record.phases.slots);
    phases.push((PhaseTable::MARKING_NAME, Tally::default()));
    // A phase that the host declared has a count too. V8's three are printed regardless.
    let mut latest_phase = None;
    keys.start_line();
    while !rest.is_empty() {
        let (key, text) = (keys.take_key(&mut rest)?, take_value(&mut rest));
        let bad = Damage::BadValue(keys.last_key());
        let tally = phases.last_mut().map(|(_, tally)| tally).ok_or(bad)?;
        match key {
            Key::Fixed(place) => line.texts[place] = Some(text),
            Key::PhaseTime(name) => latest_phase = Some((name, time(text).ok_or(bad)?.into())),
            Key::PhaseSteps => {
                let ((name, time), steps) = latest_phase.take().zip(count(text)).ok_or(bad)?;
                phases
                    .try_push((name, Tally { steps, time, ..Tally::default() }))
                    .map_err(|_| bad)?;
            }
            Key::PhaseBytes => tally.bytes = count(text).ok_or(bad)?,
            Key::PhaseLongest => tally.longest = time(text).ok_or(bad)?.into(),
            Key::Unknown => {}
        }
    }
    if line.required(Format, count)? > keys::VERSION {
        return Err(Damage::NewerFormat);
    }
    record.end = line.optional(End, time).ok().flatten().ok_or(Damage::Cut)?;
    for unknown in line.texts[Unknown as usize].into_iter().flat_map(|list| list.split('-')) {
        if let Some(place) = place_of(unknown) {
            line.texts[place] = None;
        }
    }
    read_times(&line, record)?;
    read_sizes(&line, record)?;
    read_marking(&line, record)?;
    let mut reason = |text| Some(reasons.intern(&word(text)?));
    record.reason = line.required(Reason, &mut reason)?;
    record.collector_reason = line.optional(CollectorReason, reason)?;
    record.heap_name = line.optional(HeapName, |text| Some(Name::new(&word(text)?)))?;
    record.sequence = line.required(Sequence, count)?;
    let history =
        |text: &str| text.parse().ok().filter(|entries| (1..=LONGEST_HISTORY).contains(entries));
    record.rates.history = line.optional(History, history)?.unwrap_or(DEFAULT_HISTORY);
    Ok(())
}

fn read_times(line: &Line<'_>, record: &mut Collection) -> Parsed<()> {
    record.start = line.required(Start, time)?;
    record.last_pause_end = line.required(LastPauseEnd, time)?;
    record.wall_clock =
        line.required(UnixTime, |text| SystemTime::UNIX_EPOCH.checked_add(time(text)?))?;
    record.pauses = line.required(Pauses, |text| count(text).filter(|&pauses| pauses > 0))?;
    record.pause = line.required(Pause, time)?;
    record.longest_pause = line.required(LongestPause, time)?;
    record.last_pause = line.required(LastPause, time)?;
    record.time_to_safepoint = line.optional(TimeToSafepoint, time)?;
    record.mutator_time = line.required(Mutator, time)?;
    record.paused_in_interval = line.required(PausedInInterval, time)?;
    record.mutator_step_time = line.required(MutatorStepTime, time)?;
    Ok(())
}

fn read_sizes(line: &Line<'_>, record: &mut Collection) -> Parsed<()> {
    let [young, old, external] =
        [AllocatedYoung, AllocatedOld, AllocatedExternal].map(|key| line.required(key, count));
    record.allocated = Allocated([young?, old?, external?]);
    line.required(AllocatedTotal, |text| {
        count(text).filter(|&total| total == record.allocated.total())
    })?;
    for (bytes, key) in [
        (&mut record.before.object_bytes, ObjectsBefore),
        (&mut record.before.committed_bytes, CommittedBefore),
        (&mut record.before.hole_bytes, HolesBefore),
        (&mut record.after.object_bytes, ObjectsAfter),
        (&mut record.after.committed_bytes, CommittedAfter),
        (&mut record.after.hole_bytes, HolesAfter),
        (&mut record.young_bytes_before, YoungBefore),
        (&mut record.promoted_bytes, Promoted),
        (&mut record.stayed_young_bytes, StayedYoung),
    ] {
        *bytes = line.optional(key, count)?;
    }
    record.survival_percent = survival_percent(record.survivor_bytes(), record.young_bytes_before);
    Ok(())
}

fn read_marking(line: &Line<'_>, record: &mut Collection) -> Parsed<()> {
    let kind = |text| Kind::ALL.into_iter().find(|&kind| keys::kind_value(kind) == text);
    record.kind = line.required(GcKind, kind)?;
    let longest = if record.kind == Kind::Young { YoungLongestStep } else { LongestStep };
    let marking = Tally {
        steps: line.required(Steps, count)?,
        bytes: line.required(Marked, count)?,
        time: line.required(StepsTime, time)?.into(),
        longest: line.required(longest, time)?.into(),
    };
    (record.marking, record.phases.slots[MARKING].1) = (marking.into(), marking);
    if let Some(steps) = line.optional(OwnSteps, count)? {
        record.credited_marking.steps = steps;
        record.credited_marking.bytes = line.required(OwnMarked, count)?;
        record.credited_marking.duration = line.required(OwnStepsTime, time)?;
        record.credited_marking.longest = line.required(OwnLongestStep, time)?;
    }
    if record.kind == Kind::Full {
        record.credited_marking = record.marking;
        record.incremental = line.required(Incremental, count)? != 0;
        record.marking_outside_pauses = line.required(MarkingOutsidePauses, time)?;
        record.marking_wall_time = line.required(MarkingWallTime, time)?;
    }
    Ok(())
}

#[inline]
fn count(text: &str) -> Option<u64> {
    text.parse().ok()
}

/// Milliseconds with exactly three decimals, as integers, since a date has more digits than an `f64`.
#[inline]
fn time(text: &str) -> Option<Duration> {
    let (whole, decimals) = text.split_at_checked(text.len().checked_sub(4)?)?;
    let micros =
        count(whole)?.checked_mul(1000)?.checked_add(count(decimals.strip_prefix('.')?)?)?;
    Some(Duration::from_micros(micros))
}

/// Undoes the escapes of a reason.
fn word(text: &str) -> Option<String> {
    let (mut bytes, mut rest) =
        (Vec::with_capacity(text.len()), if text == "-" { "" } else { text });
    while let Some(&byte) = rest.as_bytes().first() {
        let (byte, length) = match byte {
            b'-' => (u8::from_str_radix(rest.get(1..3)?, 16).ok()?, 3),
            b'_' => (b' ', 1),
            _ => (byte, 1),
        };
        bytes.push(byte);
        rest = rest.get(length..)?;
    }
    String::from_utf8(bytes).ok()
}
