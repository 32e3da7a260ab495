//! The *keeper* is a thread that owns the monitor.
//!
//! The program's threads need the monitor started under libgc's lock, and stopped in `_exit` or
//! `exec`, which a signal handler may call. Neither is a place to take other locks. So they only
//! change one word, and wait a bounded time for the keeper to answer.
//!
//! ```text
//! OFF --a collection--> STARTING --keeper--> RUNNING --stop--> STOPPING --keeper--> OFF
//!                          +--keeper, on a bad setting--> FAILED
//! ```
//!
//! So if an `exec` fails, the next collection starts another keeper.

use crate::arrivals::own_id;
use crate::heap::Heap;
use crate::keeping_errno;
use crate::process::Process;
use gc_tracer::monitor::{Monitor, MonitorBuilder};
use std::ffi::c_void;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{MutexGuard, OnceLock};
use std::time::{Duration, Instant};
use std::{mem, panic, process, ptr, thread};

const OFF: u32 = 0;
const STARTING: u32 = 1;
const RUNNING: u32 = 2;
const STOPPING: u32 = 3;
const FAILED: u32 = 4;

/// How long the program waits for the keeper, which a stalled disk can hold up.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// How often the keeper reads libgc's count of bytes, so that metrics move between collections.
const COUNTING_INTERVAL: Duration = Duration::from_millis(100);

static STATE: AtomicU32 = AtomicU32::new(OFF);
/// The process that started the keeper. A child of `vfork` shares this memory, and must not stop it.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// The id of the thread that found libgc, or in a child of the one that forked. It is 0 once that
/// thread has exited.
static FIRST_THREAD: AtomicU32 = AtomicU32::new(0);
/// Whether the process is ending, so that no collection may start another keeper.
static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// Whether a wait for the present state has timed out, so that the next collection does not wait.
static IS_STUCK: AtomicBool = AtomicBool::new(false);
/// Whether a monitor has been tried, here or in a parent. Only the first one's error is printed.
static HAS_TRIED: AtomicBool = AtomicBool::new(false);

/// Locks the heap, with a monitor watching it if one can be had. Call it under libgc's lock, while
/// all threads run.
pub(crate) fn watched_heap(process: &'static Process) -> MutexGuard<'static, Heap> {
    ensure_running(process);
    // Another thread may have stopped the monitor since. Once we hold the heap's lock and have
    // seen it running, a stop has to wait for us.
    let heap = process.heap();
    (STATE.load(Relaxed) == RUNNING).then_some(heap).unwrap_or_else(|| {
        ensure_running(process);
        process.heap()
    })
}

fn ensure_running(process: &'static Process) {
    wait_while(STOPPING);
    wait_for_late_start();
    if !IS_EXITING.load(Relaxed) && advance(OFF, STARTING) {
        OWNER.store(process::id(), Relaxed);
        if spawn(process) {
            watch_this_thread();
            wait_while(STARTING);
        } else {
            // The system is short of threads or memory, so the next collection tries again.
            advance(STARTING, OFF);
        }
    }
}

/// A keeper cannot start while the program is inside `dlopen`, so the wait for it times out. Without
/// a later wait, a program on a busy machine could then end before it is traced. The waits come
/// ever more rarely, in case the keeper is stuck for good.
fn wait_for_late_start() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    if STATE.load(Relaxed) == STARTING && CALLS.fetch_add(1, Relaxed).is_power_of_two() {
        sleep_while(STARTING, LONGEST_WAIT / 4);
    }
}

/// Has the log and the metrics written. It is safe in a signal handler.
pub(crate) fn stop() {
    if STATE.load(Relaxed) != OFF && OWNER.load(Relaxed) == process::id() {
        keeping_errno(|| {
            wait_while(STARTING);
            advance(RUNNING, STOPPING);
            wait_while(STOPPING);
        });
    }
}

/// The same for a process that is ending, whose other threads may still collect.
pub(crate) fn stop_for_good() {
    if OWNER.load(Relaxed) == process::id() {
        IS_EXITING.store(true, Relaxed);
        stop();
    }
}

/// For a forked child, which has no keeper.
pub(crate) fn forget() {
    STATE.store(OFF, Relaxed);
    IS_EXITING.store(false, Relaxed);
    IS_STUCK.store(false, Relaxed);
    tie_to_this_thread();
}

/// Makes the calling thread the process's first, which usually is its main one.
pub(crate) fn tie_to_this_thread() {
    FIRST_THREAD.store(own_id(), Relaxed);
    watch_this_thread();
}

/// A process lasts as long as its last thread, so ours must not outlive all of the program's. It
/// cannot while the first thread lives. The keeper stops when that one exits, and from then on
/// whenever a thread that started it does. Stopping for every such thread would leave the metrics
/// stale until the next collection, and would reset the cooldown of slow pauses.
fn watch_this_thread() {
    unsafe extern "C" fn at_thread_exit(_: *mut c_void) {
        if [0, own_id()].contains(&FIRST_THREAD.load(Relaxed)) {
            FIRST_THREAD.store(0, Relaxed);
            stop();
        }
    }
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the pointer is to our own variable.
        (unsafe { libc::pthread_key_create(&mut key, Some(at_thread_exit)) } == 0).then_some(key)
    });
    if let Some(key) = *key {
        // SAFETY: the key exists. The value is never read, but a destructor runs only if it has one.
        unsafe { libc::pthread_setspecific(key, ptr::dangling()) };
    }
}

