//! Leads from the function that allocated to the code that its user can change.

use super::pprof::{FunctionId, Stacks};
use foldhash::HashMap;
use std::cmp::Reverse;

const MOST_CALLERS: usize = 3;
/// A caller is left out if it has less than one part in this many of the heaviest one's value.
const LIGHTEST_PART: i128 = 10;

/// Whether a function is part of Rust, of a dependency or of the system, and not of the program.
/// `file` is its source file, and is empty without debug information.
pub(super) fn is_in_library(name: &str, file: &str) -> bool {
    const FOLDERS: [&str; 5] =
        ["/rustc/", "/rust/deps/", "/rustlib/src/", "/registry/src/", "/sysdeps/"];
    /// Without a file, only the crates that lie on nearly every stack of a server can be told.
    const CRATES: [&str; 15] = [
        "actix_http",
        "actix_rt",
        "alloc",
        "axum",
        "core",
        "futures_core",
        "futures_util",
        "hashbrown",
        "hyper",
        "hyper_util",
        "rayon_core",
        "std",
        "tokio",
        "tower",
        "tower_http",
    ];
    const ENTRY_POINTS: [&str; 6] =
        ["_start", "__libc_start", "__rust", "start_thread", "__clone", "clone3"];
    let file = file.replace('\\', "/");
    // In `<F as Trait>::f`, a type without a path is generic or built in, so the trait decides.
    let path = name.split("::").next().and_then(|start| start.rsplit(['<', ' ', '&']).next());
    FOLDERS.iter().any(|folder| file.contains(folder))
        || name.contains("::") && path.is_some_and(|first| CRATES.contains(&first))
        || ENTRY_POINTS.iter().any(|start| name.starts_with(start))
}

/// For each of `holders`, the program's own functions that are nearest to it on the stacks where
/// it allocated, heaviest first, each with its part of the value.
pub(super) fn of(
    stacks: &Stacks,
    holders: impl Iterator<Item = FunctionId>,
) -> HashMap<FunctionId, Vec<(FunctionId, i128)>> {
    let mut sums: HashMap<_, HashMap<_, i128>> =
        holders.map(|id| (id, HashMap::default())).collect();
    for (stack, value) in &stacks.values {
        if let Some((holder, outer)) = stack.split_first()
            && let Some(sums) = sums.get_mut(holder)
            && let Some(&caller) = outer.iter().find(|&id| id != holder && stacks.is_own(*id))
        {
            *sums.entry(caller).or_default() += value;
        }
    }
    let heaviest = |sums: HashMap<FunctionId, i128>| {
        let mut callers: Vec<_> = sums.into_iter().filter(|&(_, value)| value != 0).collect();
        callers.sort_by_key(|&(id, value)| (Reverse(value.abs()), id));
        let least = callers.first().map_or(0, |(_, value)| value.abs() / LIGHTEST_PART);
        callers.into_iter().take(MOST_CALLERS).filter(|(_, value)| value.abs() >= least).collect()
    };
    sums.into_iter().map(|(holder, sums)| (holder, heaviest(sums))).collect()
}
