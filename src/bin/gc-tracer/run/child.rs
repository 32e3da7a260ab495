//! Runs the program as if it had been started in our place.
//!
//! It shares our descriptors and our process group, so it has the terminal and gets its signals
//! directly. We block every signal that could end us, and pass on those that are sent to us alone.

use libc::{c_int, pid_t, sigset_t};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;
use std::{io, mem, process, ptr};

/// These stop and continue us along with the program, which is how the shell learns of it.
const JOB_CONTROL: [c_int; 4] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT];

/// Whether we were started with `SIGPIPE` ignored, as systemd's services are.
static INHERITED_SIGPIPE: OnceLock<libc::sighandler_t> = OnceLock::new();

/// Rust changes that before `main`, so the loader has to call this.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        // SAFETY: zeroes are a valid action, and the call only fills it in.
        let action = unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(libc::SIGPIPE, ptr::null(), &mut action);
            action
        };
        INHERITED_SIGPIPE.get_or_init(|| action.sa_sigaction);
    }
    at_load
};

/// Returns its id and how it ended. Afterwards, Ctrl-C can end us again, and other signals wait for
/// the summary.
pub(super) fn run(mut command: Command) -> io::Result<(u32, ExitStatus)> {
    let awaited = signal_set((1..=libc::SIGRTMAX()).filter(|one| !JOB_CONTROL.contains(one)));
    let inherited_mask = change_mask(libc::SIG_BLOCK, &awaited);
    // SAFETY: it installs no handler. If this signal were ignored, we could not wait for the child.
    let inherited_sigchld = unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let inherited_sigpipe = *INHERITED_SIGPIPE.get().unwrap_or(&libc::SIG_DFL);
    // SAFETY: these calls are safe after a fork, and an inherited action is never a handler.
    unsafe {
        command.pre_exec(move || {
            libc::signal(libc::SIGCHLD, inherited_sigchld);
            libc::signal(libc::SIGPIPE, inherited_sigpipe);
            // We cannot pass on a `SIGKILL`, so the kernel does.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            change_mask(libc::SIG_SETMASK, &inherited_mask);
            Ok(())
        })
    };
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            // SAFETY: it installs no handler. Ignoring the Ctrl-C that ended the child discards it.
            unsafe { libc::signal(libc::SIGINT, libc::signal(libc::SIGINT, libc::SIG_IGN)) };
            change_mask(libc::SIG_UNBLOCK, &signal_set([libc::SIGINT]));
            return Ok((child.id(), status));
        }
        pass_on_next(&awaited, child.id().cast_signed());
    }
}

/// Waits for a signal, which is `SIGCHLD` once the child has ended.
fn pass_on_next(awaited: &sigset_t, child: pid_t) {
    // SAFETY: zeroes are a valid value, and the call fills it in. The child has not been waited
    // for, so the id is still its own.
    unsafe {
        let mut about: libc::siginfo_t = mem::zeroed();
        let signal = libc::sigwaitinfo(awaited, &mut about);
        let is_for_child = match about.si_code {
            // A process sent it. If that was the child, it meant its group or its parent.
            ..=libc::SI_USER => about.si_pid() != child,
            // A terminal that hangs up tells only the leader of its session.
            _ => signal == libc::SIGHUP && libc::getsid(0) == process::id().cast_signed(),
        };
        if signal > 0 && is_for_child {
            libc::kill(child, signal);
        }
    }
}

fn signal_set(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: zeroes are an empty set. The C library refuses the signals that it keeps for itself.
    unsafe {
        let mut set = mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

/// Returns the mask as it was.
fn change_mask(how: c_int, set: &sigset_t) -> sigset_t {
    let mut old = signal_set([]);
    // SAFETY: it reads one set, and writes the other.
    unsafe { libc::sigprocmask(how, set, &mut old) };
    old
}

/// As a shell gives it.
pub(super) fn exit_code(status: ExitStatus) -> u8 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()) as u8
}
