//! Node's lines, against the estimates that V8 printed on them.

use crate::{NODE_20, NODE_VERSIONS, NODE_VERSIONS_SHORT, column, heaps, number, rows};
use regex::Regex;

fn printed(log: &str, key: &str) -> Vec<f64> {
    let pattern = Regex::new(&format!(r#"[ "]{key}(?:=|":)([0-9.]+)"#)).unwrap();
    pattern.captures_iter(log).map(|found| found[1].parse().unwrap()).collect()
}

#[test]
fn the_estimates_come_from_raw_figures_and_agree_with_v8s() {
    let estimates = Regex::new(r"(throughput|average_survival_ratio)=[0-9.]+").unwrap();
    let rows = rows(&*estimates.replace_all(NODE_20, "$1=1"));
    for (name, key) in [
        ("young_speed", "scavenge_throughput"),
        ("allocation_rate", "new_space_allocation_throughput"),
    ] {
        let pairs = column(&rows, name).into_iter().zip(printed(NODE_20, key));
        let mut errors: Vec<_> =
            pairs.filter_map(|(ours, v8)| Some((ours? / v8 - 1.0).abs())).collect();
        errors.sort_by(f64::total_cmp);
        assert!(errors.len() >= 23 && errors[12] < 0.03, "{name}: {errors:?}");
    }
    for (row, v8) in rows.iter().zip(printed(NODE_20, "average_survival_ratio")) {
        assert!((number(row, "survival_percent").unwrap() - v8).abs() <= 0.15);
    }
}

#[test]
fn every_version_is_read_in_both_forms() {
    let all = rows(NODE_VERSIONS);
    assert_eq!(
        column(&all, "pause_ms"),
        printed(NODE_VERSIONS, "pause").into_iter().map(Some).collect::<Vec<_>>()
    );
    let before = printed(NODE_VERSIONS, "(?:total_size_before|start_object_size)");
    assert_eq!(column(&all, "bytes_before"), before.into_iter().map(Some).collect::<Vec<_>>());
    for log in [NODE_VERSIONS, NODE_VERSIONS_SHORT] {
        let rows = rows(log);
        assert_eq!(
            rows.iter().map(|row| &*row["kind"]).collect::<Vec<_>>(),
            ["young", "young", "full"].repeat(4)
        );
        assert_eq!(
            (&*rows[10]["reason"], &*rows[11]["collector_reason"]),
            ("allocation failure", "GC in old space requested")
        );
        assert_eq!(heaps(log).len(), 4);
    }
}

fn line(heap: &str, time: u32, rest: &str) -> String {
    format!("[7:{heap}] {time:8} ms: pause=2.0 {rest} unmapper_chunks=0\n")
}

#[test]
fn only_lines_that_add_up_teach_the_allocation_rate() {
    let lines = [
        ("s", 5.0, 5000, 5000_u64),
        ("s", 4.0, 5000, 4000),
        ("mc", 1.0, 9000, 8000),
        ("s", 1.0, 2000, u64::MAX - 5),
        ("s", 0.0, 2000, 1000),
        ("s", 1.0, 7000, 6000),
    ];
    let log = lines.iter().zip(1..).map(|((gc, mutator, before, allocated), place)| {
        let sizes =
            format!("total_size_before={before} total_size_after=1000 allocated={allocated}");
        line(
            "0x1",
            10 * place,
            &format!("mutator={mutator:.1} gc={gc} {sizes} promoted=0 promotion_ratio=0.0%"),
        )
    });
    let rows = rows(log.collect::<String>());
    assert_eq!(
        column(&rows, "allocation_rate"),
        [None, Some(1e3), Some(2400.0), Some(2400.0), Some(2400.0), Some(3e3)]
    );
    let forecasts = column(&rows, "allocation_forecast");
    assert!(forecasts[1] == Some(1e3) && forecasts[2] > Some(2e3) && forecasts[4] == forecasts[2]);
}

#[test]
fn the_summary_follows_a_heap_that_has_only_full_collections() {
    // Each line is 1 ms of mutator time.
    let log = |lines: &[(&str, u32)]| -> String {
        let lines = lines.iter().zip(1..).map(|((gc, bytes), place)| {
            let sizes = format!("total_size_before={bytes} total_size_after=0 allocated={bytes}");
            let rest = format!("mutator=1.0 gc={gc} {sizes} promoted=0 promotion_ratio=0.0%");
            line("0x1", 3 * place, &rest)
        });
        lines.collect()
    };
    let rates = |lines: &[_]| {
        let heap = heaps(log(lines)).remove(0);
        ["whole_log", "latest"].map(|span| heap[span]["allocation_rate"].as_f64().unwrap())
    };
    let young = [("s", 9000); 2];
    let pretenured = |fulls| [&young[..], &vec![("mc", 200); fulls]].concat();
    assert_eq!(rates(&pretenured(9)), [1080.0, 1080.0]);
    assert_eq!(rates(&pretenured(10)), [1000.0, 200.0]);
    assert_eq!(rates(&[&pretenured(10), &young[..]].concat())[1], 1960.0);
    assert_eq!(rates(&[("mc", 200); 2]), [200.0; 2]);
    let last = rows(log(&pretenured(10))).pop().unwrap();
    assert_eq!(
        ["allocation_rate", "allocated_bytes", "mutator_ms"].map(|name| number(&last, name)),
        [200.0, 200.0, 1.0].map(Some)
    );
    assert!(number(&last, "allocation_forecast").unwrap() < 300.0);
}

#[test]
fn survival_of_zero_counts_but_a_stale_one_does_not() {
    let log = [("s", 400, 40.0), ("s", 0, 0.0), ("mc", 0, 70.0), ("mc", 500, 50.0)].map(
        |(gc, promoted, percent)| {
            let sizes = "total_size_before=9 total_size_after=9 allocated=0";
            line(
                "0x1",
                10,
                &format!(
                    "mutator=1.0 gc={gc} {sizes} promoted={promoted} promotion_ratio={percent:.1}%"
                ),
            )
        },
    );
    let rows = rows(log.concat());
    assert_eq!(column(&rows, "survival_percent"), [40.0, 20.0, 20.0, 30.0].map(Some));
    assert_eq!(column(&rows, "young_speed"), [Some(500.0); 4]);
}

#[test]
fn isolates_and_restarts_that_share_a_log_are_kept_apart() {
    let other = NODE_20.replace(":0x", ":0xff");
    let mixed: String =
        NODE_20.lines().zip(other.lines()).map(|(a, b)| format!("{a}\n{b}\n")).collect();
    let (alone, together) = (heaps(NODE_20).remove(0), heaps(mixed + NODE_20));
    assert_eq!(together.len(), 3);
    assert_eq!(together[2]["heap"], format!("{} run 2", alone["heap"].as_str().unwrap()));
    for mut heap in together {
        heap["heap"] = alone["heap"].clone();
        assert_eq!(heap, alone);
    }
    assert_eq!(heaps(crate::FORMAT_1.repeat(2)).len(), 2);
}

#[test]
fn the_lines_that_node_repeats_when_out_of_memory_count_once() {
    let last_two: String = NODE_VERSIONS_SHORT.split_inclusive('\n').skip(10).collect();
    let crash = format!(
        "\n<--- Last few GCs --->\n\nms (average mu = 0.1)\n{last_two}\n<--- JS stacktrace --->\n"
    );
    assert_eq!(rows(format!("{NODE_VERSIONS_SHORT}{crash}")), rows(NODE_VERSIONS_SHORT));
    assert_eq!(rows(&crash).len(), 2);
    // Another process prints meanwhile, and then one of the same name starts.
    let (before, after) = NODE_20.split_at(NODE_20[..5000].rfind('\n').unwrap() + 1);
    let log = format!(
        "{before}{NODE_VERSIONS_SHORT}<--- Last few GCs --->\n{last_two}{after}{NODE_VERSIONS_SHORT}"
    );
    assert_eq!(rows(log).len(), 24 + 2 * 12);
}

#[test]
fn every_short_form_since_node_6_reads() {
    let sizes = "70.0 (90.0) -> 60.0 (90.0) MB,";
    let steps = "(+ 2.0 ms in 9 steps since start of marking, biggest step 1.0 ms";
    let mu = "(average mu = 0.900, current mu = 0.900)";
    let old = "GC in old space requested";
    for (name, rest, expected) in [
        (
            "Mark-sweep",
            format!("40.0 / 0.0 ms [allocation failure] [{old}]."),
            ["full", "allocation failure", old],
        ),
        (
            "Mark-sweep",
            format!("40.0 / 0 ms {steps}) [GC interrupt] [{old}]."),
            ["full", "GC interrupt", old],
        ),
        (
            "Scavenge",
            "40.0 / 0.0 ms (+ 1.0 ms in 2 steps since last GC) [idle task].".into(),
            ["young", "idle task", ""],
        ),
        (
            "Scavenge",
            "40.0 / 0.0 ms  allocation failure ".into(),
            ["young", "allocation failure", ""],
        ),
        (
            "Mark-sweep",
            format!(
                "40.0 / 0.0 ms  {steps}, walltime since start of marking 9 ms) last resort {old}"
            ),
            ["full", "last resort", old],
        ),
        (
            "Mark-sweep (reduce)",
            format!("40.0 / 0.0 ms  {mu} testing {old}"),
            ["full", "testing", old],
        ),
        ("Scavenge", format!("40.0 / 0.0 ms  {mu} task level=info"), ["young", "task", ""]),
        (
            "Incremental Minor Mark-Sweep",
            format!("pooled: 0.0 MB, 40.00 / 0.00 ms {mu} task; "),
            ["young", "task", ""],
        ),
    ] {
        let row = rows(format!("[7:0xab0]     9000 ms: {name} {sizes} {rest}\n")).remove(0);
        assert_eq!(["kind", "reason", "collector_reason"].map(|name| &*row[name]), expected);
        assert_eq!(row["pause_ms"], "40.000");
    }
}

#[test]
fn the_pairs_of_node_6_and_8_read() {
    let sizes = "total_size_before=9000 total_size_after=4000 allocated=9000 promoted=100 semi_space_copied=100 promotion_ratio=5.0% semi_space_copy_rate=5.0% context_disposal_rate=0.0";
    let log = format!(
        "[6:0xab0] 10 ms: pause=3.0 mutator=5.0 gc=ms mark=1.0 steps_count=7 steps_took=2.5 longest_step=0.5 {sizes} compaction_speed=1\n\
         [8:0xab0] 10 ms: pause=1.0 mutator=5.0 gc=s scavenge.weak_global_handles.identify=0.00scavenge.weak_global_handles.process=0.00scavenge.parallel=0.75 {sizes}"
    );
    let heaps = heaps(log);
    assert_eq!(heaps[0]["stalls"], serde_json::json!({"total_ms": 2.5, "longest_ms": 0.5}));
    assert_eq!(heaps[1]["phases"][0]["name"], "scavenge.parallel");
}

#[test]
fn a_count_among_the_scopes_is_no_time() {
    let log = crate::NODE_VERSIONS
        .replace("\"mark.roots\":", "\"mark.js_global_proxies\":11,\"mark.roots\":");
    assert_ne!(log, crate::NODE_VERSIONS);
    assert_eq!(crate::heaps(log), crate::heaps(crate::NODE_VERSIONS));
}
