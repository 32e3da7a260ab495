//! The terminal, the table and the page.

use crate::common::*;
use crate::{FORMAT_1, NODE_20, clean, command, heaps, page, rows, run};
use gc_tracer::Outcome;
use std::fmt::Write;

#[test]
fn the_summary_reads_as_text() {
    let text = clean(&[], FORMAT_1);
    let words: Vec<_> =
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for line in [
        "4 collections (3 young, 1 full) in 60.50 ms, mutator utilization 82.6%",
        "full: heap 90% full 1 7.00 ms",
        "young 3 3.50 ms 1.00 ms 2.00 ms 2.00 ms 2.00 ms 2.00 ms",
        "full: heap 90% full 4.00 ms 39 ms usual",
        "allocation rate 1.5 MiB/s 1.5 MiB/s",
        "in any 10 ms 60.0%",
    ] {
        assert!(words.iter().any(|words| words == line), "no {line:?} in:\n{text}");
    }
}

#[test]
fn text_from_a_log_stays_text() {
    const REASON: &str = "=cmd|<script>alert(\"x\")</script>,\x1b[2J\n\u{202e}é";
    let record = Rig::new().collect(1, Outcome::young().reason(REASON));
    for log in [record.name_value_line().to_string(), record.to_string()] {
        let shown = r#"=cmd|<script>alert("x")</script>,\u{1b}[2J\n\u{202e}é"#;
        assert_eq!(heaps(&log)[0]["reasons"][0]["reason"], REASON);
        assert_eq!(rows(&log)[0]["reason"], format!("'{shown}"));
        assert!(clean(&[], &log).contains(shown));
        let page = page(&log);
        assert!(!page.contains("<script") && page.contains("&lt;script&gt;alert(&quot;x&quot;)"));
    }
}

#[test]
fn a_long_logs_page_is_small_and_keeps_the_outlier() {
    let log = |outlier: &str| {
        let mut log = String::new();
        for place in 1..=20_000 {
            let pause = if place == 12_345 { outlier } else { "1.0" };
            writeln!(
                log,
                "[1:1] {} ms: Scavenge 5.0 (?) -> 4.0 (?) MB, {pause} ms [a].",
                place * 1000
            )
            .unwrap();
        }
        log
    };
    // The one dot near the top of the plot of pauses.
    let high_dots = |page: &str| {
        let plot = page.split("<svg").nth(2).unwrap();
        let heights = plot
            .split("<circle cx=")
            .skip(1)
            .map(|rest| rest.split('"').nth(3).unwrap().parse::<i32>().unwrap());
        heights.filter(|&height| height < 100).count()
    };
    let (even, spiked) = (page(&log("1.0")), page(&log("900.0")));
    assert_eq!((high_dots(&even), high_dots(&spiked)), (400, 1));
    assert!(spiked.len() < 200_000 && spiked.matches("<svg").count() == 4);
}

#[test]
fn the_page_never_overwrites_a_log() {
    let log = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&log, NODE_20).unwrap();
    let run = run(&["--html", log.path().to_str().unwrap()], FORMAT_1);
    assert!(!run.succeeded && run.errors.contains("would overwrite the log"), "{}", run.errors);
    assert_eq!(std::fs::read_to_string(log).unwrap(), NODE_20);
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_a_full_disk_does_not() {
    for arguments in [&[][..], &["--csv"], &["--json"]] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = command(arguments, NODE_20.repeat(20)).stdout(closed).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        if cfg!(target_os = "linux") {
            let full = std::fs::File::create("/dev/full").unwrap();
            let output = command(arguments, NODE_20).stdout(full).output().unwrap();
            assert!(
                String::from_utf8_lossy(&output.stderr).contains("standard output: No space left")
            );
        }
    }
}

#[test]
fn the_page_is_written_though_nobody_reads_the_rows() {
    let (page, (_, closed)) = (tempfile::NamedTempFile::new().unwrap(), std::io::pipe().unwrap());
    let log: String =
        (1..=3000).map(|n| crate::node_line(10 * n, "Scavenge", 9.0, 1.0, 1.0)).collect();
    let arguments = ["--csv", "--html", page.path().to_str().unwrap()];
    assert!(command(&arguments, log).stdout(closed).status().unwrap().success());
    assert!(std::fs::read_to_string(page).unwrap().contains("3000 collections"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_live_pipe_gives_rows_as_they_come_and_its_report_at_ctrl_c() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;
    let page = tempfile::NamedTempFile::new().unwrap();
    let mut command = command(&["--csv", "--html", page.path().to_str().unwrap()], "");
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut pipe = child.stdin.take().unwrap();
    let mut rows = BufReader::new(child.stdout.take().unwrap()).lines().skip(1);
    for n in 1..=3 {
        pipe.write_all(crate::node_line(10 * n, "Scavenge", 9.0, 1.0, 1.0).as_bytes()).unwrap();
        assert!(rows.next().unwrap().unwrap().starts_with(&format!("7:0xab0,{n},")));
    }
    // SAFETY: it takes no pointer, and the child has not been waited for, so its id is still its own.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.starts_with(b"warning: interrupted"));
    assert!(std::fs::read_to_string(page).unwrap().contains("3 collections"));
}
