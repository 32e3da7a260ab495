//! The calls by which a server's worker gives up the right to make its live file.
//!
//! A forked child makes its file at its first sample. The workers of nginx and its like change their
//! user or their root before that, so they get their file here.

use crate::blocks::SAMPLER;
use crate::next::hooks;
use libc::uid_t;
use std::ffi::{c_char, c_int};

fn with_file(next: impl FnOnce() -> c_int) -> c_int {
    SAMPLER.make_live_file();
    next()
}

hooks! {
    fn chroot(path: *const c_char) -> c_int = |next| with_file(|| next(path)), else -1;
    fn setuid(user: uid_t) -> c_int = |next| with_file(|| next(user)), else -1;
    fn seteuid(user: uid_t) -> c_int = |next| with_file(|| next(user)), else -1;
    fn setreuid(real: uid_t, effective: uid_t) -> c_int = |next| with_file(|| next(real, effective)), else -1;
    fn setresuid(real: uid_t, effective: uid_t, saved: uid_t) -> c_int =
        |next| with_file(|| next(real, effective, saved)), else -1;
}
