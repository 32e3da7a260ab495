//! What the preloaded libraries cost a program, each figure beside its baseline and its goal.
//!
//! ```sh
//! cargo bench -p gc-tracer-malloc --bench goals [-- instructions|times]
//! ```
//!
//! It needs g++, valgrind, jq, sqlite3, lua5.4, libjemalloc2 and heaptrack. Cachegrind counts the
//! instructions, so those are right on a busy machine too.

#[cfg(target_os = "linux")]
#[path = "../../tests/common/mod.rs"]
mod common;

fn main() {
    #[cfg(target_os = "linux")]
    linux::main();
}

#[cfg(target_os = "linux")]
mod linux;