/// Rust's own `spawn` may wait for the dynamic loader's lock, whose holder may be waiting for libgc's.
fn spawn(process: &'static Process) -> bool {
    extern "C" fn start(process: *mut c_void) -> *mut c_void {
        // SAFETY: it is the reference below, and the name is short enough.
        let process = unsafe {
            libc::pthread_setname_np(libc::pthread_self(), c"gc-tracer libgc".as_ptr());
            &*process.cast::<Process>()
        };
        if !matches!(panic::catch_unwind(panic::AssertUnwindSafe(|| keep(process))), Ok(Ok(()))) {
            advance(STATE.load(Relaxed), FAILED);
        }
        ptr::null_mut()
    }
    // SAFETY: the sets and the handle are plain data, and each call gets pointers to our own.
    unsafe {
        let (mut all, mut previous, mut keeper) = (mem::zeroed(), mem::zeroed(), mem::zeroed());
        // The keeper inherits this mask, and so takes none of the program's signals.
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut previous);
        let argument = ptr::from_ref(process).cast_mut().cast();
        let is_started = libc::pthread_create(&mut keeper, ptr::null(), start, argument) == 0;
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut());
        is_started && libc::pthread_detach(keeper) == 0
    }
}

/// The keeper's whole life.
fn keep(process: &Process) -> io::Result<()> {
    let is_first = !HAS_TRIED.swap(true, Relaxed);
    let monitor = start_monitor().inspect_err(|error| {
        if is_first {
            let line = format!("gc-tracer: {error}; this program is not traced\n");
            let _ = io::stderr().write_all(line.as_bytes());
        }
    })?;
    // Watching allocates, so it must wait until no stopped thread can hold the allocator's lock.
    loop {
        if let Some(mut heap) = between_collections(process) {
            break monitor.watch(&mut heap.tracer);
        }
    }
    advance(STARTING, RUNNING);
    let mut is_last_round = false;
    while !is_last_round {
        sleep_while(RUNNING, COUNTING_INTERVAL);
        is_last_round = STATE.load(Relaxed) != RUNNING;
        if let Some(mut heap) = between_collections(process) {
            heap.count_bytes();
        }
    }
    drop(monitor);
    advance(STOPPING, OFF);
    Ok(())
}

/// The program's output is its own, so the monitor prints nothing: neither its errors nor a pause
/// that hangs, which it reports as one. Lost lines show in the metrics.
fn start_monitor() -> io::Result<Monitor> {
    MonitorBuilder::from_env()?.on_error(|_| ()).start()
}

/// Locks the heap, unless a collection is under way. A start or a stop waits for that to finish,
/// but not for long, since the program may be exiting from inside it.
fn between_collections(process: &Process) -> Option<MutexGuard<'_, Heap>> {
    let began = Instant::now();
    while began.elapsed() < LONGEST_WAIT / 2 {
        if let Some(heap) = Some(process.heap()).filter(|heap| heap.is_running()) {
            return Some(heap);
        }
        if STATE.load(Relaxed) == RUNNING {
            return None;
        }
        thread::sleep(Duration::from_millis(1));
    }
    None
}

/// Changes the state if it is `from`, and wakes all who wait for that.
fn advance(from: u32, to: u32) -> bool {
    let is_changed = STATE.compare_exchange(from, to, Relaxed, Relaxed).is_ok();
    if is_changed {
        IS_STUCK.store(false, Relaxed);
        futex(libc::FUTEX_WAKE, i32::MAX as u32, ptr::null());
    }
    is_changed
}

fn wait_while(state: u32) {
    let began = Instant::now();
    while STATE.load(Relaxed) == state && !IS_STUCK.load(Relaxed) {
        match LONGEST_WAIT.checked_sub(began.elapsed()) {
            Some(left) => sleep_while(state, left),
            None => IS_STUCK.store(true, Relaxed),
        }
    }
}

/// It may return early, as when a signal comes.
fn sleep_while(state: u32, longest: Duration) {
    // SAFETY: the struct is plain data. On some targets it has private padding.
    let mut timeout: libc::timespec = unsafe { mem::zeroed() };
    (timeout.tv_sec, timeout.tv_nsec) = (longest.as_secs() as _, longest.subsec_nanos() as _);
    futex(libc::FUTEX_WAIT, state, &timeout);
}

fn futex(operation: i32, value: u32, timeout: *const libc::timespec) {
    let operation = operation | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: waiting and waking only read the word and the timeout.
    unsafe { libc::syscall(libc::SYS_futex, STATE.as_ptr(), operation, value, timeout) };
}
