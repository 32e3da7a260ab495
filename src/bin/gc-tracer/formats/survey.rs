//! A quick pass over one file, which finds only whose lines it has and from when to when.

use super::prefix::{self, Prefixes};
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

impl Stretch {
    fn extend_to(&mut self, time: Duration) {
        /// A crash report repeats lines, and a sweep delays them, but by less than this share.
        const FAR_BACK: u32 = 4;
        match time < self.last {
            true => self.starts_over |= time < self.last / FAR_BACK,
            false => self.last = time,
        }
    }
}

pub(crate) struct Survey {
    /// That of the file's first GC line.
    pub date: Option<Date>,
    /// Each source, with its stretch.
    pub stretches: Vec<(String, Stretch)>,
    /// Each source's place in `stretches`.
    places: HashMap<String, usize>,
    /// The place of the latest GC line's source.
    latest: usize,
    prefixes: Prefixes,
}

impl Survey {
    pub(crate) fn new() -> Self {
        let (stretches, places) = Default::default();
        Self { date: None, stretches, places, latest: 0, prefixes: Prefixes::new() }
    }

    pub(crate) fn add(&mut self, line: &[u8]) {
        // Most lines start as the one before them did, and so need no search.
        if let Some((source, stretch)) = self.stretches.get_mut(self.latest)
            && let Some(time) = prefix::time_at_start(line, source)
        {
            return stretch.extend_to(time);
        }
        let Ok(()) = wrapping::unwrap::<Infallible>(line, &mut |plain| {
            let Some(prefix) = self.prefixes.find(plain) else { return Ok(()) };
            let time = prefix.time;
            if let Some(&place) = self.places.get(prefix.source) {
                self.latest = place;
                self.stretches[place].1.extend_to(time);
                return Ok(());
            }
            if self.stretches.is_empty() {
                self.date = our_name_value::date_of(prefix.whole).or_else(|| Date::find(line));
            }
            self.latest = self.stretches.len();
            self.places.insert(prefix.source.to_owned(), self.latest);
            let stretch = Stretch { first: time, last: time, starts_over: false };
            self.stretches.push((prefix.source.to_owned(), stretch));
            Ok(())
        });
    }
}
