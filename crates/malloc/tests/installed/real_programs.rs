//! Programs that nobody rebuilt give the same output and exit code, and their leaks get names.

use crate::Ended;
use crate::common::{PACKAGE, Scratch, allocated_bytes, large_blocks_in_use, succeed};
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::{Command, Stdio};

/// Checks that `heavy`, which is the program or a child, was seen to allocate. Returns the summary.
#[track_caller]
fn assert_unchanged(scratch: &Scratch, command: &[&str], code: i32, heavy: &str) -> String {
    let alone = Ended::of(scratch.command(command[0]).args(&command[1..]));
    let under = Ended::of(scratch.run(command[0]).args(&command[1..]));
    assert!(alone.code == Some(code) && !alone.output.is_empty(), "{alone:#?}");
    assert_eq!((under.code, &under.output), (alone.code, &alone.output));
    let summary = under.errors.strip_prefix(&alone.errors).unwrap();
    assert!(summary.starts_with("gc-tracer: ") && summary.lines().count() <= 50, "{summary}");
    let is_seen = |file: &_| allocated_bytes(file) > 4e6 && file.program.contains(heavy);
    assert!(scratch.heaps().iter().any(is_seen), "{summary}");
    summary.to_owned()
}

/// What `gc-tracer profile` gives a function, with all that it calls.
fn held_by(scratch: &Scratch, function: &str, options: &[&str]) -> f64 {
    let json = succeed(scratch.gc_tracer().args(["profile", "--json", "heaps"]).args(options));
    let profile: serde_json::Value = json.parse().unwrap();
    let mut functions = profile["functions"].as_array().unwrap().iter();
    let found = functions.find(|one| one["name"].as_str().unwrap().starts_with(function));
    found.map_or(0.0, |one| one["cumulative"].as_f64().unwrap())
}

#[test]
fn git_is_unchanged() {
    let script = "export GIT_CONFIG_GLOBAL=/dev/null; rm -rf r; git init -q r; cd r; seq 300000 >a; \
        git add a; git -c user.name=a -c user.email=a@example.com commit -qm a; git gc -q; \
        seq 300000 | grep -v 777 >a; git diff --exit-code";
    assert_unchanged(&Scratch::new(), &["sh", "-c", script], 1, "git");
}

#[test]
fn python_is_unchanged() {
    let script = "
import concurrent.futures as futures, ctypes, json, multiprocessing, subprocess, sys
rows = [json.dumps(list(range(n))) * 20 for n in range(1000)]
with multiprocessing.get_context('fork').Pool(2) as pool: print(sum(pool.map(len, rows)))
with futures.ThreadPoolExecutor(4) as pool: print(len(''.join(pool.map(str.upper, rows))))
print(subprocess.check_output(['echo', 'child']), ctypes.CDLL('libstdc++.so.6')._name)
sys.exit(4)";
    assert_unchanged(&Scratch::new(), &["python3", "-c", script], 4, "python");
}

#[test]
fn node_is_unchanged() {
    let script = "
        const kept = Array.from({ length: 500 }, (_, n) => Buffer.alloc(100000, n));
        console.log(require('zlib').gzipSync(Buffer.concat(kept)).length);
        console.log(String(require('child_process').execSync('echo child')));
        new (require('worker_threads').Worker)('console.log(`worker`)', { eval: true });
        process.exitCode = 6;";
    assert_unchanged(&Scratch::new(), &["node", "-e", script], 6, "node");
}

#[test]
fn a_cpp_compiler_is_unchanged_and_its_child_is_followed() {
    let source = format!("{PACKAGE}/tests/programs/shop.cpp");
    assert_unchanged(&Scratch::new(), &["g++", "-O1", "-S", "-o-", &source], 0, "cc1plus");
}

#[test]
fn a_forking_server_is_unchanged_and_gets_the_signal_that_is_sent_to_the_command() {
    let scratch = Scratch::new();
    let serve = |mut command: Command| {
        let mut server = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (mut output, mut port) = (BufReader::new(server.stdout.take().unwrap()), String::new());
        output.read_line(&mut port).unwrap();
        let address = (Ipv4Addr::LOCALHOST, port.trim().parse().unwrap());
        let replies = Vec::from_iter((b'a'..=b'z').map(|letter| {
            let mut connection = TcpStream::connect(address).unwrap();
            connection.write_all(&[letter]).unwrap();
            io::read_to_string(connection).unwrap()
        }));
        // SAFETY: it only sends a signal, to our own child.
        unsafe { libc::kill(server.id().cast_signed(), libc::SIGTERM) };
        (server.wait().unwrap().code(), replies, io::read_to_string(output).unwrap())
    };
    let program = scratch.build("server.c", &[]);
    let alone = serve(scratch.command(&program));
    assert_eq!((alone.0, &*alone.1[25]), (Some(40), "got z"));
    assert_eq!(serve(scratch.run(&program)), alone);
    let large: Vec<_> = scratch.heaps().iter().map(large_blocks_in_use).collect();
    assert_eq!(large, [&[0][..], &[1; 26]].concat());
}

#[test]
fn one_command_names_the_leak_in_a_libgc_program() {
    let scratch = Scratch::new();
    scratch.build("collected.c", &["-lgc"]);
    let summary = assert_unchanged(&scratch, &["./collected"], 7, "collected");
    assert!(summary.contains("remember_request (") && summary.contains("Findings"), "{summary}");
    assert!(!summary.contains("\n0 B in use at the peak"), "{summary}");
    let leaked = held_by(&scratch, "remember_request", &[]);
    assert!((25e6..100e6).contains(&leaked), "{leaked}");
    let report = succeed(scratch.gc_tracer().args(["report", "--json", "heaps/gc.log"]));
    assert!(report.contains(r#""kind": "growing""#), "{report}");
}

#[test]
fn one_command_names_the_leak_in_a_cpp_program_and_heaptrack_agrees() {
    let scratch = Scratch::new();
    scratch.build("shop.cpp", &[]);
    let summary = assert_unchanged(&scratch, &["./shop"], 0, "shop");
    let (at_peak, at_end) = summary.split_once("at the end   share").unwrap();
    assert!(at_peak.contains("write_report") && at_end.contains("open_session"), "{summary}");
    assert!(!at_end.contains("write_report"), "{summary}");

    succeed(scratch.command("heaptrack").args(["--output", "track", "./shop"]));
    for (cost, options) in [("peak", &["--peak"][..]), ("leaked", &[])] {
        let print = format!("heaptrack_print track.* --flamegraph-cost-type {cost} -F stacks");
        succeed(scratch.command("sh").args(["-c", &print]));
        let stacks = std::fs::read_to_string(scratch.path("stacks")).unwrap();
        for function in ["write_report", "open_session", "load_catalogue"] {
            let lines = stacks.lines().filter(|line| line.contains(function));
            let theirs: f64 =
                lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum();
            let ours = held_by(&scratch, function, options);
            let standard_error = (theirs * gc_tracer::profile::DEFAULT_INTERVAL as f64).sqrt();
            assert!((ours - theirs).abs() <= 6.0 * standard_error, "{function}: {ours}, {theirs}");
            assert_eq!(ours == 0.0, (cost, function) == ("leaked", "write_report"));
        }
    }
}
