//! From return addresses to names and build ids. This runs only when a profile is written.

use super::pprof::{Frame, ProfileBuilder};
use findshlibs::{Segment, SharedLibrary, TargetSharedLibrary};
use std::collections::HashMap;

/// Adds the code of the program and of each library that it has loaded.
pub(super) fn add_mappings(profile: &mut ProfileBuilder) {
    TargetSharedLibrary::each(|library| {
        let build_id = library.id().map(|id| id.to_string()).unwrap_or_default();
        for code in library.segments().filter(Segment::is_code) {
            let start = code.actual_virtual_memory_address(library).0 as u64;
            let offset = start.saturating_sub(library.actual_load_addr().0 as u64);
            profile.mapping(
                start..start + code.len() as u64,
                offset,
                &library.name().to_string_lossy(),
                &build_id,
            );
        }
    });
}

/// Looks each address up once.
#[derive(Default)]
pub(super) struct Symbols(HashMap<usize, Resolved>);

struct Resolved {
    /// From the innermost inlined frame out.
    frames: Vec<Frame>,
    location: Option<u64>,
}

impl Symbols {
    /// The locations of a stack from the program's own code out, so that a profile's flat view
    /// ranks call sites and not the allocator.
    pub(super) fn locations(&mut self, stack: &[usize], profile: &mut ProfileBuilder) -> Vec<u64> {
        let mut locations = Vec::with_capacity(stack.len());
        for &return_address in stack {
            let Resolved { frames, location } =
                self.0.entry(return_address).or_insert_with(|| resolve(return_address));
            let call = (return_address as u64).saturating_sub(1);
            if !locations.is_empty() || frames.is_empty() {
                locations.push(*location.get_or_insert_with(|| profile.location(call, frames)));
            } else if let Some(own) = frames
                .iter()
                .position(|frame| !is_plumbing(&frame.function) && !is_in_plumbing(&frame.file))
            {
                locations.push(profile.location(call, &frames[own..]));
            }
        }
        locations
    }
}

fn resolve(return_address: usize) -> Resolved {
    let mut frames = Vec::new();
    backtrace::resolve(return_address as *mut _, |symbol| {
        let Some(name) = symbol.name() else { return };
        let file = symbol.filename().map(|file| file.to_string_lossy()).unwrap_or_default();
        frames.push(Frame::new(&format!("{name:#}"), &file, symbol.lineno().unwrap_or(0)));
    });
    Resolved { frames, location: None }
}

/// Whether a function only passes an allocation on: ours, or a standard container's.
fn is_plumbing(function: &str) -> bool {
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

/// The same by file, since with `debug = "line-tables-only"` a name has no path.
fn is_in_plumbing(file: &str) -> bool {
    const PARTS: &[&str] = &[
        "/backtrace-0.",
        "/hashbrown-0.",
        "/library/alloc/",
        "/library/core/",
        "/library/std/src/collections/",
        "/library/std/src/thread/local.rs",
        "/src/profile/native.rs",
    ];
    let file = file.replace('\\', "/");
    PARTS.iter().any(|part| file.contains(part)) && !file.ends_with("/ops/function.rs")
}

/// The symbolizer's cache is tens of megabytes, and would look like a leak.
impl Drop for Symbols {
    fn drop(&mut self) {
        backtrace::clear_symbol_cache();
    }
}
