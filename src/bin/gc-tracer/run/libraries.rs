//! Finds our preloaded libraries, and the variables that make the loader use them.

use anyhow::{Context, Result, ensure};
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

const MALLOC: &str = "libgc_tracer_malloc.so";
const LIBGC: &str = "libgc_tracer_bdwgc.so";
const REMEDY: &str =
    "`cargo install` installs no libraries: in a checkout of gc-tracer, run ./install";

pub(super) fn variables() -> Result<Vec<(&'static str, OsString)>> {
    let folder = folder()?;
    let mut names = vec![MALLOC];
    match folder.join(LIBGC).exists() {
        true => names.push(LIBGC),
        false => super::say(format_args!("without {LIBGC}, we cannot see libgc. {REMEDY}")),
    }
    let has = |byte| folder.as_os_str().as_bytes().contains(&byte);
    ensure!(!has(b':'), "the loader cannot use {}, whose path has a colon", folder.display());
    // A space would end a path in `LD_PRELOAD`, but not in the search path.
    let (start, search_path) = match has(b' ') {
        true => (PathBuf::new(), Some(prepend("LD_LIBRARY_PATH", vec![folder.into()]))),
        false => (folder, None),
    };
    // Ours come first, since an allocator that the user preloads would pass nothing on.
    let preload = prepend("LD_PRELOAD", names.iter().map(|name| start.join(name).into()).collect());
    // AddressSanitizer would refuse to start behind us, though we pass every call on to it.
    let sanitizer = prepend("ASAN_OPTIONS", vec!["verify_asan_link_order=0".into()]);
    Ok(search_path.into_iter().chain([preload, sanitizer]).collect())
}

/// They lie beside the command where Cargo builds them, and under `lib` where `install` puts them.
fn folder() -> Result<PathBuf> {
    let command = env::current_exe().context("cannot find the command's own file")?;
    let installed = command.ancestors().nth(2).map(|prefix| prefix.join("lib/gc-tracer"));
    let folders = [command.parent().map(PathBuf::from), installed];
    let folder = folders.into_iter().flatten().find(|folder| folder.join(MALLOC).exists());
    folder.with_context(|| format!("{MALLOC} is not beside {}. {REMEDY}", command.display()))
}

fn prepend(variable: &'static str, mut list: Vec<OsString>) -> (&'static str, OsString) {
    list.extend(env::var_os(variable).filter(|value| !value.is_empty()));
    (variable, list.join(OsStr::new(":")))
}
