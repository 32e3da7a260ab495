//! Frames that only pass an allocation on: ours, and the standard containers'.
//!
//! A stack starts at the first frame that is not such plumbing, so that a profile's flat view ranks
//! the program's call sites and not the allocator.

use crate::profile::Frame;

/// For pprof to apply once it has found the names of a profile that lacks them. It cuts a stack at
/// the outermost match, so this has only functions that never call the program back.
pub(super) const PATTERN: &str = "(__rustc::)?__rust_(alloc|alloc_zeroed|realloc)\
    |<?(gc_tracer::profile::native|alloc::alloc|alloc::raw_vec)::.*";

pub(super) fn is_plumbing(frame: &Frame) -> bool {
    has_plumbing_name(&frame.function) || is_in_plumbing_file(&frame.file)
}

fn has_plumbing_name(function: &str) -> bool {
    const PREFIXES: &[&str] = &[
        "backtrace::",
        "gc_tracer::profile::",
        "__rust",
        "alloc::",
        "core::",
        "hashbrown::",
        "std::collections::",
        "std::thread::local::",
    ];
    // In `<T as Trait>::f`, a type without a path is generic or built in, so the trait decides.
    let function = function.trim_start_matches('<');
    let owner = match function.split_once(" as ") {
        Some((own_type, its_trait)) if !own_type.contains("::") => its_trait,
        _ => function,
    };
    // A closure can be inlined into the shim that calls it.
    PREFIXES.iter().any(|prefix| owner.starts_with(prefix))
        && !owner.starts_with("core::ops::function")
}

/// With `debug = "line-tables-only"` an inlined frame's name has no path, so its file decides.
fn is_in_plumbing_file(file: &str) -> bool {
    const PARTS: &[&str] = &[
        "/backtrace-0.",
        "/hashbrown-0.",
        "/library/alloc/",
        "/library/core/",
        "/library/std/src/collections/",
        "/library/std/src/thread/local.rs",
        "/src/profile/native/",
    ];
    let file = file.replace('\\', "/");
    PARTS.iter().any(|part| file.contains(part)) && !file.ends_with("/ops/function.rs")
}
