//! What we use of libgc's headers. It is looked up at run time, so that we build and load without it.

use std::ffi::{CStr, CString, c_int, c_uint, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

/// The values of `GC_EventType` that we act on.
pub(crate) mod event {
    use std::ffi::c_uint;

    pub(crate) const MARK_START: c_uint = 1;
    pub(crate) const MARK_END: c_uint = 2;
    pub(crate) const RECLAIM_START: c_uint = 3;
    pub(crate) const RECLAIM_END: c_uint = 4;
    pub(crate) const PRE_STOP_WORLD: c_uint = 6;
    pub(crate) const POST_STOP_WORLD: c_uint = 7;
    pub(crate) const PRE_START_WORLD: c_uint = 8;
    pub(crate) const POST_START_WORLD: c_uint = 9;
}

pub(crate) type OnEvent = Option<extern "C" fn(c_uint)>;
pub(crate) type OnFullCollection = Option<extern "C" fn()>;
type UnderLock = extern "C" fn(*mut c_void) -> *mut c_void;

/// The first fields of `GC_prof_stats_s`, which every version has. The sums of bytes wrap.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Statistics {
    /// This includes the unmapped bytes.
    pub heap_bytes: usize,
    /// The bytes in blocks that are wholly free. This includes the unmapped bytes too.
    pub free_bytes: usize,
    /// The part of the heap that was given back to the system.
    pub unmapped_bytes: usize,
    pub allocated_since_collection: usize,
    pub allocated_before_collection: usize,
}

/// libgc's own versions of the functions that we replace. One is absent if it is too old for it.
pub(crate) struct Libgc {
    pub init: Option<extern "C" fn()>,
    pub set_on_event: Option<extern "C" fn(OnEvent)>,
    pub get_on_event: Option<extern "C" fn() -> OnEvent>,
    pub set_on_full_collection: Option<extern "C" fn(OnFullCollection)>,
    pub get_on_full_collection: Option<extern "C" fn() -> OnFullCollection>,
    /// It is absent before version 8, and in a build without threads.
    pub queries: Option<Queries>,
}

/// The functions that we only call. None takes libgc's lock, except `call_with_lock`.
#[derive(Clone, Copy)]
pub(crate) struct Queries {
    statistics: unsafe extern "C" fn(*mut Statistics, usize) -> usize,
    call_with_lock: extern "C" fn(UnderLock, *mut c_void) -> *mut c_void,
    pub is_incremental: extern "C" fn() -> c_int,
    pub suspend_signal: extern "C" fn() -> c_int,
}

impl Queries {
    /// Without libgc's lock, each field is a recent value, and they may not be of one moment.
    pub(crate) fn statistics(&self) -> Statistics {
        let mut statistics = Statistics::default();
        // SAFETY: it copies words from libgc's variables, and no more bytes than it is told.
        unsafe { (self.statistics)(&mut statistics, size_of::<Statistics>()) };
        statistics
    }

    pub(crate) fn under_lock(&self, mut work: &dyn Fn()) {
        extern "C" fn run(work: *mut c_void) -> *mut c_void {
            // SAFETY: libgc passes on the pointer below, which outlives the call.
            unsafe { (*work.cast::<&dyn Fn()>())() };
            ptr::null_mut()
        }
        (self.call_with_lock)(run, (&raw mut work).cast());
    }
}

/// Every libgc has this function, and we do not replace it.
const LANDMARK: &CStr = c"GC_get_version";

/// Whether the program, or a library that it links, links libgc.
pub(crate) fn is_linked() -> bool {
    !symbol(libc::RTLD_NEXT, LANDMARK).is_null()
}

/// The libgc that is loaded, if there is one yet.
pub(crate) fn find() -> Option<&'static Libgc> {
    static FOUND: OnceLock<Libgc> = OnceLock::new();
    if FOUND.get().is_none() {
        // The search takes the loader's lock, so it must not run inside the `OnceLock`'s.
        let scope = if is_linked() { libc::RTLD_NEXT } else { open_plugins_copy()? };
        let _ = FOUND.set(Libgc::in_scope(scope));
    }
    FOUND.get()
}

impl Libgc {
    fn in_scope(scope: *mut c_void) -> Self {
        // SAFETY: each field has the type that libgc gives the function of that name.
        unsafe {
            let queries = || {
                Some(Queries {
                    statistics: function(scope, c"GC_get_prof_stats_unsafe")?,
                    call_with_lock: function(scope, c"GC_call_with_alloc_lock")?,
                    is_incremental: function(scope, c"GC_is_incremental_mode")?,
                    suspend_signal: function(scope, c"GC_get_suspend_signal")?,
                })
            };
            Self {
                init: function(scope, c"GC_init"),
                set_on_event: function(scope, c"GC_set_on_collection_event"),
                get_on_event: function(scope, c"GC_get_on_collection_event"),
                set_on_full_collection: function(scope, c"GC_set_start_callback"),
                get_on_full_collection: function(scope, c"GC_get_start_callback"),
                queries: queries(),
            }
        }
    }
}

/// A handle to a libgc that came with a plugin. The plugin's calls reach our replacements, although
/// its libgc is in no scope that we share. The handle stays open, since we keep its functions.
fn open_plugins_copy() -> Option<*mut c_void> {
    loaded_libraries().into_iter().find_map(|path| {
        // SAFETY: with these flags, it loads nothing and runs no code.
        let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        if library.is_null() || !symbol(library, LANDMARK).is_null() {
            return (!library.is_null()).then_some(library);
        }
        // SAFETY: this gives back the reference that we have just taken.
        unsafe { libc::dlclose(library) };
        None
    })
}

/// The latest first, so that libgc comes before the plugin that needs it, which stays free to go.
fn loaded_libraries() -> Vec<CString> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader gives a valid entry, and the pointer that it was given below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut paths = Vec::<CString>::new();
    // SAFETY: the callback expects this type, and does not keep the pointer.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    // The first is the program itself, whose scope has our replacements.
    paths.into_iter().skip(1).rev().collect()
}

/// # Safety
/// `F` must be the type of a pointer to the function `name`.
unsafe fn function<F>(scope: *mut c_void, name: &CStr) -> Option<F> {
    let address = symbol(scope, name);
    // SAFETY: the caller vouches for the type.
    (!address.is_null()).then(|| unsafe { mem::transmute_copy(&address) })
}

/// The address of `name`, or null. `scope` is `RTLD_NEXT` or an open handle.
pub(crate) fn symbol(scope: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: the name ends in a zero byte, and the scope is valid.
    unsafe {
        let address = libc::dlsym(scope, name.as_ptr());
        // The program must not find our failure in its own next call of this.
        libc::dlerror();
        address
    }
}
