//! Turns libgc's events into pauses and steps. They all come under its lock, in this order:
//!
//! ```text
//! full collection       only before one that clears the marks     | the phase "prepare"
//! PRE_STOP_WORLD        the pause begins
//! POST_STOP_WORLD       the world is stopped
//! MARK_START                                                      | marking
//! MARK_END              left out if marking ran out of time
//! PRE_START_WORLD                                                 | the phase "resume"
//! POST_START_WORLD      the pause ends; without MARK_END, another will follow
//! RECLAIM_START                                                   | the phase "sweep"
//! RECLAIM_END           the collection is finished, and its line is written
//! ```
//!
//! The events START and END are of no use, since incremental mode does not send them.

use crate::arrivals::StandIns;
use crate::libgc::{self, Statistics, call, event};
use crate::live_bytes::LiveBytes;
use crate::process::Process;
use crate::{log, requests, settings, sites, threads};
use gc_tracer::{HeapSize, Outcome, Phase, PhaseClass, Recorder, Space, Thread, Tracer};
use std::ffi::c_uint;
use std::time::{Duration, Instant};

/// After this long, the log says whom a pause is waiting for. libgc aborts after about 15 s.
const HUNG_AFTER: Duration = Duration::from_secs(3);
/// Enough for the latest 256 collections.
const TIMELINE_EVENTS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// No pause is open, and libgc's counts of bytes add up.
    Running,
    /// A pause is open, and marking is not complete.
    Marking,
    /// From the end of marking until the collection is finished.
    Marked,
}

pub(crate) struct Heap {
    pub tracer: Tracer,
    /// The lines that could not be written, until the keeper takes them for the metrics.
    pub lost_lines: u64,
    /// libgc counts the bytes of all threads together.
    allocator: Recorder,
    /// It stands for whichever thread is collecting. libgc says nothing of its marker threads.
    collector: Recorder,
    pub stand_ins: StandIns,
    live_bytes: LiveBytes,
    prepare: Phase,
    resume: Phase,
    sweep: Phase,
    /// libgc's wrapping total of allocated bytes, as far as we have recorded it.
    counted_bytes: usize,
    stage: Stage,
    /// Whether libgc has announced the collection under way as a full one.
    is_announced_full: bool,
    /// The total of bytes when "prepare" began. If that has changed by the pause, then libgc gave
    /// up and the program ran in between.
    preparing_at_bytes: Option<usize>,
    before: HeapSize,
    /// When the latest pause began, unless the log already says that it hangs.
    stopping_since: Option<Instant>,
}

impl Heap {
    pub(crate) fn new() -> Self {
        let mut builder = Tracer::builder();
        let [prepare, resume, sweep] = ["prepare", "resume", "sweep"]
            .map(|name| builder.phase(name, PhaseClass::Pause).expect("the names are valid"));
        if settings::get(settings::SLOW_PAUSES).is_some() {
            builder.timeline(TIMELINE_EVENTS);
        }
        let awaited = || Process::get().iter().flat_map(|it| it.arrivals.awaited()).collect();
        let tracer = builder.cpu_usage(true).uncalibrated_clock().awaited_threads(awaited).build();
        // As a worker, it is not taken for a thread that a pause waits for.
        let mut allocator = tracer.recorders().worker();
        allocator.set_thread(Thread::new("all threads", None));
        Self {
            lost_lines: 0,
            stand_ins: StandIns::new(&tracer),
            live_bytes: LiveBytes::default(),
            stopping_since: None,
            collector: tracer.recorder(),
            // A forked child leaves out the bytes that are on its parent's lines.
            counted_bytes: libgc::statistics().allocated_before_collection,
            stage: Stage::Running,
            is_announced_full: false,
            preparing_at_bytes: None,
            before: HeapSize::new(),
            tracer,
            allocator,
            prepare,
            resume,
            sweep,
        }
    }

    /// Whether no thread is stopped, and no record is about to be finished.
    pub(crate) fn is_running(&self) -> bool {
        self.stage == Stage::Running
    }

