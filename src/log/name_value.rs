//! The name=value line, for programs. It holds the whole record.

use super::keys::{self, Family, Key};
use super::{millis, run, write_prefix};
use crate::values::{
    Collection, DEFAULT_HISTORY, Kind, Nanos, Rate, Space, Steps, Who, survival_percent,
};
use arrayvec::ArrayVec;
use std::fmt::{self, Display, Write};
use std::time::{Duration, SystemTime};

impl Collection {
    /// The name=value log line, with no line break. `gc-tracer report` and V8's scripts read it.
    ///
    /// ```
    /// let mut tracer = gc_tracer::Tracer::new();
    /// tracer.begin_pause();
    /// let collection = tracer.end_pause(gc_tracer::Outcome::full()).unwrap();
    /// println!("{}", collection.name_value_line());
    /// ```
    pub fn name_value_line(&self) -> impl Display + '_ {
        fmt::from_fn(move |f| {
            write_prefix(f, self)?;
            write!(f, "{}={}", Key::Pause, millis::<3>(self.pause))?;
            let mut line = Pairs { f, unknown: ArrayVec::new() };
            // The format comes early, so that a reader knows even a cut line for ours.
            line.pair(Key::Format, keys::VERSION)?;
            line.v8_keys(self)?;
            line.phases(self)?;
            line.our_keys(self)
        })
    }
}

struct Pairs<'a, 'b> {
    f: &'a mut fmt::Formatter<'b>,
    /// The keys that V8's scripts need and that were printed as 0 for want of a value.
    unknown: ArrayVec<Key, 7>,
}

impl Pairs<'_, '_> {
    fn v8_keys(&mut self, record: &Collection) -> fmt::Result {
        self.time(Key::Mutator, record.mutator_time)?;
        self.pair(Key::GcKind, keys::kind_value(record.kind))?;
        self.required(Key::ObjectsBefore, record.before.object_bytes)?;
        self.required(Key::ObjectsAfter, record.after.object_bytes)?;
        self.required(Key::HolesBefore, record.before.hole_bytes)?;
        self.required(Key::HolesAfter, record.after.hole_bytes)?;
        self.pair(Key::AllocatedTotal, record.allocated.total())?;
        self.required(Key::Promoted, record.promoted_bytes)?;
        self.pair(Key::Steps, record.marking.steps)?;
        self.time(Key::StepsTime, record.marking.duration)?;
        if record.kind == Kind::Young {
            self.rate(Key::YoungSpeed, record.rates.young_speed)?;
        } else {
            self.time(Key::LongestStep, record.marking.longest)?;
            self.rate(Key::MarkingSpeed, record.rates.marking_speed)?;
        }
        self.rate(Key::YoungAllocationRate, record.rates.young_allocation)?;
        let percent = |part| survival_percent(part, record.young_bytes_before).map(decimal);
        self.optional(Key::PromotedPercent, percent(record.promoted_bytes))?;
        self.optional(Key::StayedYoungPercent, percent(record.stayed_young_bytes))
    }

    fn phases(&mut self, record: &Collection) -> fmt::Result {
        for name in keys::V8_PHASES {
            if record.phases.slots.iter().all(|&(declared, _)| declared != name) {
                self.time(name, Duration::ZERO)?;
            }
        }
        for (name, steps) in record.phases.iter().skip(1) {
            self.time(name, steps.duration)?;
            write!(self.f, " {name}{}={}", keys::STEPS_SUFFIX, steps.steps)?;
            if steps.steps > 0 {
                write!(self.f, " {name}{}={}", keys::BYTES_SUFFIX, steps.bytes)?;
                write!(self.f, " {name}{}={}", keys::LONGEST_SUFFIX, millis::<3>(steps.longest))?;
            }
        }
        Ok(())
    }

