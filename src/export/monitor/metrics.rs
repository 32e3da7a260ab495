//! A monitor's status in Prometheus's forms: text, a file and a collector.

use super::families::{FAMILIES, Family, Source};
use super::heaps::SharedHeaps;
use super::looks::Job;
use super::metrics_file::MetricsFile;
use super::{MonitorBuilder, Status, Sums};
use crate::lockfree::sync::Arc;
use prometheus::TextEncoder;
use prometheus::core::{Collector, Desc};
use prometheus::proto::{self, MetricFamily, MetricType};
use std::collections::HashMap;
use std::path::PathBuf;
use std::{fmt, io, mem};

/// The label that tells apart the files under one node exporter.
const FILE_LABEL: &str = "program";

impl MonitorBuilder {
    /// Replaces the file at `path` with the metrics, as Prometheus text: at the start, each
    /// period, and when the monitor stops. The node exporter's textfile collector reads it.
    ///
    /// That collector serves a series only once, whichever files have it. So each series in the
    /// file has the label `program`, which is the file's name without its extension unless
    /// [`metrics_label`](Self::metrics_label) sets it.
    ///
    /// On Linux, a file that several processes name stays with the oldest while that lives.
    pub fn metrics_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.metrics.files.push(path.into());
        self
    }

    /// Puts a constant label on every series, in files and in [`Metrics`].
    ///
    /// [`start`](Self::start) fails if Prometheus does not allow the name, or if the metrics
    /// already use it.
    pub fn metrics_label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.metrics.labels.insert(name.into(), value.into());
        self
    }
}

/// What the builder was told about metrics.
#[derive(Default)]
pub(super) struct MetricsSettings {
    files: Vec<PathBuf>,
    labels: HashMap<String, String>,
}

impl MetricsSettings {
    /// Writes each file once, so that a bad path is the caller's error, and adds its job.
    pub(super) fn start(
        self,
        heaps: &SharedHeaps,
        jobs: &mut Vec<Box<dyn Job>>,
    ) -> io::Result<Metrics> {
        let schema = Arc::new(Schema::new(&self.labels)?);
        for path in self.files {
            let (mut labels, stem) = (self.labels.clone(), path.file_stem().unwrap_or_default());
            labels.entry(FILE_LABEL.into()).or_insert_with(|| stem.to_string_lossy().into());
            let (file, schema) = (MetricsFile::new(&path)?, Schema::new(&labels)?);
            match file.write(&schema.text(&heaps.status())) {
                Err(error) if !is_anothers(&error) => return Err(error),
                _ => jobs.push(Box::new(FileExport { file, schema, was_anothers: false })),
            }
        }
        Ok(Metrics { heaps: Arc::clone(heaps), schema })
    }
}

struct FileExport {
    file: MetricsFile,
    schema: Schema,
    /// Whether the last export found the file in another process's hands. That is reported once.
    was_anothers: bool,
}

fn is_anothers(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::ResourceBusy
}

impl Job for FileExport {
    fn export(&mut self, status: &Status) -> io::Result<()> {
        let written = self.file.write(&self.schema.text(status));
        let is_anothers = written.as_ref().is_err_and(is_anothers);
        if mem::replace(&mut self.was_anothers, is_anothers) && is_anothers {
            Ok(())
        } else {
            written
        }
    }
}

/// A monitor's metrics, from [`Monitor::metrics`](super::Monitor::metrics), fresh at each read.
///
/// Serve [`text`](Self::text) from any HTTP server, or register the handle as a collector of the
/// `prometheus` crate. Two monitors in one registry need different values of a
/// [constant label](MonitorBuilder::metrics_label).
///
/// ```
/// let monitor = gc_tracer::monitor::Monitor::builder().start()?;
/// assert!(monitor.metrics().text().contains("gc_pause_seconds_count 0"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct Metrics {
    heaps: SharedHeaps,
    schema: Arc<Schema>,
}

impl Metrics {
    /// The `Content-Type` of [`text`](Self::text).
    pub const CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;

    /// The metrics in Prometheus's text format.
    pub fn text(&self) -> String {
        self.schema.text(&self.heaps.status())
    }
}

