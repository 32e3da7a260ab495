//! A heap's single pauses in time: their percentiles, and the minimum mutator utilization.

use crate::units::{NO_TIME, Nanos, nanos};
use gc_tracer::{Collection, Kind};
use std::num::Saturating;

/// The most pieces into which the unplaced pauses of one collection are divided.
const MOST_PIECES: u64 = 64;

#[derive(Clone, Copy)]
pub(crate) struct Pause {
    pub start: Nanos,
    pub length: Nanos,
    /// How many equal pauses it stands for: 1, except in a cycle of very many.
    pub count: u32,
    pub kind: Kind,
}

impl Pause {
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

/// A record places its first and last pause, and gives the longest. Any others count as equal
/// and evenly spread.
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

/// The lengths that these ascending percentages of `count` pauses do not exceed, exactly.
/// Each length comes with how many pauses have it.
pub(crate) fn percentiles<const N: usize>(
    mut shortest_first: impl Iterator<Item = (Nanos, u64)>,
    count: u64,
    percents: [f64; N],
) -> [Option<Nanos>; N] {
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

/// Sorts by time, and moves apart the pauses that a log's rounding has made overlap.
pub(crate) fn put_in_order(pauses: &mut [Pause]) {
    pauses.sort_by_key(|pause| pause.start);
    let mut end = NO_TIME;
    for pause in pauses {
        pause.start = pause.start.max(end);
        end = pause.end();
    }
}

/// The least share outside pauses of any `window` of time. The worst one starts with a pause.
pub(crate) fn minimum_utilization(in_order: &[Pause], window: Nanos) -> f64 {
    // `inside` is the sum of the pauses from `first` that end within its window.
    let (mut next, mut inside, mut worst) = (0, NO_TIME, NO_TIME);
    for first in in_order {
        let window_end = first.start + window;
        while let Some(pause) = in_order.get(next).filter(|pause| pause.end() <= window_end) {
            (next, inside) = (next + 1, inside + pause.length);
        }
        let partly_inside = in_order.get(next).map_or(NO_TIME, |pause| window_end - pause.start);
        worst = worst.max(inside + partly_inside);
        if worst >= window {
            return 0.0;
        }
        inside -= first.length;
    }
    1.0 - worst.0 as f64 / window.0 as f64
}
