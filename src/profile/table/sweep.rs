//! Gets cells back, as a lazy sweeping collector does.
//!
//! The end of a sample only marks its cell. A thread that finds no free cell sweeps the next chunk,
//! so any number of threads can sweep, and none waits for one that was stopped. After each round,
//! the table may grow to a quarter more than what survived.
//!
//! A stack is *idle* if no sample holds it: it matters only for the totals of what was allocated.
//! When idle stacks outgrow their budget, the lightest are *folded* into one sum, by lossy counting.
//! A stack is folded once its rank is at most the *cut*. A new stack may have been folded before,
//! so its rank starts at the cut, which lets one that starts late overtake the old ones. No stack
//! can lose more than the cut, and that stays under a fixed share of all bytes and of all objects.

use super::format::{CHUNK_CELLS, Kind, PART_BYTES, Peak, word};
use super::{Cell, Field, Table, add_float};
use crate::lockfree::Role;
use crate::lockfree::sync::{AtomicU64, Relaxed};

/// Idle stacks may take 2 MiB of a live file.
const IDLE_BUDGET_CELLS: u64 = 32 << 10;
const LARGEST_CUT_SHARE: f64 = 1.0 / 256.0;
/// A float's bits from this place up are close to its logarithm, and small enough to add up.
const LOGARITHM_SHIFT: u32 = 44;

/// These only steer how much memory is kept. A race makes a round's counts slightly wrong, and the
/// next round starts afresh, so they need no loom model.
#[derive(Default)]
pub(super) struct Sweeper {
    /// The table grows without sweeping while it has fewer cells than this.
    limit: AtomicU64,
    next_chunk: AtomicU64,
    freed_cells: AtomicU64,
    idle_cells: AtomicU64,
    /// For objects and for bytes.
    measures: [Measure; 2],
}

/// They need no loom model, like the rest of the [`Sweeper`].
#[derive(Default)]
struct Measure {
    /// A float.
    cut: AtomicU64,
    /// The sum of what this round's stacks have allocated, as a float.
    allocated: AtomicU64,
    /// The idle stacks above the cut, and the sum of the logarithms of their distances from it.
    above: AtomicU64,
    logarithms: AtomicU64,
}

fn float(word: &AtomicU64) -> f64 {
    f64::from_bits(word.load(Relaxed))
}

impl Sweeper {
    pub(super) fn head_start(&self) -> [u64; 2] {
        self.measures.each_ref().map(|measure| measure.cut.load(Relaxed))
    }
}

impl Measure {
    /// Starts a new round. If `must_fold`, it raises the cut past about half of the idle stacks,
    /// and returns whether that was allowed.
    fn end_round(&self, folded: f64, must_fold: bool) -> bool {
        let highest =
            (f64::from_bits(self.allocated.swap(0, Relaxed)) + folded) * LARGEST_CUT_SHARE;
        let mean = self.logarithms.swap(0, Relaxed).checked_div(self.above.swap(0, Relaxed));
        let Some(mean) = mean.filter(|_| must_fold) else { return false };
        // The geometric mean ignores a few heavy stacks, and the margin covers its rounding.
        let (old, step) = (float(&self.cut), 1.25 * f64::from_bits(mean << LOGARITHM_SHIFT));
        let wanted = old + step;
        // The bits of positive floats compare as their values do.
        self.cut.fetch_max(wanted.min(highest).to_bits(), Relaxed);
        old < wanted && wanted <= highest
    }
}

impl Table {
    /// A private cell, unless there is no memory. Lock-free.
    #[inline]
    pub(super) fn take_cell(&self) -> Option<(u32, &Cell)> {
        let number = self.cells.take_free().or_else(|| self.sweep_or_grow())?;
        Some((number, self.cells.get(number)?))
    }

    /// Frees a sample or a head that the caller owns.
    #[inline]
    pub(super) fn free_cell(&self, number: u32, cell: &Cell) {
        cell.words[0].store(Kind::Free.with(0), Relaxed);
        self.live.copy_word(number, cell, 0);
        self.cells.give_back(number, cell);
    }

