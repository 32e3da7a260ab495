//! Paces `gc-arena`'s incremental marking to 1 ms a step while the load changes, beside steps of
//! a fixed size.
//!
//! ```text
//! cargo run --release --example arena_pacing
//! ```

use gc_arena::arena::CollectionPhase;
use gc_arena::collect::Trace;
use gc_arena::{Arena, Collect, Gc, Lock, Mutation, Rootable, metrics::Pacing};
use gc_tracer::pacing::{self, HeapPolicy};
use gc_tracer::{HeapSize, Outcome, Phase, Recorder, Space, Tracer};
use std::cell::Cell;
use std::time::{Duration, Instant};

const BUDGET: Duration = Duration::from_millis(1);
/// The lengths of a list and of each node's text: many small objects are the slowest to mark.
const LOADS: [(usize, usize); 4] = [(2, 600), (24, 0), (6, 100), (1, 1500)];

thread_local! {
    static HEAP_BYTES: Cell<u64> = const { Cell::new(0) };
    static MARKED_BYTES: Cell<u64> = const { Cell::new(0) };
}

/// `gc-arena` counts objects, so each object counts its own bytes.
struct Text(Box<[u8]>);

impl Text {
    fn new(length: usize) -> Self {
        let text = Self(vec![0; length].into());
        HEAP_BYTES.set(HEAP_BYTES.get() + text.node_bytes());
        text
    }

    fn node_bytes(&self) -> u64 {
        (size_of::<Node<'_>>() + self.0.len()) as u64
    }
}

impl Drop for Text {
    fn drop(&mut self) {
        HEAP_BYTES.set(HEAP_BYTES.get() - self.node_bytes());
    }
}

// SAFETY: it holds no `Gc` pointer, so tracing misses none and dropping uses none.
unsafe impl<'gc> Collect<'gc> for Text {
    fn trace<T: Trace<'gc>>(&self, _: &mut T) {
        MARKED_BYTES.set(MARKED_BYTES.get() + self.node_bytes());
    }
}

#[derive(Collect)]
#[collect(no_drop)]
struct Node<'gc> {
    next: List<'gc>,
    text: Text,
}

type List<'gc> = Option<Gc<'gc, Node<'gc>>>;
type Table<'gc> = Vec<Gc<'gc, [Gc<'gc, Lock<List<'gc>>>; 64]>>;

fn list<'gc>(heap: &Mutation<'gc>, (nodes, text): (usize, usize)) -> List<'gc> {
    (0..nodes).fold(None, |next, _| Some(Gc::new(heap, Node { next, text: Text::new(text) })))
}

struct Runtime {
    arena: Arena<Rootable![Table<'_>]>,
    tracer: Tracer,
    recorder: Recorder,
    /// Or `None`, to follow the advice.
    fixed_step_bytes: Option<u64>,
    policy: HeapPolicy,
    live_bytes: u64,
    limit_bytes: u64,
    peak_bytes: u64,
    steps: Vec<Duration>,
}

impl Runtime {
    fn new(pages: usize, most_bytes: u64, fixed_step_bytes: Option<u64>) -> Self {
        let arena = Arena::<Rootable![Table<'_>]>::new(|heap| {
            let slot = |_| Gc::new(heap, Lock::new(None));
            (0..pages).map(|_| Gc::new(heap, std::array::from_fn(slot))).collect()
        });
        // One unit of debt is one object traced or swept.
        let each_object = Pacing {
            trace_factor: 1.0,
            keep_factor: 1.0,
            free_factor: 1.0,
            sleep_factor: 0.0,
            ..Pacing::STOP_THE_WORLD
        };
        arena.metrics().set_pacing(each_object);
        let (tracer, policy) = (Tracer::new(), HeapPolicy::growing_factor().within(0..=most_bytes));
        Self {
            recorder: tracer.recorder(),
            limit_bytes: policy.next_limit(tracer.estimates(), 0, 0),
            arena,
            tracer,
            fixed_step_bytes,
            policy,
            live_bytes: 0,
            peak_bytes: 0,
            steps: Vec::new(),
        }
    }

    /// Replaces some lists, and then takes one step, or more while the heap is over its limit.
    fn frame(&mut self, load: (usize, usize), random: &mut fastrand::Rng) {
        let before = HEAP_BYTES.get();
        self.arena.mutate(|heap, table| {
            for _ in 0..table.len() {
                table[random.usize(..table.len())][random.usize(..64)].set(heap, list(heap, load));
            }
        });
        self.recorder.allocated(Space::Old, HEAP_BYTES.get() - before);
        self.peak_bytes = self.peak_bytes.max(HEAP_BYTES.get());
        while self.step() && HEAP_BYTES.get() > self.limit_bytes {}
        self.tracer.sample();
    }

