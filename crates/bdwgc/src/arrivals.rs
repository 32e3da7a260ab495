//! Finds the last thread to stop.
//!
//! libgc's event THREAD_SUSPENDED says only that it has sent a thread the signal. A thread *arrives*
//! when it enters libgc's handler for that signal, so we put a handler of ours in front of that one.
//!
//! A record needs only the last arrival and the one before it. So threads have no recorders, which
//! they could not get inside a handler. They take turns with two *stand-ins*, and the collector
//! then names each stand-in after the thread that used it last.

use crate::keeping_errno;
use crate::process::Process;
use gc_tracer::{Recorder, Safepoint, Thread, Tracer};
use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io::{Read, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::{mem, ptr};

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

static LIBGCS_HANDLER: OnceLock<Handler> = OnceLock::new();

/// What threads write as they stop. libgc's semaphore orders it before the collector's reads.
pub(crate) struct Arrivals {
    /// How many threads have arrived, wrapping. Its lowest bit picks the next one's stand-in.
    count: AtomicUsize,
    turns: [Turn; 2],
}

/// The part of one stand-in that a signal handler uses.
struct Turn {
    safepoint: Safepoint,
    /// The thread that used it last in this pause, or 0.
    thread_id: AtomicU32,
}

/// The collector's side of [`Arrivals`].
pub(crate) struct StandIns {
    recorders: [Recorder; 2],
    arrivals: &'static Arrivals,
}

impl StandIns {
    pub(crate) fn new(tracer: &Tracer) -> (Self, &'static Arrivals) {
        let mut recorders = [(); 2].map(|()| tracer.recorder());
        let turns = recorders.each_mut().map(|recorder| {
            recorder.set_thread(Thread::new("", None));
            Turn { safepoint: recorder.safepoint(), thread_id: AtomicU32::new(0) }
        });
        let arrivals = &*Box::leak(Box::new(Arrivals { count: AtomicUsize::new(0), turns }));
        (Self { recorders, arrivals }, arrivals)
    }

    /// Call it before libgc sends `signal`.
    pub(crate) fn expect_arrivals(&mut self, signal: c_int) {
        if LIBGCS_HANDLER.get().is_none() {
            wrap_handler(signal);
        }
        for (recorder, turn) in self.recorders.iter_mut().zip(&self.arrivals.turns) {
            // A pause that hangs must not be blamed on the threads of the one before.
            if turn.thread_id.swap(0, Relaxed) != 0 {
                recorder.set_thread(Thread::new("", None));
            }
        }
    }

    /// Call it while the world is stopped, when no thread can exit. It allocates nothing.
    pub(crate) fn take_names(&mut self) {
        for (recorder, turn) in self.recorders.iter_mut().zip(&self.arrivals.turns) {
            if let id @ 1.. = turn.thread_id.load(Relaxed) {
                recorder.set_thread(other_thread(id));
            }
        }
    }
}

/// Keeps the handler's flags and mask as libgc set them.
fn wrap_handler(signal: c_int) {
    // SAFETY: the struct is plain data, and `SA_SIGINFO` says which type the handler has.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        if libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_flags & libc::SA_SIGINFO != 0
            && ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
        {
            LIBGCS_HANDLER.get_or_init(|| mem::transmute::<usize, Handler>(action.sa_sigaction));
            action.sa_sigaction = on_suspend as Handler as usize;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

unsafe extern "C" fn on_suspend(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    if let Some(Process { arrivals, .. }) = Process::get() {
        keeping_errno(|| {
            let (turn, id) = (&arrivals.turns[arrivals.count.fetch_add(1, Relaxed) % 2], own_id());
            turn.safepoint.at_safepoint();
            // This comes last, so that of two threads in one turn, the later to stop is named.
            turn.thread_id.store(id, Relaxed);
        });
    }
    if let Some(handler) = LIBGCS_HANDLER.get() {
        // SAFETY: it gets what the system would have given it.
        unsafe { handler(signal, info, context) };
    }
}

pub(crate) fn own_id() -> u32 {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub(crate) fn this_thread() -> Thread {
    let mut name = [0_u8; 16];
    // SAFETY: the call writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    thread(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_bytes(), own_id())
}

fn other_thread(id: u32) -> Thread {
    let (mut path, mut name) = ([0_u8; 40], [0_u8; 17]);
    let _ = write!(&mut path[..], "/proc/self/task/{id}/comm");
    let path = CStr::from_bytes_until_nul(&path).ok().and_then(|path| path.to_str().ok());
    let length = path.and_then(|path| File::open(path).ok()?.read(&mut name).ok());
    thread(name[..length.unwrap_or(0)].trim_ascii_end(), id)
}

/// The system may have cut `name` in the middle of a character.
fn thread(name: &[u8], id: u32) -> Thread {
    Thread::new(name.utf8_chunks().next().map_or("", |chunk| chunk.valid()), Some(id.into()))
}
