//! A heap's single pauses in time: their percentiles, and the minimum mutator utilization.

use crate::units::{NO_TIME, Nanos, nanos};
use gc_tracer::{Collection, Kind};
use std::num::Saturating;

/// A collection's pauses are kept as at most this many pieces, so that one line cannot fill memory.
const MOST_PIECES: u64 = 64;

#[derive(Clone, Copy)]
pub(crate) struct Pause {
    pub start: Nanos,
    /// That of all the pauses that it stands for.
    pub length: Nanos,
    /// How many equal pauses it stands for: 1, except in a cycle of very many.
    pub count: u32,
    pub kind: Kind,
}

impl Pause {
    /// The length of one of the pauses that it stands for.
    pub(crate) fn each(&self) -> Nanos {
        if self.count == 1 {
            self.length
        } else {
            Saturating(self.length.0 / u64::from(self.count))
        }
    }

    pub(crate) fn end(&self) -> Nanos {
        self.start + self.length
    }
}

/// Gives `add` each pause of a collection. A record says only when its first and last pause were,
/// and how long the longest was. Any others are taken to be equal, and evenly spread.
pub(crate) fn single_pauses(record: &Collection, mut add: impl FnMut(Pause)) {
    let [start, last_end, sum, last, longest] = [
        record.start,
        record.last_pause_end,
        record.pause,
        record.last_pause,
        record.longest_pause,
    ]
    .map(nanos);
    let (kind, last_start) = (record.kind, last_end - last);
    // The number of pauses before the last that are still to place, their time, and the next start.
    let (mut earlier, mut time, mut start) = (record.pauses - 1, sum - last, start);
    if earlier > 0 && longest > last {
        add(Pause { start, length: longest, count: 1, kind });
        (earlier, time, start) =
            (earlier - 1, time - longest, start + Saturating((last_start - start).0 / earlier));
    }
    for pieces in (1..=earlier.min(MOST_PIECES)).rev() {
        let (count, length) = (earlier / pieces, Saturating(time.0 / earlier * (earlier / pieces)));
        add(Pause { start, length, count: u32::try_from(count).unwrap_or(u32::MAX), kind });
        (earlier, time, start) =
            (earlier - count, time - length, start + Saturating((last_start - start).0 / pieces));
    }
    add(Pause { start: last_start, length: last, count: 1, kind });
}

/// A heap's pauses, shortest first: each length, how many pauses have it, and their kind.
pub(crate) struct ByLength(Vec<(Nanos, u32, Kind)>);

impl ByLength {
    pub(crate) fn new(pauses: &[Pause]) -> Self {
        let mut sorted: Vec<_> =
            pauses.iter().map(|pause| (pause.each(), pause.count, pause.kind)).collect();
        sorted.sort_unstable_by_key(|&(length, ..)| length);
        Self(sorted)
    }

    fn of_kind(&self, only: Option<Kind>) -> impl Iterator<Item = (Nanos, u64)> {
        let wanted = self.0.iter().filter(move |pause| only.is_none_or(|only| only == pause.2));
        wanted.map(|&(length, count, _)| (length, count.into()))
    }

    /// How many pauses there are, of one kind or of all.
    pub(crate) fn count(&self, only: Option<Kind>) -> u64 {
        self.of_kind(only).map(|(_, count)| count).sum()
    }

    /// The lengths that these ascending percentages of the pauses do not exceed, exactly.
    pub(crate) fn percentiles<const N: usize>(
        &self,
        only: Option<Kind>,
        percents: [f64; N],
    ) -> [Option<Nanos>; N] {
        let (count, mut shortest_first) = (self.count(only), self.of_kind(only));
        let (mut passed, mut length) = (0, NO_TIME);
        percents.map(|percent| {
            let rank = ((percent * count as f64 / 100.0).ceil() as u64).min(count).max(1);
            while passed < rank {
                let (next, pauses) = shortest_first.next()?;
                (passed, length) = (passed + pauses, next);
            }
            Some(length)
        })
    }
}

/// Sorts by time, and moves apart the pauses that a log's rounding has made overlap.
pub(crate) fn put_in_order(pauses: &mut [Pause]) {
    pauses.sort_by_key(|pause| pause.start);
    let mut end = NO_TIME;
    for pause in pauses {
        pause.start = pause.start.max(end);
        end = pause.end();
    }
}

/// The least share of any `window` of time that lies outside pauses. The worst window always starts
/// with a pause, so only those are tried.
pub(crate) fn minimum_utilization(in_order: &[Pause], window: Nanos) -> f64 {
    // `inside` is the sum of the pauses from `first` that end within its window. This is the hot
    // loop of a long log's summary, and pauses in order cannot make its plain sums overflow.
    let (mut next, mut inside, mut worst) = (0, 0_u64, 0);
    for first in in_order {
        let (window_end, mut partly_inside) = ((first.start + window).0, 0);
        while let Some(pause) = in_order.get(next) {
            let room = window_end.saturating_sub(pause.start.0);
            if pause.length.0 > room {
                partly_inside = room;
                break;
            }
            (next, inside) = (next + 1, inside + pause.length.0);
        }
        worst = worst.max(inside + partly_inside);
        if worst >= window.0 {
            return 0.0;
        }
        inside = inside.saturating_sub(first.length.0);
    }
    1.0 - worst as f64 / window.0 as f64
}
