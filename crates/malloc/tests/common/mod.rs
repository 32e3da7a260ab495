//! Building programs, running them under the library, and reading what it saw.
#![allow(dead_code, reason = "each test program uses its own part")]

use gc_tracer::profile::live::{LiveFile, SUFFIX};
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use tempfile::TempDir;

pub const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");
pub const MEBIBYTE: f64 = (1 << 20) as f64;

/// Where `./install` has put a release build of everything.
pub static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("installed");
    succeed(Command::new(Path::new(PACKAGE).join("../../install")).arg(&prefix));
    prefix
});

pub fn installed_library(name: &str) -> PathBuf {
    PREFIX.join(format!("lib/gc-tracer/libgc_tracer_{name}.so"))
}

/// Returns what the command printed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    match command.output() {
        Ok(output) if output.status.success() => String::from_utf8(output.stdout).unwrap(),
        failure => panic!("{command:?}: {failure:?}"),
    }
}

/// A folder for one test, in which its commands run.
pub struct Scratch(TempDir);

impl Scratch {
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0);
        command
    }

    /// Builds one of `tests/programs` under its own name without the ending, and returns its path.
    pub fn build(&self, source: &str, flags: &[&str]) -> PathBuf {
        let source = Path::new(PACKAGE).join("tests/programs").join(source);
        let built = self.0.path().join(source.file_stem().unwrap());
        let compiler = if source.extension().unwrap() == "c" { "cc" } else { "c++" };
        let usual = ["-g", "-O1", "-fno-builtin", "-fno-inline", "-pthread", "-Wl,--no-as-needed"];
        succeed(self.command(compiler).args(usual).arg(&source).args(flags).arg("-o").arg(&built));
        built
    }

    /// A command whose live files go to `heaps`, which is emptied first.
    pub fn sampled(&self, program: impl AsRef<OsStr>, preload: impl AsRef<OsStr>) -> Command {
        let _ = std::fs::remove_dir_all(self.path("heaps"));
        let mut command = self.command(program);
        command.env("LD_PRELOAD", preload).env("GC_TRACER_LIVE", "heaps");
        command
    }

    /// The live files in `heaps`, oldest first.
    pub fn heaps(&self) -> Vec<LiveFile> {
        let paths = self.path("heaps").read_dir().unwrap().map(|entry| entry.unwrap().path());
        let paths = paths.filter(|path| path.to_str().unwrap().ends_with(SUFFIX));
        let mut files: Vec<_> =
            paths.map(|path| LiveFile::read(&File::open(path).unwrap()).unwrap()).collect();
        files.sort_by_key(|file| file.summary.started_at);
        files
    }

    /// Runs each of the `count` forms of a program that is built on `forms.h`.
    #[track_caller]
    pub fn assert_each_form_counts_once(&self, program: &Path, preload: &OsStr, count: usize) {
        for form in 0..count {
            let name = succeed(self.sampled(program, preload).arg(form.to_string()));
            assert!(!name.is_empty(), "there is no form {form}");
            let [file] = &self.heaps()[..] else { panic!("{name}: not one file") };
            // These are about 1,000 samples, so the bounds are six standard errors away.
            let ratio = allocated_bytes(file) / (500e6 + 64.0 * MEBIBYTE);
            assert!((0.8..1.2).contains(&ratio), "{name} under {preload:?}: {ratio}");
            assert_eq!(large_blocks_in_use(file), 1, "{name} under {preload:?}");
            let in_use = file.samples.iter().filter(|sample| sample.in_use).count();
            assert!(in_use < 8, "{name} under {preload:?}: {in_use} samples are in use");
        }
    }
}

pub fn allocated_bytes(file: &LiveFile) -> f64 {
    file.profile.samples.iter().map(|sample| sample.values[1] as f64).sum()
}

/// A block of 32 MiB is sure to be a sample.
pub fn large_blocks_in_use(file: &LiveFile) -> usize {
    file.samples.iter().filter(|one| one.in_use && one.weight.bytes >= 32.0 * MEBIBYTE).count()
}
