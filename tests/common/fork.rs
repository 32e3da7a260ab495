//! Forking while other threads are busy.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Forks many times while two threads run `load`, and checks that `child` says yes in each child.
pub fn fork_under_load(load: impl Fn() + Sync, mut child: impl FnMut() -> bool) {
    let done = AtomicBool::new(false);
    let statuses: Vec<_> = std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    load();
                }
            });
        }
        // SAFETY: the child runs only what is under test, and an alarm ends it if that hangs.
        let fork = |_| unsafe {
            let (pid, mut status) = (libc::fork(), -1);
            if pid == 0 {
                libc::alarm(20);
                libc::_exit(i32::from(!child()));
            }
            libc::waitpid(pid, &mut status, 0);
            status
        };
        let statuses = (0..40).map(fork).collect();
        done.store(true, Relaxed);
        statuses
    });
    assert_eq!(statuses, [0; 40]);
}
