//! Building a program, running it under the adapter, and reading what that wrote.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::{env, fs};
use tempfile::TempDir;

/// Cargo builds no shared library for a test, so this does.
static ADAPTER: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let mut build = Command::new(env!("CARGO"));
    assert!(
        build.args(["build", "--quiet", "--target-dir"]).arg(target).status().unwrap().success()
    );
    target.join("debug/libgc_tracer_bdwgc.so")
});

/// A program, in a folder of its own.
pub struct Host {
    folder: TempDir,
    /// The shell's words for running it.
    command: String,
}

impl Host {
    pub fn new(command: &str) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), command: command.into() }
    }

    /// A C program that starts libgc, runs `body` and prints its counts. `body` may define functions.
    pub fn c(body: &str) -> Self {
        Self::whole_c(&format!("int main(void) {{ start_libgc(); {body}; print_counts(); }}"))
    }

    /// A C program with a `main` of its own.
    pub fn whole_c(source: &str) -> Self {
        Self::new("./program").compile(source, "-lgc -lm -o program")
    }

    pub fn compile(self, source: &str, options: &str) -> Self {
        let source = format!("{}\n{source}", include_str!("prelude.h"));
        self.file("source.c", &source).prepare(&format!("cc -O1 -g -pthread source.c {options}"))
    }

    pub fn file(self, name: &str, text: &str) -> Self {
        fs::write(self.path(name), text).unwrap();
        self
    }

    pub fn prepare(self, script: &str) -> Self {
        let output = self.shell(script);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        self
    }

    fn shell(&self, script: &str) -> Output {
        let mut shell = Command::new("sh");
        shell.env_clear().env("PATH", env::var_os("PATH").unwrap()).current_dir(&self.folder);
        shell.args(["-c", script]).output().unwrap()
    }

    /// Runs it without the adapter. `settings` are variables and redirections, in the shell's words.
    pub fn run_plain(&self, settings: &str) -> Output {
        self.shell(&format!("exec timeout -s KILL 120 env {settings} {}", self.command))
    }

    /// The same under the adapter.
    pub fn run(&self, settings: &str) -> Output {
        self.run_plain(&format!("LD_PRELOAD='{}' {settings}", ADAPTER.display()))
    }

    /// Runs it under the adapter, which must not make it fail or complain. Returns what it printed.
    #[track_caller]
    pub fn succeed(&self, settings: &str) -> String {
        let Output { status, stdout, stderr } = self.run(settings);
        assert!(
            status.success() && stderr.is_empty(),
            "{status}: {}",
            String::from_utf8_lossy(&stderr)
        );
        String::from_utf8(stdout).unwrap()
    }

    /// Runs it with a log, in which each process's lines must add up to the counts that it printed.
    #[track_caller]
    pub fn trace(&self, settings: &str) -> Log {
        let printed = self.succeed(&format!("GC_TRACER_LOG=gc.log {settings}"));
        Log::new(&self.read("gc.log")).agreeing_with(&printed)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The texts of the files in a folder.
    #[track_caller]
    pub fn read_all(&self, folder: &str) -> Vec<String> {
        let files = fs::read_dir(self.path(folder)).unwrap();
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect()
    }

    /// The sum of a metric's series in `gc.prom`, of which there must be one.
    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        let text = self.read("gc.prom");
        let series = text.lines().filter(|line| line.starts_with(&format!("{name}{{")));
        let values = series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
        values.reduce(|sum, value| sum + value).unwrap_or_else(|| panic!("no {name} in {text}"))
    }
}

/// The lines of collections.
pub struct Log(pub Vec<Line>);

impl Log {
    /// Each line must be whole, or else be a message.
    #[track_caller]
    pub fn new(text: &str) -> Self {
        let lines = text
            .lines()
            .filter(|line| !line.starts_with("gc-tracer: ") && !line.starts_with("GC Warning: "));
        let lines: Vec<_> = lines.map(|line| Line(line.into())).collect();
        assert!(text.ends_with('\n'), "{text:?}");
        for Line(line) in &lines {
            let last = line.rsplit(' ').next().unwrap();
            assert!(line.rfind('[') == Some(0) && last.starts_with("gc.end="), "{line}");
        }
        Self(lines)
    }

    #[track_caller]
    pub fn agreeing_with(self, printed: &str) -> Self {
        let mut sums = BTreeMap::<_, (u64, f64)>::new();
        for line in &self.0 {
            let (collections, bytes) = sums.entry(line.process()).or_default();
            (*collections, *bytes) = (*collections + 1, *bytes + line.number("allocated"));
        }
        let logged = sums.iter().map(|(id, (lines, bytes))| format!("counts {id} {lines} {bytes}"));
        let mut printed: Vec<_> = printed.lines().collect();
        printed.sort_unstable();
        assert_eq!(logged.collect::<Vec<_>>(), printed);
        self
    }

    pub fn last(&self) -> &Line {
        self.0.last().unwrap()
    }
}

#[derive(Debug)]
pub struct Line(pub String);

impl Line {
    pub fn process(&self) -> &str {
        self.0[1..].split(':').next().unwrap()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split(' ').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }

    #[track_caller]
    pub fn number(&self, key: &str) -> f64 {
        self.get(key).unwrap_or_else(|| panic!("no {key} in {self:?}")).parse().unwrap()
    }
}
