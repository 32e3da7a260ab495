//! The `[pid:heap]     123 ms: ` with which every GC line starts, wherever in a line it is.

use super::{number, split_at_byte};
use crate::units::from_ms;
use memchr::memmem::Finder;
use std::time::Duration;

const UNIT: &str = " ms:";
/// No prefix is longer, so a search backwards can stop there.
const LONGEST: usize = 96;

#[derive(Clone, Copy)]
pub(super) struct Prefix<'a> {
    pub before: &'a [u8],
    /// The prefix and everything after it.
    pub whole: &'a [u8],
    pub source: &'a str,
    pub time: Duration,
    pub after: &'a [u8],
}

pub(super) struct Prefixes(Finder<'static>);

impl Prefixes {
    pub(super) fn new() -> Self {
        Self(Finder::new(UNIT))
    }

    /// The first prefix in `line`.
    pub(super) fn find<'a>(&self, line: &'a [u8]) -> Option<Prefix<'a>> {
        self.0.find_iter(line).find_map(|unit| {
            let earliest = unit.saturating_sub(LONGEST);
            let bracket = earliest + memchr::memrchr(b'[', &line[earliest..unit])?;
            let (source, time) =
                split_at_byte(str::from_utf8(&line[bracket + 1..unit]).ok()?, b']')?;
            let (process, heap) = split_at_byte(source, b':')?;
            // V8's is an address, with `0x` except on Windows, and lately `:` and a number.
            let is_heap = |byte: u8| byte.is_ascii_hexdigit() || matches!(byte, b'x' | b':');
            process
                .parse::<u32>()
                .ok()
                .filter(|_| !heap.is_empty() && heap.bytes().all(is_heap))?;
            Some(Prefix {
                before: &line[..bracket],
                whole: &line[bracket..],
                source,
                time: from_ms(number(time.trim_ascii_start())?),
                after: line[unit + UNIT.len()..].trim_ascii_start(),
            })
        })
    }
}
