//! The names of heaps and programs in metrics and timelines.

use crate::HOSTILE;
use crate::common::*;
use crate::metrics::series;
use gc_tracer::monitor::Monitor;

#[test]
fn a_heaps_name_is_in_its_metrics_and_its_timeline() {
    let monitor = Monitor::builder().start().unwrap();
    let mut rig = Rig::with(|builder| builder.name(HOSTILE).timeline(1));
    monitor.watch(&mut rig.tracer);
    let id = rig.tracer.id();
    let name = format!(r#"gc_heap_in_pause{{tracer="{id}",heap="naïve \"quoted\"\n\\line"}}"#);
    assert_eq!(series(&monitor.metrics().text()).get(&name), Some(&0.0));
    let process = &crate::timeline::events(&crate::timeline::write(&rig.tracer).0, "M")[0];
    assert_eq!(process["args"]["name"], format!("gc-tracer {id}: {HOSTILE}"));
}

#[test]
fn constant_labels_are_on_every_series_and_only_the_file_has_a_default() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shop.prom");
    for (label, in_file, in_text) in [
        ("zone", r#"{program="shop",zone="a""#, r#"{zone="a""#),
        ("program", r#"{program="a""#, r#"{program="a""#),
    ] {
        let monitor =
            Monitor::builder().metrics_file(&path).metrics_label(label, "a").start().unwrap();
        let file = std::fs::read_to_string(&path).unwrap();
        for (text, labels) in [(file, in_file), (monitor.metrics().text(), in_text)] {
            assert_eq!(series(&text)[&format!("gc_heaps{labels}}}")], 0.0);
            assert!(series(&text).keys().all(|name| name.contains(labels)), "{text}");
        }
    }
}

#[test]
fn labels_let_two_monitors_share_a_registry() {
    let registry = prometheus::Registry::new();
    for pool in ["a", "b"] {
        let monitor = Monitor::builder().metrics_label("pool", pool).start().unwrap();
        registry.register(Box::new(monitor.metrics())).unwrap();
    }
    let heaps = registry.gather().into_iter().find(|family| family.name() == "gc_heaps");
    assert_eq!(heaps.unwrap().get_metric().len(), 2);
}

#[test]
fn a_label_that_would_spoil_a_scrape_fails_the_start() {
    for name in ["", "two words", "1st", "a:b", "le", "heap", "space", "__name__"] {
        let error = Monitor::builder().metrics_label(name, "x").start().unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::InvalidInput);
        assert!(error.to_string().contains(name), "{error}");
    }
}
