//! One profiler's samples, as its threads share them. Native and guest profiles both use this.
//!
//! Threads take turns at the tables. A thread with a sample never waits for its turn: if another
//! has it, the sample goes onto a pile, which the next turn empties. The end of a sample needs
//! no turn at all, since it only drops a [`Lease`], which a later turn notices.
//!
//! All profilers share one turn, so that a `fork` has one thing to wait for. No turn calls the
//! global allocator or the user's code.

use super::fork;
use super::sampling::{Switch, Weight};
use super::sites::{LiveSamples, Row, Sites, Stack, SystemMap, copy_of};
use crate::lockfree::sync::{AtomicU64, Relaxed};
use crate::lockfree::{Lease, LeaseWatch, Pile, Turns};
use allocator_api2::alloc::System;
use allocator_api2::vec::Vec;
use foldhash::fast::FixedState;
use std::io;
use std::time::Duration;

/// With this many samples on a pile, threads slow down. At the default interval, that is 2 GiB of
/// allocation within one turn.
const BACKLOG_SAMPLES: u64 = 4096;

pub(super) static TABLES: Turns<Tables> = Turns::new(Tables {
    by_profiler: SystemMap::with_hasher_in(FixedState::with_seed(0), System),
    orphans: LiveSamples::new(),
});

pub(super) struct Tables {
    by_profiler: SystemMap<u64, Sites>,
    /// Samples whose tokens outlived their profiler. A token never frees, so they wait here.
    orphans: LiveSamples,
}

/// A sample on the pile.
struct Waiting {
    stack: Stack,
    weight: Weight,
    watch: LeaseWatch,
}

/// A profile's sums, and what it lacks.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(feature = "monitor"), allow(dead_code))]
pub(crate) struct Figures {
    pub in_use_bytes: u64,
    pub folded_bytes: u64,
    pub truncated_samples: u64,
    pub lost_samples: u64,
}

pub(super) struct Samples {
    /// Its key in [`Tables::by_profiler`].
    id: u64,
    pub switch: Switch,
    pile: Pile<Waiting>,
    /// The number of samples on the pile. Relaxed: it only paces the threads that add to it.
    piled: AtomicU64,
    /// Samples whose stacks lack their middle. Relaxed: a plain sum.
    pub truncated: AtomicU64,
    /// Samples that were due and could not be taken. Relaxed: a plain sum.
    pub lost: AtomicU64,
}

impl Samples {
    pub(super) fn new() -> Self {
        // Relaxed: only distinctness matters.
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        fork::install_handlers();
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            switch: Switch::default(),
            pile: Pile::default(),
            piled: AtomicU64::new(0),
            truncated: AtomicU64::new(0),
            lost: AtomicU64::new(0),
        }
    }

    /// Counts a sample, which is in use until the returned lease, with its `note`, is dropped.
    /// Lock-free, apart from `System`.
    pub(super) fn add(&self, stack: &[u8], weight: Weight, note: u32) -> Lease {
        let (lease, watch) = Lease::new(note);
        match TABLES.take_or_pass() {
            Some(mut tables) => {
                tables.orphans.sweep(64, 1, drop);
                self.sites(&mut tables).add(stack, weight, watch);
            }
            None => self.leave_on_pile(Waiting { stack: copy_of(stack), weight, watch }),
        }
        lease
    }

    /// Many threads that do little but sample can outrun the one whose turn it is. A short sleep,
    /// which waits for nothing, then keeps the pile from growing without end.
    fn leave_on_pile(&self, sample: Waiting) {
        let backlogs = self.piled.fetch_add(1, Relaxed) / BACKLOG_SAMPLES;
        self.pile.push(sample);
        if backlogs > 0 {
            std::thread::sleep(Duration::from_micros(100 * backlogs.min(10)));
        }
    }

    /// The figures as they are now. It waits for the turn.
    pub(super) fn snapshot(&self) -> Snapshot<'_> {
        let mut tables = TABLES.wait();
        let sites = self.sites(&mut tables);
        sites.sweep_all();
        Snapshot { samples: self, rows: sites.hold_rows(), folded: sites.folded }
    }

    /// It waits for the turn, and looks at every sample that was in use.
    pub(super) fn figures(&self) -> Figures {
        let mut tables = TABLES.wait();
        let sites = self.sites(&mut tables);
        sites.sweep_all();
        Figures {
            in_use_bytes: sites.in_use_bytes.round() as u64,
            folded_bytes: sites.folded.bytes as u64,
            truncated_samples: self.truncated.load(Relaxed),
            lost_samples: self.lost.load(Relaxed),
        }
    }

    /// A quick upper bound, which includes the samples whose end has not been noticed yet.
    pub(super) fn most_bytes_in_use(&self) -> u64 {
        self.sites(&mut TABLES.wait()).in_use_bytes.round() as u64
    }

    /// Our sites, with what was on the pile.
    fn sites<'a>(&self, tables: &'a mut Tables) -> &'a mut Sites {
        let sites = tables.by_profiler.entry(self.id).or_insert_with(Sites::new);
        self.pile.take_each(|Waiting { stack, weight, watch }| {
            sites.add(&stack, weight, watch);
            self.piled.fetch_sub(1, Relaxed);
        });
        sites
    }
}

impl Drop for Samples {
    fn drop(&mut self) {
        let mut tables = TABLES.wait();
        let mut live = std::mem::replace(&mut self.sites(&mut tables).live, LiveSamples::new());
        live.sweep_all(drop);
        tables.orphans.sweep(usize::MAX, 2 * live.len() + 1, drop);
        tables.orphans.append(live);
        let sites = tables.by_profiler.remove(&self.id);
        // A leak checker takes a hash table that is left in a static for a leak.
        if tables.by_profiler.is_empty() {
            tables.by_profiler.shrink_to_fit();
        }
        drop(tables);
        drop(sites);
    }
}

/// Every site's figures at one moment. It holds the stacks in their table instead of copying
/// them, so that a profile needs little memory.
pub(super) struct Snapshot<'a> {
    pub samples: &'a Samples,
    rows: Vec<Row, System>,
    /// What was allocated at sites that have no row.
    pub folded: Weight,
}

impl Snapshot<'_> {
    /// Visits each row with its stack, outside the turn, so that `visit` may take its time.
    pub(super) fn for_each(
        &self,
        mut visit: impl FnMut(&[u8], &Row) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut stack = std::vec::Vec::new();
        for row in &self.rows {
            stack.clear();
            while let Err(needed_bytes) = self.copy_stack(row, &mut stack) {
                stack.reserve(needed_bytes);
            }
            visit(&stack, row)?;
        }
        Ok(())
    }

    /// Fails if the copy would have to grow, since that calls the global allocator.
    fn copy_stack(&self, row: &Row, copy: &mut std::vec::Vec<u8>) -> Result<(), usize> {
        let tables = TABLES.wait();
        let stack = tables.by_profiler[&self.samples.id].stack(row.site);
        if stack.len() > copy.capacity() {
            return Err(stack.len());
        }
        copy.extend_from_slice(stack);
        Ok(())
    }
}

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        let mut tables = TABLES.wait();
        let sites = self.samples.sites(&mut tables);
        self.rows.iter().for_each(|row| sites.release(row.site));
    }
}
