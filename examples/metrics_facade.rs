//! Feeds a monitor's status to the `metrics` facade, and so to any of its exporters.
//!
//! ```text
//! cargo run --example metrics_facade --features monitor
//! ```
//!
//! The facade's counters are integers, so time is in nanoseconds. It cannot carry a histogram that
//! is already counted, so the pauses' buckets are counters with an `le` label.

use gc_tracer::monitor::{Monitor, Status};
use gc_tracer::{Outcome, Space, Tracer};
use metrics::{counter, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;

fn export(status: &Status) {
    let sums = &status.sums;
    counter!("gc_allocated_bytes_total").absolute(sums.allocated.total());
    counter!("gc_paused_nanoseconds_total").absolute(sums.paused.as_nanos() as u64);
    counter!("gc_pauses_total", "le" => "+Inf").absolute(sums.pauses);
    for (bound, count) in sums.pause_buckets() {
        counter!("gc_pauses_total", "le" => bound.as_secs_f64().to_string()).absolute(count);
    }
    for heap in &status.heaps {
        if let Some(rate) = heap.allocation_rate {
            let tracer = heap.snapshot.tracer_id().to_string();
            gauge!("gc_heap_allocation_bytes_per_second", "tracer" => tracer)
                .set(rate.bytes_per_second());
        }
    }
}

fn run() -> Result<String, Box<dyn std::error::Error>> {
    let exporter = PrometheusBuilder::new().install_recorder()?;
    let monitor = Monitor::builder().on_period(export).start()?;
    let mut tracer = Tracer::new();
    monitor.watch(&mut tracer);

    tracer.recorder().allocated(Space::Young, 4096);
    tracer.begin_pause();
    tracer.end_pause(Outcome::young());
    monitor.stop()?;
    Ok(exporter.render())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    print!("{}", run()?);
    Ok(())
}

#[test]
fn the_exporter_gets_the_sums() {
    let text = run().unwrap();
    assert!(text.contains("gc_allocated_bytes_total 4096\n"), "{text}");
    assert!(text.contains("gc_pauses_total{le=\"+Inf\"} 1\n"), "{text}");
}
