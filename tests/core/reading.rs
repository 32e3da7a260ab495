//! Reading our lines back, and replaying the records.

use crate::common::*;
use gc_tracer::log::{LineError, LineReader};
use gc_tracer::*;

const FORMAT_1: &str = include_str!("../report/samples/format-1.log");

#[test]
fn a_record_that_was_read_writes_its_own_line_again() {
    let after_process = |line: &str| line.split_once(':').unwrap().1.to_owned();
    let mut reader = LineReader::new();
    for line in FORMAT_1.lines() {
        let record = reader.read(line).unwrap().unwrap().collection;
        assert_eq!(after_process(&record.name_value_line().to_string()), after_process(line));
        let short = record.to_string();
        let again = reader.read(&short).unwrap().unwrap();
        assert_eq!((again.process_id, again.collection.to_string()), (std::process::id(), short));
    }
}

#[test]
fn any_text_comes_back_from_either_form() {
    let text = "a] in [b \\u{5b}\"é\u{301}\"\n\t\r\0\u{1b} x=1";
    let outcome = Outcome::full().reason(text).collector_reason("");
    let written = Rig::with(|builder| builder.name(text)).collect(1, outcome);
    for line in [written.to_string(), written.name_value_line().to_string()] {
        let mut reader = LineReader::new();
        let read = reader.read(&format!("[info] [1:x] {line}\r\n")).unwrap().unwrap().collection;
        assert_eq!((read.reason, read.collector_reason), (text, Some("")));
        assert_eq!((read.tracer_id, read.heap_name), (written.tracer_id, written.heap_name));
    }
}

#[test]
fn other_lines_are_passed_over_and_damaged_ones_named() {
    let line = FORMAT_1.lines().next().unwrap();
    let read = |line: &str| LineReader::new().read(line).map(|line| line.is_some());
    assert_eq!(
        read("[7:0x55d0] 5 ms: Scavenge 1.0 (2.0) -> 1.0 (2.0) MB, 1.0 / 0.0 ms"),
        Ok(false)
    );
    assert_eq!(read(&line[..line.len() - 1]), Err(LineError::Cut));
    assert_eq!(
        read(&line.replace("gc.pauses=", "gc.pauses=x")),
        Err(LineError::BadValue("gc.pauses"))
    );
    assert_eq!(read(&line.replace("gc.format=1", "gc.format=2")), Err(LineError::NewerFormat));
    let with_new_key = line.replace("gc.format=1", "gc.format=2 novelty=abc");
    assert_eq!(read(&with_new_key), Err(LineError::NewerFormat));
}

#[test]
fn a_replay_waits_for_a_collection_that_was_sweeping() {
    let (mut reader, mut replay, mut seen) = (LineReader::new(), Replay::new(), Vec::new());
    for line in FORMAT_1.lines() {
        let mut handed_on = Vec::new();
        replay.add(reader.read(line).unwrap().unwrap().collection, |record, estimates| {
            handed_on.push((record.sequence, per_ms(estimates.allocation_rate()).unwrap()));
        });
        seen.push(handed_on);
    }
    assert_eq!(seen, [vec![(1, 1e3)], vec![], vec![(3, 2e3), (2, 2e3)], vec![(4, 1600.0)]]);
    assert_eq!(per_ms(replay.whole_run().full_speed()), Some(10_000.0));
}

#[test]
fn threads_that_intern_one_text_get_one_copy() {
    static TEXTS: host::Interner = host::Interner::new(1 << 12, 1 << 20);
    let addresses = || -> Vec<_> {
        let intern = |n: u32| {
            let copy = TEXTS.intern(&n.to_string()).unwrap();
            assert_eq!(copy.parse(), Ok(n));
            std::ptr::from_ref(copy).addr()
        };
        (0..1000).map(intern).collect()
    };
    let [first, second] = [(); 2].map(|()| std::thread::spawn(addresses));
    assert_eq!(first.join().unwrap(), second.join().unwrap());
}

#[test]
fn a_full_interner_refuses_only_new_texts() {
    static TEXTS: host::Interner = host::Interner::new(2, 8);
    let kept = ["one", "far too long", "two", "3", "one"].map(|text| TEXTS.intern(text).copied());
    assert_eq!(kept, [Some("one"), None, Some("two"), None, Some("one")]);
}
