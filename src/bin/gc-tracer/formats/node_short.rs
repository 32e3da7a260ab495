//! Node's `--trace-gc`. Its interval is the growth since the line before.

use super::event::{Damage, Event, Extras, Finished, Parsed};
use super::fields::Names;
use super::sources::{Directory, Namesakes, Previous};
use super::{GcLine, split_at_byte, take_number, withhold_interval};
use crate::units::from_ms;
use gc_tracer::{Collection, HeapSize, Kind, Steps};
use std::time::Duration;

pub(super) const NAMES: [(&str, Kind); 6] = [
    ("Scavenge ", Kind::Young),
    ("Mark-sweep ", Kind::Full),
    ("Mark-Compact ", Kind::Full),
    ("Incremental Mark-Compact ", Kind::Full),
    ("Minor Mark-Sweep ", Kind::Young),
    ("Minor Mark-Compact ", Kind::Young),
];

pub(super) struct NodeShort {
    reasons: Names,
    record: Collection,
    heaps: Namesakes<Previous>,
}

impl NodeShort {
    pub(super) fn new() -> Self {
        let (record, heaps) = (Collection::new(Kind::Young), Namesakes::new("V8 short", false));
        Self { reasons: Names::default(), record, heaps }
    }

    pub(super) fn read(
        &mut self,
        line: &GcLine<'_>,
        directory: &mut Directory,
    ) -> Parsed<Event<'_>> {
        let record = &mut self.record;
        Scanner(line.body)
            .line(line.time, line.is_ended, &mut self.reasons, record)
            .ok_or(Damage::GARBLED)?;
        let choose = |all: &[_]| Previous::latest_if(all, |heap| line.time >= heap.end);
        self.heaps.visit(line.source, directory, choose, |heap, previous| {
            let has_interval =
                previous.advance(record).map(|growth| growth.fill_in(record)).is_some();
            let extras = Extras::of(record, has_interval);
            withhold_interval(record, extras);
            place_marking(record);
            Ok(Event::Collection(Finished { heap, record, extras, scopes: &[] }))
        })
    }
}

/// V8's steps are those before a full collection's pause. A young line repeats some of them, so
/// they are taken off its record.
pub(super) fn place_marking(record: &mut Collection) {
    if record.kind == Kind::Full {
        record.credited_marking = record.marking;
        record.marking_outside_pauses = record.marking.duration;
        record.incremental = record.marking.steps > 0 || !record.marking.duration.is_zero();
    } else {
        record.marking = Steps::default();
    }
}

/// What is left of the line. A method returns `None` if the line does not go on as it expects.
struct Scanner<'a>(&'a str);

impl Scanner<'_> {
    fn line(
        &mut self,
        end: Duration,
        is_ended: bool,
        reasons: &mut Names,
        record: &mut Collection,
    ) -> Option<()> {
        let &(_, kind) = NAMES.iter().find(|(name, _)| self.text(name).is_some())?;
        // Such as `(reduce)` and `(interleaved)`.
        while self.text("(").is_some() {
            self.0 = split_at_byte(self.0, b')')?.1.trim_ascii_start();
        }
        let (before, _, after, _) =
            (self.sizes()?, self.text("-> ")?, self.sizes()?, self.text("MB, ")?);
        if self.text("pooled: ").is_some() {
            self.number().and(self.text(" MB, "))?;
        }
        record.reset_to_one_pause(kind, end, self.time()?);
        (record.before, record.after) = (before, after);
        self.text(" / ")?;
        self.number()?;
        self.text(" ms")?;
        self.steps(record)?;
        self.reasons(is_ended, reasons, record)
    }

    fn sizes(&mut self) -> Option<HeapSize> {
        let (objects, _, committed, _) =
            (self.size()?, self.text(" (")?, self.size()?, self.text(") ")?);
        Some(HeapSize::new().objects(objects).committed(committed))
    }

    fn size(&mut self) -> Option<u64> {
        Some((self.number()? * f64::from(1 << 20) + 0.5) as u64)
    }

    fn steps(&mut self, record: &mut Collection) -> Option<()> {
        self.0 = self.0.trim_ascii_start();
        if self.text("(+ ").is_some() {
            record.marking.duration = self.time()?;
            self.text(" ms in ")?;
            record.marking.steps = self.number()? as u64;
            if self.text(" steps since start of marking, biggest step ").is_some() {
                record.marking.longest = self.time()?;
            }
            self.0 = split_at_byte(self.0, b')')?.1.trim_ascii_start();
        }
        Some(())
    }

    fn reasons(
        &mut self,
        is_ended: bool,
        reasons: &mut Names,
        record: &mut Collection,
    ) -> Option<()> {
        self.text("(average mu = ")?;
        let both = split_at_byte(self.0, b')')?.1;
        // Before Node 18, nothing stands between the two.
        let (reason, collector_reason) =
            split_at_byte(both, b';').or(is_ended.then_some((both, "")))?;
        let mut intern = |text: &str| {
            Some(text.trim_ascii()).filter(|text| !text.is_empty()).map(|text| reasons.intern(text))
        };
        (record.reason, record.collector_reason) = (intern(reason)?, intern(collector_reason));
        Some(())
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