impl Collector for Metrics {
    fn desc(&self) -> Vec<&Desc> {
        self.schema.0.iter().collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        self.schema.families(&self.heaps.status())
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

/// A descriptor for each of [`FAMILIES`], with one set of constant labels.
struct Schema(Vec<Desc>);

impl Schema {
    fn new(labels: &HashMap<String, String>) -> io::Result<Self> {
        let invalid = |message: String| io::Error::new(io::ErrorKind::InvalidInput, message);
        let is_reserved = |name: &str| {
            let is_ours = FAMILIES.iter().any(|family| family.source.label_names().contains(&name));
            is_ours || name == "le" || name.starts_with("__")
        };
        if let Some(name) = labels.keys().find(|name| is_reserved(name)) {
            return Err(invalid(format!("the label name {name:?} is reserved: choose another")));
        }
        let describe = |Family { name, help, source }: &Family| {
            let variable = source.label_names().iter().map(|&label| label.into()).collect();
            Desc::new((*name).into(), (*help).into(), variable, labels.clone())
                .map_err(|error| invalid(format!("cannot label the metrics: {error}")))
        };
        FAMILIES.iter().map(describe).collect::<Result<_, _>>().map(Self)
    }

    fn text(&self, status: &Status) -> String {
        let text = TextEncoder::new().encode_to_string(&self.families(status));
        text.expect("no family is empty or unnamed")
    }

    /// The families that have at least one series.
    fn families(&self, status: &Status) -> Vec<MetricFamily> {
        let families = FAMILIES.iter().zip(&self.0);
        let filled = families.map(|(family, desc)| fill(family, desc, status));
        filled.filter(|family| !family.get_metric().is_empty()).collect()
    }
}

fn fill(family: &Family, desc: &Desc, status: &Status) -> MetricFamily {
    let kind = match family.source {
        Source::PauseHistogram => MetricType::HISTOGRAM,
        _ if family.name.ends_with("_total") => MetricType::COUNTER,
        _ => MetricType::GAUGE,
    };
    let series = |label_values: &[&str], figure| number(labelled(desc, label_values), kind, figure);
    let metrics = match family.source {
        Source::Single(figure) => Vec::from_iter(figure(status).map(|figure| series(&[], figure))),
        Source::Labelled(_, figures) => {
            figures(status).iter().map(|(label, figure)| series(&[label], *figure)).collect()
        }
        Source::PerPhase(figure) => {
            let phases = status.sums.phases();
            phases.filter_map(|(phase, steps)| Some(series(&[phase], figure(steps)?))).collect()
        }
        Source::PerHeap(figure) => Vec::from_iter(status.heaps.iter().filter_map(|heap| {
            let (id, name) = (heap.snapshot.tracer_id(), heap.snapshot.heap_name());
            figure(heap).map(|figure| series(&[&id.to_string(), name.unwrap_or_default()], figure))
        })),
        Source::PauseHistogram => vec![pause_histogram(labelled(desc, &[]), &status.sums)],
    };
    let mut filled = MetricFamily::default();
    filled.set_name(family.name.to_owned());
    filled.set_help(family.help.to_owned());
    filled.set_field_type(kind);
    filled.set_metric(metrics);
    filled
}

/// A series with no figure yet. An empty value is left out, as Prometheus takes it for no label.
fn labelled(desc: &Desc, values: &[&str]) -> proto::Metric {
    let given = desc.variable_labels.iter().zip(values).filter(|(_, value)| !value.is_empty());
    let pairs = given.map(|(name, &value)| {
        let mut pair = proto::LabelPair::default();
        pair.set_name(name.clone());
        pair.set_value(value.to_owned());
        pair
    });
    proto::Metric::from_label(desc.const_label_pairs.iter().cloned().chain(pairs).collect())
}

fn number(mut series: proto::Metric, kind: MetricType, figure: f64) -> proto::Metric {
    if kind == MetricType::COUNTER {
        let mut counter = proto::Counter::default();
        counter.set_value(figure);
        series.set_counter(counter);
    } else {
        let mut gauge = proto::Gauge::default();
        gauge.set_value(figure);
        series.set_gauge(gauge);
    }
    series
}

fn pause_histogram(mut series: proto::Metric, sums: &Sums) -> proto::Metric {
    let buckets = sums.pause_buckets().map(|(bound, count)| {
        let mut bucket = proto::Bucket::default();
        bucket.set_upper_bound(bound.as_nanos() as f64 / 1e9);
        bucket.set_cumulative_count(count);
        bucket
    });
    let mut histogram = proto::Histogram::default();
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(sums.pauses);
    histogram.set_sample_sum(sums.paused.as_secs_f64());
    series.set_histogram(histogram);
    series
}
