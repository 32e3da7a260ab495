//! Fuzzing with damaged logs. It runs inside the command, since a process for each would be slow.

use crate::formats::{Event, HeapLabel, LogReader, Parsed};
use crate::heaps::{Heaps, Log, RowSink};
use crate::output::{csv::Rows, html, terminal};
use crate::period::Period;
use crate::statistics::Needs;
use crate::summary::Summary;

const FORMAT_1: &str = include_str!("../../../tests/report/samples/format-1.log");
const SAMPLES: [&str; 4] = [
    FORMAT_1,
    include_str!("../../../tests/report/samples/node-versions-nvp.log"),
    include_str!("../../../tests/report/samples/node-versions-short.log"),
    "[9:1] 40 ms: Mark-sweep 6.1 (?) -> 2.9 (7.0) MB, 2.3 ms (+ 2.0 ms in 15 steps since start of marking, biggest step 0.6 ms) [a\\u{5b}\\n] [b].\n",
];

fn replay(log: &[u8], rows: &mut impl RowSink) -> Summary {
    let needs = Needs { points: true, forecasts: true, samples: true };
    let (mut reader, mut heaps) = (LogReader::new(false), Heaps::new(needs, Period::default()));
    let mut sink = |parsed: Parsed<Event<'_>>, labels: &[HeapLabel]| {
        parsed.map_or(Ok(()), |event| heaps.add(event, labels, rows))
    };
    for line in log.split_inclusive(|&byte| byte == b'\n') {
        reader.read(line, &mut sink).unwrap();
    }
    reader.finish(&mut sink).unwrap();
    let heaps = if heaps.is_empty() { Vec::new() } else { heaps.finish(rows).unwrap() };
    Summary::new(Log { heaps, lines_left_out: 0 })
}

/// A leak that ends in a crash report, so that damage reaches the findings too.
fn dying_log() -> String {
    let line = |n: u32| {
        let (before, after) = (11 * n + 1, 11 * n);
        format!(
            "2027-01-04T12:00:00Z [1:0x1] {n}00 ms: Mark-sweep {before}.0 (9.0) -> {after}.0 (9.0) MB, 80.0 / 0.0 ms  task\n"
        )
    };
    let lines: String = (1..16).map(line).collect();
    format!("{lines}<--- Last few GCs --->\n{}{}", line(15), line(16))
}

fn mutate(log: &mut Vec<u8>, random: &mut fastrand::Rng) {
    const PIECES: [&str; 16] = [
        "0",
        "1e308",
        "1e-320",
        "18446744073709551615",
        "18446744073709551",
        "9999999999",
        "-1",
        "nan",
        "é",
        "\n",
        " ",
        "=",
        "\\",
        "\x1b[",
        "\"",
        "[1:1] 5 ms: ",
    ];
    let from = random.usize(..=log.len());
    let to = (from + random.usize(..60)).min(log.len());
    let digits =
        log[from..].iter().position(u8::is_ascii_digit).map_or(from, |offset| from + offset);
    let digits =
        digits..digits + log[digits..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (range, bytes) = match random.u8(..8) {
        0 => (from..to, Vec::new()),
        1 => (from..from, log[from..to].to_vec()),
        2 => (from..to.min(from + 1), vec![random.u8(..)]),
        3 => (from..from, PIECES[random.usize(..16)].into()),
        _ => (digits, PIECES[random.usize(..8)].into()),
    };
    log.splice(range, bytes);
}

/// `FUZZ_RUNS` sets how many logs it tries.
#[test]
fn no_damage_makes_it_panic_or_print_a_number_that_is_not_finite() {
    let runs = std::env::var("FUZZ_RUNS").map_or(600, |runs| runs.parse().unwrap());
    for seed in 0..runs {
        let mut random = fastrand::Rng::with_seed(seed);
        let sample = SAMPLES.get(seed as usize % (SAMPLES.len() + 1));
        let mut log = sample.map_or_else(dying_log, |&log| log.to_owned()).into_bytes();
        (0..random.usize(1..24)).for_each(|_| mutate(&mut log, &mut random));
        let (mut table, mut text) = (Vec::new(), Vec::new());
        let summary = replay(&log, &mut Rows::new(&mut table, true));
        terminal::write(&mut text, &summary).unwrap();
        html::page(&summary, &[]).unwrap();
        let (table, text) = (String::from_utf8(table).unwrap(), String::from_utf8(text).unwrap());
        // The cells between the reasons and the cause are all numbers.
        let mut cells = table.lines().skip(1).flat_map(|row| row.rsplit(',').skip(1).take(25));
        assert!(
            cells.all(|cell| cell.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')),
            "seed {seed}"
        );
        assert!(
            !text.contains('\x1b')
                && !text.split(' ').any(|word| matches!(word, "NaN" | "inf" | "+inf" | "NaN%")),
            "seed {seed}"
        );
    }
}
