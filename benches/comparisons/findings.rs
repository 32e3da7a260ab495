//! The report's findings on real programs whose heaps have a known shape.

use crate::logs::{SOURCES, kept};
use crate::programs::{cargo, report, scratch, stdout_of};
use serde_json::Value;
use std::fs::{self, File};
use std::process::Command;
use std::sync::LazyLock;

/// The rules were tuned on seeds under 200. One that informs a choice must be replaced here.
const SEEDS: [u32; 4] = [201, 202, 203, 204];
/// Node's options, for each seed. V8 seldom collects the whole heap under the defaults.
const NODE_OPTIONS: [&str; 4] = [
    "--trace-gc",
    "--trace-gc-nvp --max-old-space-size=512 --max-semi-space-size=8",
    "--trace-gc --max-old-space-size=256 --max-semi-space-size=4",
    "--trace-gc-nvp --max-old-space-size=384 --max-semi-space-size=16",
];

#[derive(Clone, Copy, PartialEq)]
enum Truth {
    Grows,
    Dies,
    /// It grows without a leak, so the finding `leak` is wrong.
    NeedsRoom,
    Flat,
    /// Its heap is flat, and this finding names what starts its collections.
    Driven(&'static str),
}
use Truth::*;

type Runtime = fn(&str, usize) -> Command;

const GROUPS: [(&str, Truth, Runtime, &str); 12] = [
    (
        "Node: leaks",
        Grows,
        node,
        "serverLeak listenerLeak slowLeak leakThenIdle leakAfterPeak lateLeak leakUnderJobs",
    ),
    ("Node: dies of a leak", Dies, node, "leakDies workerDies"),
    ("Node: a cache still fills", NeedsRoom, node, "cacheStillFills"),
    (
        "Node: level or cycling",
        Flat,
        node,
        "server cacheFills bursts waves table jobs startUpPeak loadsThenServes",
    ),
    ("Node: Buffers", Driven("external_memory"), node, "bufferChurn bufferLeak"),
    ("Node: calls `gc()`", Driven("requested_collections"), node, "callsGc"),
    ("`tsc`", NeedsRoom, tsc, "check"),
    ("C on libgc: leaks", Grows, c, "leak"),
    ("C on libgc: dies of a leak", Dies, c, "leakDies"),
    ("C on libgc: level or cycling", Flat, c, "table jobs callsGc"),
    ("Guile: leaks", Grows, guile, "leak"),
    ("Guile: level", Flat, guile, "cache"),
];

pub fn compare() {
    println!(
        "| programs | logs | right | too few full collections | wrong |\n|---|--:|--:|--:|--:|"
    );
    let mut misses = Vec::new();
    for (group, truth, runtime, programs) in GROUPS {
        let mut counts = [0; 3];
        for program in programs.split(' ') {
            for (run, seed) in SEEDS.iter().enumerate() {
                let name = format!("{group} {program} {seed}");
                let heap =
                    main_heap(&kept("logs-findings", &name, || output_of(runtime(program, run))));
                let column = match is_right(truth, &heap) {
                    true => 0,
                    false if heap["shape"]["kind"] == "unknown" => 1,
                    false => 2,
                };
                counts[column] += 1;
                misses.extend((column > 0).then(|| format!("{name}: {}", heap["shape"]["text"])));
            }
        }
        let [right, unknown, wrong] = counts;
        println!("| {group} | {} | {right} | {unknown} | {wrong} |", right + unknown + wrong);
    }
    println!("\n{}", misses.join("\n"));
}

fn is_right(truth: Truth, heap: &Value) -> bool {
    let has = |id| heap["findings"].as_array().unwrap().iter().any(|finding| finding["id"] == id);
    let grows = has("growth") || has("leak");
    let is_calm = !(grows || has("out_of_memory") || has("fragmentation"));
    match truth {
        Grows => grows && !has("out_of_memory"),
        Dies => grows && has("out_of_memory"),
        NeedsRoom => has("growth"),
        Flat => is_calm && !has("external_memory"),
        Driven(id) => is_calm && has(id) && !has("thrashing"),
    }
}

/// The heap that had the most collections.
fn main_heap(log: &str) -> Value {
    let path = scratch("findings.log");
    fs::write(&path, log).unwrap();
    let summary: Value =
        serde_json::from_str(&stdout_of(report().arg("--json").arg(path))).unwrap();
    let heaps = summary["heaps"].as_array().unwrap().iter();
    heaps.max_by_key(|heap| heap["collections"].as_u64()).unwrap().clone()
}

/// Its GC log and its standard error, in one file. Some of the programs die, so any status will do.
fn output_of(mut program: Command) -> String {
    let path = scratch("findings-output.log");
    fs::write(&path, "").unwrap();
    let file = || File::options().append(true).open(&path).unwrap();
    program.env("GC_TRACER_LOG", &path).stdout(file()).stderr(file()).status().unwrap();
    fs::read_to_string(path).unwrap()
}

fn node(program: &str, run: usize) -> Command {
    let mut node = Command::new("node");
    match program {
        "leakDies" => node.args(["--trace-gc", &format!("--max-old-space-size={}", 64 + 24 * run)]),
        // A limit on the command line would override the worker's own.
        "workerDies" => node.arg("--trace-gc"),
        _ => node.args(NODE_OPTIONS[run].split(' ')),
    };
    node.args([
        "--expose-gc",
        &format!("{SOURCES}/heaps/programs.js"),
        program,
        &SEEDS[run].to_string(),
    ]);
    node
}

/// It checks the source of three.js, and the lower limits are too small for that.
fn tsc(_: &str, run: usize) -> Command {
    let folder = scratch("npm");
    let install = "install --silent --no-audit --no-fund typescript@5 three --prefix";
    stdout_of(Command::new("npm").args(install.split(' ')).arg(&folder));
    let mut node = Command::new("node");
    node.args(["--trace-gc", &format!("--max-old-space-size={}", [96, 128, 160, 1024][run])]);
    let check = "typescript/bin/tsc --noEmit --allowJs --checkJs --target esnext --module nodenext \
        --maxNodeModuleJsDepth 20 three/src/Three.js";
    node.args(check.split(' ')).current_dir(folder.join("node_modules"));
    node
}

fn c(program: &str, run: usize) -> Command {
    let (source, binary) = (format!("{SOURCES}/heaps/programs.c"), scratch("heap-programs"));
    stdout_of(Command::new("cc").args(["-O1", &source, "-lgc", "-o"]).arg(&binary));
    under_adapter(Command::new(binary), program, run)
}

fn guile(program: &str, run: usize) -> Command {
    let mut guile = Command::new("guile");
    guile.args(["--no-auto-compile", &format!("{SOURCES}/heaps/programs.scm")]);
    under_adapter(guile, program, run)
}

fn under_adapter(mut command: Command, program: &str, run: usize) -> Command {
    static ADAPTER: LazyLock<String> = LazyLock::new(|| {
        let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
        let build =
            format!("build --quiet -p gc-tracer-bdwgc --message-format json --profile {profile}");
        let messages = stdout_of(cargo().args(build.split(' ')));
        messages
            .split('"')
            .rfind(|text| text.ends_with("libgc_tracer_bdwgc.so"))
            .unwrap()
            .to_owned()
    });
    command.args([program, &SEEDS[run].to_string()]).env("LD_PRELOAD", &*ADAPTER);
    command
}
