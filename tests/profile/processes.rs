//! What takes a process of its own: forks, separate runs, a replaced binary, and memory.

use crate::common::fork::fork_under_load;
use crate::decoded::{IN_USE_BYTES, Profile};
use crate::guest::{bulky_stack, flat, guest, stack};
use crate::{HEAP, Own};
use std::collections::BTreeSet;
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

const IS_CHILD: &str = "PROFILE_TEST_CHILD";

/// Runs the calling test alone in `program`, and returns what it printed.
fn run_again(program: &Path) -> String {
    let mut command = Command::new(program);
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).env(IS_CHILD, "1");
    let output = command.output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}{errors}");
    printed
}

pub fn in_own_process(test: impl FnOnce()) {
    match env::var_os(IS_CHILD) {
        Some(_) => test(),
        None => drop(run_again(&env::current_exe().unwrap())),
    }
}

#[test]
fn a_binary_that_is_replaced_while_it_runs_keeps_its_names() {
    let program = env::current_exe().unwrap();
    if env::var_os(IS_CHILD).is_none() {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let copy = folder.path().join("service");
        // By another process, since a fork here could inherit the open copy and make it busy.
        assert!(Command::new("cp").args([&program, &copy]).status().unwrap().success());
        return drop(run_again(&copy));
    }
    let heap = Own::new();
    heap.sample(100);
    fs::remove_file(&program).unwrap();
    fs::copy("/bin/sh", &program).unwrap();
    let profile = heap.profile();
    assert_eq!(profile.flat()["profile::Own::sample"][IN_USE_BYTES], 100.0);
    assert_eq!(Path::new(&profile.strings[profile.mappings[0].file as usize]), program);
}

/// Which of 64 blocks are sampled, each with a chance of a half, as bits.
fn native_choices() -> u64 {
    let in_use =
        || Profile::read(|out| HEAP.write_profile_without_names(out)).totals()[IN_USE_BYTES];
    let blocks: [_; 64] = std::array::from_fn(|_| black_box(Vec::<u8>::with_capacity(700_000)));
    HEAP.stop_sampling();
    blocks.into_iter().fold(0, |bits, block| {
        let before = in_use();
        drop(block);
        2 * bits + u64::from(in_use() < before - 1e6)
    })
}

#[test]
fn runs_of_one_program_sample_independently() {
    if env::var_os(IS_CHILD).is_some() {
        HEAP.start_sampling(1_000_000);
        return println!("chose {};", native_choices());
    }
    let choices = |printed: String| {
        printed.split_once("chose ").unwrap().1.split(';').next().map(str::to_owned)
    };
    let runs: BTreeSet<_> =
        (0..4).map(|_| choices(run_again(&env::current_exe().unwrap()))).collect();
    assert_eq!(runs.len(), 4);
}

pub fn from_forked_child(work: impl FnOnce() -> u64) -> u64 {
    let (mut reader, mut writer) = io::pipe().unwrap();
    // SAFETY: the child runs only what is under test, and then exits.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            libc::alarm(60);
            libc::_exit(writer.write_all(&work().to_ne_bytes()).is_err().into());
        }
        libc::waitpid(pid, std::ptr::null_mut(), 0);
    }
    drop(writer);
    let mut result = [0; 8];
    reader.read_exact(&mut result).unwrap();
    u64::from_ne_bytes(result)
}

#[test]
fn forked_children_sample_independently_from_their_first_sample() {
    in_own_process(|| {
        HEAP.start_sampling(1_000_000);
        let profiler = guest(1_000_000);
        let mut sampler = profiler.sampler();
        // Both countdowns are under way at the fork. A guest's children share its first 32 KiB.
        drop((black_box(Box::new(0)), sampler.allocated(1, stack("parent"))));
        let mut guest_choices = || {
            let mut choose = || sampler.allocated(700_000, stack("child")).is_some();
            (0..64).fold(0, |bits, _| 2 * bits + u64::from(choose()))
        };
        let native: BTreeSet<_> = (0..30).map(|_| from_forked_child(native_choices)).collect();
        let guest: BTreeSet<_> = (0..30).map(|_| from_forked_child(&mut guest_choices)).collect();
        assert_eq!((native.len(), guest.len()), (30, 30));
        let first_choices: BTreeSet<_> = native.iter().map(|bits| bits >> 63).collect();
        assert_eq!(first_choices.len(), 2);
    });
}

