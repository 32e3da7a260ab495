//! Logs as people save them, cut and damaged ones included.

use crate::{FORMAT_1, NODE_20, NODE_VERSIONS, NODE_VERSIONS_SHORT, clean, run};
use serde_json::json;

const OUR_SHORT: &str = "[9:1]       10 ms: Scavenge 5.4 (6.5) -> 4.8 (8.8) MB, 1.0 ms [nursery full].
[9:1]       40 ms: Mark-sweep 63.1 (?) -> 26.9 (?) MB, 25.3 ms (+ 2.0 ms in 15 steps since start of marking, biggest step 0.6 ms) [a] [b].\n";
const SAMPLES: [&str; 5] = [NODE_20, NODE_VERSIONS, NODE_VERSIONS_SHORT, FORMAT_1, OUR_SHORT];

#[test]
fn a_saved_log_gives_the_clean_ones_result() {
    for log in SAMPLES {
        let each_line =
            |change: fn(&str) -> String| log.lines().map(change).collect::<String>().into_bytes();
        let crlf = log.replace('\n', "\r\n");
        let utf16 = |bytes: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{crlf}").encode_utf16().flat_map(bytes).collect()
        };
        let noise = b"caf\xe9 \xff\x00 [12:30] took 5 ms: ok\n[1:0x1] 3 ms: [IncrementalMarking] Start\nprogress...";
        let variants: [(&str, Vec<u8>); 18] = [
            (
                "shipper",
                each_line(|line| {
                    format!("{}\n", json!({"at": 1, "k8s": {"msg": line}, "pod": "web"}))
                }),
            ),
            (
                "shipper in Go",
                each_line(|line| {
                    format!("stdout F {}\n", json!({"log": line})).replace('>', "\\u003e")
                }),
            ),
            (
                "two shippers",
                each_line(|line| format!("{}\n", json!({"m": json!({"log": line}).to_string()}))),
            ),
            (
                "with its original",
                each_line(|line| format!("{}\n", json!({"message": line, "original": line}))),
            ),
            ("one array", json!(log.lines().collect::<Vec<_>>()).to_string().into()),
            ("logfmt", each_line(|line| format!("level=info msg={line:?} pod=web\n"))),
            ("lone CR", log.replace('\n', "\r").into()),
            ("journal", each_line(|line| format!("Jan 02 10:00:00 host node[812]: {line}\n"))),
            (
                "container",
                each_line(|line| format!("web-1  | 2027-01-02T10:00:00.1Z stdout F {line}\n")),
            ),
            (
                "Docker",
                each_line(|line| {
                    format!("{{\"log\":{:?},\"stream\":\"stdout\"}}\n", format!("{line}\n"))
                }),
            ),
            (
                "colour",
                each_line(|line| {
                    format!("\x1b[36mweb |\x1b[0m {}\x1b[m\n", line.replacen("ms", "\x1b[1mms", 1))
                }),
            ),
            (
                "own output",
                log.split_inclusive('\n')
                    .flat_map(|line| [noise, line.as_bytes()].concat())
                    .collect(),
            ),
            ("copied from a page", log.replace("  ", " \u{a0}").into()),
            ("CRLF", crlf.clone().into()),
            ("byte-order mark", format!("\u{feff}{log}").into()),
            ("UTF-16LE", utf16(u16::to_le_bytes)),
            ("UTF-16BE", utf16(u16::to_be_bytes)),
            ("no last line break", log.trim_end().into()),
        ];
        for flag in ["--csv", "--json"] {
            let expected = clean(&[flag], log);
            for (name, bytes) in &variants {
                assert_eq!(clean(&[flag], bytes), expected, "{name}");
            }
        }
    }
}

#[test]
fn a_cut_last_line_is_left_out_counted_and_named() {
    for log in SAMPLES {
        let (whole, last) = log.trim_end().rsplit_once('\n').unwrap();
        let (expected, number) = (clean(&["--csv"], whole), log.lines().count());
        // A short line counts once its pause is whole.
        let needed = last.find(" MB, ").unwrap_or(last.len());
        for kept in
            [4, 8, 30, needed / 2, needed * 2 / 3].map(|kept| kept.max(last.find(':').unwrap() + 1))
        {
            let run = run(&["--csv"], format!("{whole}\n{}", &last[..kept]));
            assert!(run.succeeded && run.out == expected, "{}", &last[..kept]);
            assert!(run.errors.contains(&format!("line {number}: left out")), "{}", &last[..kept]);
            assert!(run.errors.ends_with("left out: 1\n"), "{}", run.errors);
        }
    }
}

#[test]
fn a_damaged_line_costs_only_itself() {
    let lines: Vec<_> = NODE_20.split_inclusive('\n').collect();
    let with = |line: &str| [&lines[..5].concat(), line, &lines[6..].concat()].concat();
    let (line, expected) = (lines[5], clean(&["--csv"], with("")));
    let prefix = &line[..line.find("pause=").unwrap()];
    for damaged in [
        line.replace("pause=", "pause=x"),
        line.replace("pause=", "pause=-"),
        line.replace(" scavenge=", " scavenge=nan"),
        line.replace(" gc=s", " gc=s gc=s"),
        line.replace(" nodes_promoted", " Listening on port 80 nodes_promoted"),
        line.replace(" unmapper_chunks=0", ""),
        line[40..].to_owned(),
        format!("{prefix}{line}"),
        // The next line then follows on the same one.
        line[..300].to_owned(),
    ] {
        let run = run(&["--csv"], with(&damaged));
        assert!(run.succeeded && run.out == expected, "{damaged}");
        assert!(
            run.errors.contains("line 6: left out") && run.errors.ends_with("left out: 1\n"),
            "{}",
            run.errors
        );
    }
}

#[test]
fn several_files_are_one_log() {
    let (folder, middle) = (tempfile::tempdir().unwrap(), NODE_20[..9000].rfind('\n').unwrap() + 1);
    let older = folder.path().join("gc.log.1");
    std::fs::write(&older, &NODE_20[..middle]).unwrap();
    assert_eq!(clean(&[older.to_str().unwrap(), "-"], &NODE_20[middle..]), clean(&[], NODE_20));
}

#[test]
fn bad_input_gets_an_error_that_says_what_to_do() {
    let endless = format!("{NODE_20}{}", "x".repeat(17 << 20));
    for (arguments, log, expected) in [
        (&["--csv"][..], "", "--trace-gc-nvp"),
        (&[], "Listening on port 80\n", "--trace-gc-nvp"),
        (&["no-such.log"], "", "cannot read no-such.log: "),
        (&["."], "", "cannot read .: "),
        (&[], &endless, "line 25 is longer than the limit of 16 MiB"),
        (&["--html", "no/such/page.html"], NODE_20, "cannot write no/such/page.html: "),
    ] {
        let run = run(arguments, log);
        assert!(
            !run.succeeded && run.out.is_empty() && run.errors.contains(expected),
            "{}",
            run.errors
        );
    }
}

#[test]
fn a_stray_pair_on_one_line_does_not_cost_the_others() {
    assert_eq!(
        clean(&["--csv"], NODE_20.replacen('\n', " status=200\n", 1)),
        clean(&["--csv"], NODE_20)
    );
}
