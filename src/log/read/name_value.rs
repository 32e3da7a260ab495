//! Reads the name=value line.

use super::names::Names;
use super::pairs::{KeyOrder, Meaning};
use super::{LineError, roles, take_count};
use crate::log::keys::{self, Key, Key::*};
use crate::values::{Allocated, Collection, Kind, MARKING, Name, PhaseTable, Rate, Tally};
use crate::values::{LONGEST_HISTORY, LastToStop, Scheduling, survival_percent};
use std::borrow::Cow;
use std::time::{Duration, SystemTime};

type Parsed<T> = Result<T, LineError>;

/// The text of each fixed key's value, by the key's place in [`Key::NAMES`].
struct Values<'a>([Option<&'a str>; Key::NAMES.len()]);

impl<'a> Values<'a> {
    #[inline]
    fn optional<T>(&self, key: Key, parse: impl FnOnce(&'a str) -> Option<T>) -> Parsed<Option<T>> {
        self.0[key as usize].map(|text| parse(text).ok_or(LineError::bad(key))).transpose()
    }

    #[inline]
    fn required<T>(&self, key: Key, parse: impl FnOnce(&'a str) -> Option<T>) -> Parsed<T> {
        self.optional(key, parse)?.ok_or(LineError::Missing(key.name()))
    }
}

/// V8's lines start with the same key, but only ours have the format next.
pub(super) fn is_start_of(body: &str) -> bool {
    let pairs = body.split_once(' ').filter(|(first, _)| first.starts_with(Pause.name()));
    pairs.is_some_and(|(_, rest)| rest.trim_ascii_start().starts_with(Format.name()))
}

/// Splits the line into its fixed keys' values, and reads its phases into `record`.
fn split<'a>(
    mut rest: &'a str,
    order: &mut KeyOrder,
    names: &mut Names,
    record: &mut Collection,
) -> Parsed<Values<'a>> {
    let mut values = Values([None; Key::NAMES.len()]);
    record.phases.slots.push((PhaseTable::MARKING_NAME, Tally::default()));
    // A phase that the host declared has a count of steps next. V8's three are printed regardless.
    let (mut latest_time, mut place) = (None, 0);
    while !rest.is_empty() {
        let (name, meaning, text) = order.take_pair(place, &mut rest, names)?;
        let phases = &mut record.phases.slots;
        let (bad, last) = (LineError::BadValue(name), phases.len() - 1);
        place += 1;
        match meaning {
            Meaning::Fixed(key) if values.0[key as usize].is_some() => {
                return Err(LineError::Garbled);
            }
            Meaning::Fixed(key) => values.0[key as usize] = Some(text),
            Meaning::PhaseTime => latest_time = Some((name, time(text).ok_or(bad)?.into())),
            Meaning::PhaseSteps => {
                let of_this_phase =
                    latest_time.take().filter(|&(phase, _)| name.starts_with(phase));
                let ((name, time), steps) = of_this_phase.zip(count(text)).ok_or(bad)?;
                if phases.iter().any(|&(earlier, _)| earlier == name) {
                    return Err(LineError::Garbled);
                }
                phases
                    .try_push((name, Tally { steps, time, ..Tally::default() }))
                    .map_err(|_| bad)?;
            }
            Meaning::PhaseBytes => phases[last].1.bytes = count(text).ok_or(bad)?,
            Meaning::PhaseLongest => phases[last].1.longest = time(text).ok_or(bad)?.into(),
            Meaning::Member(family) => {
                roles::read(family, &name[family.prefix().len()..], text, record).ok_or(bad)?
            }
            Meaning::Later => {}
        }
    }
    Ok(values)
}