#[test]
fn a_child_that_is_forked_while_others_sample_and_write_does_both_itself() {
    in_own_process(|| {
        HEAP.start_sampling(8192);
        let profiler = guest(1);
        let load = || {
            (0..2000).for_each(|_| drop(black_box(Vec::<u8>::with_capacity(100_000))));
            drop(profiler.sampler().allocated(100, stack("parent")));
            profiler.write_profile(io::sink()).unwrap();
            HEAP.write_profile_without_names(io::sink()).unwrap();
        };
        fork_under_load(load, || {
            let before = gc_tracer::allocator::usage().allocated_bytes;
            let _kept = black_box(Vec::<u8>::with_capacity(77_000_000));
            let is_counted = gc_tracer::allocator::usage().allocated_bytes - before == 77_000_000;
            let _token = profiler.sampler().allocated(100, stack("child"));
            let native = Profile::read(|out| HEAP.write_profile_without_names(out));
            is_counted
                && native.totals()[IN_USE_BYTES] >= 77e6
                && flat(&profiler)["child"][IN_USE_BYTES] == 100.0
        });
    });
}

#[test]
fn a_child_that_is_forked_while_another_thread_looks_up_names_gets_its_names() {
    in_own_process(|| {
        let heap = Own::new();
        heap.sample(100);
        thread::scope(|scope| {
            // Nearly all of a profile's time goes into the names.
            let writer = scope.spawn(|| (0..2).for_each(|_| drop(heap.profile())));
            while !writer.is_finished() {
                thread::sleep(std::time::Duration::from_millis(5));
                let named = || heap.profile().flat()["profile::Own::sample"][IN_USE_BYTES] as u64;
                assert_eq!(from_forked_child(named), 100);
            }
        });
    });
}

/// The process's private memory, which has all the profiler's.
pub fn resident_bytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    1024 * line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
}

#[test]
fn threads_that_do_nothing_but_sample_take_little_memory() {
    in_own_process(|| {
        let (profiler, at_first) = (guest(1), resident_bytes());
        let sample = || {
            let mut sampler = profiler.sampler();
            let step = |site| {
                drop(sampler.allocated(100, bulky_stack(site)));
                if site % 500 == 0 { resident_bytes().saturating_sub(at_first) } else { 0 }
            };
            (0..8000).map(step).max()
        };
        let peaks = thread::scope(|scope| {
            [(); 16].map(|()| scope.spawn(sample)).map(|thread| thread.join().unwrap())
        });
        // All the samples together take 260 MB.
        assert!(peaks.iter().all(|&peak| peak < Some(30_000_000)), "{peaks:?}");
    });
}

#[test]
fn memory_follows_the_peak_of_the_live_samples_and_a_token_never_frees() {
    in_own_process(|| {
        let (profiler, at_first) = (guest(1), resident_bytes());
        let mut sampler = profiler.sampler();
        let mut tokens: Vec<_> =
            (0..20_000).map(|site| sampler.allocated(100, bulky_stack(site))).collect();
        let at_peak = resident_bytes() - at_first;
        assert!((40_000_000..80_000_000).contains(&at_peak), "{at_peak}");
        tokens.truncate(1000);
        (20_000..120_000).for_each(|site| drop(sampler.allocated(100, bulky_stack(site))));
        // Without reuse, those would have taken five times as much again.
        assert!(resident_bytes() - at_first < at_peak * 7 / 5);
        drop((sampler, profiler));
        tokens.clear();
        assert!(resident_bytes() - at_first > at_peak - 1_000_000);
        // The next profiler to be dropped frees what the tokens left.
        drop(guest(1));
        assert!(resident_bytes() < at_first + 2_000_000);
    });
}
