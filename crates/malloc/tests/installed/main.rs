//! The command and its libraries, as `./install` leaves them.
//!
//! ```sh
//! cargo test -p gc-tracer-malloc --test installed
//! ```
#![cfg(target_os = "linux")]

mod allocators;
mod command;
#[path = "../common/mod.rs"]
mod common;
mod real_programs;

use common::{PREFIX, Scratch};
use std::ffi::OsStr;
use std::process::Command;

impl Scratch {
    fn gc_tracer(&self) -> Command {
        self.command(PREFIX.join("bin/gc-tracer"))
    }

    fn run(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.gc_tracer();
        command.args(["run", "--out", "heaps", "--"]).arg(program);
        command
    }
}

#[derive(Debug)]
struct Ended {
    code: Option<i32>,
    output: String,
    errors: String,
}

impl Ended {
    fn of(command: &mut Command) -> Self {
        let ended = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let [output, errors] =
            [ended.stdout, ended.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { code: ended.status.code(), output, errors }
    }

    #[track_caller]
    fn assert(&self, code: i32, words: &str) {
        assert!(
            self.code == Some(code) && self.errors.contains(words),
            "{code}, {words}: {self:#?}"
        );
    }
}
