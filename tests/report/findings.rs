//! The verdict on heaps of known shapes.

use crate::common::*;
use crate::{clean, heaps, ids, node_line, page};
use gc_tracer::{HeapSize, Outcome};
use serde_json::{Value, json};

/// A full collection every 250 ms, which leaves `live(n)` MiB and frees 30.
fn log_of(count: u32, mut live: impl FnMut(f64) -> f64) -> String {
    let line = |n| {
        let live = live(f64::from(n));
        node_line(250 * (n + 1), "Mark-Compact", live + 30.0, live, 5.0)
    };
    (0..count).map(line).collect()
}

fn verdict(log: &str) -> Vec<String> {
    ids(&heaps(log)[0])
}

fn text(heap: &Value) -> &str {
    heap["findings"][0]["text"].as_str().unwrap()
}

#[test]
fn a_leak_has_its_rate_its_start_and_the_time_left() {
    let log = log_of(100, |n| 50.0 + (n - 39.0).max(0.0));
    let summary: Value =
        serde_json::from_str(&clean(&["--json", "--heap-limit", "210"], &log)).unwrap();
    let heap = &summary["heaps"][0];
    assert_eq!(ids(heap), ["leak"]);
    for expected in
        ["4.0 MiB a second, since 10.0 s", "from 50.0 MiB to 110.0 MiB", "210.0 MiB in 25.0 s"]
    {
        assert!(text(heap).contains(expected), "{}", text(heap));
    }
    assert!(clean(&[], &log).starts_with("Findings\n  - Memory leaks at 4.0 MiB a second"));
    let page = page(&log);
    assert!(page.find("Memory leaks").unwrap() < page.find("<section").unwrap());
}

#[test]
fn leaks_are_found_under_noise_batches_and_warm_ups() {
    let mut random = fastrand::Rng::with_seed(1);
    for (name, log) in [
        ("a dozen", log_of(12, |n| 20.0 + 3.0 * n)),
        ("noisy", log_of(200, |n| 100.0 + 0.3 * n + 8.0 * random.f64())),
        ("under batches", log_of(300, |n| 40.0 + 0.2 * n + 10.0 * (n % 7.0))),
        ("after a warm-up", log_of(120, |n| (20.0 * n).min(200.0) + 0.5 * n)),
        ("late", log_of(400, |n| 80.0 + (n - 360.0).max(0.0))),
        ("in the second half of a short log", log_of(13, |n| 18.0 + 3.0 * (n - 5.0).max(0.0))),
        ("ever faster", log_of(12, |n| 10.0 * 1.3_f64.powf(n))),
    ] {
        assert_eq!(verdict(&log), ["leak"], "{name}");
    }
}

#[test]
fn other_growth_is_no_leak() {
    let young_only: String =
        (0..200).map(|n| node_line(4000 + 250 * n, "Scavenge", 150.0, 132.0, 1.0)).collect();
    for (name, log) in [
        ("flat", log_of(50, |_| 60.0)),
        ("a cache that fills", log_of(40, |n| (10.0 * n).min(200.0))),
        ("a cache that has just filled", log_of(24, |n| (10.0 * n).min(200.0))),
        ("a cache that fills ever more slowly", log_of(60, |n| 300.0 - 280.0 * (-n / 22.0).exp())),
        ("a cache, and then no full collection", log_of(12, |n| 20.0 + 10.0 * n) + &young_only),
        ("one step up", log_of(60, |n| if n < 40.0 { 50.0 } else { 90.0 })),
        ("short batches", log_of(95, |n| 20.0 + 15.0 * (n % 8.0))),
        ("long batches", log_of(80, |n| 20.0 + 5.0 * (n % 40.0))),
        ("compiled code", log_of(40, |n| 5.0 + 0.03 * n)),
    ] {
        assert!(verdict(&log).is_empty(), "{name}");
        assert!(clean(&[], &log).starts_with("Nothing is wrong in this log.\n"), "{name}");
    }
    let too_few = clean(&[], log_of(5, |n| 20.0 + 50.0 * n));
    assert!(too_few.lines().next().unwrap().contains("too few full collections"));
}

#[test]
fn noise_alone_is_no_leak() {
    let mut random = fastrand::Rng::with_seed(2);
    let heap = |pid| {
        log_of(random.u32(10..120), |_| 50.0 + 40.0 * random.f64())
            .replace("[7:", &format!("[{pid}:"))
    };
    let heaps = heaps((0..300).map(heap).collect::<String>());
    assert_eq!((heaps.len(), heaps.iter().flat_map(ids).count()), (300, 0));
}

#[test]
fn a_growing_heap_whose_marking_ends_in_time_has_not_died_however_slow_its_pauses() {
    let line = |n: u32| {
        let live = 30.0 + 2.0 * f64::from(n);
        node_line(100 * n, "Mark-Compact", live + 14.0, live, 70.0)
    };
    let log: String = (1..=10).map(line).collect();
    assert_eq!(ids(&heaps(&log)[0]), ["out_of_memory", "leak"]);
    let log = log.replace("allocation failure", "finalize incremental marking via stack guard");
    assert_eq!(ids(&heaps(&log)[0]), ["leak"]);
}

