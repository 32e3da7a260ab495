//! The `gc-tracer` command, run as users run it.

#[path = "../common/mod.rs"]
mod common;

mod changes;
mod crashes;
mod files;
mod findings;
mod libgc;
mod node;
mod outputs;
mod own_logs;
mod profiles;
mod saved_logs;
mod shapes;

use serde_json::Value;
use std::collections::HashMap;
use std::io::{Seek, Write};
use std::process::Command;

const NODE_20: &str = include_str!("samples/node-20-nvp.log");
/// Two young collections and a full one, from each of Node 20, 22, 24 and 26.
const NODE_VERSIONS: &str = include_str!("samples/node-versions-nvp.log");
const NODE_VERSIONS_SHORT: &str = include_str!("samples/node-versions-short.log");
/// Written by format 1, and never to be changed: every later version must read it.
const FORMAT_1: &str = include_str!("samples/format-1.log");

struct Run {
    succeeded: bool,
    code: Option<i32>,
    out: String,
    errors: String,
}

fn command(arguments: &[&str], log: impl AsRef<[u8]>) -> Command {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(log.as_ref()).and_then(|()| input.rewind()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_gc-tracer"));
    command.arg("report").args(arguments).stdin(input);
    command
}

fn run(arguments: &[&str], log: impl AsRef<[u8]>) -> Run {
    finish(&mut command(arguments, log))
}

fn finish(command: &mut Command) -> Run {
    let output = command.output().unwrap();
    let [out, errors] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { succeeded: output.status.success(), code: output.status.code(), out, errors }
}

/// Standard output of a run that had nothing to warn of.
#[track_caller]
fn clean(arguments: &[&str], log: impl AsRef<[u8]>) -> String {
    let run = run(arguments, log);
    assert!(run.succeeded && run.errors.is_empty(), "{}", run.errors);
    run.out
}

#[track_caller]
fn heaps(log: impl AsRef<[u8]>) -> Vec<Value> {
    let summary: Value = serde_json::from_str(&clean(&["--json"], log)).unwrap();
    summary["heaps"].as_array().unwrap().clone()
}

/// The ids of a heap's findings.
fn ids(heap: &Value) -> Vec<String> {
    let findings = heap["findings"].as_array().unwrap().iter();
    findings.map(|finding| finding["id"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn page(log: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    clean(&["--html", file.path().to_str().unwrap()], log);
    std::fs::read_to_string(file).unwrap()
}

/// A line of `--trace-gc`, with sizes in MiB.
fn node_line(time_ms: u32, kind: &str, before: f64, after: f64, pause_ms: f64) -> String {
    format!(
        "[7:0xab0] {time_ms:8} ms: {kind} {before:.1} (300.0) -> {after:.1} (300.0) MB, \
         {pause_ms:.2} / 0.00 ms  (average mu = 0.900, current mu = 0.900) allocation failure; \n"
    )
}

type Row = HashMap<String, String>;

#[track_caller]
fn rows(log: impl AsRef<[u8]>) -> Vec<Row> {
    let table = clean(&["--csv"], log);
    csv::Reader::from_reader(table.as_bytes()).deserialize().map(Result::unwrap).collect()
}

fn number(row: &Row, column: &str) -> Option<f64> {
    Some(&row[column]).filter(|cell| !cell.is_empty()).map(|cell| cell.parse().unwrap())
}

fn column(rows: &[Row], name: &str) -> Vec<Option<f64>> {
    rows.iter().map(|row| number(row, name)).collect()
}
