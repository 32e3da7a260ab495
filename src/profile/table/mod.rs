//! One profiler's samples and stacks, as its threads share them. Native and guest profiles both
//! use it.
//!
//! There is no lock anywhere. So a thread that is stopped in the middle of a sample delays nobody,
//! and a forked child can use its copy at once: the threads that it lacks only leave a few cells
//! that are never freed.
//!
//! Everything lies in `cells` of one size, whose words `format` explains. `records` keeps each
//! stack once, and `sweep` gets cells back. Each change is also copied to the live file, if there
//! is one.

mod cells;
pub(super) mod format;
mod records;
mod sweep;

pub(super) use cells::Cell;

use super::live::LiveCopy;
use super::pages::Pages;
use super::sampling::{Switch, Weight};
use crate::lockfree::sync::{AtomicU64, Relaxed};
use crate::lockfree::{HashIndex, Role};
use cells::Cells;
use format::{Field, Kind, Peak, Sample, word};
use std::ptr::{self, NonNull};
use std::time::SystemTime;
use sweep::Sweeper;

/// The atomics here are plain sums and estimates, which publish nothing, so they need no loom model.
pub(super) struct Table {
    pub switch: Switch,
    /// Samples whose stacks lack their middle.
    pub truncated: AtomicU64,
    /// Samples that were due, and for which there was no memory.
    pub lost: AtomicU64,
    /// The objects and the bytes that folded stacks allocated, as floats.
    pub folded: [AtomicU64; 2],
    pub in_use_bytes: AtomicU64,
    /// A [`Peak`].
    pub peak: AtomicU64,
    /// The number of samples so far, which serves as the clock for births, deaths and the peak.
    births: AtomicU64,
    pub cells: Cells,
    /// From a record's key to its head.
    records: HashIndex<Pages>,
    sweeper: Sweeper,
    pub live: LiveCopy,
}

#[inline]
fn add_float(sum: &AtomicU64, amount: f64) {
    sum.update(Relaxed, Relaxed, |bits| (f64::from_bits(bits) + amount).to_bits());
}

/// The time, in nanoseconds since 1970.
#[inline]
pub(super) fn now_nanos() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}

impl Table {
    pub(super) fn new() -> Self {
        Self {
            switch: Switch::default(),
            truncated: AtomicU64::new(0),
            lost: AtomicU64::new(0),
            folded: Default::default(),
            in_use_bytes: AtomicU64::new(0),
            peak: AtomicU64::new(0),
            births: AtomicU64::new(0),
            cells: Cells::new(),
            records: HashIndex::new(),
            sweeper: Sweeper::default(),
            live: LiveCopy::default(),
        }
    }

    pub(super) fn start(&self, interval: u64) {
        self.switch.start(interval);
        self.live.copy_field(Field::Period, &self.switch.period);
    }

    pub(super) fn count_lost(&self) {
        self.lost.fetch_add(1, Relaxed);
        self.live.copy_field(Field::LostSamples, &self.lost);
    }

    pub(super) fn count_truncated(&self) {
        self.truncated.fetch_add(1, Relaxed);
        self.live.copy_field(Field::TruncatedSamples, &self.truncated);
    }

    pub(super) fn folded_weight(&self) -> Weight {
        let [objects, bytes] = self.folded.each_ref().map(|sum| f64::from_bits(sum.load(Relaxed)));
        Weight { objects, bytes }
    }

    /// Counts a sample, which is in use until its token is dropped. Lock-free.
    ///
    /// The table must stay where it is for as long as it [has tokens](Self::has_tokens).
    #[inline]
    pub(super) fn add(&self, stack: &[u8], weight: Weight) -> Option<SampleToken> {
        let key = format::hash(stack);
        let stack = self
            .hold_record(Kind::Stack, key)
            .or_else(|| self.add_record(Kind::Stack, key, stack))?;
        let head = self.cells.get(stack)?;
        let Some((number, cell)) = self.take_cell() else {
            head.state.release();
            return None;
        };
        self.begin(number, cell, stack, head, weight);
        self.live.after_sample(self);
        Some(SampleToken(cell.into()))
    }

