use crate::common::*;
use gc_tracer::monitor::Monitor;
use gc_tracer::*;
use std::collections::BTreeMap;
use std::sync::mpsc;

pub fn series(text: &str) -> BTreeMap<String, f64> {
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    let split = samples.map(|line| line.rsplit_once(' ').unwrap());
    split.map(|(name, value)| (name.to_owned(), value.parse().unwrap())).collect()
}

fn is_of_the_system(name: &str) -> bool {
    name.starts_with("gc_process_") || name.starts_with("gc_cgroup_")
}

#[test]
fn metrics_are_in_seconds_and_bytes_and_finite_before_any_collection() {
    let (monitor, mut rig) = (Monitor::builder().start().unwrap(), Rig::new());
    monitor.watch(&mut rig.tracer);
    assert!(
        series(&monitor.metrics().text())
            .iter()
            .all(|(name, &value)| value == 0.0 || name == "gc_heaps" || is_of_the_system(name))
    );

    rig.run(4096, 10);
    rig.mark(1000, 500);
    rig.collect(1, Outcome::young());
    rig.collect(1.001, Outcome::young());
    rig.collect(20_000, Outcome::full().after(HeapSize::new().objects(77)));
    rig.tracer.begin_pause();
    let (found, id) = (series(&monitor.metrics().text()), rig.tracer.id());
    let expected = [
        ("gc_allocated_bytes_total{space=\"young\"}", 4096.0),
        ("gc_collections_total{kind=\"young\"}", 2.0),
        ("gc_pause_seconds_bucket{le=\"0.0005\"}", 0.0),
        ("gc_pause_seconds_bucket{le=\"0.001\"}", 1.0),
        ("gc_pause_seconds_bucket{le=\"10\"}", 2.0),
        ("gc_pause_seconds_bucket{le=\"+Inf\"}", 3.0),
        ("gc_pause_seconds_sum", 20.002001),
        ("gc_phase_seconds_total{phase=\"marking\"}", 0.5),
        (&format!("gc_heap_object_bytes{{tracer=\"{id}\"}}"), 77.0),
        (&format!("gc_heap_in_pause{{tracer=\"{id}\"}}"), 1.0),
        (&format!("gc_heap_marking_bytes_per_second{{tracer=\"{id}\"}}"), 2000.0),
    ];
    for (name, value) in expected {
        assert_eq!(found.get(name), Some(&value), "{name}");
    }
}

#[test]
fn the_series_do_not_depend_on_the_number_of_threads() {
    let (monitor, mut rig) = (Monitor::builder().start().unwrap(), Rig::new());
    monitor.watch(&mut rig.tracer);
    let registry = prometheus::Registry::new();
    registry.register(Box::new(monitor.metrics())).unwrap();
    let gather =
        || series(&prometheus::TextEncoder::new().encode_to_string(&registry.gather()).unwrap());
    let with_one = gather();
    let mut recorders: Vec<_> = (0..1000).map(|_| rig.tracer.recorder()).collect();
    recorders.iter_mut().for_each(|recorder| recorder.allocated(Space::Old, 1));
    let with_many = gather();
    assert!(with_one.keys().eq(with_many.keys()));
    assert_eq!(with_many["gc_allocated_bytes_total{space=\"old\"}"], 1000.0);
}

#[test]
fn a_file_that_cannot_be_written_is_a_clear_error_and_the_monitor_goes_on() {
    let scratch = tempfile::tempdir().unwrap();
    let (folder, path) = (scratch.path().join("metrics"), scratch.path().join("metrics/gc.prom"));
    let error = Monitor::builder().metrics_file(&path).start().unwrap_err().to_string();
    assert!(error.starts_with(&format!("cannot write {}: ", path.display())), "{error}");

    std::fs::create_dir(&folder).unwrap();
    let (sender, errors) = mpsc::channel();
    let report = move |error: &std::io::Error| sender.send(error.to_string()).unwrap();
    let monitor =
        Monitor::builder().period(ms(1)).metrics_file(&path).on_error(report).start().unwrap();
    let mut rig = Rig::new();
    monitor.watch(&mut rig.tracer);
    std::fs::rename(&folder, scratch.path().join("away")).unwrap();
    assert_eq!(errors.recv().unwrap(), error);
    rig.collect(1, Outcome::full());
    std::fs::create_dir(&folder).unwrap();
    drop(monitor);
    let found = series(&std::fs::read_to_string(&path).unwrap());
    assert_eq!(found["gc_pause_seconds_count{program=\"gc\"}"], 1.0);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_a_clear_error() {
    // Through a link, so that a fault here could replace only the link.
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("full");
    std::os::unix::fs::symlink("/dev/full", &path).unwrap();
    let error = Monitor::builder().metrics_file(path).start().unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
}

#[test]
fn two_programs_files_have_no_series_in_common() {
    let folder = tempfile::tempdir().unwrap();
    let [one, other] = ["shop.prom", "mail.prom"].map(|name| {
        let path = folder.path().join(name);
        Monitor::builder().metrics_file(&path).start().unwrap().stop().unwrap();
        series(&std::fs::read_to_string(path).unwrap())
    });
    assert!(!one.is_empty() && one.keys().all(|name| !other.contains_key(name)));
}

#[test]
fn a_registry_notices_real_clashes_and_no_others() {
    use prometheus::core::{Collector, Desc};
    struct Undescribed;
    impl Collector for Undescribed {
        fn desc(&self) -> Vec<&Desc> {
            Vec::new()
        }
        fn collect(&self) -> Vec<prometheus::proto::MetricFamily> {
            Vec::new()
        }
    }
    let (monitor, registry) = (Monitor::builder().start().unwrap(), prometheus::Registry::new());
    registry.register(Box::new(Undescribed)).unwrap();
    registry.register(Box::new(monitor.metrics())).unwrap();
    let clash = prometheus::Gauge::new("gc_heap_object_bytes", "Another library's.").unwrap();
    assert!(registry.register(Box::new(clash)).is_err());
}

#[test]
fn a_gauge_keeps_its_value_through_collections_that_give_none() {
    let (monitor, mut rig) = (Monitor::builder().start().unwrap(), Rig::new());
    monitor.watch(&mut rig.tracer);
    rig.mark(1000, 500);
    rig.collect(1, Outcome::full().after(HeapSize::new().objects(77).committed(99)));
    rig.collect(1, Outcome::young().young_bytes_before(100).promoted_bytes(25));
    let id = rig.tracer.id();
    let gauges = || {
        let found = series(&monitor.metrics().text());
        ["object_bytes", "committed_bytes", "marking_bytes_per_second", "survival_ratio"]
            .map(|name| found.get(&format!("gc_heap_{name}{{tracer=\"{id}\"}}")).copied())
    };
    for _ in 0..30 {
        assert_eq!(gauges(), [77.0, 99.0, 2000.0, 0.25].map(Some));
        rig.collect(1, Outcome::young());
        rig.collect(1, Outcome::full());
    }
}
