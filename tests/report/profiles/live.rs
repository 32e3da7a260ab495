//! Live files, of processes that run and of those that were killed.

use super::{command_in, figures, lines, profile_of, run};
use crate::files::compressed;
use crate::{Run, finish};
use gc_tracer::profile::{Frame, GuestProfiler, SampleToken, SamplingAllocator};
use serde_json::json;
use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

const MIB: u64 = 1 << 20;

fn read(folder: impl AsRef<Path>, arguments: &[&str]) -> Run {
    finish(&mut command_in(folder, arguments))
}

/// Each function that allocated, without its path, and its MiB.
#[track_caller]
fn holders(folder: impl AsRef<Path>, arguments: &[&str]) -> Vec<String> {
    let all = figures(&read(folder, &[arguments, &["--json"]].concat()));
    let allocators = all.as_array().unwrap().iter().filter(|one| one[1] != 0);
    let name =
        |one: &serde_json::Value| one[0].as_str().unwrap().rsplit(':').next().unwrap().to_owned();
    allocators.map(|one| format!("{} {}", name(one), one[1].as_u64().unwrap() / MIB)).collect()
}

fn live_file_in(folder: impl AsRef<Path>) -> PathBuf {
    let mut paths = folder.as_ref().read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.extension().is_some_and(|end| end == "live")).unwrap()
}

/// The part of a sparse live file that a small heap uses.
fn start_of(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    std::fs::File::open(path).unwrap().take(MIB).read_to_end(&mut bytes).unwrap();
    bytes
}

/// A heap in this process, in which every object is a sample.
struct Guest(GuestProfiler);

impl Guest {
    fn new(folder: impl AsRef<Path>) -> Self {
        let profiler = GuestProfiler::new(gc_tracer::Tracer::new().id());
        profiler.start_sampling(1);
        profiler.keep_live_file(folder).unwrap();
        Self(profiler)
    }

    fn allocate(&self, function: &str, mebibytes: u64) -> SampleToken {
        let stack = || [Frame::new(function, "app.lua", 3), Frame::new("main", "app.lua", 9)];
        self.0.sampler().allocated(mebibytes * MIB, stack).unwrap()
    }
}

/// What the process that the next test starts does, until its input ends.
fn spike_and_leak(folder: &Path) {
    static HEAP: SamplingAllocator<System> = SamplingAllocator::new(System);
    type Spike = [u8; 300 << 20];
    #[inline(never)]
    fn spike() {
        // SAFETY: the block is freed with its layout, whose size is not zero.
        unsafe {
            HEAP.dealloc(black_box(HEAP.alloc(Layout::new::<Spike>())), Layout::new::<Spike>())
        }
    }
    #[inline(never)]
    fn leak() {
        // SAFETY: the size is not zero. The block is never freed.
        black_box(unsafe { HEAP.alloc(Layout::new::<[u8; 20 << 20]>()) });
    }
    HEAP.start_sampling(1024);
    HEAP.keep_live_file(folder).unwrap();
    spike();
    leak();
    eprintln!("ready");
    std::io::stdin().lines().for_each(drop);
}

#[test]
fn a_process_is_read_while_it_runs_and_after_a_kill() {
    const FOLDER: &str = "LIVE_FOLDER_OF_TEST";
    if let Some(folder) = std::env::var_os(FOLDER) {
        return spike_and_leak(folder.as_ref());
    }
    let (folder, own_program) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
    let program = folder.path().join("shop");
    // A copy that we wrote ourselves could still be open in another test's child, and not start.
    assert!(Command::new("cp").args([&own_program, &program]).status().unwrap().success());
    let mut child: Child = (Command::new(&program).env(FOLDER, folder.path()))
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(
        BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap(),
        "ready"
    );
    let pid = child.id().to_string();
    let text = lines(&read(&folder, &["--pid", &pid]));
    assert!(text[0].starts_with(&format!("shop (pid {pid}) is running.")), "{text:?}");
    assert!(text[1].starts_with("20.0 MiB in use now, which ") && text[1].contains("resident"));
    assert!(text.iter().any(|line| line.starts_with("300.0 MiB in use at the peak (")), "{text:?}");

    // A deployment replaces the program, and the process still leads to the old one.
    std::fs::remove_file(&program).unwrap();
    std::fs::copy("/bin/sh", &program).unwrap();
    assert_eq!(holders(&folder, &["--pid", &pid]), ["leak 20"]);
    assert_eq!(holders(&folder, &[".", "--peak", "--save", "peak.pb.gz"]), ["spike 300"]);

    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(read(&folder, &["--pid", &pid]).errors.contains("there is no process"));
    let nameless = read(&folder, &["."]);
    assert!(nameless.out.starts_with(&format!("shop (pid {pid}) was killed")), "{}", nameless.out);
    assert!(nameless.errors.contains("give --binary the unstripped build of shop"));
    let binary = own_program.to_str().unwrap();
    assert_eq!(holders(&folder, &[".", "--binary", binary]), ["leak 20"]);
    assert_eq!(holders(&folder, &[".", "--binary", binary, "--peak"]), ["spike 300"]);
    assert_eq!(holders(&folder, &["peak.pb.gz"]), ["spike 300"]);
}

#[test]
fn of_several_heaps_the_largest_is_shown_and_the_others_are_listed() {
    let folder = tempfile::tempdir().unwrap();
    let (steady, spiky) = (Guest::new(&folder), Guest::new(&folder));
    drop(spiky.allocate("batch", 90));
    let _kept = [steady.allocate("cache", 50), spiky.allocate("rest", 1)];
    std::fs::write(folder.path().join("gc.log"), crate::NODE_20).unwrap();
    assert_eq!(holders(&folder, &["."]), ["cache 50"]);
    assert_eq!(holders(&folder, &[".", "--peak"]), ["batch 90"]);
    assert_eq!(holders(&folder, &[".", "--sample", "alloc_space"]), ["cache 50"]);
    let text = lines(&read(&folder, &["."]));
    assert!(text.last().unwrap().ends_with("1.0 MiB in use, 90.0 MiB at its peak"), "{text:?}");
}

