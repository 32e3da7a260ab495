//! Logs in several files: rotated, compressed, overlapping, and in any order.

use crate::{NODE_20, Run, clean, node_line, own_logs::steady_lines, run};
use niffler::{Format, Level};
use serde_json::{Value, json};
use std::io::Write;

pub(crate) fn compressed(format: Format, bytes: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut writer = niffler::get_writer(Box::new(&mut packed), format, Level::One).unwrap();
    writer.write_all(bytes).unwrap();
    drop(writer);
    packed
}

/// Reports on files of these names and contents, in this order.
fn report(flags: &[&str], files: &[(&str, &[u8])]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let paths = files.iter().map(|(name, bytes)| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        folder.path().join(name).to_str().unwrap().to_owned()
    });
    let paths: Vec<_> = paths.collect();
    run(&[flags, &paths.iter().map(String::as_str).collect::<Vec<_>>()].concat(), "")
}

fn scavenges(seconds: std::ops::Range<u32>) -> Vec<String> {
    seconds.map(|second| node_line(1000 * second, "Scavenge", 70.0, 60.0, 5.0)).collect()
}

#[test]
fn a_rotated_and_compressed_file_counts() {
    let (older, newer) = (scavenges(1..3).concat(), scavenges(3..5).concat());
    for format in [Format::Gzip, Format::Bzip, Format::Lzma, Format::Zstd] {
        let packed = compressed(format, older.as_bytes());
        let run = report(&["--json"], &[("gc.log", newer.as_bytes()), ("gc.log.1", &packed)]);
        let heaps = &serde_json::from_str::<Value>(&run.out).unwrap()["heaps"];
        assert_eq!((heaps.as_array().unwrap().len(), &*run.errors), (1, ""), "{format:?}");
        assert_eq!(
            (&heaps[0]["collections"], &heaps[0]["pauses"]["total_ms"]),
            (&json!(4), &json!(20.0))
        );
        assert_eq!(clean(&[], &packed), clean(&[], &older));
    }
    let parts = [&older, &newer].map(|part| compressed(Format::Gzip, part.as_bytes()));
    assert_eq!(clean(&[], parts.concat()), clean(&[], older + &newer));
}

#[test]
fn a_file_that_gives_no_line_or_not_all_is_named() {
    let java = b"[0.151s][info][gc] GC(0) Pause Young (Normal) 24M->4M(256M) 3.402ms\n";
    let run = report(&[], &[("gc.log", NODE_20.as_bytes()), ("java.log", java), ("new.log", b"")]);
    assert_eq!(run.out, clean(&[], NODE_20));
    for expected in ["java.log", "new.log", "--trace-gc-nvp", "name_value_line"] {
        assert!(run.errors.contains(expected), "{}", run.errors);
    }
    let packed = compressed(Format::Gzip, scavenges(1..5000).concat().as_bytes());
    let run = report(&[], &[("cut.gz", &packed[..packed.len() / 2])]);
    assert!(run.succeeded && run.errors.contains("cut.gz: cannot be decompressed to its end"));
}

#[test]
fn files_give_the_result_of_one_in_any_order() {
    // The second process starts inside the middle file, so the last file has the lowest times.
    let restarted = scavenges(1..16).into_iter().map(|line| line.replace("[7:", "[8:"));
    let with_restart = scavenges(50..65).into_iter().chain(restarted).collect();
    let undated =
        (1..31).map(|n| format!("[1:1] {n}00 ms: Scavenge 5.0 (?) -> 4.0 (?) MB, 1.0 ms [a].\n"));
    let one_name =
        [&steady_lines(0, 10, |_| ())[15..], &steady_lines(900, 8, |_| ())[..15]].concat();
    for lines in
        [scavenges(1..31), with_restart, undated.collect(), steady_lines(0, 10, |_| ()), one_name]
    {
        let parts: Vec<_> = lines.chunks(10).map(<[String]>::concat).collect();
        let expected = clean(&["--csv"], lines.concat());
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let names = ["gc-1.log", "gc-2.log", "gc-10.log"];
            let run = report(&["--csv"], &order.map(|part| (names[part], parts[part].as_bytes())));
            assert_eq!((&run.out, &*run.errors), (&expected, ""), "{order:?}");
        }
    }
}

#[test]
fn lines_that_two_files_share_count_once() {
    let lines = scavenges(1..31);
    let (older, newer) = (lines[..20].concat(), lines[12..].concat());
    let run = report(&["--json"], &[("b.log", newer.as_bytes()), ("a.log", older.as_bytes())]);
    assert_eq!(run.out, clean(&["--json"], lines.concat()));
    assert!(
        run.errors.ends_with("b.log: lines skipped that another file has: 8\n"),
        "{}",
        run.errors
    );
}

#[test]
fn an_order_that_cannot_be_known_is_named() {
    let newest_first: String = scavenges(1..10).into_iter().rev().collect();
    let run = report(&[], &[("export.log", newest_first.as_bytes())]);
    assert!(
        run.errors.contains("export.log: its time goes back on 8 of 9 lines"),
        "{}",
        run.errors
    );
    let (restarts, next) =
        ([scavenges(50..55), scavenges(1..3)].concat().concat(), scavenges(3..5).concat());
    let run = report(&[], &[("a.log", restarts.as_bytes()), ("b.log", next.as_bytes())]);
    assert!(run.errors.contains("a.log: the time of heap 7:0xab0 starts over"), "{}", run.errors);
}

#[test]
fn only_a_page_of_ours_is_ever_replaced() {
    let packed = compressed(Format::Gzip, NODE_20.as_bytes());
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in [
        ("gc.log.1.gz", &packed[..]),
        ("gc.log", b""),
        ("gc.out", b"Listening on port 80\n"),
        ("index.html", b"<!DOCTYPE html><title>Mine</title>"),
    ] {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        let run = run(&["--html", path.to_str().unwrap()], NODE_20);
        assert!(!run.succeeded && run.errors.contains(name), "{name}");
        assert_eq!(std::fs::read(path).unwrap(), bytes);
    }
    let page = folder.path().join("gc.html");
    for log in [NODE_20, crate::FORMAT_1] {
        clean(&["--html", page.to_str().unwrap()], log);
    }
    assert!(std::fs::read_to_string(page).unwrap().contains("heap 90% full"));
}
