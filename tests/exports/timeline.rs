use crate::HOSTILE;
use crate::common::*;
use gc_tracer::monitor::Monitor;
use gc_tracer::*;
use serde_json::{Value, json};
use std::time::Duration;

pub fn events(trace: &[u8], phase: &str) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(trace).unwrap();
    trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] == phase)
        .cloned()
        .collect()
}

pub fn write(tracer: &Tracer) -> (Vec<u8>, (u64, u64)) {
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

/// Checks that each track's spans nest when their ends are computed as a viewer does, and returns
/// how many lie at the top of a track and how many inside another span.
fn roots_and_children(trace: &[u8]) -> (usize, usize) {
    // The text is parsed here because serde_json may round a float's last digit.
    let number = |line: &str, key: &str| -> f64 {
        line.split(key).nth(1).unwrap().split([',', '}']).next().unwrap().parse().unwrap()
    };
    let lines = str::from_utf8(trace).unwrap().lines().filter(|line| line.contains(r#""ph":"X""#));
    let mut spans: Vec<_> = lines
        .map(|line| ["\"tid\":", "\"ts\":", "\"dur\":"].map(|key| number(line, key)))
        .collect();
    spans.sort_by(|a, b| [a[0], a[1], -a[2]].partial_cmp(&[b[0], b[1], -b[2]]).unwrap());
    let (mut open, mut roots) = (Vec::new(), 0);
    for &[track, start, length] in &spans {
        open.retain(|&(its_track, end)| its_track == track && end > start);
        assert!(open.iter().all(|&(_, end)| start + length <= end), "{start} does not nest");
        roots += usize::from(open.is_empty());
        open.push((track, start + length));
    }
    (roots, spans.len() - roots)
}

#[test]
fn laps_lie_side_by_side_also_after_months() {
    for days in [0, 1, 90, 400] {
        let mut rig = Rig::with(|builder| builder.timeline(1000));
        let mut random = fastrand::Rng::with_seed(days);
        rig.clock.advance(Duration::from_secs(days * 86_400));
        rig.recorder.start_lap();
        for _ in 0..1000 {
            rig.clock.advance(Duration::from_nanos(random.u64(20..5000)));
            rig.recorder.lap(rig.sweep, 0);
        }
        assert_eq!(roots_and_children(&write(&rig.tracer).0), (1000, 0));
    }
}

#[test]
fn a_batch_of_steps_is_drawn_one_after_another() {
    let mut rig = Rig::with(|builder| builder.timeline(100));
    rig.wait(200);
    for _ in 0..100 {
        rig.wait(0.001);
        rig.mark(0, 1);
    }
    let (trace, _) = write(&rig.tracer);
    assert_eq!(roots_and_children(&trace), (100, 0));
    let times = events(&trace, "X").into_iter().map(|span| json!([span["ts"], span["dur"]]));
    assert!(times.eq((0..100).map(|step| json!([100_100.0 + f64::from(step) * 1e3, 1e3]))));
}

#[test]
fn any_mixture_of_timers_laps_and_reported_steps_is_shown_whole() {
    fn work(recorder: &mut Recorder, clock: &ManualClock, random: &mut fastrand::Rng, depth: u32) {
        for _ in 0..6 {
            let time = Duration::from_nanos(random.u64(..1 << 18) >> random.u32(..18));
            clock.advance(time / random.u32(1..4));
            match random.u32(..4) {
                0 => recorder.lap(Phase::MARKING, 0),
                1 if depth < 4 => {
                    work(&mut recorder.time(Phase::MARKING), clock, random, depth + 1)
                }
                _ => recorder.marking_step(time, 0),
            }
        }
    }
    for seed in 0..200 {
        let mut rig = Rig::with(|builder| builder.timeline(10_000));
        work(&mut rig.recorder, &rig.clock, &mut fastrand::Rng::with_seed(seed), 0);
        rig.tracer.sample();
        let (roots, children) = roots_and_children(&write(&rig.tracer).0);
        assert_eq!((roots + children) as u64, rig.tracer.totals().marking.steps);
    }
}

#[test]
fn steps_stay_beside_their_pauses_after_the_clock_is_reset() {
    let clock = ManualClock::new();
    clock.set(ms(5000));
    let mut tracer = Tracer::builder().clock(clock.clone()).timeline(8).build();
    let mut recorder = tracer.recorder();
    clock.advance(ms(100));
    tracer.sample();
    clock.set(ms(7));
    recorder.marking_step(ms(1), 0);
    tracer.begin_pause();
    clock.advance(ms(3));
    recorder.marking_step(ms(2), 0);
    tracer.end_pause(Outcome::full());
    let times: Vec<_> = events(&write(&tracer).0, "X")
        .iter()
        .map(|span| ["ts", "dur"].map(|key| span[key].as_f64().unwrap() / 1e3))
        .collect();
    assert_eq!(times, [[100.0, 3.0], [99.0, 1.0], [101.0, 2.0]]);
}

#[test]
fn a_slow_pause_is_saved_with_its_steps_however_much_follows() {
    let folder = tempfile::tempdir().unwrap();
    // Each export waits for the test, so no look comes before the later steps are all recorded.
    let (sender, exports) = std::sync::mpsc::sync_channel(0);
    let monitor = Monitor::builder()
        .period(ms(1))
        .on_period(move |_| (0..2).for_each(|_| sender.send(()).unwrap_or_default()))
        .save_slow_pauses(folder.path(), ms(10), ms(0))
        .start()
        .unwrap();
    let (exports, mut rig) = (exports, Rig::with(|builder| builder.timeline(16)));
    monitor.watch(&mut rig.tracer);
    exports.recv().unwrap();
    for round in 1..=3 {
        rig.tracer.begin_pause();
        rig.wait(50);
        rig.recorder.step(rig.roots, ms(50), round);
        rig.tracer.end_pause(Outcome::full());
        for _ in 0..100_000 {
            rig.wait(0.001);
            rig.recorder.step(rig.sweep, ms(0.001), 0);
        }
        (0..100).for_each(|_| drop(rig.collect(1, Outcome::young())));
        assert_eq!(write(&rig.tracer).1.0, 32, "a trace on demand has only the latest");

        exports.iter().take(2).for_each(drop);
        let file = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
        let spans = events(&std::fs::read(&file).unwrap(), "X");
        assert!(spans.iter().any(|span| span["name"] == "full collection"));
        assert!(spans.iter().any(|span| span["args"]["bytes"] == round));
        std::fs::remove_file(file).unwrap();
    }
}
