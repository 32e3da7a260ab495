//! The environment variables. `MonitorBuilder::from_env` interprets them.

use std::env;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// `GC_TRACER_PROFILES` is not among them, since libgc tells of no allocation sites.
const VARIABLES: [&str; 3] = ["GC_TRACER_LOG", "GC_TRACER_METRICS", "GC_TRACER_SLOW_PAUSES"];

fn paths() -> impl Iterator<Item = (&'static str, OsString)> {
    let set = VARIABLES.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
    set.filter(|(_, path)| !path.is_empty())
}

/// Whether any output is asked for. Those of a set-user-id program are not its caller's to choose.
pub(crate) fn ask_for_tracing() -> bool {
    // SAFETY: the call only reads what the kernel passed to the process.
    paths().next().is_some() && unsafe { libc::getauxval(libc::AT_SECURE) } == 0
}

/// Makes relative paths absolute, so that a child in another folder still finds the same files.
pub(crate) fn anchor_paths() {
    let Ok(folder) = env::current_dir() else { return };
    // In these variables, a percent sign is written twice.
    let pieces: Vec<_> = folder.as_os_str().as_bytes().split(|&byte| byte == b'%').collect();
    let folder = pieces.join(&b"%%"[..]);
    for (name, path) in paths().filter(|(_, path)| Path::new(path).is_relative()) {
        let path = [&folder, &b"/"[..], path.as_bytes()].concat();
        if let (Ok(name), Ok(path)) = (CString::new(name), CString::new(path)) {
            // SAFETY: the variable exists, so this replaces one pointer and frees nothing that
            // another thread could be reading.
            unsafe { libc::setenv(name.as_ptr(), path.as_ptr(), 1) };
        }
    }
}
