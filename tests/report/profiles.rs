//! `gc-tracer profile`, on profiles that are written by hand and by the library.

#[cfg(target_os = "linux")]
mod debug_files;
mod folders;
mod formats;
#[cfg(target_os = "linux")]
mod live;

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

/// A profile that is written by hand, with one sample type.
#[derive(Clone, Copy, Default)]
struct Handmade<'a> {
    /// Each has its outermost frame first. A frame is `name`, or `name @ file:line`.
    stacks: &'a [(&'a [&'a str], u64)],
    /// By default, `inuse_space`.
    sample_type: Option<&'a str>,
    drop_frames: &'a str,
    comment: Option<&'a str>,
    unix_seconds: u64,
    /// Whether its frames have addresses, as those of compiled code do.
    is_native: bool,
}

impl Handmade<'_> {
    fn bytes(self) -> Vec<u8> {
        let mut out = numbers([(7, 2), (9, self.unix_seconds * 1_000_000_000)]);
        out.extend(numbers(self.comment.map(|_| (13, 3))));
        let sample_type = self.sample_type.unwrap_or("inuse_space");
        let mut strings = vec!["", sample_type, self.drop_frames, self.comment.unwrap_or("")];
        bytes::encode(1, &numbers([(1, 1)]), &mut out);
        for &(stack, value) in self.stacks {
            let mut sample = vec![(2, value)];
            for frame in stack.iter().rev() {
                let (name, place) = frame.split_once(" @ ").unwrap_or((frame, ":0"));
                let (file, line) = place.rsplit_once(':').unwrap();
                // One number serves as the name's index, the function's id and the location's.
                let id = strings.len() as u64;
                strings.extend([name, file]);
                let mut location = numbers([(1, id), (3, id * u64::from(self.is_native))]);
                bytes::encode(4, &numbers([(1, id), (2, line.parse().unwrap())]), &mut location);
                bytes::encode(4, &location, &mut out);
                bytes::encode(5, &numbers([(1, id), (2, id), (4, id + 1)]), &mut out);
                sample.push((1, id));
            }
            bytes::encode(2, &numbers(sample), &mut out);
        }
        strings.iter().for_each(|text| bytes::encode(6, &text.as_bytes().to_vec(), &mut out));
        out
    }
}

fn profile_of(stacks: &[(&[&str], u64)], drop_frames: &str) -> Vec<u8> {
    Handmade { stacks, drop_frames, ..Handmade::default() }.bytes()
}

fn command_in(folder: impl AsRef<std::path::Path>, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gc-tracer"));
    command.current_dir(folder).arg("profile").args(arguments);
    command
}

