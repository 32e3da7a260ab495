//! Compiles C programs against the header and the shared library, and runs them.
#![cfg(target_os = "linux")]

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs};
use tempfile::TempDir;

/// Returns the folder in which the program ran, and what it printed.
fn run(source: &str) -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("program.c"), source).unwrap();
    let succeed = |command: &mut Command| {
        let output = command.current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    // Cargo builds the library into the folder of this test.
    let library = env::current_exe().unwrap().with_file_name("libgc_tracer_c.so");
    succeed(
        Command::new(env::var_os("CC").unwrap_or("cc".into()))
            .args(["-std=c99", "-Wall", "-Wextra", "-pedantic", "-pthread", "program.c", "-I"])
            .args([Path::new(env!("CARGO_MANIFEST_DIR")).join("include"), library])
            .args(["-lm", "-o", "program"]),
    );
    let printed = succeed(&mut Command::new(folder.path().join("program")));
    (folder, printed)
}

#[test]
fn each_part_gives_the_right_values() {
    let (folder, _) = run(include_str!("interface.c"));
    for saved in ["slow", "profiles"] {
        assert_ne!(fs::read_dir(folder.path().join(saved)).unwrap().count(), 0, "{saved}");
    }
    let profile = fs::File::open(folder.path().join("heap.pb.gz")).unwrap();
    let mut bytes = Vec::new();
    std::io::copy(&mut flate2::read::GzDecoder::new(profile), &mut bytes).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    assert!(text.contains("guest_parse") && text.contains("guest_main"));
}

#[test]
fn every_function_survives_null_pointers() {
    let mut source = "#include <gc_tracer.h>\n#include <stdio.h>\nint main(void) {\n".to_owned();
    let header = include_str!("../include/gc_tracer.h");
    let code: String = header.lines().filter(|line| !line.starts_with(['/', '#'])).collect();
    for declaration in code.split(';') {
        let Some((result @ ("gct_result" | "void"), rest)) = declaration.split_once(' ') else {
            continue;
        };
        let (name, parameters) = rest.split_once('(').unwrap();
        let call = format!("{name}({})", vec!["0"; parameters.split(',').count()].join(", "));
        // Stopping no monitor is like freeing nothing.
        if result == "void" || name == "gct_monitor_stop" {
            writeln!(source, "{call};").unwrap();
        } else {
            let print = r#"printf("%d %s\n", result, gct_last_error());"#;
            writeln!(source, "{{ gct_result result = {call}; {print} }}").unwrap();
        }
    }
    let (_, printed) = run(&(source + "}\n"));
    assert!(printed.lines().count() > 60, "{printed}");
    assert!(printed.lines().all(|line| line.starts_with("-1 ") && line.contains(" is null: ")));
}