    /// Records the bytes that libgc has counted since the last call. The heap must be running.
    pub(crate) fn count_bytes(&mut self) -> Statistics {
        let statistics = libgc::statistics();
        let total = statistics.allocated();
        self.allocator.allocated(Space::Old, total.wrapping_sub(self.counted_bytes) as u64);
        self.counted_bytes = total;
        statistics
    }

    pub(crate) fn on_full_collection(&mut self) {
        self.count_bytes();
        (self.is_announced_full, self.preparing_at_bytes) = (true, Some(self.counted_bytes));
        self.collector.start_lap();
    }

    pub(crate) fn on_event(&mut self, event: c_uint) {
        match event {
            event::PRE_STOP_WORLD => self.begin_pause(),
            event::POST_STOP_WORLD => {
                self.tracer.world_stopped();
                self.stand_ins.take_names();
            }
            event::MARK_START | event::RECLAIM_START => self.collector.start_lap(),
            event::MARK_END => self.stage = Stage::Marked,
            event::PRE_START_WORLD => self.collector.lap(Phase::MARKING, 0),
            event::POST_START_WORLD => self.end_pause(),
            event::RECLAIM_END => self.finish(),
            _ => {}
        }
    }

    /// libgc signals a late thread again about every 100 ms, which serves us as a clock.
    pub(crate) fn on_signal(&mut self, thread_id: u64) {
        if self.stand_ins.arrivals.signalled(thread_id)
            && let Some(since) = self.stopping_since.take_if(|since| since.elapsed() > HUNG_AFTER)
        {
            let ms = since.elapsed().as_secs_f64() * 1e3;
            for thread in self.stand_ins.arrivals.awaited() {
                let _ = log::append(format_args!(
                    "gc-tracer: A pause has been open for {ms:.1} ms, and is waiting for {thread}."
                ));
            }
        }
    }

    fn begin_pause(&mut self) {
        self.before = size(self.count_bytes());
        self.collector.set_thread(threads::by_id(threads::own_id()));
        if self.preparing_at_bytes.take() == Some(self.counted_bytes) {
            self.collector.lap(self.prepare, 0);
        }
        self.stand_ins.expect_arrivals(call!(GC_get_suspend_signal()).unwrap_or_default());
        (self.stage, self.stopping_since) = (Stage::Marking, Some(Instant::now()));
        self.collector.at_safepoint();
        self.tracer.begin_pause();
    }

    fn end_pause(&mut self) {
        self.collector.lap(self.resume, 0);
        if self.stage == Stage::Marked {
            self.tracer.end_pause(self.outcome().before(self.before).still_sweeping());
        } else {
            self.stage = Stage::Running;
            let continues =
                if self.is_full() { Outcome::cycle_continues } else { Outcome::young_continues };
            self.tracer.end_pause(continues());
        }
    }

    fn finish(&mut self) {
        self.collector.lap(self.sweep, 0);
        sites::sweep();
        let mut outcome = self.outcome().after(size(libgc::statistics()));
        if let Some(bytes) = self.live_bytes.measure() {
            outcome = outcome.live_bytes(bytes as u64);
        }
        (self.stage, self.is_announced_full) = (Stage::Running, false);
        if let Some(collection) = &self.tracer.finish_sweeping(requests::add_to(outcome)) {
            self.lost_lines += u64::from(log::append(collection.name_value_line()).is_err());
        }
    }

    /// Incremental mode also has partial collections. They keep the marks of earlier ones, and so
    /// free only young objects.
    fn is_full(&self) -> bool {
        self.is_announced_full || call!(GC_is_incremental_mode()) == Some(0)
    }

    fn outcome(&self) -> Outcome {
        if self.is_full() { Outcome::full() } else { Outcome::young() }
    }
}

/// libgc sweeps lazily, so it knows which blocks are in use, but not how full they are.
fn size(Statistics { heap_bytes, free_bytes, unmapped_bytes, .. }: Statistics) -> HeapSize {
    HeapSize::new()
        .objects(heap_bytes.saturating_sub(free_bytes) as u64)
        .committed(heap_bytes.saturating_sub(unmapped_bytes) as u64)
        .holes(free_bytes.saturating_sub(unmapped_bytes) as u64)
}