fn folder_with(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

/// The lines of a run that had nothing to warn of, with single spaces and without the empty ones.
#[track_caller]
fn lines(run: &Run) -> Vec<String> {
    assert!(run.succeeded && run.errors.is_empty(), "{}", run.errors);
    let lines = run.out.lines().filter(|line| !line.is_empty());
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// Runs the command in a folder that has these files, and returns the page too, if it wrote one.
fn run(arguments: &[&str], files: &[(&str, &[u8])]) -> (Run, String) {
    let folder = folder_with(files);
    let run = finish(&mut command_in(&folder, arguments));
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
    assert!(page.contains("<title>Heap growth: +460 B</title>") && !page.contains(">cache<"));
}

#[test]
fn names_stay_text_and_stay_whole() {
    let profile =
        profile_of(&[(&["# main", "<[u8; 4]>::f</svg><script>\x1b[2J", "worker 3"], 64)], "");
    let (run, page) = run(&["heap", "--html", "page.html"], &[("heap", &profile)]);
    assert!(run.out.contains("<[u8; 4]>::f</svg><script>\\u{1b}[2J"), "{}", run.out);
    assert_eq!(page.matches("<script").count(), 1);
    assert!(page.contains("&lt;[u8; 4]&gt;::f&lt;/svg&gt;&lt;script&gt;"));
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
        (&whole[..whole.len() - 3], "not a pprof profile"),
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
fn a_dependency_that_allocates_is_shown_with_the_path_from_the_program_s_own_code() {
    let runtime =
        ["std::thread::spawn", "tokio::runtime::poll", "<F as core::future::Future>::poll"];
    let reserve = "bytes::reserve @ /home/me/.cargo/registry/src/index-0a1b/bytes-1.9.0/lib.rs:70";
    let stack = |own: &[&'static str]| [&runtime[..], own, &[reserve]].concat();
    let sessions = stack(&["app::remember @ src/app.rs:12", "hyper::body::collect"]);
    let pages = stack(&["app::show @ src/app.rs:31"]);
    let profile = profile_of(&[(&sessions, 600), (&pages, 200)], "");
    let expected = [
        "800 B in use.",
        "in use share allocated by",
        "800 B 100.0% bytes::reserve (bytes-1.9.0/lib.rs:70)",
        "600 B from app::remember (src/app.rs:12), through hyper::body::collect",
        "200 B from app::show (src/app.rs:31)",
        "in use share your functions, with all that they call",
        "600 B 75.0% app::remember (src/app.rs:12)",
        "200 B 25.0% app::show (src/app.rs:31)",
    ];
    assert_eq!(lines(&run(&["heap"], &[("heap", &profile)]).0), expected);
    let (json, _) = run(&["heap", "--json"], &[("heap", &profile)]);
    assert_eq!(figures(&json).as_array().unwrap().len(), 7);
}

#[test]
fn functions_of_one_name_in_two_files_get_a_row_each_with_their_heaviest_line() {
    let stacks: [(&[_], _); 3] =
        [(&["init @ a.c:3"], 100), (&["init @ a.c:5"], 400), (&["init @ b.c:9"], 300)];
    let text = lines(&run(&["heap"], &[("heap", &profile_of(&stacks, ""))]).0);
    assert_eq!(text[2..], ["500 B 62.5% init (a.c:5)", "300 B 37.5% init (b.c:9)"]);
}

#[test]
fn a_function_matches_itself_in_a_base_that_was_built_elsewhere() {
    let old = profile_of(&[(&["keep @ /old/a.c:3"], 100), (&["cache"], 50)], "");
    let new = profile_of(&[(&["keep @ /new/a.c:4"], 300), (&["cache @ /new/a.c:8"], 50)], "");
    let (run, _) = run(&["new", "--base", "old", "--json"], &[("old", &old), ("new", &new)]);
    assert_eq!(figures(&run), json!([["keep", 200, 200]]));
}

#[test]
fn the_first_line_says_how_much_of_the_resident_memory_is_explained() {
    let text = |in_use: u64, resident: u64| {
        let comment = format!("{} bytes were resident in the process", resident << 20);
        let stacks: &[(&[_], _)] = &[(&["innocent"], in_use << 20)];
        let profile = Handmade { stacks, comment: Some(&comment), ..Handmade::default() };
        lines(&run(&["heap"], &[("heap", &profile.bytes())]).0)
    };
    let leaks_elsewhere = text(10, 500);
    let expected =
        "10.0 MiB in use, which explains 2.0% of the process's 500.0 MiB of resident memory.";
    assert_eq!(leaks_elsewhere[0], expected);
    assert!(leaks_elsewhere[1].starts_with("The other 490.0 MiB is not in this profile"));
    for (in_use, resident) in [(400, 500), (1, 12), (600, 500)] {
        assert_eq!(text(in_use, resident)[1], "in use share allocated by");
    }
    assert!(text(600, 500)[0].contains("is more than the process's 500.0 MiB"));
}

#[test]
fn a_focus_narrows_what_is_shown_and_what_is_saved() {
    let stacks: [(&[_], _); 3] = [
        (&["main", "main.(*Cache).Put", "grow"], 300),
        (&["main", "parse", "grow"], 50),
        (&["main", "print"], 7),
    ];
    let folder = folder_with(&[("heap", &profile_of(&stacks, "")), ("gc.log", b"a log")]);
    let with = |arguments: &[&str]| finish(&mut command_in(&folder, arguments));
    for (focus, total) in [("(*Cache)", 300), ("(", 300), ("^p", 57), ("parse|Put", 350)] {
        let shown = with(&["heap", "--json", "--focus", focus, "--save", "part"]);
        assert!(
            figures(&shown).as_array().unwrap().contains(&json!(["main", 0, total])),
            "{focus}"
        );
        assert_eq!(figures(&with(&["part", "--json"])), figures(&shown));
    }
    let expected = "357 B in use. Shown here: the 50 B under functions that match parse.";
    assert_eq!(lines(&with(&["heap", "--focus", "parse"]))[0], expected);
    assert!(with(&["heap", "--focus", "absent"]).errors.contains("no function in heap matches"));
    assert!(with(&["heap", "--save", "gc.log"]).errors.contains("--save would overwrite gc.log"));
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
