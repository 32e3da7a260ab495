//! The table of metrics. `docs/monitor.md` lists them for users.

use super::{HeapStatus, Status};
use crate::{Activity, Cause, Rate, Steps};
use Source::{Labelled, PauseHistogram, PerHeap, PerPhase, Single};

/// One metric, with all of its series. By Prometheus's convention, a counter ends in `_total`.
pub(super) struct Family {
    pub name: &'static str,
    pub help: &'static str,
    pub source: Source,
}

/// How a family's series come from a status. A figure that is `None` has no series.
pub(super) enum Source {
    Single(fn(&Status) -> Option<f64>),
    /// The name of a label, and a figure for each of its values.
    Labelled(&'static str, fn(&Status) -> Vec<(String, f64)>),
    PerPhase(fn(Steps) -> Option<f64>),
    PerHeap(fn(&HeapStatus) -> Option<f64>),
    PauseHistogram,
}

impl Source {
    /// The labels that tell the family's series apart.
    pub(super) fn label_names(&self) -> &[&'static str] {
        match self {
            Single(_) | PauseHistogram => &[],
            Labelled(label, _) => std::slice::from_ref(label),
            PerPhase(_) => &["phase"],
            PerHeap(_) => &["tracer", "heap"],
        }
    }
}

const fn family(name: &'static str, help: &'static str, source: Source) -> Family {
    Family { name, help, source }
}

fn counts<L: ToString>(counts: impl IntoIterator<Item = (L, u64)>) -> Vec<(String, f64)> {
    counts.into_iter().map(|(label, count)| (label.to_string(), count as f64)).collect()
}

#[cfg(feature = "profile")]
fn per_profile(status: &Status, figure: fn(crate::profile::Figures) -> u64) -> Vec<(String, f64)> {
    let kinds = [("allocator", status.profiles.allocator), ("guest", status.profiles.guests)];
    counts(kinds.into_iter().filter_map(|(kind, sums)| Some((kind, figure(sums?)))))
}

/// A node exporter refuses files whose help texts differ, so rewording one breaks a machine that
/// runs programs of two versions.
pub(super) const FAMILIES: &[Family] = &[
    family(
        "gc_allocated_bytes_total",
        "Bytes allocated in all heaps.",
        Labelled("space", |status| counts(status.sums.allocated.iter())),
    ),
    family(
        "gc_collections_total",
        "Finished collections.",
        Labelled("kind", |Status { sums, .. }| {
            counts([("young", sums.young_collections), ("full", sums.full_collections)])
        }),
    ),
    family("gc_pause_seconds", "Stop-the-world pauses.", PauseHistogram),
    family(
        "gc_slow_pauses_total",
        "Collections whose pause was slow for its kind.",
        Labelled("cause", |status| {
            counts(
                Cause::OF_SLOW_PAUSES.iter().map(|&cause| (cause, status.sums.slow_pauses(cause))),
            )
        }),
    ),
    family(
        "gc_safepoint_wait_seconds_total",
        "Time in pauses before the world was stopped.",
        Single(|status| Some(status.sums.time_to_safepoint.as_secs_f64())),
    ),
    family(
        "gc_mutator_step_seconds_total",
        "Mutators' thread time on steps outside pauses.",
        Single(|status| Some(status.sums.mutator_step_time.as_secs_f64())),
    ),
    family(
        "gc_phase_seconds_total",
        "Thread time in each phase.",
        PerPhase(|steps| Some(steps.duration.as_secs_f64())),
    ),
    family(
        "gc_phase_steps_total",
        "Steps of each phase.",
        PerPhase(|steps| Some(steps.steps as f64)),
    ),
    family(
        "gc_phase_bytes_total",
        "Bytes processed in each phase.",
        // A host that does not know a phase's bytes gives 0 for each step.
        PerPhase(|steps| (steps.bytes > 0 || steps.steps == 0).then_some(steps.bytes as f64)),
    ),
    family(
        "gc_anomalies_total",
        "Misuse and oddities that were worked around.",
        Labelled("anomaly", |status| counts(status.sums.anomalies.iter())),
    ),
    family(
        "gc_lost_records_total",
        "Collections missing from logs and events, but not from metrics.",
        Single(|status| Some(status.sums.lost_records as f64)),
    ),
    family(
        "gc_heaps",
        "Heaps that are being watched.",
        Single(|status| Some(status.heaps.len() as f64)),
    ),
    family(
        "gc_heap_allocated_bytes_total",
        "Bytes allocated in one heap.",
        PerHeap(|heap| Some(heap.allocated.total() as f64)),
    ),
    family(
        "gc_heap_paused_seconds_total",
        "Time that one heap was paused.",
        PerHeap(|heap| Some(heap.snapshot.totals().paused.as_nanos() as f64 / 1e9)),
    ),
    family(
        "gc_heap_in_pause",
        "1 while a pause is open.",
        PerHeap(|heap| Some((heap.activity == Activity::Paused).into())),
    ),
    family(
        "gc_heap_object_bytes",
        "Bytes in objects after the last collection.",
        PerHeap(|heap| Some(heap.snapshot.totals().heap_size.object_bytes? as f64)),
    ),
    family(
        "gc_heap_committed_bytes",
        "Bytes committed after the last collection.",
        PerHeap(|heap| Some(heap.snapshot.totals().heap_size.committed_bytes? as f64)),
    ),
    family(
        "gc_heap_allocation_bytes_per_second",
        "The recent allocation rate outside pauses.",
        PerHeap(|heap| heap.allocation_rate.map(Rate::bytes_per_second)),
    ),
    family(
        "gc_heap_marking_bytes_per_second",
        "One thread's marking speed.",
        PerHeap(|heap| heap.marking_speed.map(Rate::bytes_per_second)),
    ),
    family(
        "gc_heap_survival_ratio",
        "The share of young bytes that survive.",
        PerHeap(|heap| Some(heap.survival_percent? / 100.0)),
    ),
    family(
        "allocator_allocated_bytes_total",
        "Bytes allocated.",
        Single(|status| Some(status.allocator?.allocated_bytes as f64)),
    ),
    family(
        "allocator_freed_bytes_total",
        "Bytes freed.",
        Single(|status| Some(status.allocator?.freed_bytes as f64)),
    ),
    family(
        "allocator_live_bytes",
        "Bytes allocated and not freed.",
        Single(|status| Some(status.allocator?.live_bytes() as f64)),
    ),
    family(
        "allocator_allocation_bytes_per_second",
        "The recent allocation rate.",
        Single(|status| status.allocator_rate.map(Rate::bytes_per_second)),
    ),
    family(
        "gc_process_resident_bytes",
        "The process's resident memory.",
        Single(|status| Some(status.resident_bytes? as f64)),
    ),
    family(
        "gc_cgroup_limit_bytes",
        "The memory limit of the process's cgroup.",
        Single(|status| Some(status.cgroup_limit_bytes? as f64)),
    ),
    family(
        "gc_cgroup_used_bytes",
        "What counts towards that limit, apart from cached files.",
        Single(|status| Some(status.cgroup_used_bytes? as f64)),
    ),
    #[cfg(feature = "profile")]
    family(
        "gc_profile_in_use_bytes",
        "The bytes in use, as estimated from samples.",
        Labelled("profile", |status| per_profile(status, |figures| figures.in_use_bytes)),
    ),
    #[cfg(feature = "profile")]
    family(
        "gc_profile_folded_bytes_total",
        "Allocated bytes, all freed, whose stacks were folded into one.",
        Labelled("profile", |status| per_profile(status, |figures| figures.folded_bytes)),
    ),
    #[cfg(feature = "profile")]
    family(
        "gc_profile_truncated_samples_total",
        "Samples whose stacks lack their middle.",
        Labelled("profile", |status| per_profile(status, |figures| figures.truncated_samples)),
    ),
    #[cfg(feature = "profile")]
    family(
        "gc_profile_lost_samples_total",
        "Samples that could not be taken.",
        Labelled("profile", |status| per_profile(status, |figures| figures.lost_samples)),
    ),
];
