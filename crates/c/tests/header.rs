//! Checks that the header is the one that the Rust source gives.

use std::path::Path;
use std::{env, fs};

fn generated() -> String {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(package.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(package.join("src/lib.rs"));
    let mut declarations = Vec::new();
    builder.generate().unwrap().write(&mut declarations);
    // Every struct has a typedef, and the two renamed types end in a star.
    let declarations = String::from_utf8(declarations)
        .unwrap()
        .replace("struct gct_", "gct_")
        .replace("typedef gct_", "typedef struct gct_")
        .replace("char * ", "char *")
        .replace("void * ", "void *");
    include_str!("../header.in").replace("@DECLARATIONS@", declarations.trim())
}

#[test]
fn the_header_matches_the_source() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("include/gc_tracer.h");
    if env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&path, generated()).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap().lines().eq(generated().lines());
    assert!(is_current, "the header is out of date: run this test with UPDATE_HEADER=1");
}

#[test]
fn every_function_says_where_it_may_be_called() {
    let header = generated();
    let lines: Vec<_> = header.lines().collect();
    let is_function = |line: &str| {
        line.starts_with(char::is_lowercase) && line.contains('(') && !line.starts_with("typedef")
    };
    let functions: Vec<_> = lines.windows(2).filter(|pair| is_function(pair[1])).collect();
    assert!(functions.len() > 70);
    for pair in functions {
        let parts = ["// Threads: ", ". Signal handler: ", ". GC lock: "];
        assert!(parts.iter().all(|part| pair[0].contains(part)), "{}", pair[1]);
    }
}
