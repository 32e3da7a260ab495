//! The short line: ours, and Node's `--trace-gc`.

use super::fields::Names;
use super::node::mark_as_outside_pauses;
use super::{Damage, Form, Parsed, millis, reset, split_at_byte, take_number};
use crate::values::{Collection, HeapSize, Kind, Name};
use std::borrow::Cow;
use std::time::Duration;

pub(super) const NAMES: [(&str, Kind); 6] = [
    ("Scavenge ", Kind::Young),
    ("Mark-sweep ", Kind::Full),
    ("Mark-Compact ", Kind::Full),
    ("Incremental Mark-Compact ", Kind::Full),
    ("Minor Mark-Sweep ", Kind::Young),
    ("Minor Mark-Compact ", Kind::Young),
];

pub(super) fn parse(
    end: Duration,
    body: &str,
    is_ended: bool,
    reasons: &mut Names,
    record: &mut Collection,
) -> Parsed<Form> {
    Scanner(body).line(end, is_ended, reasons, record).ok_or(Damage::Garbled)
}

/// What is left of the line. A method that returns `None` has met something else than it takes.
struct Scanner<'a>(&'a str);

impl Scanner<'_> {
    fn line(
        &mut self,
        end: Duration,
        is_ended: bool,
        reasons: &mut Names,
        record: &mut Collection,
    ) -> Option<Form> {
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
        reset(record, kind, end, self.time()?);
        (record.before, record.after) = (before, after);
        let is_nodes = self.text(" / ").is_some();
        if is_nodes {
            self.number()?;
        }
        self.text(" ms")?;
        self.steps(record)?;
        if is_nodes {
            mark_as_outside_pauses(record);
            self.node_reasons(is_ended, reasons, record).map(|()| Form::NodeShort)
        } else {
            self.our_reasons(reasons, record).map(|()| Form::OurShort)
        }
    }

    fn sizes(&mut self) -> Option<HeapSize> {
        let (object_bytes, _, committed_bytes, _) =
            (self.size()?, self.text(" (")?, self.size()?, self.text(") ")?);
        Some(HeapSize { object_bytes, committed_bytes, hole_bytes: None })
    }

    fn size(&mut self) -> Option<Option<u64>> {
        match self.text("?") {
            Some(()) => Some(None),
            None => Some(Some((self.number()? * f64::from(1 << 20) + 0.5) as u64)),
        }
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

    fn node_reasons(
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

    fn our_reasons(&mut self, reasons: &mut Names, record: &mut Collection) -> Option<()> {
        let both = self.0.strip_prefix('[')?.strip_suffix("].")?;
        let (both, name) = both.split_once("] in [").map_or((both, None), |(a, b)| (a, Some(b)));
        record.heap_name = name.map(|name| Name::new(&unescaped(name)));
        let mut texts = both.splitn(2, "] [").map(|text| reasons.intern(&unescaped(text)));
        (record.reason, record.collector_reason) = (texts.next()?, texts.next());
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
        Some(millis(self.number()?).into())
    }
}

/// A reason is written with Rust's escapes.
fn unescaped(text: &str) -> Cow<'_, str> {
    match text.contains('\\').then(|| unescaper::unescape(text)) {
        Some(Ok(text)) => text.into(),
        _ => text.into(),
    }
}
