//! The log, which the collecting thread writes itself.

use crate::settings::{self, LOG};
use gc_tracer::host::{LogFile, environment, fork::Generation, preload};
use std::fmt::{Display, Write};
use std::io;
use std::sync::Mutex;

/// More than any line needs, so that writing one allocates nothing.
const LINE_BYTES: usize = 4096;

/// It is locked only under libgc's lock. So a forked child that can collect finds it free, and goes
/// on with its parent's file unless the path has `%p`.
static OPEN: Mutex<Option<Log>> = Mutex::new(None);

struct Log {
    file: LogFile,
    /// The process whose id is in the path.
    generation: Generation,
    line: String,
}

/// Call it before the program can have replaced the standard error that the path may name.
pub(crate) fn open() {
    match create(None) {
        Ok(Some(file)) => {
            let (generation, line) = (Generation::current(), String::with_capacity(LINE_BYTES));
            *OPEN.lock().unwrap() = Some(Log { file, generation, line });
        }
        Ok(None) => {}
        Err(error) => preload::print_line(format_args!("{LOG}: {error}; there is no log")),
    }
}

/// This process's log, unless it has none or that is `inherited`.
fn create(inherited: Option<&LogFile>) -> io::Result<Option<LogFile>> {
    let path = settings::get(LOG).map(|path| environment::expand(path)).transpose()?;
    let path = path.filter(|path| inherited.is_none_or(|file| file.path() != path));
    let Some(path) = path else { return Ok(None) };
    let explain = |error| io::Error::other(format!("cannot write {}: {error}", path.display()));
    LogFile::create(&path).map(Some).map_err(explain)
}

/// Appends one line, if there is a log.
pub(crate) fn append(line: impl Display) -> io::Result<()> {
    let mut open = OPEN.try_lock().map_err(|_| io::ErrorKind::WouldBlock)?;
    let Some(log) = &mut *open else { return Ok(()) };
    if !log.generation.is_current() {
        if let Some(own) = create(Some(&log.file))? {
            log.file = own;
        }
        log.generation = Generation::current();
    }
    log.line.clear();
    let _ = writeln!(log.line, "{line}");
    log.file.append(&mut log.line.as_str())
}
