//! From a line of a saved log to the collections in it. `docs/log-format.md` has the forms.

mod fields;
mod node;
mod ours;
mod prefix;
mod short;

use crate::values::{Collection, Kind, Nanos, TracerId};
use aho_corasick::AhoCorasick;
use anyhow::Result;
use fields::{Dictionary, Names};
use foldhash::HashMap;
use prefix::{Prefix, Prefixes};
use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

/// Who wrote a line, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    OurShort,
    OurNameValue,
    NodeShort,
    /// Also as JSON.
    NodeNameValue,
}

impl Form {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::OurShort => "gc-tracer short",
            Self::OurNameValue => "gc-tracer name=value",
            Self::NodeShort => "V8 short",
            Self::NodeNameValue => "V8 name=value",
        }
    }

    pub(super) fn is_ours(self) -> bool {
        matches!(self, Self::OurShort | Self::OurNameValue)
    }
}

/// One whole GC line.
pub(super) struct Entry<'a> {
    /// The process and its heap, as in the line's brackets.
    pub source: &'a str,
    pub form: Form,
    /// What the line does not say is unknown or zero.
    pub record: &'a mut Collection,
    /// V8's scopes that took any time. There are more than a record has room for.
    pub scopes: &'a [(&'static str, Nanos)],
}

/// Why a GC line was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Damage {
    Cut,
    Garbled,
    Missing(&'static str),
    BadValue(&'static str),
    Interleaved,
    TooManyKeys,
    NewerFormat,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cut => f.write_str("part of it is missing"),
            Self::Garbled => f.write_str("it is cut or garbled"),
            Self::Missing(key) => write!(f, "it has no `{key}`"),
            Self::BadValue(key) => write!(f, "its `{key}` is not valid"),
            Self::Interleaved => f.write_str("two threads wrote at once"),
            Self::TooManyKeys => write!(f, "the log has over {} different keys", fields::MOST_KEYS),
            Self::NewerFormat => f.write_str("its format needs a newer gc-tracer"),
        }
    }
}

type Parsed<T> = Result<T, Damage>;

/// Each GC line has one of these, so a line with one and no prefix has lost its start.
const MARKS: [&str; 6] = [
    " total_size_after=",
    " end_object_size=",
    "\"end_object_size\":",
    " gc.end=",
    "(average mu = ",
    " steps since ",
];
const NAME_VALUE_START: &str = "pause=";
const JSON_START: &str = "GC: {";
/// When Node runs out of memory, it prints its latest few lines again after this.
const REPEAT_START: &[u8] = b"<--- Last few GCs --->";
const MOST_REPEATED: usize = 8;
/// It reads the clock anew for the copy that it keeps.
const REPEAT_SKEW: Duration = Duration::from_millis(1);

pub(super) fn has_prefix(line: &[u8]) -> bool {
    Prefixes::new().find(&unwrapped(line)).is_some()
}

pub(super) struct LineReader {
    prefixes: Prefixes,
    marks: AhoCorasick,
    reasons: Names,
    our_keys: Dictionary<ours::Key>,
    node: node::Reader,
    record: Collection,
    /// Each with the times of its latest lines.
    sources: HashMap<String, [Duration; MOST_REPEATED]>,
    /// How many more lines may be repeats.
    repeats_left: usize,
}

impl LineReader {
    pub(super) fn new() -> Self {
        Self {
            prefixes: Prefixes::new(),
            marks: AhoCorasick::new(MARKS).expect("a few short patterns"),
            reasons: Names::default(),
            our_keys: Dictionary::new(ours::Key::of),
            node: node::Reader::new(),
            record: Collection::blank(TracerId(0), Kind::Young),
            sources: HashMap::default(),
            repeats_left: 0,
        }
    }

