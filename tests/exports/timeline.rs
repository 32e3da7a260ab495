use crate::HOSTILE;
use crate::common::*;
use gc_tracer::monitor::Monitor;
use gc_tracer::*;
use serde_json::{Value, json};

fn events(trace: &[u8], phase: &str) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(trace).unwrap();
    trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == phase)
        .cloned()
        .collect()
}

fn write(tracer: &Tracer) -> (Vec<u8>, (u64, u64)) {
    let mut trace = Vec::new();
    let events = tracer.timeline().unwrap().write_chrome_trace(&mut trace).unwrap();
    (trace, (events.written, events.dropped))
}

/// Each span as its track's name, its own, its start and its length.
fn spans(trace: &[u8]) -> Vec<Value> {
    let names = events(trace, "M");
    let track = |span: &Value| {
        names.iter().find(|name| name["tid"] == span["tid"]).unwrap()["args"]["name"].clone()
    };
    events(trace, "X")
        .iter()
        .map(|span| json!([track(span), span["name"], span["ts"], span["dur"]]))
        .collect()
}

#[test]
fn it_is_off_by_default_and_valid_when_empty() {
    assert!(Tracer::new().timeline().is_none());
    let (trace, counts) = write(&Tracer::builder().timeline(8).build());
    assert_eq!((spans(&trace), counts), (vec![], (0, 0)));
}

#[test]
fn another_tracers_phase_is_counted_but_has_no_span() {
    let foreign = Tracer::builder().phase("foreign", PhaseClass::Cycle).unwrap();
    let mut rig = Rig::with(|builder| builder.timeline(8));
    rig.recorder.step(foreign, ms(1), 30);
    rig.tracer.sample();
    assert_eq!(rig.tracer.totals().foreign_steps.bytes, 30);
    assert_eq!(write(&rig.tracer).1, (0, 0));
}

#[test]
fn each_thread_has_a_track_and_the_heap_a_counter() {
    let mut rig = Rig::with(|builder| builder.timeline(8));
    rig.recorder.set_name(HOSTILE);
    {
        let mut outer = rig.recorder.time(rig.sweep);
        let inner = outer.time(rig.roots);
        rig.clock.advance(ms(1));
        drop(inner);
        rig.clock.advance(ms(1));
    }
    for name in ["first owner".to_owned(), "é".repeat(40)] {
        let recorders = rig.tracer.recorders();
        let step = move || recorders.worker().marking_step(ms(0.5), 9);
        std::thread::Builder::new().name(name).spawn(step).unwrap().join().unwrap();
    }
    let size = |bytes| HeapSize::new().objects(bytes);
    rig.pause(3, Outcome::full().reason(HOSTILE).before(size(900)).still_sweeping());
    rig.wait(1);
    rig.tracer.finish_sweeping(Outcome::full().after(size(200)));

    let (trace, _) = write(&rig.tracer);
    let expected = [
        json!(["pauses", "full collection", 2000.0, 3000.0]),
        json!([HOSTILE, "sweep", 0.0, 2000.0]),
        json!([HOSTILE, "roots", 0.0, 1000.0]),
        json!(["first owner", "marking", 1500.0, 500.0]),
        json!(["é".repeat(31), "marking", 1500.0, 500.0]),
    ];
    assert_eq!(spans(&trace), expected);
    assert_eq!(events(&trace, "X")[0]["args"]["reason"], HOSTILE);
    let heap: Vec<_> =
        events(&trace, "C").iter().map(|at| json!([at["ts"], at["args"]["bytes"]])).collect();
    assert_eq!(heap, [json!([2000.0, 900]), json!([6000.0, 200])]);
}

#[test]
fn a_tiny_buffer_keeps_the_latest_and_counts_the_rest() {
    let mut rig = Rig::with(|builder| builder.timeline(3));
    for recorded in 1..=20 {
        rig.wait(2);
        rig.mark(recorded, 1);
        let (trace, counts) = write(&rig.tracer);
        assert_eq!(counts, (recorded.min(3), recorded.saturating_sub(3)));
        let bytes =
            events(&trace, "X").into_iter().map(|span| span["args"]["bytes"].as_u64().unwrap());
        assert!(bytes.eq(counts.1 + 1..=recorded));
    }
    rig.tracer.sample();
    assert_eq!(figures(rig.tracer.totals().marking), (20, 210, ms(20), ms(1)));
}

#[test]
fn the_monitor_saves_it_after_a_slow_pause_at_a_limited_rate() {
    for (pauses, files) in [([5, 10], 0), ([50, 60], 1)] {
        let folder = tempfile::tempdir().unwrap();
        let monitor = Monitor::builder()
            .save_slow_pauses(folder.path(), ms(10), ms(3_600_000))
            .start()
            .unwrap();
        for pause in pauses {
            let mut rig = Rig::with(|builder| builder.timeline(8));
            monitor.watch(&mut rig.tracer);
            rig.collect(pause, Outcome::full());
        }
        monitor.stop().unwrap();
        let saved = folder
            .path()
            .read_dir()
            .unwrap()
            .map(|file| std::fs::read(file.unwrap().path()).unwrap());
        let slow_pause = vec![json!(["pauses", "full collection", 0.0, 50_000.0])];
        assert_eq!(saved.map(|trace| spans(&trace)).collect::<Vec<_>>(), vec![slow_pause; files]);
    }
}
