//! How fast `gc-tracer report` reads long logs, beside the npm package `gc-log-parser`.

use crate::logs;
use crate::programs::{report, scratch, stdout_of};
use regex::Regex;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

/// It only parses, and only Node's name=value lines.
const PEER: &str = r#"
    const parser = new (require(process.argv[1] + "/node_modules/gc-log-parser"))();
    require("readline").createInterface({ input: require("fs").createReadStream(process.argv[2]) })
        .on("line", (line) => parser.parse(line))
        .on("close", () => process.exit(parser.stats.time > 0 ? 0 : 1));
"#;

pub fn compare() {
    let of_node = |flag| logs::of_node(flag, "steps", logs::SMALL_SEMI_SPACE_MIB);
    let (peer, path, page) = (scratch("npm"), scratch("long.log"), scratch("long.html"));
    stdout_of(
        Command::new("npm")
            .args("install --silent --no-audit --no-fund gc-log-parser --prefix".split(' '))
            .arg(&peer),
    );
    println!("Each cell: MB/s and peak memory; the best of three interleaved runs\n");
    println!(
        "| log | MB | collections | summary | `--csv` | `--html` | gc-log-parser |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for (name, sample, has_peer) in [
        ("`--trace-gc-nvp`", of_node("--trace-gc-nvp"), true),
        ("`--trace-gc`", of_node("--trace-gc"), false),
        ("our name=value", logs::of_mmtk("--workload phases"), false),
    ] {
        for megabytes in [100, 1000] {
            let lines = repeat(&sample, megabytes * 1_000_000, &path);
            let mut commands = vec![report(), report(), report()];
            commands[1].arg("--csv");
            commands[2].arg("--html").arg(&page);
            if has_peer && megabytes == 100 {
                commands.push(Command::new("node"));
                commands[3].args(["-e", PEER]).arg(&peer);
            }
            commands.iter_mut().for_each(|command| _ = command.arg(&path).stdout(Stdio::null()));
            let rounds = [(); 3].map(|()| commands.iter_mut().map(measure).collect::<Vec<_>>());
            let cell = |place: usize| {
                let best = rounds
                    .iter()
                    .filter_map(|round| round.get(place))
                    .min_by(|a, b| a.0.total_cmp(&b.0));
                best.map_or(String::new(), |(seconds, peak)| {
                    format!("{:.0}, {peak} MiB", megabytes as f64 / seconds)
                })
            };
            println!("| {name} | {megabytes} | {lines} | {} |", [0, 1, 2, 3].map(cell).join(" | "));
        }
    }
    std::fs::remove_file(path).unwrap();
    scaling(&logs::of_mmtk("--workload phases"));
}

/// The time for ten times as many files, and for ten times as many heaps of one name.
fn scaling(sample: &str) {
    const LINES_EACH: usize = 20;
    let (folder, path) = (tempfile::tempdir().unwrap(), scratch("scaling.log"));
    let date = Regex::new(r"(gc\.unix_time=)(\d+)").unwrap();
    println!(
        "\n| of {LINES_EACH} lines each | files, ms | replicas of one name, ms |\n|--:|--:|--:|"
    );
    for count in [500, 5000] {
        repeat(
            sample,
            (2 * count * LINES_EACH * sample.len() / sample.lines().count()) as u64,
            &path,
        );
        let log = std::fs::read_to_string(&path).unwrap();
        let lines: Vec<_> = log.split_inclusive('\n').collect();
        let (mut of_files, mut of_replicas) = (report(), report());
        for (number, part) in lines.chunks(LINES_EACH).take(count).enumerate() {
            let file = folder.path().join(format!("gc-{number}.log"));
            std::fs::write(&file, part.concat()).unwrap();
            of_files.arg(file);
        }
        let replicas = lines[..LINES_EACH]
            .iter()
            .flat_map(|line| (0..count).map(|replica| later_by(&date, line, replica as u64)));
        std::fs::write(&path, replicas.collect::<String>()).unwrap();
        of_replicas.arg(&path);
        let [files, replicas] = [of_files, of_replicas].map(|mut command| {
            command.stdout(Stdio::null());
            [(); 3].map(|()| 1e3 * measure(&mut command).0).into_iter().fold(f64::MAX, f64::min)
        });
        println!("| {count} | {files:.0} | {replicas:.0} |");
    }
    std::fs::remove_file(path).unwrap();
}

/// The line as a replica would print it that started this many milliseconds later.
fn later_by(date: &Regex, line: &str, ms: u64) -> String {
    let later = |parts: &regex::Captures<'_>| {
        format!("{}{}", &parts[1], parts[2].parse::<u64>().unwrap() + ms)
    };
    date.replace(line, later).into_owned()
}

/// Writes the sample's GC lines again and again, as one long run. Returns how many.
fn repeat(sample: &str, bytes: u64, path: &Path) -> u64 {
    let moving =
        Regex::new(r"(\] +|gc\.sequence=|gc\.(?:start|last_pause_end|end|unix_time)=)(\d+)")
            .unwrap();
    let lines: Vec<_> = sample.lines().filter(|line| line.starts_with('[')).collect();
    let length_ms: u64 = moving.captures(lines[lines.len() - 1]).unwrap()[2].parse().unwrap();
    let (mut out, mut written, mut count) = (BufWriter::new(File::create(path).unwrap()), 0, 0);
    while written < bytes {
        let (round, line) = (count / lines.len() as u64, lines[count as usize % lines.len()]);
        let line = moving.replace_all(line, |parts: &regex::Captures<'_>| {
            let step = if &parts[1] == "gc.sequence=" { lines.len() as u64 } else { length_ms + 1 };
            format!("{}{}", &parts[1], parts[2].parse::<u64>().unwrap() + round * step)
        });
        writeln!(out, "{line}").unwrap();
        (written, count) = (written + line.len() as u64 + 1, count + 1);
    }
    out.flush().unwrap();
    count
}

/// Its seconds, and its peak memory in MiB.
fn measure(command: &mut Command) -> (f64, i64) {
    let (start, mut status) = (Instant::now(), 0);
    #[expect(clippy::zombie_processes, reason = "`wait4` reaps it, and gives its memory too")]
    let child = command.spawn().unwrap();
    // SAFETY: zeros are a valid `rusage`, and both pointers are to live locals.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{command:?} failed");
    (start.elapsed().as_secs_f64(), usage.ru_maxrss >> 10)
}