    /// Returns whether the cycle goes on.
    fn step(&mut self) -> bool {
        match self.arena.collection_phase() {
            CollectionPhase::Sleeping => {
                let free_bytes = self.limit_bytes.saturating_sub(HEAP_BYTES.get());
                // Steps take about half of this thread.
                if free_bytes
                    > pacing::marking_headroom(self.tracer.estimates(), self.live_bytes, 0.5)
                {
                    return false;
                }
                self.mark();
            }
            CollectionPhase::Marking | CollectionPhase::Marked => self.mark(),
            CollectionPhase::Sweeping => self.sweep(),
        }
        self.arena.collection_phase() != CollectionPhase::Sleeping
    }

    fn mark(&mut self) {
        let advised = || pacing::bytes_to_mark(self.tracer.estimates(), BUDGET);
        let (quota, start) = (self.fixed_step_bytes.unwrap_or_else(advised), Instant::now());
        let mut is_done = false;
        while !is_done && MARKED_BYTES.get() < quota {
            self.owe(64.0);
            is_done = self.arena.mark_debt().map(|marked| marked.start_sweeping()).is_some();
        }
        let time = start.elapsed();
        self.steps.push(time);
        self.recorder.step(Phase::MARKING, time, MARKED_BYTES.take());
        self.tracer.sample();
        if is_done {
            self.tracer.begin_pause();
            self.tracer.end_pause(Outcome::full().before(heap_size()).still_sweeping());
        }
    }

    fn sweep(&mut self) {
        let start = Instant::now();
        while start.elapsed() < BUDGET {
            self.owe(256.0);
            self.arena.cycle_debt();
            if self.arena.collection_phase() == CollectionPhase::Sleeping {
                let record = self.tracer.finish_sweeping(Outcome::full().after(heap_size()));
                self.live_bytes = record.expect("it was sweeping").marking.bytes;
                self.limit_bytes =
                    self.policy.next_limit(self.tracer.estimates(), self.live_bytes, 0);
                return;
            }
        }
    }

    /// The debt reads as 0 while it is below that, so it may take several tries to set.
    fn owe(&self, objects: f64) {
        let metrics = self.arena.metrics();
        while metrics.allocation_debt() == 0.0 {
            metrics.adjust_debt(objects);
        }
        metrics.adjust_debt(objects - metrics.allocation_debt());
    }

    fn run(mut self, frames_per_load: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        for &load in LOADS.iter().cycle().take(2 * LOADS.len()) {
            (0..frames_per_load).for_each(|_| self.frame(load, &mut random));
        }
        self
    }
}

fn heap_size() -> HeapSize {
    HeapSize::new().objects(HEAP_BYTES.get())
}

fn main() {
    const MOST_BYTES: u64 = 96 << 20;
    println!("step size      steps  median ms  95% ms  99% ms  cycles  peak MiB (limit 96)");
    for (name, bytes) in
        [("advice", None), ("fixed 256 KiB", Some(256 << 10)), ("fixed 4 MiB", Some(4 << 20))]
    {
        let Runtime { mut steps, tracer, peak_bytes, .. } =
            Runtime::new(400, MOST_BYTES, bytes).run(500);
        steps.sort();
        let [median, p95, p99] =
            [50, 95, 99].map(|percent| steps[steps.len() * percent / 100].as_secs_f64() * 1e3);
        let (count, cycles, peak) =
            (steps.len(), tracer.totals().full_collections, peak_bytes as f64 / f64::from(1 << 20));
        println!("{name:13}{count:7}{median:11.2}{p95:8.2}{p99:8.2}{cycles:8}{peak:10.1}");
    }
}

#[test]
fn the_heap_stays_within_its_limit_and_one_frame_while_the_load_changes() {
    let (pages, most_bytes) = (20, 4 << 20);
    let runtime = Runtime::new(pages, most_bytes, None).run(150);
    let totals = runtime.tracer.totals();
    assert!(totals.allocated_bytes > 5 * most_bytes && totals.anomalies.total() == 0);
    assert!(runtime.peak_bytes <= most_bytes + pages as u64 * 2000, "{}", runtime.peak_bytes);
}