#[test]
fn a_killed_process_comes_first_among_the_other_heaps() {
    let folder = tempfile::tempdir().unwrap();
    let heaps = [(); 2].map(|()| Guest::new(&folder));
    let _kept = [heaps[0].allocate("cache", 50), heaps[1].allocate("rest", 20)];
    // A copy has no process and no ending, as a killed process's file has none.
    let elsewhere = tempfile::tempdir().unwrap();
    let killed = Guest::new(&elsewhere);
    let _leak = killed.allocate("leak", 7);
    std::fs::write(folder.path().join("killed.live"), start_of(&live_file_in(&elsewhere))).unwrap();
    let text = lines(&read(&folder, &[".", "--peak"]));
    let [.., first, second] = &text[..] else { panic!("{text:?}") };
    assert!(first.contains("was killed") && first.contains(": 7.0 MiB in use"), "{text:?}");
    assert!(first.contains(", started at 20") && first.contains(" UTC, was"), "{text:?}");
    assert!(second.contains("is running: 20.0 MiB in use"), "{text:?}");
}

#[test]
fn from_leaves_out_the_warm_up() {
    let folder = tempfile::tempdir().unwrap();
    let heap = Guest::new(&folder);
    let started = std::time::Instant::now();
    let _cache = heap.allocate("cache", 50);
    // The samples' clock can be coarse, so the bound lies well between the two.
    let wait = || std::thread::sleep(Duration::from_millis(100));
    wait();
    let date = jiff::Timestamp::now().to_string();
    wait();
    let _leak = heap.allocate("leak", 7);
    assert_eq!(holders(&folder, &[".", "--from", &date, "--save", "late.pb.gz"]), ["leak 7"]);
    assert_eq!(holders(&folder, &["late.pb.gz"]), ["leak 7"]);
    assert_eq!(holders(&folder, &[".", "--from", "0s"]), ["cache 50", "leak 7"]);
    let never = format!("{}s", started.elapsed().as_secs() + 3600);
    let text = lines(&read(&folder, &[".", "--from", &never]));
    assert!(
        text[1].starts_with("57.0 MiB in use now") && text[1].contains("the 0 B allocated after")
    );
    assert!(text.last().unwrap().ends_with("so --from leaves out everything."), "{text:?}");
}

#[test]
fn each_moment_points_to_the_other_if_that_has_another_holder() {
    let folder = tempfile::tempdir().unwrap();
    let heap = Guest::new(&folder);
    let index = heap.allocate("index", 150);
    assert!(!read(&folder, &["."]).out.contains("--peak"));
    drop(index);
    let _leak = heap.allocate("sessions", 60);
    let [end, peak] =
        [&[".", "--from", "0s"][..], &[".", "--peak"]].map(|all| read(&folder, all).out);
    assert!(end.ends_with("To see index, with 150.0 MiB at the peak, add --peak.\n"), "{end}");
    assert!(peak.ends_with("To see sessions, with 60.0 MiB now, leave out --peak.\n"), "{peak}");
    assert!(
        end.matches("Shown here").count() == 1 && end.contains("That includes 150.0 MiB"),
        "{end}"
    );
}

#[test]
fn a_copy_reads_the_same_and_a_cut_one_is_marked_as_partial() {
    let folder = tempfile::tempdir().unwrap();
    let heap = Guest::new(&folder);
    let _kept: Vec<_> = (0..500).map(|_| heap.allocate("cache", 1)).collect();
    let path = live_file_in(&folder);
    let bytes = start_of(&path);
    let expected = json!([["cache", 500 * MIB, 500 * MIB], ["main", 0, 500 * MIB]]);
    let packed = compressed(niffler::Format::Gzip, &bytes);
    assert_eq!(figures(&run(&["copy", "--json"], &[("copy", &packed)]).0), expected);
    let piped =
        finish(command_in(&folder, &["-", "--json"]).stdin(std::fs::File::open(&path).unwrap()));
    assert_eq!(figures(&piped), expected);
    assert!(run(&["cut"], &[("cut", &bytes[..8192])]).0.out.contains("This answer is partial."));
    assert!(run(&["cut"], &[("cut", &bytes[..20])]).0.errors.contains("cut off in its header"));
}

#[test]
fn what_needs_a_live_file_says_so() {
    let (saved, _) = run(&["heap", "--peak"], &[("heap", &profile_of(&[(&["main"], 7)], ""))]);
    assert!(saved.errors.contains("need a live file, and heap is a saved profile"));
    let mut plain = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let errors = read(".", &["--pid", &plain.id().to_string()]).errors;
    plain.wait().unwrap();
    assert!(errors.contains("keeps no live file: start it with GC_TRACER_LIVE"), "{errors}");
}

#[test]
fn a_live_file_that_is_given_as_a_log_gets_the_right_command_however_it_comes() {
    let folder = tempfile::tempdir().unwrap();
    let _heap = Guest::new(&folder);
    let path = live_file_in(&folder);
    let start = start_of(&path);
    let packed = compressed(niffler::Format::Gzip, &start);
    for (name, input) in [(path.to_str().unwrap(), vec![]), ("-", start), ("-", packed)] {
        let errors = crate::run(&[name], input).errors;
        let advice = format!("not a GC log. Run `gc-tracer profile {name}`");
        assert!(errors.contains(&advice), "{errors}");
    }
}
