//! Lifetime pause percentiles, in fixed memory.
//!
//! A log-linear histogram with a sum per power of two. General histograms scan every bucket for a
//! percentile, which takes microseconds; these are published inside each pause.

use crate::values::Nanos;

const BUCKET_BITS: u32 = 6;
/// How many buckets a row has. A bucket's middle is within 0.8% of anything in it.
const BUCKETS: usize = 1 << BUCKET_BITS;
/// Row 0 counts single nanoseconds, and each later row covers a power of two, up to 73 minutes.
const ROWS: usize = 37;

pub(crate) struct PauseHistogram {
    /// The pauses in each row, by which a search skips whole rows.
    row_sums: [u64; ROWS],
    rows: Box<[[u64; BUCKETS]]>,
    count: u64,
    shortest: Nanos,
    longest: Nanos,
}

impl PauseHistogram {
    pub(crate) fn new() -> Self {
        Self {
            row_sums: [0; ROWS],
            rows: vec![[0; BUCKETS]; ROWS].into(),
            count: 0,
            shortest: Nanos(u64::MAX),
            longest: Nanos::ZERO,
        }
    }

    pub(crate) fn add(&mut self, pause: Nanos) {
        let nanos = pause.0.min(((BUCKETS as u64) << (ROWS - 1)) - 1);
        let row = (u64::BITS - (nanos >> BUCKET_BITS).leading_zeros()) as usize;
        self.rows[row][(nanos >> row.saturating_sub(1)) as usize % BUCKETS] += 1;
        self.row_sums[row] += 1;
        self.count += 1;
        self.shortest = self.shortest.min(pause);
        self.longest = self.longest.max(pause);
    }

    /// The 50th, 90th, 99th and 99.9th.
    pub(crate) fn percentiles(&self) -> Option<[Nanos; 4]> {
        Some([
            self.percentile(50.0)?,
            self.percentile(90.0)?,
            self.percentile(99.0)?,
            self.percentile(99.9)?,
        ])
    }

    /// The shortest pause that `percent` of all pauses do not exceed. The extremes are exact.
    fn percentile(&self, percent: f64) -> Option<Nanos> {
        let rank = nearest_rank(percent, self.count)?;
        if rank == self.count {
            return Some(self.longest);
        } else if rank == 1 {
            return Some(self.shortest);
        }
        let (row, rank) = find_rank(&self.row_sums, rank)?;
        let (bucket, _) = find_rank(&self.rows[row], rank)?;
        let middle = match row.checked_sub(1) {
            None => bucket as u64,
            Some(shift) => ((2 * (BUCKETS + bucket) as u64 + 1) << shift) / 2,
        };
        Some(Nanos(middle).clamp(self.shortest, self.longest))
    }
}

/// The place of a percentile among `count` sorted values, from 1.
fn nearest_rank(percent: f64, count: u64) -> Option<u64> {
    (count > 0).then(|| ((percent * count as f64 / 100.0).ceil() as u64).clamp(1, count))
}

/// The bin that holds the value of this rank, and its rank inside that bin.
fn find_rank(bins: &[u64], mut rank: u64) -> Option<(usize, u64)> {
    for (bin, &count) in bins.iter().enumerate() {
        if rank <= count {
            return Some((bin, rank));
        }
        rank -= count;
    }
    None
}
