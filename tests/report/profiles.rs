//! `gc-tracer profile`, on profiles that are written by hand and by the library.

use crate::files::compressed;
use crate::{Run, finish};
use prost::encoding::{bytes, uint64};
use serde_json::{Value, json};
use std::process::Command;

/// A message of pprof's whose fields are all numbers, by their tags.
fn numbers(fields: impl IntoIterator<Item = (u32, u64)>) -> Vec<u8> {
    let mut message = Vec::new();
    fields.into_iter().for_each(|(tag, number)| uint64::encode(tag, &number, &mut message));
    message
}

/// A profile of bytes in use. Each stack has its outermost function first.
fn profile_of(stacks: &[(&[&str], u64)], drop_frames: &str) -> Vec<u8> {
    let (mut out, mut strings) = (numbers([(7, 2)]), vec!["", "inuse_space", drop_frames]);
    bytes::encode(1, &numbers([(1, 1)]), &mut out);
    for &(stack, value) in stacks {
        let mut sample = vec![(2, value)];
        for name in stack.iter().rev() {
            // One number serves as the string's index, the function's id and the location's.
            let id = strings.len() as u64;
            strings.push(name);
            let mut location = numbers([(1, id)]);
            bytes::encode(4, &numbers([(1, id)]), &mut location);
            bytes::encode(4, &location, &mut out);
            bytes::encode(5, &numbers([(1, id), (2, id)]), &mut out);
            sample.push((1, id));
        }
        bytes::encode(2, &numbers(sample), &mut out);
    }
    strings.iter().for_each(|text| bytes::encode(6, &text.as_bytes().to_vec(), &mut out));
    out
}

/// Runs the command in a folder that has these files, and returns the page too, if it wrote one.
fn run(arguments: &[&str], files: &[(&str, &[u8])]) -> (Run, String) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_gc-tracer"));
    let run = finish(command.current_dir(&folder).arg("profile").args(arguments));
    (run, std::fs::read_to_string(folder.path().join("page.html")).unwrap_or_default())
}

fn figures(run: &Run) -> Value {
    assert!(run.succeeded, "{}", run.errors);
    let all: Value = serde_json::from_str(&run.out).unwrap();
    let functions = all["functions"].as_array().unwrap().iter();
    functions.map(|one| json!([one["name"], one["flat"], one["cumulative"]])).collect()
}

#[test]
fn recursion_counts_once_and_dropped_frames_not_at_all() {
    let stacks: [(&[_], _); 3] = [
        (&["main", "walk", "walk"], 300),
        (&["main", "walk", "malloc", "inner"], 50),
        (&["main"], 7),
    ];
    let packed = compressed(niffler::Format::Gzip, &profile_of(&stacks, "mall.*"));
    let (json, _) = run(&["heap", "--json"], &[("heap", &packed)]);
    assert_eq!(figures(&json), json!([["walk", 350, 350], ["main", 7, 357]]));
    let (text, _) = run(&["heap"], &[("heap", &packed)]);
    assert!(
        text.out.starts_with("357 B in use.\n") && text.out.contains("350 B   98.0%  walk"),
        "{}",
        text.out
    );
}

#[test]
fn a_base_leaves_what_changed() {
    let old = profile_of(
        &[(&["main", "cache"], 900), (&["main", "leak"], 100), (&["main", "batch"], 40)],
        "",
    );
    let new = profile_of(&[(&["main", "leak"], 600), (&["main", "cache"], 900)], "");
    let (run, page) = run(
        &["new", "--base", "old", "--json", "--html", "page.html"],
        &[("old", &old), ("new", &new)],
    );
    assert_eq!(figures(&run), json!([["leak", 500, 500], ["batch", -40, -40], ["main", 0, 460]]));
    assert!(page.contains("<title>leak (500 bytes, 100.00%)") && !page.contains("<title>cache"));
}

#[test]
fn names_stay_text_and_stay_whole() {
    let profile =
        profile_of(&[(&["# main", "<[u8; 4]>::f</svg><script>\x1b[2J", "worker 3"], 64)], "");
    let (run, page) = run(&["heap", "--html", "page.html"], &[("heap", &profile)]);
    assert!(run.out.contains("<[u8; 4]>::f</svg><script>\\u{1b}[2J"), "{}", run.out);
    assert_eq!(
        (page.matches("<script").count(), page.matches("(64 bytes, 100.00%)").count()),
        (1, 3)
    );
    assert!(page.contains("<title>worker 3 (") && page.contains("<title># main ("));
}

