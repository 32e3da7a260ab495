//! Lets Ctrl-C end the reading, so that the command still reports what it has read.

use std::sync::OnceLock;

/// The exit code by which a shell tells that Ctrl-C ended a command.
pub(crate) const EXIT_CODE: u8 = 130;

static PRESSED: OnceLock<()> = OnceLock::new();

/// From now on the first Ctrl-C is only noted, and a second one ends the process at once.
pub(crate) fn listen() {
    // Where no handler can be set, Ctrl-C ends the process as it usually does.
    let _ = ctrlc::set_handler(|| {
        if PRESSED.set(()).is_err() {
            std::process::exit(EXIT_CODE.into());
        }
    });
}

pub(crate) fn has_come() -> bool {
    PRESSED.get().is_some()
}
