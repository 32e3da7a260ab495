//! Compiling and running C programs against the library.
#![allow(dead_code, reason = "each test program uses its own part")]

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};
use tempfile::TempDir;

pub const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{errors}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

/// The shared library. The archive lies beside it.
///
/// Cargo tells a test of no library's place, so this has it build one and say where.
pub static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let arguments = ["build", "--lib", "--message-format=json-render-diagnostics"];
    let messages = output_of(Command::new(env!("CARGO")).args(arguments).current_dir(PACKAGE));
    let messages = messages.lines().map(|line| line.parse::<serde_json::Value>().unwrap());
    let ours = messages.rev().find(|message| message["target"]["name"] == "gc_tracer_c").unwrap();
    let mut files = ours["filenames"].as_array().unwrap().iter().filter_map(|file| file.as_str());
    files.find(|file| file.ends_with(".so")).unwrap().into()
});

/// The type, name and number of parameters of each function that returns a result or nothing.
pub fn declarations() -> Vec<(String, String, usize)> {
    let header = include_str!("../../include/gc_tracer.h");
    let code: String = header.lines().filter(|line| !line.starts_with(['/', '#'])).collect();
    let parse = |declaration: &str| {
        let (result, rest) = declaration.split_once(' ')?;
        let (name, parameters) = rest.split_once('(')?;
        ["gct_result", "void"]
            .contains(&result)
            .then(|| (result.into(), name.into(), parameters.split(',').count()))
    };
    code.split(';').filter_map(parse).collect()
}

/// A C program, in a folder of its own.
pub struct Program(pub TempDir);

impl Program {
    /// Compiles `source` against today's header and the shared library.
    pub fn new(source: &str) -> Self {
        Self::with(source, "include", [&*LIBRARY])
    }

    /// The same with the header in another of the package's folders, and other things to link.
    pub fn with(source: &str, headers: &str, link: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("program.c"), source).unwrap();
        output_of(
            Command::new(env::var_os("CC").unwrap_or("cc".into()))
                .args(["-std=c99", "-Wall", "-Wextra", "-pedantic", "-pthread", "program.c", "-I"])
                .arg(Path::new(PACKAGE).join(headers))
                .arg("-iquote")
                .arg(Path::new(PACKAGE).join("tests"))
                .args(link)
                .args(["-lm", "-ldl", "-o", "program"])
                .current_dir(&folder),
        );
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A command that runs it in its folder.
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.path("program"));
        command.current_dir(&self.0);
        command
    }
}
