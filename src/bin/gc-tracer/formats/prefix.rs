//! The `[pid:heap]     123 ms: ` with which every GC line starts, wherever in a line it is.

use memchr::memmem::Finder;
use std::time::Duration;

const UNIT: &str = " ms:";
/// No prefix is longer, so a search backwards can stop there.
const LONGEST: usize = 96;

#[derive(Clone, Copy)]
pub(super) struct Prefix<'a> {
    /// What stands in front of it, such as a logger's date or the end of another line.
    pub before: &'a [u8],
    /// The prefix and everything after it.
    pub whole: &'a [u8],
    /// What its brackets hold.
    pub source: &'a str,
    /// The heap's age.
    pub time: Duration,
    /// Everything after it.
    pub after: &'a [u8],
}

/// One GC line, without whatever stood before it.
#[derive(Clone, Copy)]
pub(super) struct GcLine<'a> {
    /// All of it, from its first bracket on.
    pub text: &'a str,
    /// The process and its heap, as in those brackets.
    pub source: &'a str,
    /// The heap's age.
    pub time: Duration,
    /// What follows the prefix.
    pub body: &'a str,
    /// Whether a line break follows, which shows that its end was not cut off.
    pub is_ended: bool,
}

pub(super) struct Prefixes(Finder<'static>);

impl Prefixes {
    pub(super) fn new() -> Self {
        Self(Finder::new(UNIT))
    }

    /// The first prefix that has only a time, and so an empty source. Node 6 prints those in its
    /// crash report, and later versions cut the start off the report's first line.
    pub(super) fn find_bare<'a>(&self, line: &'a [u8]) -> Option<Prefix<'a>> {
        let unit = self.0.find(line)?;
        // Digits with no space before them may have lost their first ones.
        let start = memchr::memrchr(b' ', &line[..unit])? + 1;
        Some(Prefix {
            before: &line[..start],
            whole: &line[start..],
            source: "",
            time: whole_ms(&line[start..unit])?,
            after: line[unit + UNIT.len()..].trim_ascii_start(),
        })
    }

    /// The first prefix in `line`.
    pub(super) fn find<'a>(&self, line: &'a [u8]) -> Option<Prefix<'a>> {
        self.0.find_iter(line).find_map(|unit| {
            let earliest = unit.saturating_sub(LONGEST);
            let bracket = earliest + memchr::memrchr(b'[', &line[earliest..unit])?;
            let inside = &line[bracket + 1..unit];
            let (source, padded_time) = inside.split_at(source_length(inside)?);
            let time = padded_time.strip_prefix(b"]")?.trim_ascii_start();
            Some(Prefix {
                before: &line[..bracket],
                whole: &line[bracket..],
                source: str::from_utf8(source).ok()?,
                time: whole_ms(time)?,
                after: line[unit + UNIT.len()..].trim_ascii_start(),
            })
        })
    }
}

/// The time in the prefix with which `line` starts, if that is one of this source.
#[inline]
pub(super) fn time_at_start(line: &[u8], source: &str) -> Option<Duration> {
    let rest = line.strip_prefix(b"[")?.strip_prefix(source.as_bytes())?.strip_prefix(b"]")?;
    let rest = rest.trim_ascii_start();
    let (digits, unit) = rest.split_at(rest.iter().position(|byte| !byte.is_ascii_digit())?);
    unit.starts_with(UNIT.as_bytes()).then(|| whole_ms(digits))?
}

/// The length of the `pid:heap` with which `text` starts. V8 names a heap by its address, with `0x`
/// except on Windows. From Node 24 on, a colon and a number may follow.
fn source_length(text: &[u8]) -> Option<usize> {
    let process = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_in_heap = |byte: &&u8| byte.is_ascii_hexdigit() || matches!(byte, b'x' | b':');
    let heap = text[process..].strip_prefix(b":")?.iter().take_while(is_in_heap).count();
    (process > 0 && heap > 0).then_some(process + 1 + heap)
}

/// Every form prints its time as a whole number.
fn whole_ms(digits: &[u8]) -> Option<Duration> {
    let add =
        |ms: u64, digit: &u8| digit.is_ascii_digit().then(|| 10 * ms + u64::from(digit - b'0'));
    // Up to 19 digits cannot overflow.
    let digits = Some(digits).filter(|digits| (1..=19).contains(&digits.len()))?;
    digits.iter().try_fold(0, add).map(Duration::from_millis)
}
