//! A monitor's status as Prometheus metrics. `docs/production.md` lists them.

use super::heaps::Heaps;
use super::{HeapStatus, MonitorBuilder, Status, Sums, files};
use crate::lockfree::sync::{Arc, Mutex};
use crate::{Activity, Rate, Steps};
use prometheus::TextEncoder;
use prometheus::core::{Collector, Desc};
use prometheus::proto::{self, MetricFamily, MetricType};
use std::fmt;
use std::io::Write;
use std::path::PathBuf;

impl MonitorBuilder {
    /// Replaces the file at `path` with the metrics, as Prometheus text: at the start, each
    /// period, and when the monitor stops. The node exporter's textfile collector reads it.
    pub fn metrics_file(mut self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let export = move |status: &Status| {
            files::replace(&path, |file| file.write_all(text(status).as_bytes()))
        };
        self.jobs.at_start.push(Box::new(export.clone()));
        self.jobs.on_period.push(Box::new(export));
        self
    }
}

/// A monitor's metrics, from [`Monitor::metrics`](super::Monitor::metrics), fresh at each read.
///
/// Serve [`text`](Self::text) from any HTTP server, or register the handle as a collector of the
/// `prometheus` crate.
///
/// ```
/// let monitor = gc_tracer::monitor::Monitor::builder().start()?;
/// assert!(monitor.metrics().text().contains("gc_pause_seconds_count 0"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct Metrics(pub(super) Arc<Mutex<Heaps>>);

impl Metrics {
    /// The `Content-Type` of [`text`](Self::text).
    pub const CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;

    /// The metrics in Prometheus's text format.
    pub fn text(&self) -> String {
        let status = self.0.lock().status();
        text(&status)
    }
}

