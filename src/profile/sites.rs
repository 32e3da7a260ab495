//! Sums per call stack, in bounded memory and without a lock.

use super::sampling::Weight;
use crate::lockfree::OnceBox;
use crate::lockfree::sync::{AtomicU64, Relaxed};
use std::alloc::System;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::SystemTime;

const SLOTS: usize = 1 << 14;
/// How many slots a stack may sit in.
const WINDOW: usize = 64;

/// Names a site. The one past the last slot takes the stacks that found no room.
#[derive(Clone, Copy, Debug)]
pub(super) struct SiteId(pub usize);

/// pprof's four values. Relaxed: plain sums, and a sample's release follows its addition.
#[derive(Default)]
struct Sums([AtomicU64; 4]);

struct Site<S> {
    stack: S,
    sums: Sums,
}

pub(super) struct Sites<S: Send + Sync> {
    /// Filled from `System`, because this runs inside the global allocator.
    slots: Box<[OnceBox<Site<S>, System>]>,
    overflow: Sums,
    pub created: SystemTime,
}

impl<S: Clone + Eq + Hash + Send + Sync> Sites<S> {
    pub(super) fn new() -> Self {
        let slots = (0..SLOTS).map(|_| OnceBox::new()).collect();
        Self { slots, overflow: Sums::default(), created: SystemTime::now() }
    }

    /// Counts an allocation at the site of `stack`.
    pub(super) fn allocate(&self, stack: &S, weight: Weight) -> SiteId {
        let first = BuildHasherDefault::<DefaultHasher>::default().hash_one(stack) as usize % SLOTS;
        let make = || Site { stack: stack.clone(), sums: Sums::default() };
        let mut window = (first..first + WINDOW).map(|slot| slot % SLOTS);
        let site = SiteId(
            window
                .find(|&slot| self.slots[slot].get_or_init(make).stack == *stack)
                .unwrap_or(SLOTS),
        );
        let [objects, bytes, ..] = &self.sums(site).0;
        objects.fetch_add(weight.objects, Relaxed);
        bytes.fetch_add(weight.bytes, Relaxed);
        site
    }

    /// Counts an allocation as in use, until it is released.
    pub(super) fn hold(&self, site: SiteId, weight: Weight) {
        let [.., objects, bytes] = &self.sums(site).0;
        objects.fetch_add(weight.objects, Relaxed);
        bytes.fetch_add(weight.bytes, Relaxed);
    }

    pub(super) fn release(&self, site: SiteId, weight: Weight) {
        self.hold(
            site,
            Weight { objects: weight.objects.wrapping_neg(), bytes: weight.bytes.wrapping_neg() },
        );
    }

    /// Each site's stack, or `None` for those without room, with its values in pprof's order.
    pub(super) fn values(&self) -> impl Iterator<Item = (Option<&S>, [i64; 4])> {
        let sites =
            self.slots.iter().filter_map(OnceBox::get).map(|site| (Some(&site.stack), &site.sums));
        let with_values = sites.chain([(None, &self.overflow)]).map(|(stack, sums)| {
            let scales = [Weight::OBJECT_SCALE, 1.0];
            let value = |index: usize| {
                (sums.0[index].load(Relaxed) as f64 / scales[index % 2]).round() as i64
            };
            (stack, std::array::from_fn(value))
        });
        with_values.filter(|(_, values)| *values != [0; 4])
    }

    fn sums(&self, site: SiteId) -> &Sums {
        self.slots.get(site.0).and_then(OnceBox::get).map_or(&self.overflow, |site| &site.sums)
    }
}
