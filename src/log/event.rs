//! A collection as a `tracing` event.

use crate::values::Collection;

impl Collection {
    /// Emits this record as an `INFO` event with the target `gc_tracer`, in seconds and bytes.
    /// Call it outside the pause. A `Monitor` does so for the heaps that it watches.
    pub fn emit_event(&self) {
        tracing::info!(
            target: "gc_tracer",
            tracer = self.tracer_id.0,
            heap = self.heap_name.as_deref(),
            sequence = self.sequence,
            kind = self.kind.name(),
            reason = self.reason,
            collector_reason = self.collector_reason,
            pause_seconds = self.pause.as_secs_f64(),
            mutator_seconds = self.mutator_time.as_secs_f64(),
            marking_seconds = self.marking.duration.as_secs_f64(),
            allocated_bytes = self.allocated.total(),
            bytes_before = self.before.object_bytes,
            bytes_after = self.after.object_bytes,
            "collection"
        );
    }
}
