//! Where the names of a stripped program are found.

use gc_tracer::profile::Frame;
use gc_tracer::profile::reading::{Location, Module, Profile};
use std::path::Path;
use std::process::Command;

/// Its one function has the symbol of a C++ function, and lies at a known address.
const SOURCE: &str = r#"void add(void) __asm__("_ZN4shop3addEi");
    void add(void) {}"#;
const ADDRESS: u64 = 0x40_0000;

/// Builds `/app/prog` under a root of its own, as a container has, and runs `script` beside it. It
/// returns the frames that are then found for the function.
fn frames_after(script: &str, build_id: &str) -> Vec<Frame> {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("app");
    std::fs::create_dir_all(folder.join(".debug")).unwrap();
    std::fs::write(folder.join("shop.c"), SOURCE).unwrap();
    let style = if build_id.is_empty() { "none".to_owned() } else { format!("0x{build_id}") };
    let flags = format!("-g -shared -nostdlib -Wl,-Ttext={ADDRESS:#x},--build-id={style}");
    let script = format!(
        "cc {flags} shop.c -o prog && objcopy --only-keep-debug prog kept && strip prog && {script}"
    );
    assert!(
        Command::new("sh").args(["-c", &script]).current_dir(&folder).status().unwrap().success()
    );
    let module = Module {
        code: 0..u64::MAX,
        path: "/app/prog".into(),
        build_id: build_id.into(),
        files: vec![folder.join("prog")],
        ..Module::default()
    };
    let locations = vec![Location { address: ADDRESS + 1, module: Some(0), frames: Vec::new() }];
    let mut profile = Profile { modules: vec![module], locations, ..Profile::default() };
    profile.find_names(root.path());
    profile.locations.remove(0).frames
}

#[test]
fn a_debug_file_is_found_wherever_it_is_usually_put() {
    let by_id = "mkdir -p ../usr/lib/debug/.build-id/ab && mv kept ../usr/lib/debug/.build-id/ab/cdef01.debug";
    for (script, build_id) in [
        ("mv kept .debug/prog && objcopy --add-gnu-debuglink=.debug/prog prog", "abcdef01"),
        ("mv kept .debug/prog", "abcdef01"),
        ("mv kept prog.debug", "abcdef01"),
        (by_id, "abcdef01"),
        ("objcopy --add-gnu-debuglink=kept prog", ""),
    ] {
        let [frame] = &frames_after(script, build_id)[..] else { panic!("{script}") };
        assert_eq!((&*frame.function, &*frame.system_name), ("shop::add", "_ZN4shop3addEi"));
        assert!(Path::new(&*frame.file).ends_with("shop.c") && frame.line == 2, "{script}");
    }
}

#[test]
fn the_debug_file_of_another_build_gives_no_lines() {
    let other =
        "cc -g -shared -nostdlib -Wl,-Ttext=0x400000,--build-id=0x1234 shop.c -o prog.debug";
    let changed = "objcopy --add-gnu-debuglink=kept prog && echo >>kept";
    for (script, build_id) in [(other, "abcdef01"), (changed, "")] {
        // The name is one that the library exports.
        let lines: Vec<_> = frames_after(script, build_id).iter().map(|frame| frame.line).collect();
        assert_eq!(lines, [0], "{script}");
    }
}
