//! The findings on a lack of room, on what starts the collections, and on slow pauses.

use crate::common::*;
use crate::shapes::log_of;
use crate::{clean, heaps, ids, node_line, page};
use gc_tracer::{HeapSize, Outcome};
use serde_json::{Value, json};

fn verdict(log: &str) -> Vec<String> {
    ids(&heaps(log)[0])
}

fn text(heap: &Value) -> &str {
    heap["findings"][0]["text"].as_str().unwrap()
}

#[test]
fn a_growing_heap_whose_marking_ends_in_time_has_not_died_however_slow_its_pauses() {
    let line = |n: u32| {
        let live = 30.0 + 2.0 * f64::from(n);
        node_line(100 * n, "Mark-Compact", live + 14.0, live, 70.0)
    };
    let log: String = (1..=10).map(line).collect();
    assert_eq!(ids(&heaps(&log)[0]), ["out_of_memory", "growth"]);
    let log = log.replace("allocation failure", "finalize incremental marking via stack guard");
    assert_eq!(ids(&heaps(&log)[0]), ["growth"]);
}

#[test]
fn a_death_and_its_growth_are_one_story_with_or_without_the_message() {
    let growth = log_of(6, |n| 20.0 + 15.0 * n);
    let end: String =
        (1..=5).map(|n| node_line(1500 + 100 * n, "Mark-Compact", 99.0, 98.0, 90.0)).collect();
    for (message, expected) in
        [("", "very likely"), ("FATAL ERROR: JavaScript heap out of memory\n", "and died")]
    {
        let heap = &heaps(format!("{growth}{end}{message}"))[0];
        assert_eq!(ids(heap), ["out_of_memory", "growth", "thrashing"]);
        assert!(text(heap).contains(expected), "{}", text(heap));
        let report = clean(&[], format!("{growth}{end}{message}"));
        assert_eq!(
            ["\n  - ", "higher limit", "Raise"].map(|part| report.matches(part).count()),
            [1, 1, 0]
        );
    }
    let sudden = log_of(30, |_| 20.0) + &node_line(7600, "Mark-Compact", 99.0, 98.0, 90.0);
    assert_eq!(
        verdict(&(sudden + "FATAL ERROR: JavaScript heap out of memory\n")),
        ["out_of_memory"]
    );
}

#[test]
fn thrashing_needs_both_much_of_the_time_and_little_freed() {
    let log = |after, pause| -> String {
        (1..=40).map(|n| node_line(100 * n, "Mark-Compact", 100.0, after, pause)).collect()
    };
    let heap = &heaps(log(96.0, 80.0))[0];
    assert_eq!(ids(heap), ["thrashing"]);
    assert!(text(heap).contains("took 80.0% of 3.9 s, and freed 4.0%"), "{}", text(heap));
    assert_eq!(verdict(&log(87.0, 38.0)), ["thrashing"]);
    assert!(verdict(&log(96.0, 30.0)).is_empty());
    assert_eq!(verdict(&log(40.0, 80.0)), ["low_utilization"]);
}

#[test]
fn collections_of_a_heap_that_has_not_filled_up_have_another_cause() {
    let log = |reason| -> String {
        let line = |n: u32| node_line(100 * n, "Mark-Compact", 34.0, 33.5, 60.0);
        (1..=40).map(line).collect::<String>().replace("allocation failure", reason)
    };
    for (reason, id, cause) in [
        ("testing", "requested_collections", "The program itself"),
        (
            "finalize incremental marking via task",
            "external_memory",
            "outside the heap may be growing",
        ),
        ("external memory pressure", "external_memory", "outside the heap may be growing"),
    ] {
        assert_eq!(verdict(&log(reason)), [id, "low_utilization"]);
        let report = clean(&[], log(reason));
        assert!(
            report.contains(cause) && !report.contains("limit") && !report.contains("more room"),
            "{report}"
        );
    }
}

