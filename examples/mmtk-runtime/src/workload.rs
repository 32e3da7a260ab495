//! The programs that mutators run. Each checks what it reads, and panics on a corrupt heap.

use crate::object;
use crate::thread::Thread;
use mmtk::util::ObjectReference;
use mmtk::vm::slot::Slot;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Workload {
    /// Short-lived binary trees beside long-lived ones
    Trees,
    /// A long-lived cache whose entries are replaced at random
    Cache,
    /// Load that changes: a large live heap with little garbage, then a small one with much
    Phases,
    /// A steady server: each request makes garbage, and the latest replies stay alive
    Requests,
}

/// The part of the whole load that falls to one mutator.
#[derive(Clone, Copy)]
pub struct Share {
    pub mutators: usize,
    pub rounds: usize,
}

impl Share {
    fn of(self, whole: usize) -> usize {
        whole.div_ceil(self.mutators)
    }
}

impl Workload {
    pub fn run(self, thread: &mut Thread, share: Share, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        match self {
            Self::Trees => with_forest(thread, share.of(192), |thread| {
                for round in 0..share.rounds {
                    churn_trees(thread, 6 + 2 * (round as u32 % 5), share.of(1 << 19));
                }
            }),
            Self::Cache => {
                let cache = Cache::fill(thread, share.of(256));
                cache.churn(thread, &mut random, share.rounds * share.of(100_000), 0);
                cache.check_and_drop(thread);
            }
            Self::Requests => with_forest(thread, share.of(48), |thread| {
                serve_requests(thread, share.of(96), share.rounds * share.of(32));
            }),
            Self::Phases => {
                for round in (0..share.rounds).step_by(20) {
                    let length = (share.rounds - round).min(20);
                    let cache = Cache::fill(thread, share.of([512, 128, 320][round / 20 % 3]));
                    cache.churn(thread, &mut random, length * share.of(20_000), 40);
                    cache.check_and_drop(thread);
                    thread.keep_in_step(share.mutators);
                    with_forest(thread, share.of(32), |thread| {
                        churn_trees(thread, 8, length * share.of(1 << 18));
                    });
                    thread.keep_in_step(share.mutators);
                }
            }
        }
    }
}

fn read(object: ObjectReference, index: usize) -> ObjectReference {
    object::slot(object, index).load().expect("the heap is corrupt: a reference was lost")
}

pub fn build_tree(thread: &mut Thread, depth: u32) -> ObjectReference {
    if depth == 0 {
        return thread.allocate(2, 0, 0);
    }
    for _ in 0..2 {
        let child = build_tree(thread, depth - 1);
        thread.push(child);
    }
    let node = thread.allocate(2, 0, depth.into());
    for index in 0..2 {
        let child = thread.pop();
        thread.write(node, index, child);
    }
    node
}

fn check_tree(node: ObjectReference, depth: u32) {
    assert_eq!(object::value(node), u64::from(depth), "the heap is corrupt");
    if depth > 0 {
        (0..2).for_each(|index| check_tree(read(node, index), depth - 1));
    }
}

fn churn_trees(thread: &mut Thread, depth: u32, nodes: usize) {
    thread.call("churn_trees", |thread| {
        for _ in 0..nodes.div_ceil(2 << depth) {
            check_tree(build_tree(thread, depth), depth);
        }
    });
}

/// Each request makes 320 KiB of garbage and a reply of 20 KiB, of which the latest are kept.
fn serve_requests(thread: &mut Thread, kept: usize, requests: usize) {
    let replies = thread.allocate(kept, 0, 0);
    thread.push(replies);
    for request in 0..requests {
        churn_trees(thread, 6, 1 << 13);
        let (reply, replies) = (thread.call("reply", |thread| build_tree(thread, 8)), thread.top());
        thread.write(replies, request % kept, reply);
    }
    thread.pop();
}

/// Keeps `trees` trees of 80 KiB alive while `work` runs.
fn with_forest(thread: &mut Thread, trees: usize, work: impl FnOnce(&mut Thread)) {
    const DEPTH: u32 = 10;
    for _ in 0..trees {
        let tree = thread.call("plant_forest", |thread| build_tree(thread, DEPTH));
        thread.push(tree);
    }
    work(thread);
    (0..trees).for_each(|_| check_tree(thread.pop(), DEPTH));
}

/// Pages of entries, under a directory on top of the root stack. An entry holds its own key.
struct Cache {
    pages: usize,
}

impl Cache {
    const PAGE_ENTRIES: usize = 512;

    fn fill(thread: &mut Thread, pages: usize) -> Self {
        thread.call("fill_cache", |thread| Self::allocate(thread, pages))
    }

    fn allocate(thread: &mut Thread, pages: usize) -> Self {
        let directory = thread.allocate(pages, 0, 0);
        thread.push(directory);
        for index in 0..pages {
            let page = thread.allocate(Self::PAGE_ENTRIES, 0, 0);
            let directory = thread.top();
            thread.write(directory, index, page);
        }
        let cache = Self { pages };
        cache.keys().for_each(|key| cache.replace(thread, key));
        cache
    }

    /// Replaces entries at random, with `lookups` reads before each.
    fn churn(&self, thread: &mut Thread, random: &mut fastrand::Rng, times: usize, lookups: usize) {
        thread.call("churn_cache", |thread| {
            for _ in 0..times {
                let key = random.usize(self.keys());
                self.keys().skip(key).take(lookups + 1).for_each(|key| self.check(thread, key));
                self.replace(thread, key);
            }
        });
    }

    fn check_and_drop(self, thread: &mut Thread) {
        self.keys().for_each(|key| self.check(thread, key));
        thread.pop();
    }

    fn keys(&self) -> std::ops::Range<usize> {
        0..self.pages * Self::PAGE_ENTRIES
    }

    fn replace(&self, thread: &mut Thread, key: usize) {
        let entry = thread.allocate(0, key % 16, key as u64);
        let page = read(thread.top(), key / Self::PAGE_ENTRIES);
        thread.write(page, key % Self::PAGE_ENTRIES, entry);
    }

    fn check(&self, thread: &mut Thread, key: usize) {
        let entry = read(read(thread.top(), key / Self::PAGE_ENTRIES), key % Self::PAGE_ENTRIES);
        assert_eq!(object::value(entry), key as u64, "the heap is corrupt");
    }
}
