//! The library's aarch64 build under qemu. `.ci/targets` builds it, and names it in `AARCH64_LIBRARY`.
#![cfg(target_os = "linux")]

mod common;

use common::{PACKAGE, Scratch, succeed};
use std::{env, fs};

#[test]
fn malloc_and_each_of_its_kin_count_a_block_once() {
    let (scratch, library) = (Scratch::new(), env::var("AARCH64_LIBRARY").unwrap());
    let source = format!("{PACKAGE}/tests/programs/kin.c");
    succeed(scratch.command("aarch64-linux-gnu-gcc").args(["-O1", "-fno-builtin", &source]));
    let emulate = "exec qemu-aarch64 -L /usr/aarch64-linux-gnu -E";
    fs::write(scratch.path("kin"), format!("#!/bin/sh\n{emulate} 'LD_PRELOAD={library}' a.out $1"))
        .unwrap();
    succeed(scratch.command("chmod").args(["+x", "kin"]));
    scratch.assert_each_form_counts_once(&scratch.path("kin"), "".as_ref(), 12);
    let deepest = scratch.heaps()[0].profile.samples.iter().map(|one| one.stack.len()).max();
    assert!(deepest >= Some(4), "no stack goes from `main` to `_start`");
}
