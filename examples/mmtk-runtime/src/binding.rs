//! What MMTk asks of a runtime, apart from the object layout.

use crate::{audit, faults, glue, heap, object, output, profiling, world};
use mmtk::scheduler::GCWorker;
use mmtk::util::alloc::AllocationError;
use mmtk::util::heap::GCTriggerPolicy;
use mmtk::util::{
    Address, ObjectReference, OpaquePointer, VMMutatorThread, VMThread, VMWorkerThread,
};
use mmtk::vm::slot::{SimpleSlot, Slot, UnimplementedMemorySlice};
use mmtk::vm::*;
use mmtk::{MMTK, MMTKBuilder, Mutator, memory_manager};
use parking_lot::Mutex;
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

#[derive(Default)]
pub struct Vm;

static INSTANCE: OnceLock<Box<MMTK<Vm>>> = OnceLock::new();
static WORKERS: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());
/// Changes only while every other thread is parked.
static IN_CONCURRENT_CYCLE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

pub fn mmtk() -> &'static MMTK<Vm> {
    INSTANCE.get().expect("`start` comes first")
}

pub fn start(builder: &MMTKBuilder) {
    INSTANCE
        .get_or_init(|| memory_manager::mmtk_init(builder))
        .initialize_collection(VMThread::UNINITIALIZED);
}

/// Lets the workers finish any concurrent marking, and waits for them to exit.
pub fn shut_down() {
    mmtk().prepare_to_fork();
    for worker in WORKERS.lock().drain(..) {
        worker.join().expect("a panic ends the process");
    }
}

impl VMBinding for Vm {
    type VMObjectModel = Self;
    type VMScanning = Self;
    type VMCollection = Self;
    type VMActivePlan = Self;
    type VMReferenceGlue = Self;
    type VMSlot = SimpleSlot;
    type VMMemorySlice = UnimplementedMemorySlice;

    const MIN_ALIGNMENT: usize = object::ALIGNMENT;
    const MAX_ALIGNMENT: usize = object::ALIGNMENT;
}

impl ActivePlan<Vm> for Vm {
    fn is_mutator(_: VMThread) -> bool {
        !IS_WORKER.get()
    }
    fn mutator(thread: VMMutatorThread) -> &'static mut Mutator<Vm> {
        // SAFETY: MMTk asks only for a mutator that is parked, or is the caller.
        unsafe { (*world::state_of(thread)).mutator.as_mut() }.expect("bound before it joined")
    }
    fn mutators<'a>() -> Box<dyn Iterator<Item = &'a mut Mutator<Vm>> + 'a> {
        Box::new(world::mutators().into_iter().map(|thread| Self::mutator(thread) as _))
    }
    fn number_of_mutators() -> usize {
        world::mutators().len()
    }
}

impl Collection<Vm> for Vm {
    fn stop_all_mutators<F: FnMut(&'static mut Mutator<Vm>)>(_: VMWorkerThread, visit: F) {
        glue::stopping_mutators(mmtk(), world::stop);
        Self::mutators().for_each(visit);
    }
    fn resume_mutators(_: VMWorkerThread) {
        let finished = glue::resuming_mutators(mmtk());
        finished.iter().for_each(|collection| heap::collection_finished(mmtk(), collection));
        let is_heap_roomy =
            memory_manager::used_bytes(mmtk()) < memory_manager::total_bytes(mmtk()) / 2;
        let verdict = finished
            .as_ref()
            .and_then(|collection| faults::collection_finished(collection, is_heap_roomy));
        IN_CONCURRENT_CYCLE.store(glue::is_marking_concurrently(mmtk()), Relaxed);
        audit::pause_ended();
        world::resume();
        if let Some(collection) = finished {
            output::log(&collection, verdict);
        }
    }
    fn block_for_gc(thread: VMMutatorThread) {
        // SAFETY: it is the calling thread's, which is not parked yet.
        unsafe { (*world::state_of(thread)).report_allocation() };
        glue::waiting_for_memory(world::park);
    }
    fn spawn_gc_thread(_: VMThread, GCThreadContext::Worker(worker): GCThreadContext<Vm>) {
        let name = format!("worker {}", worker.ordinal);
        let run = move || {
            IS_WORKER.set(true);
            glue::worker_started(&worker);
            // MMTk only needs it not to be null.
            let handle = OpaquePointer::from_address(Address::from_ref(&*worker));
            memory_manager::start_worker(mmtk(), VMWorkerThread(VMThread(handle)), worker);
            audit::worker_exited();
        };
        WORKERS.lock().push(thread::Builder::new().name(name).spawn(run).expect("a new thread"));
    }
    fn create_gc_trigger() -> Box<dyn GCTriggerPolicy<Vm>> {
        Box::new(heap::AdvisedTrigger)
    }
    fn out_of_memory(_: VMThread, _: AllocationError) {
        output::fail("out of memory: give a larger --heap");
    }
}

