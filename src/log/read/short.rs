//! Reads the short line.

use super::{names::Names, take_count};
use crate::log::short::title;
use crate::values::{Collection, HeapSize, Kind, Name, Nanos};
use std::borrow::Cow;
use std::time::Duration;

pub(super) fn split_kind(body: &str) -> Option<(Kind, &str)> {
    let after = |kind| Some((kind, body.strip_prefix(title(kind))?.strip_prefix(' ')?));
    Kind::ALL.into_iter().find_map(after)
}

/// Returns `None` if the rest of the line is not as we write it.
pub(super) fn read(
    kind: Kind,
    end: Duration,
    rest: &str,
    names: &mut Names,
    record: &mut Collection,
) -> Option<()> {
    let mut line = Scanner(rest);
    let (before, _, after) = (line.sizes()?, line.text("-> ")?, line.sizes()?);
    let (_, pause, _) = (line.text("MB, ")?, line.time()?, line.text(" ms ")?);
    record.reset_to_one_pause(kind, end, pause);
    (record.before, record.after) = (before, after);
    if line.text("(+ ").is_some() {
        record.marking.duration = line.time()?;
        line.text(" ms in ")?;
        record.marking.steps = take_count(&mut line.0)?;
        if line.text(" steps since start of marking, biggest step ").is_some() {
            record.marking.longest = line.time()?;
        }
        line.0 = line.0.split_once(") ")?.1;
        record.lacks_marking_outside_pauses = record.marking.steps > 0;
    }
    if kind == Kind::Full {
        record.credited_marking = record.marking;
    }
    // The writer escapes brackets in the text, so each of these ends at the first one.
    record.reason = names.keep_reason(&line.bracketed("[")?);
    record.collector_reason = line.bracketed(" [").map(|reason| names.keep_reason(&reason));
    record.heap_name = line.bracketed(" in [").map(|name| Name::new(&name));
    (line.0 == ".").then_some(())
}

/// What is left of the line. A method returns `None` if the line does not go on as it expects.
struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    #[inline]
    fn text(&mut self, text: &str) -> Option<()> {
        self.0.strip_prefix(text).map(|rest| self.0 = rest)
    }

    fn sizes(&mut self) -> Option<HeapSize> {
        let (object_bytes, _, committed_bytes, _) =
            (self.size()?, self.text(" (")?, self.size()?, self.text(") ")?);
        Some(HeapSize { object_bytes, committed_bytes, hole_bytes: None })
    }

    fn size(&mut self) -> Option<Option<u64>> {
        match self.text("?") {
            Some(()) => Some(None),
            None => Some(Some(self.tenths()?.saturating_mul(1 << 20).saturating_add(5) / 10)),
        }
    }

    fn time(&mut self) -> Option<Duration> {
        Some(Nanos(self.tenths()?.saturating_mul(100_000)).into())
    }

    /// Takes a number with one decimal.
    fn tenths(&mut self) -> Option<u64> {
        let (whole, _, tenths) =
            (take_count(&mut self.0)?, self.text(".")?, take_count(&mut self.0)?);
        whole.checked_mul(10)?.checked_add(tenths).filter(|_| tenths < 10)
    }

    fn bracketed(&mut self, opening: &str) -> Option<Cow<'a, str>> {
        let (text, rest) = self.0.strip_prefix(opening)?.split_once(']')?;
        self.0 = rest;
        Some(text.contains('\\').then(|| unescaped(text)).flatten().map_or(text.into(), Cow::Owned))
    }
}

/// Undoes the escapes that the writer uses.
fn unescaped(mut text: &str) -> Option<String> {
    let mut plain = String::new();
    while let Some((before, escape)) = text.split_once('\\') {
        let character;
        (character, text) = match escape.split_at_checked(1)? {
            ("n", rest) => ('\n', rest),
            ("r", rest) => ('\r', rest),
            ("t", rest) => ('\t', rest),
            ("0", rest) => ('\0', rest),
            ("\\", rest) => ('\\', rest),
            _ => {
                let (digits, rest) = escape.strip_prefix("u{")?.split_once('}')?;
                (char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest)
            }
        };
        plain.push_str(before);
        plain.push(character);
    }
    Some(plain + text)
}
