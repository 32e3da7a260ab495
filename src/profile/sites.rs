//! Sums per call stack. This is plain code for one thread at a time, in memory from `System`.
//!
//! A *site* is a distinct stack. It is *held* while a sample from it is in use, or a profile with
//! it is being written, and a held site is never dropped. The others are *idle*: they matter only
//! for the totals of what was allocated. When they outgrow their budget, the lightest are *folded*
//! into one sum without a stack.
//!
//! Folding follows the Space-Saving algorithm. A new site may have been folded before, so it is
//! ranked as if it had already allocated as much as any folded site can have. That lets a site
//! that starts late overtake the old ones. A site is folded only if [`FEWEST_RIVALS`] others rank
//! as high, so it never loses more than one part in that many of all bytes, or of all objects.

use super::sampling::{Weight, fresh_seed};
use crate::lockfree::LeaseWatch;
use allocator_api2::alloc::System;
use allocator_api2::boxed::Box;
use allocator_api2::vec::Vec;
use foldhash::fast::FixedState;
use std::hash::BuildHasher;

/// The memory that idle sites may take before a fold.
const IDLE_BUDGET_BYTES: usize = 8 << 20;
/// A fold keeps the top quarter of the idle sites. There is none until that quarter has this many,
/// however large their stacks.
const FEWEST_RIVALS: usize = 256;

pub(super) type SystemMap<K, V> = hashbrown::HashMap<K, V, FixedState, System>;

/// A stack's frames, in whatever form its profiler gives them.
pub(super) type Stack = Box<[u8], System>;

pub(super) fn copy_of(stack: &[u8]) -> Stack {
    let mut copy = Vec::with_capacity_in(stack.len(), System);
    // SAFETY: the vector has room for the bytes, which initialise it. Its own `extend_from_slice`
    // copies them one by one.
    unsafe {
        stack.as_ptr().copy_to_nonoverlapping(copy.as_mut_ptr(), stack.len());
        copy.set_len(stack.len());
    }
    copy.into_boxed_slice()
}

/// A site's key: the hash of its stack, or the next free number if two stacks share a hash.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SiteId(u64);

struct Site {
    stack: Stack,
    /// What it has allocated since it entered the table.
    allocated: Weight,
    /// The most that it can have allocated before that.
    head_start: Weight,
    /// The sum of its samples in [`Sites::live`].
    in_use: Weight,
    /// The number of those samples.
    live_samples: usize,
    /// The number of profiles with it that are being written.
    readers: usize,
}

impl Site {
    fn is_idle(&self) -> bool {
        self.live_samples == 0 && self.readers == 0
    }

    fn rank(&self) -> Weight {
        let mut rank = self.allocated;
        rank += self.head_start;
        rank
    }

    /// Its memory, with the room that the table keeps spare.
    fn footprint_bytes(&self) -> usize {
        self.stack.len() + 2 * size_of::<Self>()
    }
}

/// The number of idle sites, and their memory.
#[derive(Default)]
struct Idle {
    sites: usize,
    bytes: usize,
}

impl Idle {
    /// Changes a site, and keeps count if that makes it idle or held.
    fn change(&mut self, site: &mut Site, change: impl FnOnce(&mut Site)) {
        if site.is_idle() {
            self.remove(site);
        }
        change(site);
        if site.is_idle() {
            self.add(site);
        }
    }

    fn add(&mut self, site: &Site) {
        self.sites += 1;
        self.bytes += site.footprint_bytes();
    }

    fn remove(&mut self, site: &Site) {
        self.sites -= 1;
        self.bytes -= site.footprint_bytes();
    }
}

pub(super) struct LiveSample {
    watch: LeaseWatch,
    site: SiteId,
    weight: Weight,
}

/// Samples that have not yet been seen to end.
pub(super) struct LiveSamples {
    samples: Vec<LiveSample, System>,
    /// Where the next sweep goes on.
    cursor: usize,
}

impl LiveSamples {
    pub(super) const fn new() -> Self {
        Self { samples: Vec::new_in(System), cursor: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.samples.len()
    }

    pub(super) fn append(&mut self, mut other: Self) {
        self.samples.append(&mut other.samples);
    }

    /// Looks at up to `steps` samples, going round, and takes out those that have ended. It stops
    /// early once it has met `most_in_use` that have not.
    pub(super) fn sweep(
        &mut self,
        steps: usize,
        mut most_in_use: usize,
        mut on_end: impl FnMut(LiveSample),
    ) {
        for _ in 0..steps.min(self.len()) {
            // Downwards, so that the sample that fills a gap is one that has had its look.
            self.cursor = self.cursor.checked_sub(1).unwrap_or(self.len() - 1);
            if self.samples[self.cursor].watch.has_ended() {
                on_end(self.samples.swap_remove(self.cursor));
            } else if most_in_use <= 1 {
                break;
            } else {
                most_in_use -= 1;
            }
        }
        if self.samples.capacity() > 4 * self.len() + 64 {
            self.samples.shrink_to(2 * self.len());
        }
    }

    /// Looks at every sample once.
    pub(super) fn sweep_all(&mut self, on_end: impl FnMut(LiveSample)) {
        self.cursor = 0;
        self.sweep(usize::MAX, usize::MAX, on_end);
    }
}

/// One site's figures in a profile.
pub(super) struct Row {
    pub site: SiteId,
    pub allocated: Weight,
    pub in_use: Weight,
}

/// One profiler's sites.
pub(super) struct Sites {
    sites: SystemMap<SiteId, Site>,
    pub live: LiveSamples,
    idle: Idle,
    /// What the folded sites allocated.
    pub folded: Weight,
    /// The highest rank at which a site can have been folded: the head start of a new one.
    fold_rank: Weight,
    /// The bytes of the samples in `live`, so an upper bound until all have been swept.
    pub in_use_bytes: f64,
}

impl Sites {
    pub(super) fn new() -> Self {
        Self {
            sites: SystemMap::with_hasher_in(FixedState::with_seed(fresh_seed()), System),
            live: LiveSamples::new(),
            idle: Idle::default(),
            folded: Weight::default(),
            fold_rank: Weight::default(),
            in_use_bytes: 0.0,
        }
    }

