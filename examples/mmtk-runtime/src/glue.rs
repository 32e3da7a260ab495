//! Everything between MMTk and the tracer. To use it in another binding, replace `Vm`, and call
//! each function from the place that its comment names. Before `init`, none of them does anything.

use crate::binding::Vm;
use gc_tracer::{Collection, HeapSize, Outcome, Phase, PhaseClass, Recorder, Recorders};
use gc_tracer::{SharedTracer, Space, Thread, TracerBuilder, local};
use mmtk::scheduler::{GCWork, GCWorker};
use mmtk::{MMTK, memory_manager};
use parking_lot::Mutex;
use std::cell::{Cell, OnceCell};
use std::sync::OnceLock;

struct Glue {
    tracer: SharedTracer,
    recorders: Recorders,
    /// Thread time in scanning stacks, and in tracing the nursery.
    roots: Phase,
    scavenge: Phase,
    /// Wall time of a pause until everything live is found, and from then on.
    closure: Phase,
    sweep: Phase,
    heap_limit_bytes: u64,
    pause: Mutex<Pause>,
}

/// What passes from one hook to the next, which often runs on another worker.
struct Pause {
    laps: Recorder,
    phase: Phase,
    before: HeapSize,
    used_after_last: u64,
}

static GLUE: OnceLock<Glue> = OnceLock::new();

thread_local! {
    /// The bytes that this worker has scanned in its current work packet, less one. The packet's
    /// first object thus makes it wrap, and one addition both counts an object and tests for that.
    static STEP_BYTES: Cell<u64> = const { Cell::new(u64::MAX) };
    static END_STEP_AFTER_PACKET: OnceCell<Box<dyn Fn()>> = const { OnceCell::new() };
}

/// Call once, before `initialize_collection`.
pub fn init(builder: &mut TracerBuilder, heap_limit_bytes: u64) -> SharedTracer {
    let names = ["roots", "scavenge", "closure", "sweep"];
    let [roots, scavenge, closure, sweep] =
        names.map(|name| builder.phase(name, PhaseClass::Pause).expect("a valid, unused name"));
    let tracer = builder.cpu_usage(true).build();
    let (recorders, tracer) = (tracer.recorders(), SharedTracer::new(tracer));
    let (mut laps, before) = (recorders.worker(), HeapSize::new());
    laps.set_thread(Thread::new("all workers", None));
    let pause = Mutex::new(Pause { laps, phase: closure, before, used_after_last: 0 });
    let glue = Glue { tracer, recorders, roots, scavenge, closure, sweep, heap_limit_bytes, pause };
    GLUE.get_or_init(|| glue).tracer.clone()
}

/// Call on each new mutator thread.
pub fn mutator_started() {
    GLUE.get().and_then(|glue| local::register(glue.recorders.mutator()));
}

/// Call on a mutator before it parks or exits, and as often besides as rates should be current.
pub fn allocated(mmtk: &MMTK<Vm>, bytes: u64) {
    let space = if mmtk.get_plan().generational().is_some() { Space::Young } else { Space::Old };
    local::with(|recorder| recorder.allocated(space, bytes));
}

/// Call now and then between collections, if the heap follows the advice.
pub fn sample() {
    GLUE.get().inspect(|glue| glue.tracer.lock().sample());
}

/// Call on a mutator just before it tells the collector that it has stopped.
pub fn parking() {
    local::at_safepoint();
}

/// In `block_for_gc`, wrap the wait for the collection in this.
pub fn waiting_for_memory(wait: impl FnOnce()) {
    local::with(Recorder::start_lap);
    wait();
    local::with(Recorder::lap_stalled);
}

/// Call on each new worker thread, before `start_worker`.
pub fn worker_started(worker: &GCWorker<Vm>) {
    GLUE.get().and_then(|glue| local::register(glue.recorders.worker()));
    // A worker takes designated work first, so this runs right after its current packet.
    let shared = worker.shared.clone();
    let end_step = move || drop(shared.designated_work.push(Box::new(EndStep)));
    END_STEP_AFTER_PACKET.with(|slot| drop(slot.set(Box::new(end_step))));
}

