//! The library over each allocator, and in programs that have a `new` of their own.

use crate::common::{Scratch, allocated_bytes, installed_library, large_blocks_in_use, succeed};
use std::ffi::OsString;
use std::path::PathBuf;

const JEMALLOC: &str = "libjemalloc.so.2";
const MIMALLOC: &str = "libmimalloc.so.2";
const TCMALLOC: &str = "libtcmalloc_minimal.so.4";

/// The program and its `LD_PRELOAD`, with the allocator preloaded and then with it linked.
fn both_ways(scratch: &Scratch, source: &str, allocator: &str) -> [(PathBuf, OsString); 2] {
    let ours = installed_library("malloc");
    let plain = scratch.path("plain");
    std::fs::rename(scratch.build(source, &[]), &plain).unwrap();
    let linked = scratch.build(source, &[&format!("-l:{allocator}")]);
    [(plain, format!("{}:{allocator}", ours.display()).into()), (linked, ours.into())]
}

fn each_form_counts_once(allocator: &str, kin: usize) {
    let scratch = Scratch::new();
    for (source, forms) in [("operators.cpp", 12), ("kin.c", kin)] {
        for (program, preload) in both_ways(&scratch, source, allocator) {
            scratch.assert_each_form_counts_once(&program, &preload, forms);
        }
    }
}

#[test]
fn each_form_counts_once_over_glibc() {
    let (scratch, ours) = (Scratch::new(), installed_library("malloc"));
    for source in ["operators.cpp", "kin.c"] {
        scratch.assert_each_form_counts_once(&scratch.build(source, &[]), ours.as_os_str(), 12);
    }
}

#[test]
fn each_form_counts_once_over_jemalloc() {
    each_form_counts_once(JEMALLOC, 11);
}

#[test]
fn each_form_counts_once_over_mimalloc() {
    each_form_counts_once(MIMALLOC, 12);
}

#[test]
fn each_form_counts_once_over_tcmalloc() {
    each_form_counts_once(TCMALLOC, 12);
}

#[test]
fn the_program_keeps_its_allocator() {
    let scratch = Scratch::new();
    let program = scratch.build("promises.c", &["-lm", "-ldl"]);
    let over_glibc = succeed(&mut scratch.command(&program));
    for allocator in [JEMALLOC, MIMALLOC, TCMALLOC] {
        let alone = succeed(scratch.command(&program).env("LD_PRELOAD", allocator));
        assert_ne!(alone, over_glibc);
        assert_eq!(succeed(scratch.run(&program).env("LD_PRELOAD", allocator)), alone);
    }
}

#[test]
fn a_program_with_address_sanitizer_runs_and_is_seen() {
    let scratch = Scratch::new();
    let mut run = scratch.run(scratch.build("ends.c", &["-fsanitize=address"]));
    crate::Ended::of(run.arg("exit").env("ASAN_OPTIONS", "detect_leaks=0")).assert(3, "32.0 MiB");
}

/// Debian builds mimalloc as C, so its `new` aborts where the others throw.
#[test]
fn a_failing_new_throws_through_us() {
    let scratch = Scratch::new();
    for allocator in ["libstdc++.so.6", JEMALLOC, TCMALLOC] {
        for (program, preload) in both_ways(&scratch, "throws.cpp", allocator) {
            assert_eq!(succeed(&mut scratch.sampled(program, preload)), "caught\n");
            assert_eq!(large_blocks_in_use(&scratch.heaps()[0]), 1);
        }
    }
}

#[test]
fn a_program_a_library_or_a_plugin_keeps_its_own_new() {
    let (scratch, ours) = (Scratch::new(), installed_library("malloc"));
    let assert_keeps = |command: &mut std::process::Command| {
        assert_eq!(succeed(command), "5001\n");
        let file = &scratch.heaps()[0];
        assert_eq!(large_blocks_in_use(file), 1);
        assert!(allocated_bytes(file) < 40e6, "{}", allocated_bytes(file));
    };
    let program = scratch.build("plugin.cpp", &["-DOWN_NEW", "-l:libjemalloc.so.2"]);
    assert_keeps(&mut scratch.sampled(program, &ours));

    let plugin = scratch.build("plugin.cpp", &["-DOWN_NEW", "-shared", "-fPIC"]);
    assert_keeps(scratch.sampled(scratch.build("host.c", &["-ldl"]), &ours).arg(&plugin));
    let linked = scratch.build("host.c", &["-ldl", plugin.to_str().unwrap()]);
    assert_keeps(scratch.sampled(linked, &ours).arg(&plugin));
}

#[test]
fn a_plugin_in_a_c_program_has_a_working_new_and_is_counted() {
    let scratch = Scratch::new();
    let early = scratch.build("early.c", &["-shared", "-fPIC", "-ldl"]);
    // A plugin that is loaded before our constructor gets our stand-in, which cannot throw.
    for (last_size, link) in [("-ULAST_SIZE", "-ldl"), ("-DLAST_SIZE=1", early.to_str().unwrap())] {
        let plugin = scratch.build("plugin.cpp", &["-shared", "-fPIC", last_size]);
        let mut host =
            scratch.sampled(scratch.build("host.c", &["-ldl", link]), installed_library("malloc"));
        assert_eq!(succeed(host.arg(plugin)), "0\n");
        let ratio = allocated_bytes(&scratch.heaps()[0]) / (4999_u64 << 20) as f64;
        assert!((0.95..1.05).contains(&ratio), "{ratio}");
    }
}

#[test]
fn a_sample_adds_at_most_a_kibibyte_to_the_stack() {
    let scratch = Scratch::new();
    // Binding a function at its first call would take more stack than all the rest.
    let program = scratch.build("stack.c", &["-Wl,-z,now"]);
    let alone: usize = succeed(&mut scratch.command(&program)).parse().unwrap();
    let sampled: usize =
        succeed(&mut scratch.sampled(&program, installed_library("malloc"))).parse().unwrap();
    assert!(allocated_bytes(&scratch.heaps()[0]) > 500e6);
    assert!(sampled <= alone + 1024, "{sampled} bytes, against {alone}");
}
