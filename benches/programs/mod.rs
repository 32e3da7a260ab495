//! The other programs that benchmarks run.
#![allow(dead_code, reason = "each benchmark program uses its own part")]

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// Whether the command line names this section, or none.
pub fn is_wanted(section: &str) -> bool {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    named.is_empty() || named.iter().any(|name| name == section)
}

pub fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

pub fn stdout_of(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8(output.stdout).unwrap()
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo
}

pub fn mmtk_runtime() -> PathBuf {
    build("--package mmtk-runtime", "mmtk-runtime")
}

/// Builds a program with these arguments to `cargo rustc`, and keeps a copy under `name`.
pub fn build(arguments: &str, name: &str) -> PathBuf {
    let arguments = format!("rustc --quiet --release --message-format json {arguments}");
    let messages = stdout_of(cargo().args(arguments.split(' ')));
    let executable = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(str::to_owned)
    };
    let copy = scratch(name);
    std::fs::copy(messages.lines().rev().find_map(executable).unwrap(), &copy).unwrap();
    copy
}

pub fn report() -> Command {
    // Cargo builds the command only for the benchmarks of its own package.
    static PATH: LazyLock<PathBuf> =
        LazyLock::new(|| match option_env!("CARGO_BIN_EXE_gc-tracer") {
            Some(path) => path.into(),
            None => build("--package gc-tracer --features cli --bin gc-tracer", "gc-tracer"),
        });
    let mut command = Command::new(&*PATH);
    command.arg("report");
    command
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
