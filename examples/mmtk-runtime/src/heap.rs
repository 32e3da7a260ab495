//! How large the heap may grow: a fixed size, MMTk's own sizing, or gc-tracer's advice.

use crate::binding::Vm;
use gc_tracer::pacing::HeapPolicy;
use gc_tracer::{Collection, Kind, Reader, Tracer};
use mmtk::util::constants::BYTES_IN_PAGE;
use mmtk::util::heap::{GCTriggerPolicy, SpaceStats};
use mmtk::{MMTK, Plan, memory_manager};
use parking_lot::Mutex;
use std::str::FromStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const LEAST_MIB: usize = 8;
const MOST_MIB: usize = 2048;

#[derive(Clone, Copy)]
pub enum Sizing {
    Fixed { mebibytes: usize },
    Dynamic { least_mebibytes: usize },
    Advice(HeapPolicy),
}

impl FromStr for Sizing {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, number) =
            text.split_once(':').map_or((text, None), |(name, number)| (name, Some(number)));
        let size = |default| {
            number
                .map_or(Some(default), |number| number.parse().ok())
                .filter(|size| (LEAST_MIB..=MOST_MIB).contains(size))
        };
        let cost = |number: &str| {
            number.parse().ok().filter(|&cost| cost > 0.0).map(HeapPolicy::mem_balancer_at)
        };
        let sizing = match name {
            "fixed" => size(96).map(|mebibytes| Self::Fixed { mebibytes }),
            "dynamic" => size(32).map(|least_mebibytes| Self::Dynamic { least_mebibytes }),
            "advice" => number.map_or(Some(HeapPolicy::mem_balancer()), cost).map(Self::Advice),
            _ => None,
        };
        sizing.ok_or(format!(
            "use fixed[:MIB], dynamic[:MIB] or advice[:COST], with MIB from {LEAST_MIB} to {MOST_MIB} and COST above 0"
        ))
    }
}

impl Sizing {
    /// The value of MMTk's option `gc_trigger`.
    pub fn trigger(self) -> String {
        match self {
            Self::Fixed { mebibytes } => format!("FixedHeapSize:{mebibytes}m"),
            Self::Dynamic { least_mebibytes } => {
                format!("DynamicHeapSize:{least_mebibytes}m,{MOST_MIB}m")
            }
            Self::Advice(_) => "Delegated".to_owned(),
        }
    }

    /// The size beyond which the heap never grows.
    pub fn most_bytes(self) -> u64 {
        (if let Self::Fixed { mebibytes } = self { mebibytes } else { MOST_MIB } as u64) << 20
    }

    pub fn start(self, tracer: &mut Tracer) {
        if let Self::Advice(policy) = self {
            let bounds = (LEAST_MIB as u64) << 20..=(MOST_MIB as u64) << 20;
            *ADVISER.lock() = Some((policy.within(bounds), tracer.reader()));
        }
    }
}

static ADVISER: Mutex<Option<(HeapPolicy, Reader)>> = Mutex::new(None);
// Both change only in a pause, or under MMTk's own locks on the way to one.
static LIMIT_PAGES: AtomicUsize = AtomicUsize::new((32 << 20) / BYTES_IN_PAGE);
static PENDING_PAGES: AtomicUsize = AtomicUsize::new(0);

/// Call before the mutators resume.
pub fn collection_finished(mmtk: &MMTK<Vm>, collection: &Collection) {
    let pending_pages = PENDING_PAGES.swap(0, Relaxed);
    if let (Kind::Full, Some((policy, reader))) = (collection.kind, &mut *ADVISER.lock()) {
        // A copying plan keeps pages in reserve to copy into.
        let needed =
            (pending_pages + mmtk.get_plan().get_collection_reserved_pages()) * BYTES_IN_PAGE;
        let live = memory_manager::used_bytes(mmtk);
        let limit = policy.next_limit(reader.read().estimates(), live as u64, needed as u64);
        LIMIT_PAGES.store(limit as usize / BYTES_IN_PAGE, Relaxed);
    }
}

pub struct AdvisedTrigger;

impl GCTriggerPolicy<Vm> for AdvisedTrigger {
    fn on_pending_allocation(&self, pages: usize) {
        PENDING_PAGES.fetch_add(pages, Relaxed);
    }
    fn is_gc_required(
        &self,
        space_full: bool,
        space: Option<SpaceStats<Vm>>,
        plan: &dyn Plan<VM = Vm>,
    ) -> bool {
        plan.collection_required(space_full, space)
    }
    fn is_heap_full(&self, plan: &dyn Plan<VM = Vm>) -> bool {
        plan.get_reserved_pages() > self.get_current_heap_size_in_pages()
    }
    fn get_current_heap_size_in_pages(&self) -> usize {
        LIMIT_PAGES.load(Relaxed)
    }
    fn get_max_heap_size_in_pages(&self) -> usize {
        (MOST_MIB << 20) / BYTES_IN_PAGE
    }
    fn can_heap_size_grow(&self) -> bool {
        self.get_current_heap_size_in_pages() < self.get_max_heap_size_in_pages()
    }
}
