//! A folder of saved profiles, and standard input.

use super::{Handmade, command_in, folder_with, lines, profile_of, run};
use crate::finish;

fn save(unix_seconds: u64, leaked: u64) -> Vec<u8> {
    let stacks: &[(&[_], _)] = &[(&["cache"], 900), (&["leak"], leaked)];
    Handmade { stacks, unix_seconds, ..Handmade::default() }.bytes()
}

#[test]
fn a_folder_shows_its_newest_save_and_the_growth_since_that_process_s_oldest() {
    let files: [(_, &[u8]); 6] = [
        ("heap-5000-6-allocator-stop.pb.gz", &save(5, 77)),
        ("heap-9000-7-allocator-period.pb.gz", &save(9, 10)),
        ("heap-20000-7-allocator-period.pb.gz", &save(20, 50)),
        ("heap-30000-7-allocator-growth.pb.gz", &save(30, 100)),
        (".half-written.pb.gz", b"\x1f\x8b"),
        ("gc.log", crate::NODE_20.as_bytes()),
    ];
    let expected = [
        "1000 B in use.",
        "This is a profile at 1970-01-01 00:00:30 UTC.",
        "It is the newest in its folder: ./heap-30000-7-allocator-growth.pb.gz.",
        "in use share allocated by",
        "900 B 90.0% cache",
        "100 B 10.0% leak",
        "1000 B in use, which is 90 B more than in ./heap-9000-7-allocator-period.pb.gz.",
        "growth share allocated by",
        "+90 B 9.0% leak",
        "Other heaps, each of which can be read by its file's name:",
        "./heap-5000-6-allocator-stop.pb.gz",
    ];
    assert_eq!(lines(&run(&["."], &files).0), expected);
}

#[test]
fn saves_of_any_name_are_ordered_by_their_own_times_and_a_cut_one_is_named() {
    let whole = save(40, 1);
    let files: [(_, &[u8]); 3] =
        [("a", &save(30, 100)), ("b", &save(20, 50)), ("c.pb.gz", &whole[..whole.len() - 2])];
    let (shown, _) = run(&["."], &files);
    assert!(shown.out.contains("50 B more than in ./b."), "{}", shown.out);
    assert!(shown.succeeded && shown.errors.starts_with("warning: cannot read ./c.pb.gz"));
    assert!(run(&["."], &[("gc.log", b"text")]).0.errors.contains("has no heap profile"));
}

#[test]
fn a_dash_is_standard_input() {
    let folder = folder_with(&[("heap", &profile_of(&[(&["main"], 7)], ""))]);
    let input = std::fs::File::open(folder.path().join("heap")).unwrap();
    assert_eq!(lines(&finish(command_in(&folder, &["-"]).stdin(input)))[2], "7 B 100.0% main");
}
