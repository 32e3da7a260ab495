//! The environment variables.

use crate::threads;
use gc_tracer::host::preload;
use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::LazyLock;

pub(crate) const LOG: &str = "GC_TRACER_LOG";
pub(crate) const LIVE: &str = "GC_TRACER_LIVE";
pub(crate) const METRICS: &str = "GC_TRACER_METRICS";
pub(crate) const SLOW_PAUSES: &str = "GC_TRACER_SLOW_PAUSES";

/// The variables that were set when the program was loaded, with their paths made absolute.
pub(crate) static SETTINGS: LazyLock<Vec<(&str, OsString)>> = LazyLock::new(|| {
    let set = [LOG, LIVE, METRICS, SLOW_PAUSES].map(|name| Some((name, preload::variable(name)?)));
    set.into_iter()
        .flatten()
        .map(|(name, path)| (name, current_folder().join(path).into()))
        .collect()
});

pub(crate) fn get(name: &str) -> Option<&'static OsString> {
    SETTINGS.iter().find(|(set, _)| *set == name).map(|(_, path)| path)
}

/// As these variables write it, with each percent sign twice.
fn current_folder() -> PathBuf {
    let folder = env::current_dir().unwrap_or_default();
    let pieces: Vec<_> = folder.as_os_str().as_bytes().split(|&byte| byte == b'%').collect();
    OsString::from_vec(pieces.join(&b"%%"[..])).into()
}

/// Passes the absolute paths on, so that a child in another folder still finds the same files.
pub(crate) fn export() {
    if threads::all().is_ok_and(|all| all.count() == 1) {
        for (name, path) in SETTINGS.iter().filter(|(name, _)| env::var_os(name).is_some()) {
            // SAFETY: the process has no other thread, which could be reading the environment.
            unsafe { env::set_var(name, path) };
        }
    }
}
