//! The short line, for people.

use super::{millis, write_prefix};
use crate::values::{Collection, HeapSize, Kind};
use std::fmt::{self, Write};

/// The short log line, with no line break. Sizes are in MiB, and `?` where unknown.
///
/// ```text
/// [4242:1]      131 ms: Scavenge 5.4 (6.5) -> 4.8 (8.8) MB, 1.0 ms [nursery full].
/// ```
impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_prefix(f, self)?;
        let name = title(self.kind);
        let (before, after, pause) =
            (sizes(self.before), sizes(self.after), millis::<1>(self.pause));
        write!(f, "{name} {before} -> {after} MB, {pause} ms")?;
        if self.marking.steps > 0 {
            let (time, longest) =
                (millis::<1>(self.marking.duration), millis::<1>(self.marking.longest));
            write!(f, " (+ {time} ms in {} steps since ", self.marking.steps)?;
            match self.kind {
                Kind::Young => f.write_str("last GC)")?,
                Kind::Full => write!(f, "start of marking, biggest step {longest} ms)")?,
            }
        }
        for reason in [Some(self.reason), self.collector_reason].into_iter().flatten() {
            write_in_brackets(f, reason)?;
        }
        if let Some(name) = &self.heap_name {
            f.write_str(" in")?;
            write_in_brackets(f, name)?;
        }
        f.write_char('.')
    }
}

/// V8's word for the kind, which log viewers know.
pub(super) fn title(kind: Kind) -> &'static str {
    match kind {
        Kind::Young => "Scavenge",
        Kind::Full => "Mark-sweep",
    }
}

/// Escapes whatever could end the brackets or the line, or steer a terminal.
fn write_in_brackets(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    f.write_str(" [")?;
    for character in text.chars() {
        match character {
            '[' | ']' => write!(f, "{}", character.escape_unicode())?,
            '\'' | '"' => f.write_char(character)?,
            _ => write!(f, "{}", character.escape_debug())?,
        }
    }
    f.write_char(']')
}

fn sizes(heap: HeapSize) -> impl fmt::Display {
    let [objects, committed] = [heap.object_bytes, heap.committed_bytes].map(|bytes| {
        fmt::from_fn(move |f| match bytes {
            Some(bytes) => write!(f, "{:.1}", bytes as f64 / f64::from(1 << 20)),
            None => f.write_char('?'),
        })
    });
    fmt::from_fn(move |f| write!(f, "{objects} ({committed})"))
}
