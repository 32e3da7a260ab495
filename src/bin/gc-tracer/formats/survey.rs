//! A quick pass over one file, which finds only whose lines it has and from when to when.

use super::prefix::Prefixes;
use super::{our_name_value, wrapping};
use crate::dates::Date;
use foldhash::HashMap;
use std::convert::Infallible;
use std::time::Duration;

/// The part of a source's life that one file covers.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    pub first: Duration,
    pub last: Duration,
    /// Whether its time falls far back, as when a new process has the name of an old one.
    pub starts_over: bool,
}

pub(crate) struct Survey {
    /// That of the file's first GC line.
    pub date: Option<Date>,
    /// By source.
    pub stretches: HashMap<String, Stretch>,
    prefixes: Prefixes,
}

impl Survey {
    pub(crate) fn new() -> Self {
        Self { date: None, stretches: HashMap::default(), prefixes: Prefixes::new() }
    }

    pub(crate) fn add(&mut self, line: &[u8]) {
        /// A crash report repeats lines, and a sweep delays them, but by less than this share.
        const FAR_BACK: u32 = 4;
        let Ok(()) = wrapping::unwrap::<Infallible>(line, &mut |plain| {
            let Some(prefix) = self.prefixes.find(plain) else { return Ok(()) };
            let time = prefix.time;
            if let Some(stretch) = self.stretches.get_mut(prefix.source) {
                stretch.starts_over |= time < stretch.last / FAR_BACK;
                stretch.last = stretch.last.max(time);
                return Ok(());
            }
            if self.stretches.is_empty() {
                self.date = our_name_value::date_of(prefix.whole).or_else(|| Date::find(line));
            }
            let stretch = Stretch { first: time, last: time, starts_over: false };
            self.stretches.insert(prefix.source.to_owned(), stretch);
            Ok(())
        });
    }
}