#[test]
fn a_death_stands_beside_its_leak_with_or_without_the_message() {
    let growth = log_of(6, |n| 20.0 + 15.0 * n);
    let end: String =
        (1..=5).map(|n| node_line(1500 + 100 * n, "Mark-Compact", 99.0, 98.0, 90.0)).collect();
    for (message, expected) in
        [("", "very likely"), ("FATAL ERROR: JavaScript heap out of memory\n", "and died")]
    {
        let heap = &heaps(format!("{growth}{end}{message}"))[0];
        assert_eq!(ids(heap), ["out_of_memory", "leak", "thrashing"]);
        assert!(text(heap).contains(expected), "{}", text(heap));
    }
    let sudden = log_of(30, |_| 20.0) + &node_line(7600, "Mark-Compact", 99.0, 98.0, 90.0);
    assert_eq!(
        verdict(&(sudden + "FATAL ERROR: JavaScript heap out of memory\n")),
        ["out_of_memory"]
    );
}

#[test]
fn thrashing_needs_both_most_of_the_time_and_little_freed() {
    let log = |after, pause| -> String {
        (1..=40).map(|n| node_line(100 * n, "Mark-Compact", 100.0, after, pause)).collect()
    };
    let heap = &heaps(log(96.0, 80.0))[0];
    assert_eq!(ids(heap), ["thrashing"]);
    assert!(text(heap).contains("took 80.0% of 3.9 s, and freed 4.0%"), "{}", text(heap));
    for calm in
        [log(96.0, 30.0), log(40.0, 80.0), log(96.0, 80.0).replace("allocation failure", "testing")]
    {
        assert!(verdict(&calm).is_empty());
    }
}

#[test]
fn a_late_thread_is_named_in_every_output() {
    const NAME: &str = "<b>pool</b>/3";
    let (mut rig, mut log) = (Rig::new(), String::new());
    rig.recorder.set_name(NAME);
    for late_ms in [1, 1, 1, 1, 1, 400, 1] {
        rig.wait(1000);
        rig.tracer.begin_pause();
        rig.wait(late_ms);
        rig.recorder.at_safepoint();
        rig.tracer.world_stopped();
        rig.wait(1);
        log += &format!("{}\n", rig.tracer.end_pause(Outcome::young()).unwrap().name_value_line());
    }
    let heap = &heaps(&log)[0];
    let blamed = |place: usize| {
        ["cause", "thread", "phase"].map(|field| heap["longest_pauses"][place][field].clone())
    };
    assert_eq!(blamed(0), [json!("late_thread"), json!(NAME), Value::Null]);
    assert_eq!(blamed(1), [json!("usual"), Value::Null, Value::Null]);
    assert_eq!(ids(heap), ["slow_pauses"]);
    assert!(text(heap).contains("took 400.0 ms to stop"), "{}", text(heap));
    assert!(clean(&[], &log).contains(&format!("late_thread, {NAME}")));
    // The earlier pauses still say what is usual when they lie outside the period.
    assert!(clean(&["--from", "6s"], &log).contains("late_thread"));
    let page = page(&log);
    assert!(page.contains("<title>late_thread at 20") && !page.contains("<b>"));
}

#[test]
fn nodes_figures_give_the_causes_that_they_can() {
    let line = |n: u32, [safepoint, roots, parallel]: [f64; 3], survivors: u32| {
        let pause = safepoint + roots + parallel;
        format!(
            "[7:0xab0] {n}000 ms: pause={pause:.1} mutator=900.0 gc=s time_to_safepoint={safepoint:.2} scavenge={:.2} scavenge.roots={roots:.2} scavenge.parallel={parallel:.2} total_size_before=9000000 total_size_after=1000000 allocated=8000000 promoted={survivors} promotion_ratio=1.0% unmapper_chunks=0\n",
            roots + parallel
        )
    };
    let usual: String = (1..9).map(|n| line(n, [0.0, 0.2, 2.0], 100_000)).collect();
    for (times, survivors, cause, phase) in [
        ([0.0, 60.0, 2.0], 100_000, "slow_phase", json!("scavenge.roots")),
        ([0.0, 0.2, 60.0], 3_000_000, "more_work", Value::Null),
        ([60.0, 0.2, 2.0], 100_000, "late_thread", Value::Null),
    ] {
        let heap = &heaps(usual.clone() + &line(9, times, survivors))[0];
        let pause = &heap["longest_pauses"][0];
        assert_eq!((&pause["cause"], &pause["phase"]), (&json!(cause), &phase));
    }
}

#[test]
fn a_stall_shows_beside_the_pauses() {
    let mut rig = Rig::new();
    rig.wait(1000);
    rig.mark(1000, 785);
    rig.mark(1000, 15);
    let outcome = Outcome::full().after(HeapSize::new().objects(1 << 20));
    let log = rig.collect(1, outcome).name_value_line().to_string();
    let heap = &heaps(&log)[0];
    assert_eq!(heap["stalls"], json!({"total_ms": 800.0, "longest_ms": 785.0}));
    assert_eq!(ids(heap), ["stalls"]);
    let text = clean(&[], &log);
    assert!(
        text.lines().any(|line| line.contains("outside pauses") && line.ends_with("785.00 ms"))
    );
}

#[test]
fn a_quick_death_has_its_leak_or_says_that_it_cannot_tell() {
    let death = |sizes: &[f64]| {
        let log = log_of(sizes.len() as u32, |n| sizes[n as usize]);
        heaps(log + "FATAL ERROR: JavaScript heap out of memory\n").remove(0)
    };
    assert_eq!(ids(&death(&[62.0, 109.0, 124.0, 128.0])), ["out_of_memory", "leak"]);
    for one_large_request in [[13.0, 13.0, 127.0, 128.0], [13.0, 126.0, 127.0, 128.0]] {
        assert_eq!(ids(&death(&one_large_request)), ["out_of_memory"]);
    }
    let too_few = death(&[16.0, 24.0, 32.0]);
    assert_eq!(ids(&too_few), ["out_of_memory"]);
    assert!(text(&too_few).contains("too few full collections to tell a leak"), "{too_few}");
}
