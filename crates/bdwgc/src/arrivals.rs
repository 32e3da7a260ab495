//! Finds the last thread to stop, and those for which a pause is still waiting.
//!
//! libgc's event THREAD_SUSPENDED says only that it has sent a thread the signal. A thread *arrives*
//! when it enters libgc's handler for that signal, so we put a handler of ours in front of that one.
//!
//! A record needs only the last arrival and the one before it. So threads have no recorders, which
//! they could not get inside a handler. They take turns with two *stand-ins*, and the collector
//! then names each stand-in after the thread that used it last.

use crate::process::Process;
use crate::threads;
use gc_tracer::host::atomic::{AtomicU64, Relaxed};
use gc_tracer::{Recorder, Safepoint, Thread, Tracer};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

/// A pause that waits for more threads than this names none of them.
const MOST_LISTED: usize = 1024;

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

static LIBGCS_HANDLER: OnceLock<Handler> = OnceLock::new();

/// What is known of the latest pause. These need no loom model: libgc's signals and its semaphore
/// order them between the collector and the handlers, and the monitor takes them only as a hint.
pub(crate) struct Arrivals {
    /// 1 from the request to stop until all have. libgc signals a late thread again and again, and
    /// real-time signals queue up, so that thread can enter the handler many more times afterwards.
    is_stopping: AtomicU64,
    signalled: ThreadList,
    arrived: ThreadList,
    /// For each stand-in, its safepoint and the thread that used it last, or 0.
    stand_ins: [(Safepoint, AtomicU64); 2],
}

/// Thread ids. Its atomics need no loom model, for the reason that those of [`Arrivals`] need none.
struct ThreadList {
    length: AtomicU64,
    ids: Box<[AtomicU64]>,
}

impl ThreadList {
    fn new() -> Self {
        Self { length: 0.into(), ids: (0..MOST_LISTED).map(|_| 0.into()).collect() }
    }

    /// Returns how many came before.
    fn push(&self, id: u64) -> usize {
        let place = self.length.fetch_add(1, Relaxed) as usize;
        self.ids.get(place).inspect(|slot| slot.store(id, Relaxed));
        place
    }

    fn iter(&self) -> impl Iterator<Item = u64> {
        let listed = self.ids.get(..self.length.load(Relaxed) as usize);
        listed.unwrap_or_default().iter().map(|id| id.load(Relaxed))
    }

    fn contains(&self, id: u64) -> bool {
        self.iter().any(|listed| listed == id)
    }
}

impl Arrivals {
    /// Notes that libgc has sent a thread the signal. Returns whether it had to do so again.
    pub(crate) fn signalled(&self, id: u64) -> bool {
        let is_repeated = self.signalled.contains(id);
        if !is_repeated {
            self.signalled.push(id);
        }
        is_repeated
    }

    /// The threads that have been sent the signal, and have not arrived.
    pub(crate) fn awaited(&self) -> impl Iterator<Item = Thread> {
        self.signalled.iter().filter(|&id| !self.arrived.contains(id)).map(threads::by_id)
    }

    fn arrive(&self) {
        if self.is_stopping.load(Relaxed) == 1 {
            let id = threads::own_id();
            let (safepoint, user) = &self.stand_ins[self.arrived.push(id) % 2];
            safepoint.at_safepoint();
            // This comes last, so that of two threads with one stand-in, the later to stop is named.
            user.store(id, Relaxed);
        }
    }
}

/// The collector's side of [`Arrivals`].
pub(crate) struct StandIns {
    recorders: [Recorder; 2],
    pub arrivals: &'static Arrivals,
}

impl StandIns {
    pub(crate) fn new(tracer: &Tracer) -> Self {
        let mut recorders = [(); 2].map(|()| tracer.recorder());
        let arrivals = Box::leak(Box::new(Arrivals {
            is_stopping: 0.into(),
            signalled: ThreadList::new(),
            arrived: ThreadList::new(),
            stand_ins: recorders.each_mut().map(|recorder| (recorder.safepoint(), 0.into())),
        }));
        Self { recorders, arrivals }
    }

    /// Call it before libgc sends `signal`.
    pub(crate) fn expect_arrivals(&mut self, signal: c_int) {
        if LIBGCS_HANDLER.get().is_none() {
            wrap_handler(signal);
        }
        // The threads of the pause before must not be blamed for this one.
        self.recorders.iter_mut().for_each(|recorder| recorder.set_thread(Thread::new("", None)));
        self.arrivals.signalled.length.store(0, Relaxed);
        self.arrivals.arrived.length.store(0, Relaxed);
        self.arrivals.is_stopping.store(1, Relaxed);
    }

    /// Call it while the world is stopped, when no thread can exit. It allocates nothing.
    pub(crate) fn take_names(&mut self) {
        self.arrivals.is_stopping.store(0, Relaxed);
        for (recorder, (_, user)) in self.recorders.iter_mut().zip(&self.arrivals.stand_ins) {
            if let id @ 1.. = user.swap(0, Relaxed) {
                recorder.set_thread(threads::by_id(id));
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
    // This makes no system call and has no floats, so it leaves the thread's state as it was.
    Process::get().inspect(|process| process.arrivals.arrive());
    if let Some(handler) = LIBGCS_HANDLER.get() {
        // SAFETY: it gets what the system would have given it.
        unsafe { handler(signal, info, context) };
    }
}