    /// Counts a sample, which is in use until `watch` sees its end.
    pub(super) fn add(&mut self, stack: &[u8], weight: Weight, watch: LeaseWatch) {
        // Passing two samples in use for each new one keeps the ended ones in proportion.
        self.sweep_with(|live, on_end| live.sweep(64, 2, on_end));
        let mut id = SiteId(self.sites.hasher().hash_one(stack));
        let site = loop {
            let site = self.sites.entry(id).or_insert_with(|| {
                let site = Site {
                    stack: copy_of(stack),
                    allocated: Weight::default(),
                    head_start: self.fold_rank,
                    in_use: Weight::default(),
                    live_samples: 0,
                    readers: 0,
                };
                self.idle.add(&site);
                site
            });
            if *site.stack == *stack {
                break site;
            }
            id.0 = id.0.wrapping_add(1);
        };
        self.idle.change(site, |site| {
            site.allocated += weight;
            site.in_use += weight;
            site.live_samples += 1;
        });
        self.in_use_bytes += weight.bytes;
        self.live.samples.push(LiveSample { watch, site: id, weight });
    }

    /// Takes every sample that has ended out of the in-use figures.
    pub(super) fn sweep_all(&mut self) {
        self.sweep_with(|live, on_end| live.sweep_all(on_end));
    }

    /// Every site's figures. The sites are held until each is given to [`release`](Self::release).
    pub(super) fn hold_rows(&mut self) -> Vec<Row, System> {
        let mut rows = Vec::with_capacity_in(self.sites.len(), System);
        for (&id, site) in &mut self.sites {
            self.idle.change(site, |site| site.readers += 1);
            rows.push(Row { site: id, allocated: site.allocated, in_use: site.in_use });
        }
        rows
    }

    pub(super) fn release(&mut self, id: SiteId) {
        if let Some(site) = self.sites.get_mut(&id) {
            self.idle.change(site, |site| site.readers -= 1);
        }
    }

    /// The stack of a held site.
    pub(super) fn stack(&self, id: SiteId) -> &[u8] {
        &self.sites[&id].stack
    }

    fn sweep_with(&mut self, sweep: impl FnOnce(&mut LiveSamples, &mut dyn FnMut(LiveSample))) {
        sweep(&mut self.live, &mut |LiveSample { site, weight, .. }| {
            self.in_use_bytes -= weight.bytes;
            let Some(site) = self.sites.get_mut(&site) else { return };
            self.idle.change(site, |site| {
                site.live_samples -= 1;
                // Starting again from zero keeps rounding errors from building up.
                let is_last = site.live_samples == 0;
                site.in_use = if is_last { Weight::default() } else { site.in_use - weight };
            });
        });
        while self.idle.bytes > IDLE_BUDGET_BYTES && self.idle.sites > 4 * FEWEST_RIVALS {
            self.fold();
        }
    }

    /// Folds the idle sites that are in the top quarter neither by bytes nor by objects.
    #[cold]
    fn fold(&mut self) {
        let mut ranks = Vec::with_capacity_in(self.idle.sites, System);
        ranks.extend(self.sites.values().filter(|site| site.is_idle()).map(Site::rank));
        let kept = ranks.len() / 4;
        let mut cut_by = |measure: fn(&Weight) -> f64| {
            let highest_first = |a: &Weight, b: &Weight| measure(b).total_cmp(&measure(a));
            measure(ranks.select_nth_unstable_by(kept, highest_first).1)
        };
        let cut = Weight { objects: cut_by(|rank| rank.objects), bytes: cut_by(|rank| rank.bytes) };
        self.sites.retain(|_, site| {
            let rank = site.rank();
            let is_kept = !site.is_idle() || rank.objects > cut.objects || rank.bytes > cut.bytes;
            if !is_kept {
                self.folded += site.allocated;
                self.idle.remove(site);
            }
            is_kept
        });
        self.fold_rank.objects = self.fold_rank.objects.max(cut.objects);
        self.fold_rank.bytes = self.fold_rank.bytes.max(cut.bytes);
        self.sites.shrink_to(2 * self.sites.len());
    }
}
