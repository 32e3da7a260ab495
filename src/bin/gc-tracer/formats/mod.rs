//! Finds the GC lines in a saved log, and gives each to the module of its form.
//!
//! Every form starts with the same prefix. Each module reads the rest, decides which heap the line
//! belongs to and what its interval was, and yields an [`Event`].

mod event;
mod fields;
mod node_pairs;
mod node_short;
mod our_name_value;
mod our_short;
mod prefix;
mod sources;

pub(crate) use event::{Event, Extras, Finished, HeapLabel};

use aho_corasick::AhoCorasick;
use anyhow::Result;
use event::{Damage, Parsed};
use foldhash::HashMap;
use gc_tracer::{Allocated, Collection};
use prefix::{Prefix, Prefixes};
use sources::Directory;
use std::borrow::Cow;
use std::time::Duration;

/// One GC line, without whatever stood before it.
struct GcLine<'a> {
    /// All of it, from its first bracket on.
    text: &'a str,
    /// The process and its heap, as in those brackets.
    source: &'a str,
    time: Duration,
    /// What follows the prefix.
    body: &'a str,
    /// Whether a line break follows, which shows that its end was not cut off.
    is_ended: bool,
}

/// Each GC line has one of these, so a line with one and no prefix has lost its start.
const MARKS: [&str; 6] = [
    " total_size_after=",
    " end_object_size=",
    "\"end_object_size\":",
    " gc.end=",
    "(average mu = ",
    " steps since ",
];
const PAIRS_START: &str = "pause=";
const JSON_START: &str = "GC: {";
/// When Node runs out of memory, it prints its latest few lines again after this.
const REPEAT_START: &[u8] = b"<--- Last few GCs --->";
const MOST_REPEATED: usize = 8;
/// It reads the clock anew for the copy that it keeps.
const REPEAT_SKEW: Duration = Duration::from_millis(1);

pub(crate) fn has_prefix(line: &[u8]) -> bool {
    Prefixes::new().find(&unwrapped(line)).is_some()
}

pub(crate) struct LogReader {
    prefixes: Prefixes,
    forms: Forms,
    directory: Directory,
    /// The times of each source's latest lines, by which a repeat is known.
    sources: HashMap<String, [Duration; MOST_REPEATED]>,
    /// How many more lines may be repeats.
    repeats_left: usize,
}

struct Forms {
    marks: AhoCorasick,
    our_name_value: our_name_value::OurNameValue,
    our_short: our_short::OurShort,
    node_pairs: node_pairs::NodePairs,
    node_short: node_short::NodeShort,
}

impl Forms {
    /// Returns `None` for V8's other messages under the same prefix.
    fn read(
        &mut self,
        prefix: &Prefix<'_>,
        body: &[u8],
        is_ended: bool,
        directory: &mut Directory,
    ) -> Option<Parsed<Event<'_>>> {
        let starts =
            || node_short::NAMES.iter().map(|&(name, _)| name).chain([PAIRS_START, JSON_START]);
        if !starts().any(|start| body.starts_with(start.as_bytes())) {
            let is_cut = starts().any(|start| start.as_bytes().starts_with(body));
            return (is_cut || self.marks.is_match(body)).then_some(Err(Damage::GARBLED));
        }
        let body_start = prefix.whole.len() - prefix.after.len();
        let Ok(text) = str::from_utf8(&prefix.whole[..body_start + body.len()]) else {
            return Some(Err(Damage::GARBLED));
        };
        let (source, time, body) = (prefix.source, prefix.time, &text[body_start..]);
        let line = GcLine { text, source, time, body, is_ended };
        Some(if our_name_value::wrote(body) {
            self.our_name_value.read(&line, directory)
        } else if body.starts_with(PAIRS_START) || body.starts_with(JSON_START) {
            self.node_pairs.read(&line, directory)
        } else if our_short::wrote(body) {
            self.our_short.read(&line, directory)
        } else {
            self.node_short.read(&line, directory)
        })
    }
}

impl LogReader {
    pub(crate) fn new() -> Self {
        Self {
            prefixes: Prefixes::new(),
            forms: Forms {
                marks: AhoCorasick::new(MARKS).expect("a few short patterns"),
                our_name_value: our_name_value::OurNameValue::new(),
                our_short: our_short::OurShort::new(),
                node_pairs: node_pairs::NodePairs::new(),
                node_short: node_short::NodeShort::new(),
            },
            directory: Directory::default(),
            sources: HashMap::default(),
            repeats_left: 0,
        }
    }

    /// Gives each GC line in `line` to `found`, with the heaps so far. There are several if a
    /// line break was lost.
    pub(crate) fn read(
        &mut self,
        line: &[u8],
        found: &mut impl FnMut(Parsed<Event<'_>>, &[HeapLabel]) -> Result<()>,
    ) -> Result<()> {
        let line = unwrapped(line);
        self.repeats_left = self.repeats_left.saturating_sub(1);
        let mut next = self.prefixes.find(&line);
        if next.is_none() && self.is_remnant(&line) {
            return found(Err(Damage::CUT), &self.directory.labels);
        }
        let mut follows_bare_prefix = false;
        while let Some(prefix @ Prefix { source, time, after, .. }) = next {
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
                true => Some(Err(Damage::Interleaved)),
                false if body.is_empty() && next.is_some() => None,
                false => self.forms.read(&prefix, body, is_ended, &mut self.directory),
            };
            let Some(parsed) = parsed else { continue };
            let is_whole = parsed.is_ok();
            found(parsed, &self.directory.labels)?;
            if is_whole {
                self.remember(source, time);
            }
        }
        Ok(())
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
            && (self.forms.marks.is_match(line) || !line.ends_with(b"\n") && stops_in_prefix())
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

/// Keeps an interval that is not known, or not to be trusted, from the estimators.
fn withhold_interval(record: &mut Collection, extras: Extras) {
    if !extras.has_interval {
        record.allocated = Allocated::default();
        (record.mutator_time, record.paused_in_interval) = (Duration::ZERO, Duration::ZERO);
    }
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