#[test]
fn a_damaged_or_oversized_file_gets_an_error() {
    let whole = profile_of(&[(&["main", "leak"], 600)], "");
    let packed = compressed(niffler::Format::Gzip, &whole);
    let mut dangling = whole.clone();
    bytes::encode(2, &numbers([(1, 99), (2, 1)]), &mut dangling);
    let huge = compressed(niffler::Format::Zstd, &vec![0; 1 << 20]).repeat(257);
    for (bytes, expected) in [
        (&packed[..packed.len() - 9], "cut or damaged"),
        (&whole[..whole.len() - 2], "not a pprof profile"),
        (b"", "not a pprof profile"),
        (crate::NODE_20.as_bytes(), "not a pprof profile"),
        (&dangling, "lacks a location"),
        (&huge, "over the limit of 256 MiB"),
    ] {
        let (run, _) = run(&["heap"], &[("heap", bytes)]);
        assert_eq!(run.code, Some(1));
        assert!(
            run.errors.contains("cannot read heap: ") && run.errors.contains(expected),
            "{}",
            run.errors
        );
    }
    let (run, _) = run(&["heap", "--sample", "alloc_space"], &[("heap", &whole)]);
    assert!(run.errors.contains("has no alloc_space, but inuse_space"), "{}", run.errors);
}

#[test]
#[cfg(target_os = "linux")]
fn a_profile_without_names_gets_them_from_its_own_build_alone() {
    use gc_tracer::profile::SamplingAllocator;
    use std::alloc::{GlobalAlloc, Layout, System};
    static HEAP: SamplingAllocator<System> = SamplingAllocator::new(System);
    #[inline(never)]
    fn hold_a_block() {
        // SAFETY: the size is not zero. The block is never freed.
        std::hint::black_box(unsafe { HEAP.alloc(Layout::new::<[u8; 1 << 20]>()) });
    }
    HEAP.start_sampling(1024);
    hold_a_block();
    let mut profile = Vec::new();
    HEAP.write_profile_without_names(&mut profile).unwrap();

    let with = |arguments: &[&str]| {
        run(&[&["heap", "--json"], arguments].concat(), &[("heap", &profile)]).0
    };
    assert!(with(&[]).errors.contains("heap lacks names: give --binary"));
    let named = figures(&with(&["--binary", std::env::current_exe().unwrap().to_str().unwrap()]));
    assert!(
        named[0][0].as_str().unwrap().ends_with("hold_a_block") && named[0][1] == 1 << 20,
        "{named}"
    );
    let program = std::env::current_exe().unwrap();
    let stripped = without_sections(&program);
    for (file, cause, next_step) in [
        (env!("CARGO_BIN_EXE_gc-tracer"), program.to_str().unwrap(), "not of this build"),
        (
            stripped.to_str().unwrap(),
            "has been stripped",
            "Give the file that it was stripped from",
        ),
        ("heap", "is not a whole program", "Give the unstripped program"),
        (".", "is not a whole program", "Give the unstripped program"),
    ] {
        let wrong = with(&["--binary", file]);
        let expected = ["--binary cannot give heap its names", file, cause, next_step];
        let is_clear = expected.iter().all(|text| wrong.errors.contains(text));
        assert!(!wrong.succeeded && is_clear, "{}", wrong.errors);
    }
}

/// A copy of an ELF program whose header lists no sections, and so no symbols, as `sstrip` leaves.
#[cfg(target_os = "linux")]
fn without_sections(program: &std::path::Path) -> tempfile::TempPath {
    let mut bytes = std::fs::read(program).unwrap();
    // These are `e_shoff`, and then `e_shnum` and `e_shstrndx`.
    let fields = if size_of::<usize>() == 8 { [40..48, 60..64] } else { [32..36, 48..52] };
    fields.into_iter().for_each(|field| bytes[field].fill(0));
    let copy = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&copy, bytes).unwrap();
    copy
}

#[test]
fn the_list_leads_past_a_runtime_s_frames_to_the_program_s_own() {
    let runtime =
        ["std::thread::spawn", "tokio::runtime::poll", "<F as core::future::Future>::poll"];
    let stack = |own: &[&'static str]| [&runtime[..], own].concat();
    let (sessions, pages) = (
        stack(&["app::remember", "hyper::body::collect", "bytes::reserve"]),
        stack(&["app::show", "bytes::reserve"]),
    );
    let profile = profile_of(&[(&sessions, 600), (&pages, 200)], "");
    let (text, _) = run(&["heap"], &[("heap", &profile)]);
    let ends = text.out.lines().skip(3).map(|line| line.rsplit("  ").next().unwrap());
    let expected = [
        "bytes::reserve",
        "600 B from app::remember",
        "200 B from app::show",
        "app::remember",
        "app::show",
        "(and 4 in libraries that only call others, which --json lists)",
    ];
    assert_eq!(ends.collect::<Vec<_>>(), expected);
    let (json, _) = run(&["heap", "--json"], &[("heap", &profile)]);
    assert_eq!(figures(&json).as_array().unwrap().len(), 7);
}

#[test]
fn a_profile_that_is_given_as_a_log_gets_the_right_command() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let profile = profile_of(&[(&["main"], 7)], "");
    std::fs::write(&file, compressed(niffler::Format::Gzip, &profile)).unwrap();
    let path = file.path().to_str().unwrap();
    let run = crate::run(&[path], "");
    let expected = format!("is a heap profile, and not a GC log. Run `gc-tracer profile {path}`");
    assert!(run.code == Some(1) && run.errors.contains(&expected), "{}", run.errors);
}
