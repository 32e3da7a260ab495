//! The two log forms.

use crate::common::*;
use gc_tracer::*;
use regex::Regex;
use std::collections::HashMap;

const HOSTILE: &str = "a]\n[b \"é\" x=1\u{1b}";

fn size(objects: f64, committed: f64) -> HeapSize {
    let bytes = |mebibytes| (mebibytes * f64::from(1 << 20)) as u64;
    HeapSize::new().objects(bytes(objects)).committed(bytes(committed))
}

/// The pairs as V8's scripts see them, which must be all that the line holds.
fn pairs(record: &Collection) -> HashMap<String, String> {
    let line = record.name_value_line().to_string();
    let pattern = Regex::new(r"^([A-Za-z0-9_.]+)=([-A-Za-z0-9_]+(\.[0-9]+)?)$").unwrap();
    let mut pairs = HashMap::new();
    for pair in line.split_once(" ms: ").unwrap().1.split(' ') {
        let found = pattern.captures(pair).unwrap_or_else(|| panic!("{pair:?} in {line}"));
        assert_eq!(pairs.insert(found[1].to_owned(), found[2].to_owned()), None, "{line}");
    }
    pairs
}

#[test]
fn short_lines() {
    let mut rig = Rig::new();
    let prefix = format!("[{}:{}]", std::process::id(), rig.tracer.id());
    rig.mark(1, 0.1);
    rig.mark(1, 0.2);
    rig.wait(30);
    let young =
        Outcome::young().reason("full nursery").before(size(5.4, 6.5)).after(size(4.8, 8.8));
    assert_eq!(
        rig.collect(1, young).to_string(),
        prefix.clone()
            + "       31 ms: Scavenge 5.4 (6.5) -> 4.8 (8.8) MB, 1.0 ms \
                  (+ 0.3 ms in 2 steps since last GC) [full nursery]."
    );
    let full = Outcome::full().reason("limit").collector_reason("old").before(size(63.1, 70.8));
    assert_eq!(
        rig.collect(25.3, full.after(size(26.9, 37.0))).to_string(),
        prefix.clone()
            + "       56 ms: Mark-sweep 63.1 (70.8) -> 26.9 (37.0) MB, 25.3 ms \
                  (+ 0.3 ms in 2 steps since start of marking, biggest step 0.2 ms) [limit] [old]."
    );
    assert_eq!(
        rig.collect(1, Outcome::full().reason(HOSTILE)).to_string(),
        prefix
            + r#"       57 ms: Mark-sweep ? (?) -> ? (?) MB, 1.0 ms [a\u{5d}\n\u{5b}b "é" x=1\u{1b}]."#
    );
}

#[test]
fn name_value_lines_hold_the_record_and_its_own_estimates() {
    let mut rig = Rig::new();
    rig.run(8000, 4);
    rig.tracer.begin_pause();
    rig.recorder.step(rig.roots, ms(0.25), 64);
    rig.wait(2);
    let young =
        Outcome::young().young_bytes_before(8000).promoted_bytes(800).stayed_young_bytes(80);
    let pairs = pairs(&rig.tracer.end_pause(young.reason(HOSTILE)).unwrap());
    let expected = [
        ("pause", "2.000"),
        ("mutator", "4.000"),
        ("gc", "s"),
        ("allocated", "8000"),
        ("scavenge_throughput", "4000.000"),
        ("new_space_allocation_throughput", "2000.000"),
        ("promotion_rate", "10.000"),
        ("semi_space_copy_rate", "1.000"),
        ("roots", "0.250"),
        ("roots.bytes", "64"),
        ("gc.reason", "a-5D-0A-5Bb_-22-C3-A9-22_x-3D1-1B"),
    ];
    for (key, value) in expected {
        assert_eq!(pairs[key], value, "{key}");
    }
}

#[test]
fn what_v8_scripts_need_is_zero_and_named_when_unknown() {
    let pairs = pairs(&Rig::new().collect(0, Outcome::full().reason("")));
    let required = "pause mutator external mark sweep total_size_before total_size_after allocated \
        holes_size_before holes_size_after promoted steps_count steps_took longest_step \
        marking_throughput new_space_allocation_throughput";
    for key in required.split(' ') {
        assert_eq!(pairs[key].parse(), Ok(0.0), "{key}");
    }
    assert_eq!(pairs["gc"], "ms");
    assert_eq!(
        pairs["gc.unknown"],
        "total_size_before-total_size_after-holes_size_before-holes_size_after-promoted-\
         marking_throughput-new_space_allocation_throughput"
    );
}

#[test]
fn both_lines_carry_the_heaps_name_as_text() {
    let record = Rig::with(|builder| builder.name("tenant [7]")).collect(1, Outcome::full());
    assert_eq!(pairs(&record)["gc.name"], "tenant_-5B7-5D");
    assert!(record.to_string().ends_with(r" [unknown] in [tenant \u{5b}7\u{5d}]."), "{record}");
}

#[test]
fn what_survived_is_written_and_read() {
    let record = Rig::new().collect(1, Outcome::full().live_bytes(4096));
    assert_eq!(pairs(&record)["gc.live"], "4096");
    let (mut reader, line) = (log::LineReader::new(), record.name_value_line().to_string());
    assert_eq!(reader.read(&line).unwrap().unwrap().collection.live_bytes, Some(4096));
}

#[test]
fn a_tracer_keeps_its_run_id_and_another_has_its_own() {
    let (mut first, mut second) = (Rig::new(), Rig::new());
    let run = |rig: &mut Rig| {
        let line = rig.collect(1, Outcome::full()).name_value_line().to_string();
        log::LineReader::new().read(&line).unwrap().unwrap().run_id.unwrap()
    };
    assert_eq!(run(&mut first), run(&mut first));
    assert_ne!(run(&mut first), run(&mut second));
}

#[cfg(target_os = "linux")]
#[test]
fn each_forked_child_is_a_new_run() {
    use std::io::{BufRead, BufReader, Write};
    let record = Rig::new().collect(1, Outcome::full());
    let parents = pairs(&record)["gc.run"].parse().unwrap();
    let of_a_child = || {
        let (from_child, mut to_parent) = std::io::pipe().unwrap();
        // SAFETY: the child only formats a line, writes it and exits.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let written = writeln!(to_parent, "{}", record.name_value_line());
            // SAFETY: it ends the child without running the test harness's handlers.
            unsafe { libc::_exit(written.is_err().into()) };
        }
        drop(to_parent);
        let line = BufReader::new(from_child).lines().next().unwrap().unwrap();
        // SAFETY: it is our own child, and a null status is allowed.
        unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
        log::LineReader::new().read(&line).unwrap().unwrap().run_id.unwrap()
    };
    let runs = std::collections::HashSet::from([parents, of_a_child(), of_a_child()]);
    assert_eq!(runs.len(), 3);
}
