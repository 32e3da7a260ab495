//! Plants real faults at random collections, and checks the tracer's verdict on each.
//!
//! The tracer is told nothing. It sees only what the collector and the mutators then do.

use crate::thread::Thread;
use crate::{object, workload, world};
use gc_tracer::{Cause, Collection, Kind};
use mmtk::util::ObjectReference;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

/// How many collections come between two faults, so that most are ordinary.
const GAP: std::ops::Range<u32> = 8..16;
/// A surge of survivors is this many forests of 8 MiB, which the mutators share out.
const SURGE_FORESTS: usize = 4;
const LIST_NODES: u64 = 500_000;
/// The value of every thousandth node of the list, by which we see which worker traces it.
const LIST_TAG: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Fault {
    /// A mutator runs on without polling for the safepoint
    SkipPolls,
    /// A long list, which only one worker at a time can trace
    LongList,
    /// A surge of survivors
    Surge,
    /// Scanning one stack, or processing weak references, is slow
    SlowPhase,
    /// One of those phases sleeps, as a finalizer might
    Sleep,
    /// The process is stopped by SIGSTOP. A shell then treats it as a job in the background
    Stop,
}

/// The fault that waits for the next collection.
struct Planted {
    fault: Fault,
    /// The phase that is slow, or the mutator that skipped its polls once one has.
    target: String,
    /// How long a fault that only takes time lasts.
    length: Duration,
    /// The parts of a list or surge that no mutator has begun to build, and those being built.
    unclaimed: usize,
    building: usize,
    has_struck: bool,
    /// How many of the list's tagged nodes each worker has traced.
    tracers: BTreeMap<String, u32>,
}

struct Planner {
    faults: Vec<Fault>,
    random: fastrand::Rng,
    collections_until_next: u32,
    planted: Option<Planted>,
    /// For each fault, how often it struck, and how often the verdict was right.
    scores: BTreeMap<Fault, (u32, u32)>,
}

static PLANNER: OnceLock<Mutex<Planner>> = OnceLock::new();

pub fn start(faults: &[Fault]) {
    if !faults.is_empty() {
        let (faults, random, scores) = (faults.to_vec(), fastrand::Rng::new(), BTreeMap::new());
        let planner =
            Planner { faults, random, collections_until_next: 2 * GAP.end, planted: None, scores };
        PLANNER.get_or_init(|| Mutex::new(planner));
    }
}

fn with_planted<R>(visit: impl FnOnce(&mut Planted) -> Option<R>) -> Option<R> {
    visit(PLANNER.get()?.lock().planted.as_mut()?)
}

fn change_planted(change: impl FnOnce(&mut Planted)) {
    with_planted(|planted| {
        change(planted);
        Some(())
    });
}

/// Call while the mutators are parked. Returns a line that says how a fault was judged.
pub fn collection_finished(collection: &Collection, is_heap_roomy: bool) -> Option<String> {
    let planner = &mut *PLANNER.get()?.lock();
    world::want_slow_path(world::FAULT, false);
    world::drop_fault_roots();
    let verdict = planner.planted.take().filter(|planted| planted.has_struck).map(|planted| {
        let (is_right, score) =
            (planted.is_explained_by(collection), planner.scores.entry(planted.fault).or_default());
        *score = (score.0 + 1, score.1 + u32::from(is_right));
        let judged = if is_right { "right" } else { "wrong" };
        let place = if planted.target.is_empty() { "" } else { " in " };
        let Planted { fault, target, .. } = planted;
        format!("Fault {fault:?}{place}{target} ({judged}): {}", collection.explanation())
    });
    planner.collections_until_next = planner.collections_until_next.saturating_sub(1);
    // In a full heap, the next collection may be of another kind, which has no usual pause yet.
    if planner.collections_until_next == 0 && (is_heap_roomy || collection.kind == Kind::Full) {
        planner.collections_until_next = planner.random.u32(GAP);
        planner.planted = Some(planner.plant(collection.longest_pause));
    }
    verdict
}

pub fn scores() -> Vec<(Fault, (u32, u32))> {
    PLANNER
        .get()
        .map(|planner| planner.lock().scores.clone().into_iter().collect())
        .unwrap_or_default()
}

impl Planner {
    fn plant(&mut self, last_pause: Duration) -> Planted {
        let fault = self.faults[self.random.usize(..self.faults.len())];
        let (target, unclaimed) = match fault {
            Fault::SlowPhase | Fault::Sleep => {
                (["roots", "sweep"][self.random.usize(..2)].to_owned(), 0)
            }
            Fault::LongList => (String::new(), 1),
            Fault::Surge => (String::new(), SURGE_FORESTS),
            Fault::SkipPolls | Fault::Stop => (String::new(), 0),
        };
        world::want_slow_path(world::FAULT, unclaimed > 0);
        let length = (last_pause * self.random.u32(4..12)).max(Duration::from_millis(10));
        Planted {
            fault,
            target,
            length,
            unclaimed,
            building: 0,
            has_struck: false,
            tracers: BTreeMap::new(),
        }
    }
}

