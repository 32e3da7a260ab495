//! What Node prints when it runs out of memory.

use crate::{heaps, ids, node_line, rows};
use serde_json::json;

const HEADING: &str = "\n<--- Last few GCs --->\n\n";
const FATAL: &str =
    "\nFATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory\n";
const STEPS: &str = "(+ 9.0 ms in 3 steps since start of marking, biggest step 5.0 ms, walltime since start of marking 800 ms)";

#[track_caller]
fn assert_died(log: &str, collections: u64, paused_ms: f64) {
    let heaps = heaps(log);
    assert_eq!(heaps.len(), 1);
    assert_eq!(heaps[0]["collections"], collections);
    assert_eq!(heaps[0]["pauses"]["total_ms"], paused_ms);
    assert_eq!(ids(&heaps[0])[0], "out_of_memory");
    assert!(heaps[0]["findings"][0]["text"].as_str().unwrap().contains("and died"));
}

#[test]
fn a_cut_line_counts_if_its_sizes_and_pause_are_whole() {
    let young = node_line(7000, "Scavenge", 250.0, 249.0, 4.0);
    let fatal = format!(
        "[7:0xab0]     8000 ms: Mark-Compact (reduce) 255.0 (260.0) -> 254.0 (258.0) MB, pooled: 0 MB, 900.00 / 0.00 ms  {STEPS} (average mu = 0.200, current mu = 0.100) allocation failure; GC in old space requested"
    );
    for kept in fatal.find(" / ").unwrap() + 2..fatal.len() {
        let log = format!("{young}{}", &fatal[..kept]);
        let row = rows(&log).remove(1);
        assert_eq!(row["pause_ms"], "900.000");
        assert!(matches!(&*row["reason"], "unknown" | "allocation failure"), "{log}");
        assert_eq!(row["collector_reason"], "");
    }
    assert_died(&format!("{HEADING}{young}{}\n{FATAL}", &fatal[..230]), 2, 904.0);
    let ours = rows("[1:1] 40 ms: Mark-sweep 6.1 (?) -> 2.9 (?) MB, 2.3 ms [heap fu");
    assert_eq!((&*ours[0]["pause_ms"], &*ours[0]["reason"]), ("2.300", "unknown"));
}

#[test]
fn two_lines_that_run_together_both_count() {
    let first = format!(
        "[7:0xab0]     7000 ms: Mark-sweep 255.0 (260.0) -> 254.0 (258.0) MB, 300.0 / 0.0 ms  {STEPS} (average mu = 0.200, current mu = 0.100) fina"
    );
    let log = format!("{HEADING}{first}{}", node_line(8000, "Mark-sweep", 255.0, 254.5, 700.0));
    assert_died(&log, 2, 1000.0);
    assert_eq!(rows(&log)[0]["reason"], "unknown");
    // A chat or a web form loses every line break.
    assert_died(&format!("{log}{FATAL}").replace('\n', " "), 2, 1000.0);
}

#[test]
fn the_report_may_come_before_the_lines_that_it_repeats() {
    let lines: Vec<_> = (1..=5).map(|n| node_line(1000 * n, "Scavenge", 9.0, 8.0, 2.0)).collect();
    let report = format!("{HEADING}{}{FATAL}", lines[3..].concat());
    for place in 0..=5 {
        assert_died(
            &format!("{}{report}{}", lines[..place].concat(), lines[place..].concat()),
            5,
            10.0,
        );
    }
    // The last line never reached standard output.
    assert_died(&(lines[..4].concat() + &report), 5, 10.0);
}

#[test]
fn node_6_repeats_its_lines_without_their_source() {
    let bare = |time| {
        format!(
            "     {time} ms: Mark-sweep 42.0 (75.0) -> 41.0 (52.0) MB, 40.0 / 0.0 ms [last resort gc].\n"
        )
    };
    let report = format!("{HEADING}{}{}\n<--- JS stacktrace --->\n{FATAL}", bare(400), bare(450));
    assert_died(&report, 2, 80.0);
    assert_died(&format!("[7:0xab0]{}[7:0xab0]{}{report}", bare(400), bare(450)), 2, 80.0);
}

#[test]
fn only_the_heap_that_died_is_blamed() {
    let (dying, other) = (
        node_line(900, "Mark-Compact", 99.0, 98.0, 50.0),
        node_line(950, "Mark-Compact", 30.0, 9.0, 5.0),
    );
    let other = other.replace("[7:", "[8:");
    let found: Vec<_> =
        heaps(format!("{dying}{other}{HEADING}{dying}\n<--- JS stacktrace --->\n{FATAL}"))
            .iter()
            .map(|heap| json!(ids(heap)))
            .collect();
    assert_eq!(found, [json!(["out_of_memory"]), json!([])]);
    assert!(ids(&heaps(other + "redis said: out of memory\n")[0]).is_empty());
}

#[test]
fn a_report_on_one_line_keeps_the_cause_of_the_death() {
    let line = node_line(7000, "Scavenge", 250.0, 249.0, 4.0);
    let fatal = "FATAL ERROR: invalid table size Allocation failed - JavaScript heap out of memory";
    let log = format!("{HEADING}{line}\n{fatal}\n");
    for log in [log.replace('\n', " "), log] {
        let text = heaps(log)[0]["findings"][0]["text"].to_string();
        assert!(text.contains("one object hit V8's limit"), "{text}");
    }
}

#[test]
fn a_log_that_has_lost_its_line_breaks_keeps_its_crash_report() {
    let lines = [7000, 8000].map(|ms| node_line(ms, "Mark-Compact", 250.0, 249.0, 4.0)).concat();
    for joint in ["\r", " "] {
        assert_died(&format!("{lines}{HEADING}{lines}{FATAL}").replace('\n', joint), 2, 8.0);
    }
}