pub(super) fn read(
    body: &str,
    order: &mut KeyOrder,
    names: &mut Names,
    record: &mut Collection,
) -> Parsed<()> {
    *record = Collection::new(Kind::Young);
    // A later format may give a key a value that this one does not allow.
    let mut line = split(body, order, names, record).map_err(|error| {
        let format = body.split(' ').find_map(|pair| pair.strip_prefix("gc.format="));
        if format.and_then(count) > Some(keys::VERSION) { LineError::NewerFormat } else { error }
    })?;
    if line.required(Format, count)? > keys::VERSION {
        return Err(LineError::NewerFormat);
    }
    record.end = line.optional(End, time).ok().flatten().ok_or(LineError::Cut)?;
    let unknown = line.0[Unknown as usize].unwrap_or_default();
    for name in unknown.as_bytes().split(|&byte| byte == b'-') {
        if let Some(key) = Key::named(name) {
            line.0[key as usize] = None;
        }
    }
    read_times(&line, record)?;
    read_sizes(&line, record)?;
    read_marking(&line, record)?;
    read_roles(&line, record)?;
    let mut reason = |text| Some(names.keep_reason(&word(text)?));
    record.reason = line.required(Reason, &mut reason)?;
    record.collector_reason = line.optional(CollectorReason, reason)?;
    record.heap_name = line.optional(HeapName, |text| Some(Name::new(&word(text)?)))?;
    record.logged_run = Some(line.optional(Run, count)?);
    record.sequence = line.required(Sequence, count)?;
    let history =
        |text: &str| text.parse().ok().filter(|entries| (1..=LONGEST_HISTORY).contains(entries));
    record.rates.history = line.optional(History, history)?.unwrap_or(record.rates.history);
    // Nothing is worked out from these, so a line is worth reading without them.
    let rate = |key: Key| {
        line.0[key as usize]
            .and_then(thousandths)
            .map(|rate| Rate::from_bytes_per_ms(rate as f64 / 1e3))
    };
    record.rates.young_speed = rate(YoungSpeed);
    record.rates.marking_speed = rate(MarkingSpeed);
    record.rates.young_allocation = rate(YoungAllocationRate);
    Ok(())
}

fn read_times(line: &Values<'_>, record: &mut Collection) -> Parsed<()> {
    record.start = line.required(Start, time)?;
    record.last_pause_end = line.required(LastPauseEnd, time)?;
    record.wall_clock =
        line.required(UnixTime, |text| SystemTime::UNIX_EPOCH.checked_add(time(text)?))?;
    record.pauses = line.required(Pauses, |text| count(text).filter(|&pauses| pauses > 0))?;
    record.pause = line.required(Pause, time)?;
    record.longest_pause = line.required(LongestPause, time)?;
    record.last_pause = line.required(LastPause, time)?;
    record.time_to_safepoint = line.optional(TimeToSafepoint, time)?;
    record.cpu_time = line.optional(CpuTime, time)?;
    record.major_faults = line.optional(MajorFaults, count)?;
    record.preemptions = line.optional(Preemptions, count)?;
    record.roles.scheduling = Scheduling {
        stopping_cpu_time: line.optional(StoppingCpuTime, time)?.map(Into::into),
        late_cpu_time: line.optional(LateCpuTime, time)?.map(Into::into),
        sleeps: line.optional(Sleeps, count)?,
        threads: line.optional(ProcessThreads, count)?,
    };
    record.longest_mutator_step = line.optional(LongestMutatorStep, time)?;
    record.mutator_time = line.required(Mutator, time)?;
    record.paused_in_interval = line.required(PausedInInterval, time)?;
    record.mutator_step_time = line.required(MutatorStepTime, time)?;
    Ok(())
}

fn read_sizes(line: &Values<'_>, record: &mut Collection) -> Parsed<()> {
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
        (&mut record.heap_limit_bytes, HeapLimit),
        (&mut record.live_bytes, Live),
        (&mut record.promoted_bytes, Promoted),
        (&mut record.stayed_young_bytes, StayedYoung),
    ] {
        *bytes = line.optional(key, count)?;
    }
    record.survival_percent = survival_percent(record.survivor_bytes(), record.young_bytes_before);
    Ok(())
}

fn read_roles(line: &Values<'_>, record: &mut Collection) -> Parsed<()> {
    if let Some(who) = line.optional(LateThread, roles::who)? {
        let (late, alone) =
            (line.required(Late, time)?.into(), line.required(LateAlone, time)?.into());
        record.roles.last_to_stop = Some(LastToStop { who, late, alone });
    }
    if let Some(who) = line.optional(TopAllocator, roles::who)? {
        record.roles.top_allocator = Some((who, line.required(TopAllocated, count)?));
    }
    Ok(())
}

fn read_marking(line: &Values<'_>, record: &mut Collection) -> Parsed<()> {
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
pub(super) fn count(mut text: &str) -> Option<u64> {
    take_count(&mut text).filter(|_| text.is_empty())
}

/// Reads a number with exactly three decimals as an integer, since a date has more digits than an
/// `f64` keeps.
#[inline]
fn thousandths(mut text: &str) -> Option<u64> {
    let whole = take_count(&mut text)?;
    let decimals = text.strip_prefix('.').filter(|decimals| decimals.len() == 3)?;
    whole.checked_mul(1000)?.checked_add(count(decimals)?)
}

#[inline]
pub(super) fn time(millis: &str) -> Option<Duration> {
    thousandths(millis).map(Duration::from_micros)
}

/// Undoes the escapes of a reason or a name.
pub(super) fn word(text: &str) -> Option<Cow<'_, str>> {
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Some(text.into());
    }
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
    String::from_utf8(bytes).ok().map(Cow::Owned)
}