    #[inline(never)]
    fn begin(&self, number: u32, cell: &Cell, stack: u32, head: &Cell, weight: Weight) {
        let (objects, bytes) = (weight.objects, (weight.bytes + 0.5) as u64);
        // The totals come first, so that no reader finds more in use than was allocated.
        add_float(&head.words[word::ALLOCATED], objects);
        add_float(&head.words[word::ALLOCATED + 1], bytes as f64);
        self.live.copy_cell(stack, head);
        let (stack_check, time_nanos) = (head.word(word::KEY) as u32, now_nanos());
        let birth = self.births.fetch_add(1, Relaxed) + 1;
        let sample = Sample {
            cell: number,
            stack,
            stack_check,
            birth,
            objects,
            bytes,
            time_nanos,
            death: 0,
        };
        cell.write(&sample.encode());
        cell.table.store(ptr::from_ref(self).cast_mut(), Relaxed);
        cell.state.set(Role::Sample(0));
        self.live.copy_cell(number, cell);
        self.in_use_bytes.fetch_add(bytes, Relaxed);
        self.raise_peak();
    }

    /// Makes this moment the peak, if more is in use than ever before.
    #[inline]
    pub(super) fn raise_peak(&self) {
        loop {
            let births = self.births.load(Relaxed);
            let now = Peak::new(self.in_use_bytes.load(Relaxed), births);
            if !now.is_above(Peak(self.peak.load(Relaxed))) {
                return;
            }
            // A thread that was preempted between those loads has the bytes of another moment.
            if self.births.load(Relaxed) == births {
                self.peak.fetch_max(now.0, Relaxed);
                return self.live.copy_field(Field::Peak, &self.peak);
            }
        }
    }

    pub(super) fn has_tokens(&self) -> bool {
        self.cells.all().any(|(_, cell)| matches!(cell.state.get(), Role::Sample(_)))
    }
}

/// Keeps a sampled object in the in-use figures until it is dropped, on any thread.
///
/// Dropping it is a few stores. That is **wait-free**, makes no system call and frees nothing, also
/// after its profiler is gone, so a pause may do it.
#[derive(Debug)]
pub struct SampleToken(NonNull<Cell>);

// SAFETY: it acts as a shared reference to a cell and its table, which are both `Sync`.
unsafe impl Send for SampleToken {}
// SAFETY: as above.
unsafe impl Sync for SampleToken {}

impl SampleToken {
    /// Leaves the sample in use under a block's address, and returns its cell's number.
    #[inline]
    pub(super) fn leave_with(self, address: usize) -> u32 {
        let token = std::mem::ManuallyDrop::new(self);
        token.cell().state.set(Role::Sample(address as u64));
        token.cell().word(word::OWN_CELL) as u32
    }

    /// The reverse of [`leave_with`](Self::leave_with).
    ///
    /// # Safety
    /// A token was left in this cell, and nobody else takes it.
    #[inline]
    pub(super) unsafe fn take_from(cell: &Cell) -> Self {
        cell.state.set(Role::Sample(0));
        Self(cell.into())
    }

    fn cell(&self) -> &Cell {
        // SAFETY: a table is kept for as long as it has tokens.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for SampleToken {
    fn drop(&mut self) {
        let cell = self.cell();
        // SAFETY: a sample's cell points to its table, which is kept until the last store below.
        let table = unsafe { &*cell.table.load(Relaxed) };
        cell.words[word::DEATH].store(table.births.load(Relaxed), Relaxed);
        table.in_use_bytes.fetch_sub(cell.word(word::BYTES), Relaxed);
        table.live.copy_word(cell.word(word::OWN_CELL) as u32, cell, word::DEATH);
        cell.state.set(Role::Ended(cell.word(word::BIRTH)));
    }
}
