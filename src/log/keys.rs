//! The keys of the name=value line. This is a stored format: a key never changes its meaning.

/// The value of [`FORMAT`]. Adding a key does not change it.
pub(crate) const VERSION: u64 = 1;

macro_rules! keys {
    ($($name:ident = $key:literal,)*) => {
        $(pub(crate) const $name: &str = $key;)*
        const ALL: &[&str] = &[$($key),*];
    };
}

keys! {
    // V8's names.
    PAUSE = "pause",
    MUTATOR = "mutator",
    KIND = "gc",
    OBJECTS_BEFORE = "total_size_before",
    OBJECTS_AFTER = "total_size_after",
    HOLES_BEFORE = "holes_size_before",
    HOLES_AFTER = "holes_size_after",
    ALLOCATED = "allocated",
    PROMOTED = "promoted",
    STEPS = "steps_count",
    STEPS_TIME = "steps_took",
    LONGEST_STEP = "longest_step",
    YOUNG_SPEED = "scavenge_throughput",
    MARKING_SPEED = "marking_throughput",
    YOUNG_ALLOCATION_RATE = "new_space_allocation_throughput",
    PROMOTED_PERCENT = "promotion_rate",
    STAYED_YOUNG_PERCENT = "semi_space_copy_rate",
    // Ours.
    FORMAT = "gc.format",
    SEQUENCE = "gc.sequence",
    REASON = "gc.reason",
    COLLECTOR_REASON = "gc.collector_reason",
    START = "gc.start",
    LAST_PAUSE_END = "gc.last_pause_end",
    END = "gc.end",
    UNIX_TIME = "gc.unix_time",
    PAUSES = "gc.pauses",
    LONGEST_PAUSE = "gc.longest_pause",
    LAST_PAUSE = "gc.last_pause",
    TIME_TO_SAFEPOINT = "gc.time_to_safepoint",
    PAUSED_IN_INTERVAL = "gc.paused",
    MUTATOR_STEP_TIME = "gc.mutator_steps_took",
    ALLOCATED_YOUNG = "gc.allocated_young",
    ALLOCATED_OLD = "gc.allocated_old",
    ALLOCATED_EXTERNAL = "gc.allocated_external",
    COMMITTED_BEFORE = "gc.committed_before",
    COMMITTED_AFTER = "gc.committed_after",
    YOUNG_BEFORE = "gc.young_before",
    STAYED_YOUNG = "gc.stayed_young",
    MARKED = "gc.marked",
    YOUNG_LONGEST_STEP = "gc.longest_step",
    INCREMENTAL = "gc.incremental",
    MARKING_OUTSIDE_PAUSES = "gc.marking_outside",
    MARKING_WALL_TIME = "gc.marking_wall",
    HISTORY = "gc.history",
    UNKNOWN = "gc.unknown",
}

/// V8's scripts want these on every line. They are the host's phases of those names.
pub(super) const V8_PHASES: [&str; 3] = ["external", "mark", "sweep"];

pub(crate) const OUR_PREFIX: &str = "gc.";
pub(crate) const STEPS_SUFFIX: &str = ".steps";
pub(crate) const BYTES_SUFFIX: &str = ".bytes";
pub(crate) const LONGEST_SUFFIX: &str = ".longest";

/// Whether a phase of this name could be mistaken for something else, now or in a later format.
pub(crate) fn is_reserved(name: &str) -> bool {
    ALL.contains(&name)
        || name == crate::values::PhaseTable::MARKING_NAME
        || name.starts_with(OUR_PREFIX)
        || [STEPS_SUFFIX, BYTES_SUFFIX, LONGEST_SUFFIX].iter().any(|suffix| name.ends_with(suffix))
}