    fn our_keys(&mut self, record: &Collection) -> fmt::Result {
        let unix_time = record.wall_clock.duration_since(SystemTime::UNIX_EPOCH);
        let run = record.logged_run.unwrap_or_else(|| Some(run::id(record.tracer_id)));
        self.optional(Key::Run, run)?;
        self.optional(Key::HeapName, record.heap_name.as_deref().map(word))?;
        self.pair(Key::Sequence, record.sequence)?;
        self.pair(Key::Reason, word(record.reason))?;
        self.optional(Key::CollectorReason, record.collector_reason.map(word))?;
        self.time(Key::Start, record.start)?;
        self.time(Key::LastPauseEnd, record.last_pause_end)?;
        self.time(Key::UnixTime, unix_time.unwrap_or_default())?;
        self.pair(Key::Pauses, record.pauses)?;
        self.time(Key::LongestPause, record.longest_pause)?;
        self.time(Key::LastPause, record.last_pause)?;
        self.optional(Key::TimeToSafepoint, record.time_to_safepoint.map(millis::<3>))?;
        self.time(Key::PausedInInterval, record.paused_in_interval)?;
        self.time(Key::MutatorStepTime, record.mutator_step_time)?;
        self.pair(Key::AllocatedYoung, record.allocated.get(Space::Young))?;
        self.pair(Key::AllocatedOld, record.allocated.get(Space::Old))?;
        self.pair(Key::AllocatedExternal, record.allocated.get(Space::External))?;
        self.optional(Key::CommittedBefore, record.before.committed_bytes)?;
        self.optional(Key::CommittedAfter, record.after.committed_bytes)?;
        self.optional(Key::YoungBefore, record.young_bytes_before)?;
        self.optional(Key::StayedYoung, record.stayed_young_bytes)?;
        self.pair(Key::Marked, record.marking.bytes)?;
        if record.kind == Kind::Young {
            self.time(Key::YoungLongestStep, record.marking.longest)?;
            let own = record.credited_marking;
            if own != Steps::default() {
                self.pair(Key::OwnSteps, own.steps)?;
                self.time(Key::OwnStepsTime, own.duration)?;
                self.pair(Key::OwnMarked, own.bytes)?;
                self.time(Key::OwnLongestStep, own.longest)?;
            }
        } else {
            self.pair(Key::Incremental, u8::from(record.incremental))?;
            self.time(Key::MarkingOutsidePauses, record.marking_outside_pauses)?;
            self.time(Key::MarkingWallTime, record.marking_wall_time)?;
        }
        self.optional(Key::HeapLimit, record.heap_limit_bytes)?;
        self.optional(Key::Live, record.live_bytes)?;
        self.optional(Key::CpuTime, record.cpu_time.map(millis::<3>))?;
        self.optional(Key::MajorFaults, record.major_faults)?;
        self.optional(Key::Preemptions, record.preemptions)?;
        let (scheduling, nanos) = (record.roles.scheduling, |time: Nanos| millis::<3>(time.into()));
        self.optional(Key::StoppingCpuTime, scheduling.stopping_cpu_time.map(nanos))?;
        self.optional(Key::LateCpuTime, scheduling.late_cpu_time.map(nanos))?;
        self.optional(Key::Sleeps, scheduling.sleeps)?;
        self.optional(Key::ProcessThreads, scheduling.threads)?;
        self.optional(Key::LongestMutatorStep, record.longest_mutator_step.map(millis::<3>))?;
        self.roles(record)?;
        self.optional(Key::History, Some(record.rates.history).filter(|&n| n != DEFAULT_HISTORY))?;
        for (place, key) in self.unknown.iter().enumerate() {
            match place {
                0 => write!(self.f, " {}={key}", Key::Unknown)?,
                _ => write!(self.f, "-{key}")?,
            }
        }
        // This comes last, and has a fixed number of decimals, so that a reader can tell a cut line.
        self.time(Key::End, record.end)
    }

    fn roles(&mut self, record: &Collection) -> fmt::Result {
        let (roles, number) = (&record.roles, |who: Who| who.map_or(0, |place| place + 1));
        for (thread, number) in roles.threads.iter().zip(1..) {
            self.member(Family::ThreadName, number, word(thread.name()))?;
            thread.os_id().map_or(Ok(()), |id| self.member(Family::ThreadId, number, id))?;
        }
        if let Some(last) = roles.last_to_stop {
            self.pair(Key::LateThread, number(last.who))?;
            self.time(Key::Late, last.late.into())?;
            self.time(Key::LateAlone, last.alone.into())?;
        }
        if let Some((who, bytes)) = roles.top_allocator {
            self.pair(Key::TopAllocator, number(who))?;
            self.pair(Key::TopAllocated, bytes)?;
        }
        for (&(phase, _), share) in record.phases.slots.iter().zip(&roles.phases) {
            if share.threads > 0 {
                self.member(Family::Threads, phase, share.threads)?;
                self.member(Family::Busiest, phase, number(share.busiest))?;
                self.member(Family::BusiestTime, phase, millis::<3>(share.busiest_time.into()))?;
            }
            if share.outside_pauses > Nanos::ZERO {
                self.member(Family::Outside, phase, millis::<3>(share.outside_pauses.into()))?;
            }
        }
        Ok(())
    }

    fn member(&mut self, family: Family, member: impl Display, value: impl Display) -> fmt::Result {
        self.pair(format_args!("{}{member}", family.prefix()), value)
    }

    fn pair(&mut self, key: impl Display, value: impl Display) -> fmt::Result {
        write!(self.f, " {key}={value}")
    }

    fn time(&mut self, key: impl Display, time: Duration) -> fmt::Result {
        self.pair(key, millis::<3>(time))
    }

    fn rate(&mut self, key: Key, rate: Option<Rate>) -> fmt::Result {
        self.required(key, rate.map(|rate| decimal(rate.bytes_per_ms())))
    }

    fn optional(&mut self, key: impl Display, value: Option<impl Display>) -> fmt::Result {
        value.map_or(Ok(()), |value| self.pair(key, value))
    }

    fn required(&mut self, key: Key, value: Option<impl Display>) -> fmt::Result {
        match value {
            Some(value) => self.pair(key, value),
            None => {
                self.unknown.push(key);
                self.pair(key, 0)
            }
        }
    }
}

fn decimal(number: f64) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{number:.3}"))
}

/// Any text as one value that V8's pattern matches: `_` for a space, `-` and two hex digits for
/// each other byte that is not a letter or digit, and a lone `-` for no text.
fn word(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        if text.is_empty() {
            return f.write_char('-');
        }
        text.bytes().try_for_each(|byte| match byte {
            b' ' => f.write_char('_'),
            _ if byte.is_ascii_alphanumeric() => f.write_char(byte.into()),
            _ => write!(f, "-{byte:02X}"),
        })
    })
}
