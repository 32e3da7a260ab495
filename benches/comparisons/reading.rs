//! How fast `gc-tracer report` reads long logs, beside the npm package `gc-log-parser`.

use crate::logs;
use crate::programs::{report, scratch, stdout_of};
use regex::Regex;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

/// It only parses, and only Node's name=value lines.
const PEER: &str = r#"
    const parser = new (require(process.argv[1] + "/node_modules/gc-log-parser"))();
    require("readline").createInterface({ input: require("fs").createReadStream(process.argv[2]) })
        .on("line", (line) => parser.parse(line))
        .on("close", () => process.exit(parser.stats.time > 0 ? 0 : 1));
"#;

/// With `--part=NAME`, only that part runs: `pairs`, `short`, `ours`, `files` or `scaling`.
pub fn compare() {
    let named: Vec<_> = std::env::args().filter(|word| word.starts_with("--part=")).collect();
    let is_wanted = |part| named.is_empty() || named.contains(&format!("--part={part}"));
    let of_node = |flag| logs::of_node(flag, "steps", logs::SMALL_SEMI_SPACE_MIB);
    let samples = [
        ("pairs", "`--trace-gc-nvp`", of_node("--trace-gc-nvp")),
        ("short", "`--trace-gc`", of_node("--trace-gc")),
        ("ours", "our name=value", logs::of_mmtk("--workload phases")),
    ];
    println!("Each cell: MB/s and peak memory; the best of three interleaved runs\n");
    println!(
        "| log | MB | collections | summary | `--csv` | `--html` | gc-log-parser |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for (part, name, sample) in samples.iter().filter(|(part, ..)| is_wanted(*part)) {
        one_file(name, sample, 100, *part == "pairs");
        one_file(name, sample, 1000, false);
    }
    if is_wanted("files") {
        println!(
            "\n| 100 MB with `--html`, in | 1 file | 100 files | 1,000 files |\n|---|--:|--:|--:|"
        );
        samples.iter().for_each(|(_, name, sample)| many_files(name, sample));
    }
    if is_wanted("scaling") {
        scaling(&samples[2].2);
    }
}

fn one_file(name: &str, sample: &str, megabytes: u64, has_peer: bool) {
    let (peer, path) = (scratch("npm"), scratch("long.log"));
    let lines = repeat(sample, megabytes * 1_000_000, &path);
    let mut commands = vec![report(), report(), report()];
    commands[1].arg("--csv");
    commands[2].arg("--html").arg(scratch("long.html"));
    if has_peer {
        let install = "install --silent --no-audit --no-fund gc-log-parser --prefix";
        stdout_of(Command::new("npm").args(install.split(' ')).arg(&peer));
        commands.push(Command::new("node"));
        commands[3].args(["-e", PEER]).arg(&peer);
    }
    commands.iter_mut().for_each(|command| _ = command.arg(&path));
    let mut cells = speeds(&mut commands, megabytes);
    cells.resize(4, String::new());
    println!("| {name} | {megabytes} | {lines} | {} |", cells.join(" | "));
    std::fs::remove_file(path).unwrap();
}

fn many_files(name: &str, sample: &str) {
    let (folder, path) = (tempfile::tempdir_in(scratch("")).unwrap(), scratch("long.log"));
    let lines = repeat(sample, 100_000_000, &path) as usize;
    let mut commands = [1, 100, 1000].map(|count| {
        let mut command = report();
        command.arg("--html").arg(scratch("long.html"));
        command.args(split(&path, count, lines, folder.path()));
        command
    });
    println!("| {name} | {} |", speeds(&mut commands, 100).join(" | "));
    std::fs::remove_file(path).unwrap();
}

/// Shares the first `line_count` lines of a log among `count` files in `folder`, and returns their paths.
fn split(log: &Path, count: usize, line_count: usize, folder: &Path) -> Vec<PathBuf> {
    let mut lines = BufReader::new(File::open(log).unwrap()).lines();
    let write = |number: usize| {
        let lines_each = (number + 1) * line_count / count - number * line_count / count;
        let path = folder.join(format!("gc-{number}-of-{count}.log"));
        let mut out = BufWriter::new(File::create(&path).unwrap());
        lines
            .by_ref()
            .take(lines_each)
            .for_each(|line| writeln!(out, "{}", line.unwrap()).unwrap());
        out.flush().unwrap();
        path
    };
    (0..count).map(write).collect()
}

/// Each command's speed and peak memory, in the best of three interleaved runs.
fn speeds(commands: &mut [Command], megabytes: u64) -> Vec<String> {
    let rounds = [(); 3].map(|()| commands.iter_mut().map(measure).collect::<Vec<_>>());
    let cell = |place: usize| {
        let runs = rounds.iter().map(|round| round[place]);
        let (seconds, peak) = runs.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        format!("{:.0}, {peak} MiB", megabytes as f64 / seconds)
    };
    (0..commands.len()).map(cell).collect()
}

/// The time for ten times as many files, and for ten times as many heaps of one name.
fn scaling(sample: &str) {
    const LINES_EACH: usize = 20;
    let (folder, path) = (tempfile::tempdir().unwrap(), scratch("scaling.log"));
    let date = Regex::new(r"(gc\.(?:unix_time|run)=)(\d+)").unwrap();
    println!(
        "\n| of {LINES_EACH} lines each | files, ms | replicas of one name, ms |\n|--:|--:|--:|"
    );
    for count in [500, 5000] {
        repeat(
            sample,
            (2 * count * LINES_EACH * sample.len() / sample.lines().count()) as u64,
            &path,
        );
        let lines: Vec<_> =
            sample.split_inclusive('\n').filter(|line| line.starts_with('[')).collect();
        let (mut of_files, mut of_replicas) = (report(), report());
        of_files.args(split(&path, count, count * LINES_EACH, folder.path()));
        let replicas = lines[..LINES_EACH]
            .iter()
            .flat_map(|line| (0..count).map(|replica| later_by(&date, line, replica as u64)));
        std::fs::write(&path, replicas.collect::<String>()).unwrap();
        of_replicas.arg(&path);
        let [files, replicas] = [of_files, of_replicas].map(|mut command| {
            [(); 3].map(|()| 1e3 * measure(&mut command).0).into_iter().fold(f64::MAX, f64::min)
        });
        println!("| {count} | {files:.0} | {replicas:.0} |");
    }
    std::fs::remove_file(path).unwrap();
}

/// The line as a replica would print it that started this many milliseconds later. It has
/// another run id too.
fn later_by(date: &Regex, line: &str, ms: u64) -> String {
    let later = |parts: &regex::Captures<'_>| {
        format!("{}{}", &parts[1], parts[2].parse::<u64>().unwrap() + ms)
    };
    date.replace_all(line, later).into_owned()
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
    let child = command.stdout(Stdio::null()).spawn().unwrap();
    // SAFETY: zeros are a valid `rusage`, and both pointers are to live locals.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{command:?} failed");
    (start.elapsed().as_secs_f64(), usage.ru_maxrss >> 10)
}