impl Planted {
    fn is_explained_by(&self, collection: &Collection) -> bool {
        let found = collection.explanation();
        let (thread, target) =
            (found.thread.as_ref().map(|thread| thread.name()), Some(&*self.target));
        // Workers can take turns at the list, and then any that traced a good part of it is right.
        let traced = thread.and_then(|name| self.tracers.get(name)).copied().unwrap_or(0);
        let has_traced_list = 5 * traced >= 2 * self.tracers.values().sum::<u32>() && traced > 0;
        match self.fault {
            Fault::SkipPolls => found.cause == Cause::LateThread && thread == target,
            Fault::LongList => found.cause == Cause::Imbalance && has_traced_list,
            Fault::Surge => found.cause == Cause::MoreWork,
            Fault::SlowPhase | Fault::Sleep => {
                found.cause == Cause::SlowPhase && found.phase == target
            }
            Fault::Stop => found.cause == Cause::CpuStarved,
        }
    }
}

/// How long to hold things up, if this fault is planted for this target and has not struck yet.
fn strike(fault: Fault, target: &str) -> Option<Duration> {
    with_planted(|planted| {
        let is_due = planted.fault == fault && planted.target == target && !planted.has_struck;
        planted.has_struck |= is_due;
        is_due.then_some(planted.length)
    })
}

fn compute_for(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// Call on a mutator that is about to park.
pub fn before_parking() {
    // The first to come here is the culprit. One chosen beforehand might have finished by now.
    if let Some(length) = strike(Fault::SkipPolls, "") {
        let name = std::thread::current().name().unwrap_or_default().to_owned();
        change_planted(|planted| planted.target = name);
        // A mutator that asked for the collection comes here before the pause has begun.
        while !world::is_stop_requested() {
            std::thread::yield_now();
        }
        compute_for(length);
    }
}

/// Call on a worker, inside the phase of this name.
pub fn in_phase(phase: &str) {
    if let Some(length) = strike(Fault::SlowPhase, phase) {
        compute_for(length);
    }
    if let Some(length) = strike(Fault::Sleep, phase) {
        std::thread::sleep(length);
    }
    if let Some(length) = strike(Fault::Stop, "") {
        // A process that is stopped cannot continue itself.
        let script =
            format!("kill -STOP $PPID; sleep {:.3}; kill -CONT $PPID", length.as_secs_f64());
        if !Command::new("sh").args(["-c", &script]).status().is_ok_and(|status| status.success()) {
            crate::output::fail("--fault stop needs a Unix shell");
        }
    }
}

/// Call on a worker for each object that it scans.
#[inline]
pub fn scanning(object: ObjectReference) {
    #[cold]
    fn note_tracer() {
        let name = std::thread::current().name().unwrap_or_default().to_owned();
        change_planted(|planted| *planted.tracers.entry(name).or_default() += 1);
    }
    if object::value(object) == LIST_TAG {
        note_tracer();
    }
}

/// Call on a mutator, at a safepoint. It builds its part of a list or a surge, and then waits for
/// the others, whose work its own garbage would otherwise cut short.
pub fn build(thread: &mut Thread) {
    let claim = |planted: &mut Planted| {
        planted.unclaimed = planted.unclaimed.checked_sub(1)?;
        (planted.building, planted.has_struck) = (planted.building + 1, true);
        Some(planted.fault)
    };
    while let Some(fault) = with_planted(claim) {
        let pauses = world::pauses_ended();
        if fault == Fault::LongList {
            build_list(thread)
        } else {
            build_forest(thread)
        }
        if world::pauses_ended() == pauses {
            change_planted(|planted| planted.building -= 1);
        }
    }
    while with_planted(|planted| (planted.building > 0).then_some(())).is_some() {
        thread.safepoint();
        std::thread::sleep(Duration::from_micros(100));
    }
    world::want_slow_path(world::FAULT, false);
}

/// Puts a new node in front of those under the fault's root. A collection drops that root, and
/// then this returns `None`.
fn add_node(thread: &mut Thread, value: u64) -> Option<ObjectReference> {
    let node = thread.allocate(2, 0, value);
    let head = thread.fault_root().as_mut().map(|head| std::mem::replace(head, node))?;
    thread.write(node, 0, head);
    Some(node)
}

fn begin_root(thread: &mut Thread) {
    let (pauses, first) = (world::pauses_ended(), thread.allocate(2, 0, 0));
    if world::pauses_ended() == pauses {
        thread.fault_root().get_or_insert(first);
    }
}

fn build_list(thread: &mut Thread) {
    begin_root(thread);
    let value = |node| if node % 1000 == 0 { LIST_TAG } else { 0 };
    (0..LIST_NODES).map_while(|node| add_node(thread, value(node))).count();
}

fn build_forest(thread: &mut Thread) {
    begin_root(thread);
    for _ in 0..25 {
        let tree = workload::build_tree(thread, 12);
        thread.push(tree);
        let (node, tree) = (add_node(thread, 0), thread.pop());
        let Some(node) = node else { return };
        thread.write(node, 1, tree);
    }
}
