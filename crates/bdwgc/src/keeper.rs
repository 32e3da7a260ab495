//! The *keeper* is a thread that owns the monitor. There is one only for metrics or slow pauses.
//!
//! Starting a monitor waits for the dynamic loader's lock, which a thread that collects may hold.
//! Stopping one needs the allocator's, which a stopped thread may hold. So the program's threads
//! leave both to the keeper, and never wait long for it.

use crate::process::Process;
use crate::settings::{METRICS, SETTINGS, SLOW_PAUSES};
use crate::threads;
use gc_tracer::host::{BlockedSignals, fork::Generation, preload};
use gc_tracer::monitor::Monitor;
use std::ffi::{OsString, c_void};
use std::sync::{Condvar, LazyLock, Mutex};
use std::time::Duration;
use std::{fs, io, mem, ptr};

/// How long the program waits for the keeper, which a stalled disk can hold up.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// How often the keeper reads libgc's count of bytes, so that metrics move between collections.
const INTERVAL: Duration = Duration::from_millis(100);

/// Only this process prints an error. A forked child's standard error may be another file by then.
static FIRST: LazyLock<Generation> = LazyLock::new(Generation::current);

/// A keeper goes through these in order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    Starting,
    Running,
    Stopping,
    Gone,
}

#[derive(Default)]
pub(crate) struct Keeper {
    stage: Mutex<Stage>,
    advanced: Condvar,
}

impl Keeper {
    pub(crate) fn start(process: &'static Process) {
        if variables().next().is_none() || !spawn(process) {
            process.keeper.advance_to(Stage::Gone);
        }
    }

    pub(crate) fn await_start(&self) {
        self.reaches(Stage::Running, LONGEST_WAIT);
    }

    /// Has the last metrics written.
    pub(crate) fn stop(&self) {
        self.advance_to(Stage::Stopping);
        self.reaches(Stage::Gone, LONGEST_WAIT);
    }

    fn advance_to(&self, later: Stage) {
        let mut stage = self.stage.lock().unwrap();
        *stage = later.max(*stage);
        self.advanced.notify_all();
    }

    fn reaches(&self, awaited: Stage, within: Duration) -> bool {
        let stage = self.stage.lock().unwrap();
        *self.advanced.wait_timeout_while(stage, within, |now| *now < awaited).unwrap().0 >= awaited
    }
}

fn variables() -> impl Iterator<Item = &'static (&'static str, OsString)> {
    SETTINGS.iter().filter(|(name, _)| [METRICS, SLOW_PAUSES].contains(name))
}

/// Rust's own `spawn` may wait for the loader's lock, whose holder may be waiting for libgc's.
fn spawn(process: &'static Process) -> bool {
    extern "C" fn run(process: *mut c_void) -> *mut c_void {
        // SAFETY: it is the reference below, and the name is short enough.
        let process = unsafe {
            libc::pthread_setname_np(libc::pthread_self(), c"gc-tracer libgc".as_ptr());
            &*process.cast::<Process>()
        };
        if let Some(Err(error)) = preload::as_guest(|| keep(process))
            && FIRST.is_current()
        {
            preload::print_line(format_args!("{error}; there is no monitor"));
        }
        process.keeper.advance_to(Stage::Gone);
        ptr::null_mut()
    }
    LazyLock::force(&FIRST);
    let _inherited = BlockedSignals::new();
    // SAFETY: the handle is plain data, and `run` gets the reference that it expects.
    unsafe {
        let (mut thread, argument) = (mem::zeroed(), ptr::from_ref(process).cast_mut().cast());
        libc::pthread_create(&mut thread, ptr::null(), run, argument) == 0
            && libc::pthread_detach(thread) == 0
    }
}

fn keep(process: &Process) -> io::Result<()> {
    // The program's output is its own, so the monitor prints nothing.
    let quiet = Monitor::builder().on_error(|_| ());
    let builder = variables().try_fold(quiet, |all, (name, path)| all.with_variable(name, path))?;
    let (monitor, mut is_watching, mut is_last_round) = (builder.start()?, false, false);
    loop {
        let mut heap = process.heap();
        let lost_lines = mem::take(&mut heap.lost_lines);
        // Watching allocates, so it must not run while a stopped thread can hold the allocator's lock.
        if heap.is_running() {
            heap.count_bytes();
            if !mem::replace(&mut is_watching, true) {
                monitor.watch(&mut heap.tracer);
                process.keeper.advance_to(Stage::Running);
            }
        }
        // The monitor can be waiting for that lock too, so the collector must not wait for the monitor.
        drop(heap);
        monitor.count_lost_records(lost_lines);
        if is_last_round {
            return Ok(());
        }
        let interval = if is_watching { INTERVAL } else { Duration::from_millis(1) };
        is_last_round = process.keeper.reaches(Stage::Stopping, interval) || are_only_ours_left();
    }
}

/// A process lasts as long as its last thread, so ours must not outlive the program's.
fn are_only_ours_left() -> bool {
    // The link cannot be read once the main thread has exited. That thread stays in the list.
    let is_programs = |thread: &gc_tracer::Thread| {
        !thread.name().starts_with("gc-tracer ")
            && thread.os_id() != Some(std::process::id().into())
    };
    fs::read_link("/proc/self/exe").is_err()
        && threads::all().is_ok_and(|mut all| !all.any(|thread| is_programs(&thread)))
}