#[inline]
fn count_scan(object: ObjectReference) {
    let bytes = object::bytes(object) as u64;
    audit::scanned(bytes);
    faults::scanning(object);
    if crate::TRACED {
        glue::scanning_object(bytes);
    }
}

impl Scanning<Vm> for Vm {
    /// Tracing inside the scan puts all the work on an object inside its step. MMTk 0.33's
    /// concurrent marker follows the wrong reference on that path, but is inside the step anyway.
    fn support_slot_enqueuing(_: VMWorkerThread, _: ObjectReference) -> bool {
        IN_CONCURRENT_CYCLE.load(Relaxed)
    }
    fn scan_object<V: SlotVisitor<SimpleSlot>>(
        _: VMWorkerThread,
        object: ObjectReference,
        visitor: &mut V,
    ) {
        // The write barrier scans objects too, which is not marking.
        if IS_WORKER.get() {
            count_scan(object);
        }
        object::slots(object).for_each(|slot| visitor.visit_slot(slot));
    }
    fn scan_object_and_trace_edges<T: ObjectTracer>(
        _: VMWorkerThread,
        object: ObjectReference,
        tracer: &mut T,
    ) {
        count_scan(object);
        for slot in object::slots(object) {
            if let Some(child) = slot.load() {
                slot.store(tracer.trace_object(child));
            }
        }
    }
    fn scan_roots_in_mutator_thread(
        _: VMWorkerThread,
        mutator: &'static mut Mutator<Vm>,
        mut factory: impl RootsWorkFactory<SimpleSlot>,
    ) {
        glue::scanning_roots(|| {
            faults::in_phase("roots");
            // SAFETY: its thread is parked, and only this worker scans it.
            let roots = unsafe { &mut (*world::state_of(mutator.mutator_tls)).roots };
            let slot = |root| SimpleSlot::from_address(Address::from_mut_ptr(root));
            factory.create_process_roots_work(
                roots.iter_mut().map(std::ptr::from_mut).map(slot).collect(),
            );
        });
    }
    fn process_weak_refs(_: &mut GCWorker<Vm>, _: impl ObjectTracerContext<Vm>) -> bool {
        glue::closure_finished();
        faults::in_phase("sweep");
        profiling::sweep_samples();
        false
    }
    fn scan_vm_specific_roots(_: VMWorkerThread, _: impl RootsWorkFactory<SimpleSlot>) {}
    fn notify_initial_thread_scan_complete(_: bool, _: VMWorkerThread) {}
    fn prepare_for_roots_re_scanning() {}
    fn supports_return_barrier() -> bool {
        false
    }
}

/// The runtime has no weak references and no finalizers.
impl ReferenceGlue<Vm> for Vm {
    type FinalizableType = ObjectReference;

    fn clear_referent(_: ObjectReference) {}
    fn get_referent(_: ObjectReference) -> Option<ObjectReference> {
        None
    }
    fn set_referent(_: ObjectReference, _: ObjectReference) {}
    fn enqueue_references(_: &[ObjectReference], _: VMWorkerThread) {}
}