#[test]
fn slow_growth_beside_early_collections_is_one_story_about_memory_outside_the_heap() {
    let line = |n: u32| {
        let live = 8.0 + 0.2 * f64::from(n);
        node_line(1000 * n, "Mark-Compact", live + 2.0, live, 5.0)
    };
    let log = (1..=40)
        .map(line)
        .collect::<String>()
        .replace("allocation failure", "finalize incremental marking via task");
    assert_eq!(verdict(&log), ["growth", "external_memory"]);
    let report = clean(&[], log);
    assert_eq!(["\n  - ", "may be growing too"].map(|part| report.matches(part).count()), [1, 1]);
}

#[test]
fn a_committed_size_that_grows_alone_is_fragmentation() {
    let log = |committed: fn(usize) -> usize| -> String {
        let log = log_of(40, |_| 50.0);
        let lines = log.split_inclusive('\n').enumerate();
        lines.map(|(n, line)| line.replace("(300.0)", &format!("({}.0)", committed(n)))).collect()
    };
    let heap = &heaps(log(|n| 100 + 5 * n))[0];
    assert_eq!(
        (ids(heap), &heap["shape"]["kind"]),
        (vec!["fragmentation".to_owned()], &json!("level"))
    );
    assert!(text(heap).contains("20.0 MiB a second"), "{}", text(heap));
    assert!(verdict(&log(|n| 100 + n / 2)).is_empty());
}

#[test]
fn a_bigger_heap_is_not_advised_for_an_object_that_is_too_large() {
    for message in [
        "<--- Last few GCs --->\n\nFATAL ERROR: invalid table size Allocation failed - JavaScript heap out of memory\n",
        "<--- Last few GCs ---> FATAL ERROR: invalid table size Allocation failed - JavaScript heap out of memory\n",
        "#\n# Fatal JavaScript invalid size error 169220804\n#\n",
    ] {
        for log in [log_of(3, |n| 50.0 + 300.0 * n), node_line(9, "Scavenge", 9.0, 8.0, 1.0)] {
            assert_eq!(verdict(&(log.clone() + message))[0], "out_of_memory");
            let report = clean(&[], log + message);
            assert!(
                report.contains("A bigger heap will not help") && !report.contains("higher limit"),
                "{report}"
            );
        }
    }
}

#[test]
fn a_line_that_explains_its_own_pause_is_believed() {
    let slow = |kind| node_line(9000, kind, 80.0, 50.0, 1100.0);
    let embedder = slow("Mark-Compact").replace("/ 0.00", "/ 990.00");
    for (log, cause, expected) in [
        (log_of(30, |_| 50.0) + &embedder, "embedder", "callbacks took 990.0 ms"),
        (embedder, "embedder", "callbacks took 990.0 ms"),
        (log_of(30, |_| 50.0) + &slow("Mark-Compact (reduce)"), "memory_reducer", "compacted"),
    ] {
        let heap = &heaps(log)[0];
        let finding = heap["findings"].as_array().unwrap().last().unwrap();
        assert_eq!(heap["longest_pauses"][0]["cause"], cause);
        assert!(finding["text"].as_str().unwrap().contains(expected), "{finding}");
        assert_eq!((&finding["from_ms"], &finding["to_ms"]), (&json!(7900.0), &json!(9000.0)));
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
    assert!(!text(heap).contains("safepoint"), "nothing shows that the thread was running");
    assert!(clean(&[], &log).contains(&format!("late_thread, {NAME}")));
    // The earlier pauses still say what is usual when they lie outside the period.
    assert!(clean(&["--from", "6s"], &log).contains("late_thread"));
    let page = page(&log);
    assert!(page.contains("<title>late_thread at 6.411 s (20") && !page.contains("<b>"));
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
    assert_eq!(ids(&death(&[62.0, 109.0, 124.0, 128.0])), ["out_of_memory", "growth"]);
    for one_large_request in [[13.0, 13.0, 127.0, 128.0], [13.0, 126.0, 127.0, 128.0]] {
        assert_eq!(ids(&death(&one_large_request)), ["out_of_memory"]);
    }
    let too_few = death(&[16.0, 32.0]);
    assert_eq!(ids(&too_few), ["out_of_memory"]);
    assert!(text(&too_few).contains("too few full collections to tell a leak"), "{too_few}");
}
