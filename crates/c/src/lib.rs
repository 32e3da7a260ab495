//! gc-tracer for C and C++. `docs/c.md` is its manual, and `include/gc_tracer.h` its reference.
//!
//! That header is made from this source by `tests/header.rs`, so names and comments here are written
//! for C. The rules at its top are what every function's soundness rests on: a pointer is null or
//! valid, and a handle is used by one thread at a time unless its function says "any".
#![allow(non_camel_case_types, reason = "the names are those of the header")]

// The header has the functions in this order, which blank lines keep from being sorted.
mod results;

mod builder;

mod tracer;

mod recorder;

mod collection;

mod reader;

mod pacing;

mod monitor;

mod timeline;

mod profile;

mod arguments;
mod leak_checkers;
mod values;
