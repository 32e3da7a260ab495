//! `--from` and `--to`: the part of a log that counts.

use crate::dates::Date;
use crate::formats::HeapLabel;
use crate::units::parse_duration;
use anyhow::{Context, Result};
use std::ops::RangeInclusive;
use std::time::Duration;

#[derive(Clone, Copy, Default, clap::Args)]
pub(crate) struct Period {
    /// Leave out the collections before this: a time in the heap's life, such as 90s or 1h30m, or
    /// a date, such as 2027-01-04T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = Bound::parse)]
    from: Option<Bound>,
    /// Leave out the collections after this
    #[arg(long, value_name = "TIME", value_parser = Bound::parse)]
    to: Option<Bound>,
}

#[derive(Clone, Copy)]
pub(crate) enum Bound {
    /// A time since the heap was made, as each line has it.
    Age(Duration),
    Date(Date),
}

impl Bound {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let bound = parse_duration(text).ok().map(Self::Age).or(Date::parse(text).map(Self::Date));
        bound.ok_or("give a time with its unit, such as 90s, or a date, such as 2027-01-04T12:00Z")
    }

    /// As a time since `born`. A date gives `None` if that is not known.
    pub(crate) fn age(self, born: Option<Date>) -> Option<Duration> {
        match self {
            Self::Age(age) => Some(age),
            Self::Date(date) => Some(date.since(born?)),
        }
    }
}

impl Period {
    /// The ages of one heap that lie in the period.
    pub(crate) fn ages(&self, heap: &HeapLabel) -> Result<RangeInclusive<Duration>> {
        let age = |bound: Option<Bound>, open: Duration| match bound {
            None => Ok(open),
            Some(bound) => bound.age(heap.born).with_context(|| {
                format!("the lines of heap {} have no dates: give a time such as 90s", heap.name)
            }),
        };
        Ok(age(self.from, Duration::ZERO)?..=age(self.to, Duration::MAX)?)
    }
}