/// Call on a worker as it starts on an object. A step is one work packet: two reads of the clock.
#[inline]
pub fn scanning_object(bytes: u64) {
    #[cold]
    fn begin_step() {
        local::with(Recorder::start_lap);
        END_STEP_AFTER_PACKET.with(|slot| slot.get().map(|end_step| end_step()));
    }
    let (sum, is_first) = STEP_BYTES.get().overflowing_add(bytes);
    STEP_BYTES.set(sum);
    if is_first {
        begin_step();
    }
}

struct EndStep;

impl GCWork<Vm> for EndStep {
    fn do_work(&mut self, _: &mut GCWorker<Vm>, mmtk: &'static MMTK<Vm>) {
        let Some(glue) = GLUE.get() else { return };
        let phase = if is_nursery_collection(mmtk) { glue.scavenge } else { Phase::MARKING };
        local::with(|recorder| recorder.lap(phase, STEP_BYTES.replace(u64::MAX).wrapping_add(1)));
    }
}

/// Wrap the body of `scan_roots_in_mutator_thread` in this.
pub fn scanning_roots(scan: impl FnOnce()) {
    local::with(Recorder::start_lap);
    scan();
    GLUE.get().and_then(|glue| local::with(|recorder| recorder.lap(glue.roots, 0)));
}

/// In `stop_all_mutators`, wrap the wait for the mutators in this.
pub fn stopping_mutators(mmtk: &MMTK<Vm>, stop: impl FnOnce()) {
    let Some(glue) = GLUE.get() else { return stop() };
    glue.tracer.lock().begin_pause();
    stop();
    glue.tracer.lock().world_stopped();
    let mut pause = glue.pause.lock();
    (pause.before, pause.phase) = (heap_size(mmtk), glue.closure);
    pause.laps.start_lap();
}

/// Call from `process_weak_refs`.
pub fn closure_finished() {
    let Some(glue) = GLUE.get() else { return };
    let mut pause = glue.pause.lock();
    pause.laps.lap(glue.closure, 0);
    pause.phase = glue.sweep;
}

/// Call at the start of `resume_mutators`. Log the record once the mutators run again.
pub fn resuming_mutators(mmtk: &MMTK<Vm>) -> Option<Collection> {
    let glue = GLUE.get()?;
    let Pause { laps, phase, before, used_after_last } = &mut *glue.pause.lock();
    laps.lap(*phase, 0);
    if is_marking_concurrently(mmtk) {
        return glue.tracer.lock().end_pause(Outcome::cycle_continues().reason("heap half full"));
    }
    let after = heap_size(mmtk);
    let old_bytes = std::mem::replace(used_after_last, after.object_bytes.unwrap_or(0));
    let outcome = match is_nursery_collection(mmtk) {
        // Every survivor is promoted at once, so whatever is new since the last collection is young.
        true => Outcome::young()
            .young_bytes_before(before.object_bytes.unwrap_or(0).saturating_sub(old_bytes))
            .promoted_bytes(used_after_last.saturating_sub(old_bytes))
            .stayed_young_bytes(0),
        false => Outcome::full(),
    };
    let reason = if mmtk.is_emergency_collection() { "last resort" } else { "allocation" };
    glue.tracer.lock().end_pause(
        outcome.reason(reason).before(*before).after(after).heap_limit_bytes(glue.heap_limit_bytes),
    )
}

/// Whether a cycle is between its first pause and its last.
pub fn is_marking_concurrently(mmtk: &MMTK<Vm>) -> bool {
    mmtk.get_plan().concurrent().is_some_and(|plan| plan.concurrent_work_in_progress())
}

fn is_nursery_collection(mmtk: &MMTK<Vm>) -> bool {
    mmtk.get_plan().generational().is_some_and(|plan| plan.is_current_gc_nursery())
}

/// MMTk counts whole pages, and its heap limit is the nearest thing to committed memory.
fn heap_size(mmtk: &MMTK<Vm>) -> HeapSize {
    let (used, limit) = (memory_manager::used_bytes(mmtk), memory_manager::total_bytes(mmtk));
    HeapSize::new().objects(used as u64).committed(limit as u64)
}
