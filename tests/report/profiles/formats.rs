//! The profiles of other profilers, and of our earlier versions.

use super::{Handmade, figures, lines, profile_of, run};
use crate::files::compressed;
use serde_json::json;

fn text_of(profile: Handmade<'_>) -> Vec<String> {
    lines(&run(&["heap"], &[("heap", &profile.bytes())]).0)
}

#[test]
fn a_profile_of_version_0_2_0_reads_whole_with_short_names() {
    let saved: &[u8] = include_bytes!("../samples/0.2.0.pb.gz");
    let first = |sample| {
        figures(&run(&["heap", "--json", "--sample", sample], &[("heap", saved)]).0)[0].clone()
    };
    // The program filled a `Cache<u8>` with 1 MiB and a `Cache<u64>` with 2, and freed 8 more.
    assert_eq!(first("inuse_space"), json!(["leak::Cache::fill", 3 << 20, 3 << 20]));
    assert_eq!(first("alloc_space"), json!(["leak::scratch", 8 << 20, 8 << 20]));
    let (focused, _) = run(&["heap", "--json", "--focus", "Cache<u64>"], &[("heap", saved)]);
    assert_eq!(figures(&focused)[0][1], 2 << 20, "the whole name is matched too");
}

#[test]
fn node_s_type_space_is_what_is_in_use() {
    let stacks: &[(&[_], _)] =
        &[(&["serve @ app.js:4", "emit @ node:events:9", "parse @ /a/node_modules/p/i.js:2"], 64)];
    let text = text_of(Handmade { stacks, sample_type: Some("space"), ..Handmade::default() });
    assert_eq!(
        text[2..],
        ["64 B 100.0% parse (p/i.js:2)", "64 B from serve (app.js:4), through emit"]
    );
}

#[test]
fn jemalloc_s_own_frames_are_cut_and_cpp_is_demangled() {
    let allocator =
        ["_ZNSt6vectorIiSaIiEE9push_backERKi", "_Znwm", "imalloc_body", "_rjem_je_prof_backtrace"];
    let stack = [&["_ZN4shop4Cart3addEi"], &allocator[..]].concat();
    let text =
        text_of(Handmade { stacks: &[(&stack, 64)], is_native: true, ..Handmade::default() });
    assert_eq!(text[2..], ["64 B 100.0% shop::Cart::add"]);
}

#[test]
fn a_guest_s_names_are_left_alone_and_its_tracer_is_no_warning() {
    let stacks: &[(&[_], _)] = &[(&["List<int>.add", "malloc"], 64)];
    let text = text_of(Handmade { stacks, comment: Some("tracer 1"), ..Handmade::default() });
    assert_eq!(text[1], "This is a profile of the heap of tracer 1.");
    assert_eq!(text[3..], ["64 B 100.0% malloc", "64 B from List<int>.add"]);
}

#[test]
fn drop_frames_is_tried_on_whole_names_and_on_short_ones() {
    for drop_frames in ["app::Pool::take", "<app::Pool<u8>>::take"] {
        let stacks: &[(&[_], _)] = &[(&["app::run", "<app::Pool<u8>>::take"], 64)];
        let text =
            text_of(Handmade { stacks, drop_frames, is_native: true, ..Handmade::default() });
        assert_eq!(text[2..], ["64 B 100.0% app::run"]);
    }
}

#[test]
fn a_profile_that_was_compressed_twice_reads_the_same() {
    let once = compressed(niffler::Format::Gzip, &profile_of(&[(&["main"], 7)], ""));
    let twice = compressed(niffler::Format::Gzip, &once);
    assert_eq!(lines(&run(&["heap"], &[("heap", &twice)]).0)[2], "7 B 100.0% main");
}

#[test]
fn another_format_is_named_with_what_to_do() {
    let cpu = Handmade { sample_type: Some("cpu"), ..Handmade::default() }.bytes();
    for (start, format, advice) in [
        (&b"heap_v2/524288\n  t*: 1: 82338 [0: 0]\n"[..], "jemalloc's", "pprof_util"),
        (b"heap profile: 1: 16 [1: 16] @ heap/1048576\n", "gperftools or Go", "pprof -proto"),
        (br#"{"head":{"callFrame":{}}}"#, ".heapprofile", "@datadog/pprof"),
        (b"\xff\xfe\x1f\0\x39\x20", "PowerShell", "curl -o"),
        (b"404 page not found\n", "text that starts", "404 page not found"),
        (&cpu, "not a heap profile", "it counts cpu"),
    ] {
        let errors = run(&["heap"], &[("heap", start)]).0.errors;
        assert!(errors.contains(format) && errors.contains(advice), "{errors}");
    }
}
