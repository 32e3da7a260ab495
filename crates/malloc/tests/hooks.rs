//! The library in C programs, over glibc's allocator.
#![cfg(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]

mod common;

use common::{PACKAGE, Scratch, allocated_bytes, large_blocks_in_use, succeed};
use gc_tracer::profile::live::Ending;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

/// Only Cargo knows where it builds the library.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    let messages = succeed(cargo.args(["build", "--message-format=json"]).current_dir(PACKAGE));
    messages.split('"').find(|text| text.ends_with("/libgc_tracer_malloc.so")).unwrap().into()
});

#[test]
fn malloc_and_each_of_its_kin_count_a_block_once() {
    let scratch = Scratch::new();
    scratch.assert_each_form_counts_once(&scratch.build("kin.c", &[]), LIBRARY.as_os_str(), 12);
}

#[test]
fn the_sized_frees_end_a_sample() {
    let scratch = Scratch::new();
    let allocator = scratch.path("allocator.so");
    let built = scratch.build("sized.c", &["-DLIBRARY", "-shared", "-fPIC"]);
    std::fs::rename(built, &allocator).unwrap();
    let program = scratch.build("sized.c", &[allocator.to_str().unwrap()]);
    scratch.assert_each_form_counts_once(&program, LIBRARY.as_os_str(), 2);
}

#[test]
fn the_host_sees_no_change_of_errno_floats_threads_descriptors_or_symbols() {
    let scratch = Scratch::new();
    let program = scratch.build("promises.c", &["-lm", "-ldl"]);
    let alone = succeed(&mut scratch.command(&program));
    assert_eq!(succeed(&mut scratch.sampled(&program, &*LIBRARY)), alone);
    assert!(allocated_bytes(&scratch.heaps()[0]) > 150e6);

    assert_eq!(succeed(scratch.sampled(&program, &*LIBRARY).env_remove("GC_TRACER_LIVE")), alone);
    assert_eq!(scratch.path("").read_dir().unwrap().count(), 1, "it wrote a file unasked");
}

#[test]
fn a_folder_that_cannot_be_made_costs_the_host_one_line() {
    let scratch = Scratch::new();
    let mut command = scratch.sampled(scratch.build("ends.c", &[]), &*LIBRARY);
    let output = command.arg("exit").env("GC_TRACER_LIVE", "ends/heaps").output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(errors.starts_with("gc-tracer: GC_TRACER_LIVE: cannot keep a live file"), "{errors}");
    assert_eq!(errors.lines().count(), 1);
}

#[test]
fn each_file_says_how_its_own_process_ended() {
    let scratch = Scratch::new();
    let program = scratch.build("ends.c", &[]);
    let (exited, killed) = ((Ending::Exited, 1), (Ending::None, 1));
    for (way, expected) in [
        ("exit", &[exited][..]),
        ("_exit", &[exited]),
        ("_Exit", &[exited]),
        ("quick_exit", &[exited]),
        // The second program starts in another folder, and still finds the first one's.
        ("exec", &[(Ending::Replaced, 1), exited]),
        ("failed exec", &[killed]),
        ("vfork", &[killed]),
        ("fork", &[killed, (Ending::Exited, 2)]),
    ] {
        scratch.sampled(&program, &*LIBRARY).arg(way).status().unwrap();
        let files = scratch.heaps();
        let seen = files.iter().map(|file| (file.summary.ending, large_blocks_in_use(file)));
        assert_eq!(seen.collect::<Vec<_>>(), expected, "{way}");
    }
}

#[test]
fn a_worker_that_drops_its_privileges_has_its_file_by_then() {
    let scratch = Scratch::new();
    succeed(&mut scratch.sampled(scratch.build("worker.c", &[]), &*LIBRARY));
    let large: Vec<_> = scratch.heaps().iter().map(large_blocks_in_use).collect();
    assert_eq!(large, [0, 1]);
}