impl Collector for Metrics {
    /// None, since heaps come and go.
    fn desc(&self) -> Vec<&Desc> {
        Vec::new()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let status = self.0.lock().status();
        families(&status)
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

fn text(status: &Status) -> String {
    TextEncoder::new().encode_to_string(&families(status)).expect("no family is empty or unnamed")
}

fn families(status: &Status) -> Vec<MetricFamily> {
    let mut families = Families::default();
    families.sums(&status.sums);
    families.heaps(&status.heaps);
    if let Some(usage) = status.allocator {
        families.single(
            "allocator_allocated_bytes_total",
            "Bytes allocated.",
            Some(usage.allocated_bytes as f64),
        );
        families.single(
            "allocator_freed_bytes_total",
            "Bytes freed.",
            Some(usage.freed_bytes as f64),
        );
        families.single(
            "allocator_live_bytes",
            "Bytes allocated and not freed.",
            Some(usage.live_bytes() as f64),
        );
        let rate = status.allocator_rate.map(Rate::bytes_per_second);
        families.single(
            "allocator_allocation_bytes_per_second",
            "The recent allocation rate.",
            rate,
        );
    }
    families.0
}

#[derive(Default)]
struct Families(Vec<MetricFamily>);

impl Families {
    fn sums(&mut self, sums: &Sums) {
        let allocated = sums.allocated.iter().map(|(space, bytes)| (space, bytes as f64));
        self.labelled(
            "gc_allocated_bytes_total",
            "Bytes allocated in all heaps.",
            "space",
            allocated,
        );
        let kinds =
            [("young", sums.young_collections as f64), ("full", sums.full_collections as f64)];
        self.labelled("gc_collections_total", "Finished collections.", "kind", kinds);
        self.pauses(sums);
        let seconds = Some(sums.time_to_safepoint.as_secs_f64());
        self.single(
            "gc_safepoint_wait_seconds_total",
            "Time in pauses before the world was stopped.",
            seconds,
        );
        let seconds = Some(sums.mutator_step_time.as_secs_f64());
        self.single(
            "gc_mutator_step_seconds_total",
            "Mutators' thread time on steps outside pauses.",
            seconds,
        );

        let mut per_phase = |name, help, value: fn(Steps) -> f64| {
            self.labelled(
                name,
                help,
                "phase",
                sums.phases().map(|(phase, steps)| (phase, value(steps))),
            );
        };
        per_phase("gc_phase_seconds_total", "Thread time in each phase.", |steps| {
            steps.duration.as_secs_f64()
        });
        per_phase("gc_phase_steps_total", "Steps of each phase.", |steps| steps.steps as f64);
        per_phase("gc_phase_bytes_total", "Bytes processed in each phase.", |steps| {
            steps.bytes as f64
        });

        let anomalies = sums.anomalies.iter().map(|(anomaly, count)| (anomaly, count as f64));
        self.labelled(
            "gc_anomalies_total",
            "Misuse and oddities that were worked around.",
            "anomaly",
            anomalies,
        );
        let lost = Some(sums.lost_records as f64);
        self.single(
            "gc_lost_records_total",
            "Collections missing from logs and events, but not from metrics.",
            lost,
        );
    }

    fn pauses(&mut self, sums: &Sums) {
        let buckets = sums.pause_buckets().map(|(bound, count)| {
            let mut bucket = proto::Bucket::default();
            bucket.set_upper_bound(bound.as_nanos() as f64 / 1e9);
            bucket.set_cumulative_count(count);
            bucket
        });
        let (mut histogram, mut metric) = (proto::Histogram::default(), proto::Metric::default());
        histogram.set_bucket(buckets.collect());
        histogram.set_sample_count(sums.pauses);
        histogram.set_sample_sum(sums.paused.as_secs_f64());
        metric.set_histogram(histogram);
        self.push(
            "gc_pause_seconds",
            "Stop-the-world pauses.",
            MetricType::HISTOGRAM,
            vec![metric],
        );
    }

    fn heaps(&mut self, heaps: &[HeapStatus]) {
        self.single("gc_heaps", "Heaps that are being watched.", Some(heaps.len() as f64));
        let mut per_heap = |name, help, value: fn(&HeapStatus) -> Option<f64>| {
            let values =
                heaps.iter().filter_map(|heap| Some((heap.snapshot.tracer_id(), value(heap)?)));
            self.labelled(name, help, "tracer", values);
        };
        per_heap("gc_heap_allocated_bytes_total", "Bytes allocated in one heap.", |heap| {
            Some(heap.allocated.total() as f64)
        });
        per_heap("gc_heap_paused_seconds_total", "Time that one heap was paused.", |heap| {
            Some(heap.snapshot.lifetime().paused.0 as f64 / 1e9)
        });
        per_heap("gc_heap_in_pause", "1 while a pause is open.", |heap| {
            Some((heap.activity == Activity::Paused).into())
        });
        per_heap("gc_heap_object_bytes", "Bytes in objects after the last collection.", |heap| {
            Some(heap.snapshot.lifetime().heap_size().object_bytes? as f64)
        });
        per_heap("gc_heap_committed_bytes", "Bytes committed after the last collection.", |heap| {
            Some(heap.snapshot.lifetime().heap_size().committed_bytes? as f64)
        });
        per_heap(
            "gc_heap_allocation_bytes_per_second",
            "The recent allocation rate outside pauses.",
            |heap| heap.allocation_rate.map(Rate::bytes_per_second),
        );
        per_heap("gc_heap_marking_bytes_per_second", "One thread's marking speed.", |heap| {
            heap.snapshot.estimates().marking_speed().map(Rate::bytes_per_second)
        });
        per_heap("gc_heap_survival_ratio", "The share of young bytes that survive.", |heap| {
            Some(heap.snapshot.estimates().survival_percent()? / 100.0)
        });
    }

    fn single(&mut self, name: &str, help: &str, value: Option<f64>) {
        self.series(name, help, value.map(|value| (Vec::new(), value)));
    }

    fn labelled<L: ToString>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (L, f64)>,
    ) {
        let series = values.into_iter().map(|(label_value, value)| {
            let mut pair = proto::LabelPair::default();
            pair.set_name(label.to_owned());
            pair.set_value(label_value.to_string());
            (vec![pair], value)
        });
        self.series(name, help, series);
    }

    /// By Prometheus's convention, the name says whether it is a counter.
    fn series(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Vec<proto::LabelPair>, f64)>,
    ) {
        let kind = if name.ends_with("_total") { MetricType::COUNTER } else { MetricType::GAUGE };
        let metrics = series.into_iter().map(|(labels, value)| {
            let mut metric = proto::Metric::from_label(labels);
            let (mut counter, mut gauge) = (proto::Counter::default(), proto::Gauge::default());
            counter.set_value(value);
            gauge.set_value(value);
            if kind == MetricType::COUNTER {
                metric.set_counter(counter)
            } else {
                metric.set_gauge(gauge)
            }
            metric
        });
        self.push(name, help, kind, metrics.collect());
    }

    /// A figure with no data has no series.
    fn push(&mut self, name: &str, help: &str, kind: MetricType, metrics: Vec<proto::Metric>) {
        if !metrics.is_empty() {
            let mut family = MetricFamily::default();
            family.set_name(name.to_owned());
            family.set_help(help.to_owned());
            family.set_field_type(kind);
            family.set_metric(metrics);
            self.0.push(family);
        }
    }
}
