//! libgc has room for one callback of each sort. We take that place, and replace the functions that
//! set and get it, so that the program still has a callback of its own.

use crate::heap::Heap;
use crate::libgc::{self, OnEvent, OnStart, OnThreadEvent, OnWarning, call, event};
use crate::process::Process;
use crate::{log, settings, sites, threads};
use gc_tracer::host::atomic::{AtomicPtr, AtomicU64, Relaxed};
use gc_tracer::host::preload::{as_guest, export_path};
use std::ffi::{CStr, c_char, c_uint, c_void};
use std::sync::OnceLock;
use std::{mem, panic, ptr};

/// It is set once libgc has our callbacks.
static TRACED: OnceLock<()> = OnceLock::new();

/// Gives libgc our callbacks, the first time that it is called with any output asked for.
pub(crate) fn attach() {
    /// It needs no loom model, since it only picks one caller. The others must not wait for that
    /// one: if the program's `malloc` is libgc's, the C library can bring that very thread here again.
    static CALLS: AtomicU64 = AtomicU64::new(0);
    if CALLS.fetch_add(1, Relaxed) == 0 && !settings::SETTINGS.is_empty() && libgc::can_be_traced()
    {
        // This library has its own copy of the hook, and the default one prints.
        panic::set_hook(Box::new(|_| ()));
        settings::SETTINGS.iter().for_each(|(name, path)| export_path(name, path));
        log::open();
        sites::start();
        Process::get_or_create();
        let theirs = (
            GC_get_on_collection_event(),
            GC_get_start_callback(),
            GC_get_on_thread_event(),
            GC_get_warn_proc(),
        );
        TRACED.get_or_init(|| ());
        GC_set_on_collection_event(theirs.0);
        GC_set_start_callback(theirs.1);
        GC_set_on_thread_event(theirs.2);
        GC_set_warn_proc(theirs.3);
    }
}

/// Replaces the setter and the getter of one callback, so that libgc calls `$ours`.
macro_rules! replace_accessors {
    ($set:ident, $get:ident, $programs:ident: $type:ty, $ours:ident) => {
        /// The callback that the program believes libgc to have. It needs no loom model, since it
        /// is only a function's address, and libgc's own setter then takes libgc's lock.
        static $programs: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

        #[unsafe(no_mangle)]
        extern "C" fn $set(theirs: $type) {
            $programs.store(theirs.map_or_default(|theirs| theirs as *mut ()), Relaxed);
            call!($set(if TRACED.get().is_some() { Some($ours) } else { theirs }));
        }

        #[unsafe(no_mangle)]
        extern "C" fn $get() -> $type {
            match TRACED.get() {
                // SAFETY: the setter stored a value of this type.
                Some(()) => unsafe { mem::transmute::<*mut (), $type>($programs.load(Relaxed)) },
                None => call!($get())?,
            }
        }
    };
}

replace_accessors!(GC_set_on_collection_event, GC_get_on_collection_event, ON_EVENT: OnEvent, on_event);
replace_accessors!(GC_set_start_callback, GC_get_start_callback, ON_START: OnStart, on_start);
replace_accessors!(GC_set_on_thread_event, GC_get_on_thread_event, ON_THREAD: OnThreadEvent, on_thread);
replace_accessors!(GC_set_warn_proc, GC_get_warn_proc, ON_WARNING: OnWarning, on_warning);

extern "C-unwind" fn on_event(event: c_uint) {
    record(event == event::PRE_STOP_WORLD, |heap| heap.on_event(event));
    GC_get_on_collection_event().inspect(|theirs| theirs(event));
}

extern "C-unwind" fn on_start() {
    // Theirs comes first, so that its time is in no phase of libgc's.
    GC_get_start_callback().inspect(|theirs| theirs());
    record(true, Heap::on_full_collection);
}

extern "C-unwind" fn on_thread(event: c_uint, thread: *mut c_void) {
    if event == event::THREAD_SUSPENDED {
        // SAFETY: libgc has just signalled the thread, which needs libgc's lock to exit.
        record(false, |heap| heap.on_signal(unsafe { threads::id_of(thread as _) }));
    }
    GC_get_on_thread_event().inspect(|theirs| theirs(event, thread));
}

/// libgc can run out of memory with much of its heap free, so the log's sizes may not show that.
extern "C-unwind" fn on_warning(format: *const c_char, argument: usize) {
    // SAFETY: libgc passes one of its string constants.
    if unsafe { CStr::from_ptr(format) }.to_bytes().ends_with(b"Returning NULL!\n") {
        as_guest(|| log::append("GC Warning: Out of Memory! Returning NULL!"));
    }
    GC_get_warn_proc().inspect(|theirs| theirs(format, argument));
}

/// Gives an event to the heap. Only one at which all threads run may allocate or start threads.
fn record(is_world_running: bool, update: impl FnOnce(&mut Heap)) {
    as_guest(|| {
        let process =
            if is_world_running { Some(Process::get_or_create()) } else { Process::get() };
        process.map(|process| update(&mut process.heap()))
    });
}

/// Catches a libgc that is loaded after us, or used by a library that is initialised before us.
#[unsafe(no_mangle)]
extern "C-unwind" fn GC_init() {
    as_guest(attach);
    call!(GC_init());
}
