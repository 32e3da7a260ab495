//! Running a test in a process of its own, where it may fork and change limits, masks and users.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

/// Runs the calling test again in a fresh process, and there runs `test` on the only thread.
pub fn in_own_process(test: impl FnOnce()) {
    if std::env::var_os("IS_OWN_PROCESS").is_some() {
        return assert_eq!(wait_for(fork(test)), 0);
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .env("IS_OWN_PROCESS", "1")
        .output()
        .unwrap();
    let has_passed = String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed");
    assert!(has_passed, "{}", String::from_utf8_lossy(&output.stderr));
}

/// Runs `work` in a forked child, and returns the child's id.
pub fn fork(work: impl FnOnce()) -> libc::pid_t {
    // SAFETY: the child runs only what is under test, and an alarm ends it if that hangs.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(100);
            libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        child
    }
}

/// The child's wait status, which is 0 if it succeeded.
pub fn wait_for(child: libc::pid_t) -> i32 {
    let mut status = -1;
    // SAFETY: the pointer is to our own variable.
    unsafe { libc::waitpid(child, &mut status, 0) };
    status
}

/// Lets no file grow past `bytes`. Writes then stop short and fail, as they do on a full disk.
pub fn limit_files_to(bytes: Option<u64>) {
    // SAFETY: the pointers are to our own variable.
    unsafe {
        let mut limit: libc::rlimit = std::mem::zeroed();
        libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
        limit.rlim_cur = bytes.map_or(limit.rlim_max, |bytes| bytes as _);
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
    }
}

/// Makes the process one to which file permissions apply.
pub fn give_up_root() {
    // SAFETY: neither call touches memory.
    unsafe { assert!(libc::geteuid() != 0 || libc::setuid(65534) == 0) }
}