    #[inline(never)]
    fn sweep_or_grow(&self) -> Option<u32> {
        let Sweeper { limit, next_chunk, .. } = &self.sweeper;
        loop {
            let cells = self.cells.len();
            if (cells as u64) < limit.load(Relaxed) {
                let new = self.cells.take_new();
                if new.is_none() {
                    // The next sample sweeps again, and does not only ask for more memory.
                    limit.store(0, Relaxed);
                }
                return new;
            }
            let after = |chunk: u64| (chunk + 1) % cells.div_ceil(CHUNK_CELLS) as u64;
            let (Ok(chunk) | Err(chunk)) =
                next_chunk.try_update(Relaxed, Relaxed, |chunk| Some(after(chunk)));
            self.sweep(chunk as usize);
            if after(chunk) == 0 {
                self.end_round();
            }
            if let Some(number) = self.cells.take_free() {
                return Some(number);
            }
        }
    }

    #[inline(never)]
    fn sweep(&self, chunk: usize) {
        let mut freed_cells = 0;
        for (number, cell) in self.cells.in_chunk(chunk) {
            freed_cells += match cell.state.get() {
                Role::Ended(birth) => usize::from(self.sweep_sample(number, cell, birth)),
                Role::Record(holds) if Kind::Stack.is_in(cell.word(0)) => {
                    self.sweep_stack(number, cell, holds == 0)
                }
                _ => 0,
            };
        }
        self.sweeper.freed_cells.fetch_add(freed_cells as u64, Relaxed);
    }

    /// A sample that was in use at the peak stays until there is a higher one.
    #[inline]
    fn sweep_sample(&self, number: u32, cell: &Cell, birth: u64) -> bool {
        let is_ours = !Peak(self.peak.load(Relaxed)).includes(birth, cell.word(word::DEATH))
            && cell.state.claim(Role::Ended(birth));
        if is_ours {
            let stack = self.cells.get(cell.word(word::STACK) as u32);
            self.free_cell(number, cell);
            stack.inspect(|stack| stack.state.release());
        }
        is_ours
    }

    /// Returns the number of cells that it freed.
    #[inline]
    fn sweep_stack(&self, number: u32, head: &Cell, is_idle: bool) -> usize {
        let mut is_kept = !is_idle;
        for (place, measure) in self.sweeper.measures.iter().enumerate() {
            let allocated = float(&head.words[word::ALLOCATED + place]);
            let distance =
                allocated + float(&head.words[word::HEAD_START + place]) - float(&measure.cut);
            if is_idle && distance > 0.0 {
                is_kept = true;
                measure.above.fetch_add(1, Relaxed);
                measure.logarithms.fetch_add(distance.to_bits() >> LOGARITHM_SHIFT, Relaxed);
            }
        }
        if !is_kept && head.state.claim(Role::Record(0)) {
            for (place, sum) in self.folded.iter().enumerate() {
                add_float(sum, float(&head.words[word::ALLOCATED + place]));
                self.live.copy_field([Field::FoldedObjects, Field::FoldedBytes][place], sum);
            }
            return self.free_record(number, head);
        }
        for (place, measure) in self.sweeper.measures.iter().enumerate() {
            add_float(&measure.allocated, float(&head.words[word::ALLOCATED + place]));
        }
        if is_idle {
            let parts = (head.word(word::LENGTH) as u32).div_ceil(PART_BYTES as u32);
            self.sweeper.idle_cells.fetch_add(1 + u64::from(parts), Relaxed);
        }
        0
    }

    #[inline(never)]
    fn end_round(&self) {
        let Sweeper { limit, freed_cells, idle_cells, measures, .. } = &self.sweeper;
        let must_fold = idle_cells.swap(0, Relaxed) > IDLE_BUDGET_CELLS;
        let will_fold = measures[0].end_round(float(&self.folded[0]), must_fold)
            | measures[1].end_round(float(&self.folded[1]), must_fold);
        let survivors = (self.cells.len() as u64).saturating_sub(freed_cells.swap(0, Relaxed));
        // Growing before a fold would make room for more idle stacks, and so on without end.
        if !will_fold {
            limit.fetch_max(survivors + survivors / 4 + CHUNK_CELLS as u64 / 2, Relaxed);
        }
    }
}
