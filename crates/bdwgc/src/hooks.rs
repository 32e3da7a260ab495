//! libgc has room for one callback of each sort. We take that place, and replace the functions that
//! set and get it, so that the program still has a callback of its own.

use crate::heap::Heap;
use crate::libgc::{self, Libgc, OnEvent, OnFullCollection, Queries, event};
use crate::process::Process;
use crate::{keeper, keeping_errno, settings};
use std::ffi::c_uint;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

/// It is `None` once we have seen that this program is not to be traced.
static TRACED: OnceLock<Option<Queries>> = OnceLock::new();

/// The callbacks that the program believes libgc to have.
#[derive(Clone, Copy)]
struct Callbacks {
    on_event: OnEvent,
    on_full_collection: OnFullCollection,
}

/// It is locked only under libgc's lock, so no thread is ever stopped while it holds this.
static PROGRAMS: Mutex<Callbacks> =
    Mutex::new(Callbacks { on_event: None, on_full_collection: None });

fn programs() -> MutexGuard<'static, Callbacks> {
    PROGRAMS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Finds libgc, and the first time gives it our callbacks. Without queries, it is not traced.
pub(crate) fn attach() -> Option<(&'static Libgc, Option<Queries>)> {
    let libgc = keeping_errno(libgc::find)?;
    Some((libgc, *TRACED.get_or_init(|| keeping_errno(|| install(libgc)))))
}

fn install(libgc: &Libgc) -> Option<Queries> {
    let queries = libgc.queries.filter(|_| settings::ask_for_tracing())?;
    let (set_on_event, set_on_full) = (libgc.set_on_event?, libgc.set_on_full_collection?);
    *programs() = Callbacks {
        on_event: libgc.get_on_event?(),
        on_full_collection: libgc.get_on_full_collection?(),
    };
    settings::anchor_paths();
    keeper::tie_to_this_thread();
    Process::forget_at_fork();
    // This library has its own copy of the hook, and the default one prints.
    panic::set_hook(Box::new(|_| ()));
    set_on_event(Some(on_event));
    set_on_full(Some(on_full_collection));
    Some(queries)
}

extern "C" fn on_event(event: c_uint) {
    record(event == event::PRE_STOP_WORLD, |heap| heap.on_event(event));
    let theirs = programs().on_event;
    theirs.inspect(|theirs| theirs(event));
}

extern "C" fn on_full_collection() {
    // Theirs comes first, so that its time is in no phase of libgc's.
    let theirs = programs().on_full_collection;
    theirs.inspect(|theirs| theirs());
    record(true, Heap::on_full_collection);
}

/// Gives an event to the heap. Only one at which all threads run may allocate or start threads.
fn record(is_world_running: bool, update: impl FnOnce(&mut Heap)) {
    let Some(&Some(queries)) = TRACED.get() else { return };
    let work = AssertUnwindSafe(|| {
        if is_world_running {
            update(&mut keeper::watched_heap(Process::get_or_create(queries)));
        } else if let Some(process) = Process::get() {
            update(&mut process.heap());
        }
    });
    // A fault of ours must not end the program.
    let _ = keeping_errno(|| panic::catch_unwind(work));
}

/// Catches a libgc that is loaded after us, or used by a library that is initialised before us.
#[unsafe(no_mangle)]
extern "C" fn GC_init() {
    attach().and_then(|(libgc, _)| libgc.init).inspect(|init| init());
}

/// Defines the replacements for the setter and the getter of one callback.
macro_rules! replace_accessors {
    ($field:ident: $type:ty, $set:ident = $original_set:ident, $get:ident = $original_get:ident) => {
        #[unsafe(no_mangle)]
        extern "C" fn $set(callback: $type) {
            match attach() {
                Some((_, Some(queries))) => queries.under_lock(&|| programs().$field = callback),
                Some((Libgc { $original_set: Some(set), .. }, None)) => set(callback),
                _ => {}
            }
        }

        #[unsafe(no_mangle)]
        extern "C" fn $get() -> $type {
            let (libgc, traced) = attach()?;
            let Some(queries) = traced else { return libgc.$original_get?() };
            let callback = std::cell::Cell::new(None);
            queries.under_lock(&|| callback.set(programs().$field));
            callback.get()
        }
    };
}

replace_accessors!(
    on_event: OnEvent,
    GC_set_on_collection_event = set_on_event,
    GC_get_on_collection_event = get_on_event
);
replace_accessors!(
    on_full_collection: OnFullCollection,
    GC_set_start_callback = set_on_full_collection,
    GC_get_start_callback = get_on_full_collection
);
