//! When a heap has grown enough for its profile to be saved again.

/// Below this, an estimate at the default interval is too noisy to show growth by a quarter.
const LOWEST_MARK_BYTES: u64 = 8 << 20;
/// With a look every 100 ms, these are half a second and an hour.
const FIRST_WINDOW_LOOKS: u32 = 5;
const LONGEST_WINDOW_LOOKS: u32 = 36_000;

/// The size at which growth is next saved: a quarter above the heap's recent high.
///
/// It comes down when the heap has stayed lower for a whole window of looks, so a peak at the start
/// does not hide a later leak. Each time that the heap rises to it again, the window doubles. So a
/// heap that only goes up and down soon has its whole cycle in one window, and is left alone.
pub(super) struct GrowthMark {
    bytes: u64,
    has_come_down: bool,
    window_looks: u32,
    looks_so_far: u32,
    high_so_far: u64,
}

impl GrowthMark {
    pub(super) fn new() -> Self {
        Self {
            bytes: LOWEST_MARK_BYTES,
            has_come_down: false,
            window_looks: FIRST_WINDOW_LOOKS,
            looks_so_far: 0,
            high_so_far: 0,
        }
    }

    /// Takes one look's bytes in use, and says whether they have reached the mark.
    pub(super) fn is_reached_by(&mut self, in_use_bytes: u64) -> bool {
        self.high_so_far = self.high_so_far.max(in_use_bytes);
        self.looks_so_far += 1;
        if self.looks_so_far >= self.window_looks {
            let lower = mark_above(self.high_so_far);
            self.has_come_down |= lower < self.bytes;
            (self.bytes, self.looks_so_far, self.high_so_far) = (self.bytes.min(lower), 0, 0);
        }
        in_use_bytes >= self.bytes
    }

    /// Moves the mark above a size that has been saved.
    pub(super) fn raise_above(&mut self, saved_bytes: u64) {
        self.bytes = mark_above(saved_bytes);
        if std::mem::take(&mut self.has_come_down) {
            self.window_looks = LONGEST_WINDOW_LOOKS.min(2 * self.window_looks);
        }
    }
}

fn mark_above(bytes: u64) -> u64 {
    bytes.saturating_add(bytes / 4).max(LOWEST_MARK_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The looks at which a heap of these sizes in MiB is saved, each with its size.
    fn saves(sizes: impl Iterator<Item = u64>) -> Vec<(usize, u64)> {
        let mut mark = GrowthMark::new();
        let is_saved = |&(_, size): &(usize, u64)| {
            mark.is_reached_by(size << 20).then(|| mark.raise_above(size << 20)).is_some()
        };
        sizes.enumerate().filter(is_saved).collect()
    }

    #[test]
    fn a_leak_below_a_start_up_peak_is_saved_as_it_grows() {
        let leak = (0..600).map(|look| 40 + look / 10);
        let saved = saves([1000].into_iter().chain(leak)).into_iter().map(|(_, size)| size);
        assert_eq!(saved.collect::<Vec<_>>(), [1000, 50, 63, 79, 99]);
    }

    #[test]
    fn a_heap_that_only_cycles_is_soon_left_alone() {
        // A day of cycles of a minute each, between 100 and 400 MiB.
        let saved = saves((0..864_000).map(|look| 100 + look % 600 / 2));
        assert!(saved.last().unwrap().0 < 6000, "{saved:?}");
    }
}
