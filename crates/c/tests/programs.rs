//! Compiles C programs against the header and the shared library, and runs them.
#![cfg(target_os = "linux")]

mod common;

use common::{LIBRARY, Program, declarations, output_of};
use std::fmt::Write;
use std::fs;

#[test]
fn each_part_gives_the_right_values() {
    check_interface("include");
}

#[test]
fn a_program_built_with_the_header_of_0_2_0_still_works() {
    check_interface("tests/0.2.0");
}

fn check_interface(headers: &str) {
    let program = Program::with(include_str!("interface.c"), headers, [&*LIBRARY]);
    output_of(&mut program.command());
    for saved in ["slow", "profiles"] {
        assert_ne!(fs::read_dir(program.path(saved)).unwrap().count(), 0, "{saved}");
    }
    let profile = fs::File::open(program.path("heap.pb.gz")).unwrap();
    let mut bytes = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(profile), &mut bytes).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    assert!(text.contains("guest_parse") && text.contains("guest_main"));
}

#[test]
fn every_function_survives_null_pointers() {
    let mut source = "#include <gc_tracer.h>\n#include <stdio.h>\nint main(void) {\n".to_owned();
    for (result, name, parameters) in declarations() {
        let call = format!("{name}({})", vec!["0"; parameters].join(", "));
        // Stopping no monitor is like freeing nothing.
        if result == "void" || name == "gct_monitor_stop" {
            writeln!(source, "{call};").unwrap();
        } else {
            let print = r#"printf("%d %s\n", result, gct_last_error());"#;
            writeln!(source, "{{ gct_result result = {call}; {print} }}").unwrap();
        }
    }
    let printed = output_of(&mut Program::new(&(source + "}\n")).command());
    assert!(printed.lines().count() > 60, "{printed}");
    assert!(printed.lines().all(|line| line.starts_with("-1 ") && line.contains(" is null: ")));
}
