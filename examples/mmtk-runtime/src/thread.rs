//! A mutator: allocation, field access and a shadow stack of roots.

use crate::binding::{Vm, mmtk};
use crate::object::{self, ALIGNMENT, Header};
use crate::profiling::{self, Call, PROFILER};
use crate::{audit, faults, glue, world};
use gc_tracer::profile::{GuestProfiler, GuestSampler};
use mmtk::util::ObjectReference;
use mmtk::vm::slot::Slot;
use mmtk::{AllocationSemantics, BarrierSelector, Mutator, memory_manager};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// What the collector reaches while the mutator is parked.
pub struct ThreadState {
    pub mutator: Option<Box<Mutator<Vm>>>,
    /// The first is kept for what a fault builds, and the rest are a stack.
    pub roots: Vec<Option<ObjectReference>>,
    allocated: u64,
    reported: u64,
}

impl ThreadState {
    pub fn report_allocation(&mut self) {
        glue::allocated(mmtk(), self.allocated - self.reported);
        self.reported = self.allocated;
    }
}

thread_local! {
    /// The state of the mutator on this thread, for MMTk's callbacks that are not told of it.
    static OWN_STATE: Cell<Option<*mut ThreadState>> = const { Cell::new(None) };
}

/// Tells the tracer what the calling thread has allocated, if it is a mutator.
pub fn report_own_allocation() {
    if let Some(state) = OWN_STATE.get() {
        // SAFETY: it is the calling thread's, which is attached and not parked.
        unsafe { (*state).report_allocation() };
    }
}

/// A reference stays valid across an allocation only if it is on the root stack.
pub struct Thread {
    state: *mut ThreadState,
    barrier: BarrierSelector,
    calls: Vec<Call>,
    sampler: Option<GuestSampler>,
    is_building_fault: bool,
}

impl Thread {
    pub fn attach() -> Self {
        glue::mutator_started();
        let state = ThreadState { mutator: None, roots: vec![None], allocated: 0, reported: 0 };
        let barrier = mmtk().get_plan().constraints().barrier;
        let (state, sampler) =
            (Box::into_raw(Box::new(state)), PROFILER.get().map(GuestProfiler::sampler));
        let mut thread =
            Self { state, barrier, calls: Vec::new(), sampler, is_building_fault: false };
        let handle = world::thread_of(thread.state);
        thread.state().mutator = Some(memory_manager::bind_mutator(mmtk(), handle));
        world::join(handle);
        OWN_STATE.set(Some(state));
        thread
    }

    /// Runs `body` as a function of the guest program, which profiles show by this name.
    #[track_caller]
    pub fn call<R>(&mut self, name: &'static str, body: impl FnOnce(&mut Self) -> R) -> R {
        self.calls.push((name, std::panic::Location::caller()));
        let result = body(self);
        self.calls.pop();
        self.state().report_allocation();
        result
    }

    /// Allocates an object whose references are null. It is a safepoint.
    pub fn allocate(
        &mut self,
        references: usize,
        padding_words: usize,
        value: u64,
    ) -> ObjectReference {
        let header = Header::new(references, padding_words, value);
        if world::needs_slow_path() { self.allocate_slowly(header) } else { self.place(header) }
    }

    /// Waits until all `mutators` have come here as often, and lets collections run meanwhile.
    pub fn keep_in_step(&mut self, mutators: usize) {
        static ARRIVALS: AtomicUsize = AtomicUsize::new(0);
        let complete = (ARRIVALS.fetch_add(1, Relaxed) / mutators + 1) * mutators;
        while ARRIVALS.load(Relaxed) < complete {
            self.safepoint();
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    pub fn safepoint(&mut self) {
        if world::is_stop_requested() {
            self.state().report_allocation();
            world::park();
        }
    }

    #[cold]
    fn allocate_slowly(&mut self, header: Header) -> ObjectReference {
        if world::is_fault_waiting() && !self.is_building_fault {
            self.is_building_fault = true;
            faults::build(self);
            self.is_building_fault = false;
        }
        self.safepoint();
        let object = self.place(header);
        if let Some(sampler) = &mut self.sampler {
            profiling::offer(sampler, object, &self.calls);
        }
        object
    }

    #[inline]
    fn place(&mut self, header: Header) -> ObjectReference {
        let (bytes, semantics) = (header.bytes(), AllocationSemantics::Default);
        let start = memory_manager::alloc(self.mutator(), bytes, ALIGNMENT, 0, semantics);
        let object = object::at(start);
        // SAFETY: MMTk gave us `bytes` of zeroed memory.
        unsafe { start.store(header) };
        memory_manager::post_alloc(self.mutator(), object, bytes, semantics);
        self.state().allocated += bytes as u64;
        object
    }

    pub fn write(&mut self, object: ObjectReference, index: usize, target: ObjectReference) {
        let slot = object::slot(object, index);
        if self.barrier == BarrierSelector::SATBBarrier {
            memory_manager::object_reference_write_pre(self.mutator(), object, slot, Some(target));
        }
        slot.store(target);
        if self.barrier == BarrierSelector::ObjectBarrier {
            memory_manager::object_reference_write_post(self.mutator(), object, slot, Some(target));
        }
    }

    pub fn push(&mut self, object: ObjectReference) {
        self.state().roots.push(Some(object));
    }

    pub fn pop(&mut self) -> ObjectReference {
        self.state().roots.pop().flatten().expect("a root was pushed")
    }

    pub fn top(&mut self) -> ObjectReference {
        self.state().roots.last().copied().flatten().expect("a root was pushed")
    }

    pub fn fault_root(&mut self) -> &mut Option<ObjectReference> {
        &mut self.state().roots[0]
    }

    fn mutator(&mut self) -> &mut Mutator<Vm> {
        self.state().mutator.as_mut().expect("bound in `attach`")
    }

    fn state(&mut self) -> &mut ThreadState {
        // SAFETY: it lives until `drop`, and workers touch it only while this thread is parked.
        unsafe { &mut *self.state }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        OWN_STATE.set(None);
        self.state().report_allocation();
        audit::mutator_exited(self.state().allocated);
        memory_manager::destroy_mutator(self.mutator());
        world::leave(world::thread_of(self.state));
        // SAFETY: from `Box::into_raw`, and no worker can find it any more.
        drop(unsafe { Box::from_raw(self.state) });
    }
}