    /// Gives each GC line in `line` to `found`. There are several if a line break was lost.
    pub(super) fn read(
        &mut self,
        line: &[u8],
        found: &mut impl FnMut(Parsed<Entry<'_>>) -> Result<()>,
    ) -> Result<()> {
        let line = unwrapped(line);
        self.repeats_left = self.repeats_left.saturating_sub(1);
        let mut next = self.prefixes.find(&line);
        if next.is_none() && self.is_remnant(&line) {
            return found(Err(Damage::Cut));
        }
        let mut follows_bare_prefix = false;
        while let Some(Prefix { source, time, after, .. }) = next {
            next = self.prefixes.find(after);
            let body = next.as_ref().map_or(after, |next| next.before);
            let (is_ended, body) = (body.ends_with(b"\n"), body.trim_ascii_end());
            let has_time = |times: &[Duration; MOST_REPEATED]| {
                times.iter().any(|seen| seen.abs_diff(time) <= REPEAT_SKEW)
            };
            if self.repeats_left > 0 && self.sources.get(source).is_some_and(has_time) {
                continue;
            }
            // V8 prints the prefix and the rest apart, so this could be either thread's rest.
            let parsed = match std::mem::replace(&mut follows_bare_prefix, body.is_empty()) {
                true => Err(Damage::Interleaved),
                false if body.is_empty() && next.is_some() => continue,
                false => self.parse(source, time, body, is_ended),
            };
            match parsed {
                Ok(Some(form)) => {
                    self.remember(source, time);
                    let scopes = if form == Form::NodeNameValue { self.node.scopes() } else { &[] };
                    found(Ok(Entry { source, form, record: &mut self.record, scopes }))?;
                }
                Ok(None) => {}
                Err(damage) => found(Err(damage))?,
            }
        }
        Ok(())
    }

    /// Fills in `self.record`, or returns `None` for V8's other messages under the same prefix.
    fn parse(
        &mut self,
        source: &str,
        time: Duration,
        body: &[u8],
        is_ended: bool,
    ) -> Parsed<Option<Form>> {
        let starts =
            || short::NAMES.iter().map(|&(name, _)| name).chain([NAME_VALUE_START, JSON_START]);
        if !starts().any(|start| body.starts_with(start.as_bytes())) {
            let is_cut = starts().any(|start| start.as_bytes().starts_with(body));
            return if is_cut || self.marks.is_match(body) {
                Err(Damage::Garbled)
            } else {
                Ok(None)
            };
        }
        let body = str::from_utf8(body).map_err(|_| Damage::Garbled)?;
        let (record, reasons) = (&mut self.record, &mut self.reasons);
        let form = if ours::wrote(body) {
            ours::parse(body, &mut self.our_keys, reasons, record)?;
            Form::OurNameValue
        } else if body.starts_with(NAME_VALUE_START) {
            self.node.name_value(source, time, body, is_ended, reasons, record)?;
            Form::NodeNameValue
        } else if body.starts_with(JSON_START) {
            self.node.json(time, &body[JSON_START.len() - 1..], reasons, record)?;
            Form::NodeNameValue
        } else {
            short::parse(time, body, is_ended, reasons, record)?
        };
        Ok(Some(form))
    }

    fn remember(&mut self, source: &str, time: Duration) {
        match self.sources.get_mut(source) {
            Some(times) => {
                times.copy_within(1.., 0);
                times[MOST_REPEATED - 1] = time;
            }
            // Lines that stand only among the repeats must not hide each other.
            None if self.repeats_left > 0 => {}
            None => drop(self.sources.insert(source.to_owned(), [time; MOST_REPEATED])),
        }
    }

    /// Whether a line with no prefix is what is left of a GC line. Node cuts the first repeat.
    fn is_remnant(&mut self, line: &[u8]) -> bool {
        if line.trim_ascii_end().ends_with(REPEAT_START) {
            self.repeats_left = MOST_REPEATED + 2;
        }
        let stops_in_prefix = || {
            let rest =
                String::from_utf8_lossy(line.rsplit(|&byte| byte == b'[').next().unwrap_or(line));
            let starts_like = |source: &String| {
                format!("{source}]").starts_with(rest.split(' ').next().unwrap_or(""))
            };
            line.contains(&b'[') && rest.contains(':') && self.sources.keys().any(starts_like)
        };
        self.repeats_left == 0
            && (self.marks.is_match(line) || !line.ends_with(b"\n") && stops_in_prefix())
    }
}

/// The line without Docker's JSON around it, colour codes, or the spaces of a web page.
fn unwrapped(line: &[u8]) -> Cow<'_, [u8]> {
    const ESCAPE: u8 = 0x1b;
    const NO_BREAK_SPACE: &str = "\u{a0}";
    #[derive(serde::Deserialize)]
    struct Docker {
        log: String,
    }
    let docker =
        line.starts_with(b"{\"log\":").then(|| serde_json::from_slice::<Docker>(line).ok());
    let line =
        docker.flatten().map_or(Cow::Borrowed(line), |docker| docker.log.into_bytes().into());
    if memchr::memchr2(ESCAPE, NO_BREAK_SPACE.as_bytes()[0], &line).is_none() {
        return line;
    }
    let plain = anstream::adapter::strip_bytes(&line).into_vec();
    String::from_utf8_lossy(&plain).replace(NO_BREAK_SPACE, " ").into_bytes().into()
}

/// Makes `record` a collection of one pause, which ended at `end`. In place, since it is large.
#[inline]
fn reset(record: &mut Collection, kind: Kind, end: Duration, pause: Duration) {
    *record = Collection::blank(TracerId(0), kind);
    (record.start, record.last_pause_end, record.end) = (end.saturating_sub(pause), end, end);
    (record.pauses, record.pause, record.longest_pause, record.last_pause) =
        (1, pause, pause, pause);
}

/// Takes a number that is finite and not negative off the front of `rest`.
#[inline]
fn take_number(rest: &mut &str) -> Option<f64> {
    let (number, length) = fast_float2::parse_partial(*rest).ok()?;
    *rest = rest.get(length..)?;
    (0.0..f64::INFINITY).contains(&number).then_some(number)
}

#[inline]
fn number(mut text: &str) -> Option<f64> {
    take_number(&mut text).filter(|_| text.is_empty())
}

/// `str::split_once` for an ASCII byte, without std's slower search.
#[inline]
fn split_at_byte(text: &str, byte: u8) -> Option<(&str, &str)> {
    memchr::memchr(byte, text.as_bytes()).map(|place| (&text[..place], &text[place + 1..]))
}

#[inline]
fn millis(millis: f64) -> Nanos {
    Nanos((millis * 1e6 + 0.5) as u64)
}
