//! How large the heap may grow: a fixed size, MMTk's own sizing, or gc-tracer's advice.

use crate::binding::Vm;
use crate::{glue, thread};
use gc_tracer::pacing::HeapPolicy;
use gc_tracer::{Collection, Kind, Reader, Tracer};
use mmtk::util::constants::BYTES_IN_PAGE;
use mmtk::util::heap::{GCTriggerPolicy, SpaceStats};
use mmtk::util::options::{NurserySize, Options, PlanSelector};
use mmtk::{MMTK, Plan, memory_manager};
use parking_lot::Mutex;
use std::str::FromStr;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const LEAST_MIB: usize = 8;
const MOST_MIB: usize = 2048;
/// That of `HeapPolicy::mem_balancer`.
const DEFAULT_COST: f64 = 3e-10;
/// MMTk polls the trigger for each block of 32 KiB that it hands out, so this is about 2 MiB.
const POLLS_PER_SAMPLE: usize = 64;
const LIMITS_IN_MEAN: usize = 8;

#[derive(Clone, Copy)]
pub enum Sizing {
    Fixed { mebibytes: usize },
    Dynamic { least_mebibytes: usize },
    Advice { cost_per_byte: f64 },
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
        let cost = number.map_or(Some(DEFAULT_COST), |number| number.parse().ok());
        let sizing = match name {
            "fixed" => size(96).map(|mebibytes| Self::Fixed { mebibytes }),
            "dynamic" => size(32).map(|least_mebibytes| Self::Dynamic { least_mebibytes }),
            "advice" => {
                cost.filter(|&cost| cost > 0.0).map(|cost_per_byte| Self::Advice { cost_per_byte })
            }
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
            Self::Advice { .. } => "Delegated".to_owned(),
        }
    }

    /// The size beyond which the heap never grows.
    pub fn most_bytes(self) -> u64 {
        (if let Self::Fixed { mebibytes } = self { mebibytes } else { MOST_MIB } as u64) << 20
    }

    pub fn start(self, tracer: &mut Tracer) {
        if let Self::Advice { cost_per_byte } = self {
            let first_limit = first_limit_bytes(cost_per_byte);
            LIMIT_PAGES.store(first_limit / BYTES_IN_PAGE, Relaxed);
            let bounds = (LEAST_MIB as u64) << 20..=(MOST_MIB as u64) << 20;
            *ADVISER.lock() = Some(Adviser {
                policy: HeapPolicy::mem_balancer_at(cost_per_byte).within(bounds),
                reader: tracer.reader(),
                mean_limit: first_limit,
                limits_in_mean: 1,
            });
        }
    }
}

/// The limit until the first full collection: MemBalancer's for a guess of 16 MiB live, which is
/// traced as fast as the heap fills. Where memory is cheap, a small one would waste collections.
fn first_limit_bytes(cost_per_byte: f64) -> usize {
    let live = f64::from(16 << 20);
    ((live + (live / cost_per_byte).sqrt()) as usize).clamp(32 << 20, 1 << 30)
}

struct Adviser {
    policy: HeapPolicy,
    reader: Reader,
    /// A running mean of the limits that the policy gave, in bytes.
    mean_limit: usize,
    /// How many limits that mean is over, up to `LIMITS_IN_MEAN`.
    limits_in_mean: usize,
}

impl Adviser {
    /// A limit lasts a whole cycle, and in a roomy heap the load can change several times in that.
    /// So this takes the mean of the recent advice, but at least half of the room advised now.
    fn next_limit(&mut self, live: usize, needed: usize) -> usize {
        let estimates = self.reader.read().estimates();
        let advised = self.policy.next_limit(estimates, live as u64, needed as u64) as usize;
        self.limits_in_mean = LIMITS_IN_MEAN.min(self.limits_in_mean + 1);
        self.mean_limit =
            self.mean_limit - self.mean_limit / self.limits_in_mean + advised / self.limits_in_mean;
        self.mean_limit.max(advised.midpoint(live + needed)).min(MOST_MIB << 20)
    }
}

static ADVISER: Mutex<Option<Adviser>> = Mutex::new(None);
// Both change only in a pause, or under MMTk's own locks on the way to one.
static LIMIT_PAGES: AtomicUsize = AtomicUsize::new((32 << 20) / BYTES_IN_PAGE);
static PENDING_PAGES: AtomicUsize = AtomicUsize::new(0);

/// Call before the mutators resume.
pub fn collection_finished(mmtk: &MMTK<Vm>, collection: &Collection) {
    let pending_pages = PENDING_PAGES.swap(0, Relaxed);
    if let (Kind::Full, Some(adviser)) = (collection.kind, &mut *ADVISER.lock()) {
        // A copying plan keeps pages in reserve to copy into.
        let pages = pending_pages + mmtk.get_plan().get_collection_reserved_pages();
        let needed = pages * BYTES_IN_PAGE + nursery_bytes(mmtk.get_options());
        let limit = adviser.next_limit(memory_manager::used_bytes(mmtk), needed);
        LIMIT_PAGES.store(limit / BYTES_IN_PAGE, Relaxed);
    }
}

/// What a full nursery takes of the limit. The advice leaves room for the old generation alone.
fn nursery_bytes(options: &Options) -> usize {
    let NurserySize::Bounded { max, .. } = *options.nursery else {
        unreachable!("the runtime sets the nursery's bounds");
    };
    match *options.plan {
        // Each page of a nursery that is copied out has another in reserve.
        PlanSelector::GenImmix => 2 * max,
        PlanSelector::StickyImmix => max,
        _ => 0,
    }
}

/// Without samples, the advice knows only the mean rate of each whole interval. Where the load
/// changes within one, it would then size the heap for a load that is already over.
fn sample_now_and_then() {
    static POLLS: AtomicUsize = AtomicUsize::new(0);
    thread::report_own_allocation();
    if POLLS.fetch_add(1, Relaxed).is_multiple_of(POLLS_PER_SAMPLE) {
        glue::sample();
    }
}

/// Starts a collection when the heap reaches the limit that the advice last gave.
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
        static FIRST_POLL: Once = Once::new();
        // The first limit was set before there was a plan to ask about its nursery.
        FIRST_POLL.call_once(|| {
            LIMIT_PAGES.fetch_add(nursery_bytes(plan.options()) / BYTES_IN_PAGE, Relaxed);
        });
        sample_now_and_then();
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
