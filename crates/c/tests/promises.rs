//! The C library's promises to its host, which `docs/promises.md` lists.
#![cfg(target_os = "linux")]

mod common;

use common::{LIBRARY, PACKAGE, Program, declarations, output_of};
use gc_tracer::profile::live::{Ending, LiveFile};
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

/// Runs one of the hosts in `hosts.c`.
fn run_host(name: &str) {
    output_of(Program::new(include_str!("hosts.c")).command().arg(name));
}

/// Runs `interface.c` with the checks of `unchanged.h` around each call.
fn check_every_call(definitions: &str) {
    let mut source = format!("{definitions}\n#include \"unchanged.h\"\n");
    for (result, name, _) in declarations() {
        let call = format!("{name}(__VA_ARGS__)");
        let call = if result == "void" { format!("({call}, 0)") } else { call };
        source += &format!("#define {name}(...) (before(), after(\"{name}\", {call}))\n");
    }
    output_of(&mut Program::new(&(source + include_str!("interface.c"))).command());
}

#[test]
#[cfg(target_env = "gnu")]
fn a_guest_s_sample_takes_nothing_from_malloc() {
    run_host("counts_mallocs");
}

#[test]
fn a_sample_goes_on_while_another_thread_is_stopped_in_one() {
    run_host("stops_a_thread_in_a_sample");
}

#[test]
fn no_call_changes_errno_or_signals_or_floating_point_flags() {
    check_every_call("");
}

#[test]
fn no_call_springs_a_floating_point_trap() {
    check_every_call("#define TRAPS");
}

#[test]
#[cfg(target_env = "gnu")]
fn the_monitor_s_threads_do_not_inherit_floating_point_traps() {
    run_host("enables_traps");
}

#[test]
fn only_a_monitor_starts_a_thread() {
    run_host("counts_threads");
}

#[test]
fn no_descriptor_is_held_between_calls() {
    run_host("counts_descriptors");
}

#[test]
#[cfg(target_env = "gnu")]
fn a_child_that_was_forked_during_the_clock_s_calibration_runs() {
    run_host("forks_during_calibration");
}

#[test]
#[cfg(target_env = "gnu")]
fn a_child_that_was_forked_at_any_allocation_of_another_thread_runs() {
    run_host("forks_at_each_malloc");
}

#[test]
fn a_c_host_s_live_file_has_its_samples_after_a_kill() {
    let program = Program::new(include_str!("hosts.c"));
    assert_eq!(program.command().arg("is_killed").status().unwrap().signal(), Some(libc::SIGKILL));
    let path = program.path("live").read_dir().unwrap().next().unwrap().unwrap().path();
    let LiveFile { summary, samples, .. } = LiveFile::read(&File::open(path).unwrap()).unwrap();
    let in_use = samples.iter().filter(|sample| sample.in_use).map(|sample| sample.weight.bytes);
    assert_eq!((in_use.collect(), summary.peak_bytes), (vec![1_048_576.0], 2 << 20));
    assert_eq!((summary.is_alive, summary.ending), (false, Ending::None));
}

#[test]
fn a_closed_pipe_raises_no_signal_in_a_c_host() {
    run_host("closes_its_pipe");
}

#[test]
fn a_limit_on_files_raises_no_signal_in_a_c_host() {
    run_host("limits_its_files");
}

#[test]
fn a_thread_is_not_cancelled_inside_a_call() {
    run_host("cancels_a_thread");
}

#[test]
fn recording_and_pauses_run_in_a_sandbox() {
    run_host("enters_a_sandbox");
}

#[test]
fn a_thread_can_end_after_the_library_was_unloaded() {
    let program = Program::with(include_str!("unloads.c"), "include", [""; 0]);
    output_of(program.command().arg(&*LIBRARY));
}

#[test]
fn the_sealed_archive_works_and_defines_only_our_own_symbols() {
    let folder = tempfile::tempdir().unwrap();
    let archive = folder.path().join("libgc_tracer_c.a");
    let mut seal = Command::new(Path::new(PACKAGE).join("seal-archive"));
    output_of(seal.args([&LIBRARY.with_extension("a"), &archive]));
    let symbols = output_of(Command::new("nm").args(["-g", "--defined-only"]).arg(&archive));
    let names = symbols.lines().filter_map(|line| line.split(' ').nth(2));
    let (ours, others): (Vec<_>, Vec<_>) = names.partition(|name| name.starts_with("gct_"));
    assert!(ours.contains(&"gct_step") && others.is_empty(), "{others:?}");
    output_of(&mut Program::with(include_str!("interface.c"), "include", [archive]).command());
}
