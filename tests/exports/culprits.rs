//! Causes in the metrics and the timeline, and pauses that hang.

use crate::common::*;
use crate::wait_until;
use gc_tracer::monitor::Monitor;
use gc_tracer::*;
use serde_json::Value;
use std::sync::mpsc;

/// The arguments of the slices with this name.
fn slices(trace: &[u8], name: &str) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(trace).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    events.filter(|event| event["name"] == name).map(|event| event["args"].clone()).collect()
}

fn after_usual_pauses(monitor: &Monitor) -> Rig {
    let mut rig = Rig::with(|builder| builder.name("main").timeline(64));
    rig.recorder.set_thread(Thread::new("http pool/3", None));
    monitor.watch(&mut rig.tracer);
    (0..5).for_each(|_| drop(rig.collect(1, Outcome::young())));
    rig
}

#[test]
fn a_slow_pause_has_its_cause_in_the_metrics_and_the_timeline() {
    let monitor = Monitor::builder().start().unwrap();
    let mut rig = after_usual_pauses(&monitor);
    rig.tracer.begin_pause();
    rig.wait(437);
    rig.recorder.at_safepoint();
    let sentence = rig.tracer.end_pause(Outcome::young()).unwrap().explanation().to_string();
    rig.tracer.begin_pause();
    rig.recorder.step(rig.roots, ms(90), 0);
    rig.wait(90);
    rig.tracer.end_pause(Outcome::young());

    let metrics = monitor.metrics().text();
    assert!(metrics.contains("gc_slow_pauses_total{cause=\"late_thread\"} 1\n"), "{metrics}");
    assert!(metrics.contains("gc_slow_pauses_total{cause=\"unknown\"} 0\n"));
    let mut trace = Vec::new();
    rig.tracer.timeline().unwrap().write_chrome_trace(&mut trace).unwrap();
    let pauses = slices(&trace, "young collection");
    assert!(pauses[..5].iter().all(|args| args["cause"].is_null()));
    assert_eq!(
        [&pauses[5]["cause"], &pauses[5]["thread"], &pauses[5]["explanation"]],
        ["late_thread", "http pool/3", &sentence]
    );
    assert_eq!([&pauses[6]["cause"], &pauses[6]["phase"]], ["slow_phase", "roots"]);
}

#[test]
fn a_pause_that_hangs_is_reported_once_with_the_threads_that_it_awaits() {
    let (sender, reports) = mpsc::channel();
    let report = move |pause: &OpenPause| sender.send(pause.to_string()).unwrap();
    let monitor = Monitor::builder().period(ms(1)).on_hung_pause(ms(50), report).start().unwrap();
    let mut rig = after_usual_pauses(&monitor);
    rig.tracer.begin_pause();
    rig.wait(5000);
    let expected = "A pause of the heap \"main\" has been open for 5000.0 ms, and is waiting for thread \"http pool/3\".";
    assert_eq!(reports.recv().unwrap(), expected);
    monitor.stop().unwrap();
    assert_eq!(reports.iter().count(), 0);
}

fn saving_once_an_hour() -> (tempfile::TempDir, Monitor, mpsc::Receiver<String>) {
    let (folder, (sender, errors)) = (tempfile::tempdir().unwrap(), mpsc::channel());
    let monitor = Monitor::builder()
        .period(ms(1))
        .save_slow_pauses(folder.path(), ms(50), ms(3_600_000))
        .on_error(move |error| sender.send(error.to_string()).unwrap())
        .start()
        .unwrap();
    (folder, monitor, errors)
}

#[test]
fn a_hung_pauses_timeline_is_saved_while_it_is_open_and_again_when_it_ends() {
    let (folder, monitor, errors) = saving_once_an_hour();
    let mut rig = after_usual_pauses(&monitor);
    let saved = || {
        let paths = folder.path().read_dir().unwrap().map(|file| file.unwrap().path());
        let traces = paths.filter(|path| path.extension().is_some_and(|ending| ending == "json"));
        traces.map(|path| std::fs::read(path).unwrap()).collect::<Vec<_>>()
    };
    rig.tracer.begin_pause();
    rig.wait(5000);
    assert!(errors.recv().unwrap().contains("is waiting for thread \"http pool/3\""));
    wait_until(|| !saved().is_empty());
    assert_eq!(slices(&saved()[0], "open pause")[0]["not_stopped"][0], "thread \"http pool/3\"");

    rig.recorder.at_safepoint();
    rig.tracer.end_pause(Outcome::young());
    monitor.stop().unwrap();
    assert_eq!(saved().len(), 1);
    assert_eq!(slices(&saved()[0], "young collection")[5]["cause"], "late_thread");
}

#[test]
fn the_cooldown_does_not_hide_a_hang_that_outlasts_the_earlier_ones() {
    let (_folder, monitor, errors) = saving_once_an_hour();
    let mut rig = after_usual_pauses(&monitor);
    for length in [300, 601] {
        rig.tracer.begin_pause();
        rig.wait(length);
        let error = errors.recv_timeout(ms(60_000)).unwrap();
        assert!(error.contains(&format!("open for {length}.0 ms")), "{error}");
        rig.tracer.end_pause(Outcome::young());
    }
    monitor.stop().unwrap();
    assert_eq!(errors.iter().count(), 0);
}
