//! What we use of libgc's headers. It is looked up at run time, so that we build and load without it.

use gc_tracer::host::atomic::{AtomicPtr, Relaxed};
use gc_tracer::host::preload::{as_guest, definition_in};
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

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
    pub(crate) const THREAD_SUSPENDED: c_uint = 10;
}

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

impl Statistics {
    pub(crate) fn allocated(&self) -> usize {
        self.allocated_before_collection.wrapping_add(self.allocated_since_collection)
    }
}

pub(crate) type Object = *mut c_void;
pub(crate) type OnEvent = Option<extern "C-unwind" fn(c_uint)>;
pub(crate) type OnStart = Option<extern "C-unwind" fn()>;
pub(crate) type OnThreadEvent = Option<extern "C-unwind" fn(c_uint, *mut c_void)>;
pub(crate) type OnWarning = Option<extern "C-unwind" fn(*const c_char, usize)>;

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// libgc's own definitions. One is absent if libgc is too old for it, or has no threads.
        /// The program's finalizers and callbacks may unwind through the functions.
        #[allow(non_snake_case)]
        pub(crate) struct Libgc {
            $(pub $name: Option<extern "C-unwind" fn($($argument),*) $(-> $result)?>,)*
            /// The first words of a far larger struct. They need no loom model, since we only read
            /// them, under libgc's lock.
            GC_arrays: Option<&'static [AtomicPtr<()>; 64]>,
        }

        impl Libgc {
            /// # Safety
            /// `scope` must be `RTLD_NEXT`, or a handle that is never closed.
            unsafe fn in_scope(scope: *mut c_void) -> Self {
                // SAFETY: the caller vouches for the scope. Each name ends in its one zero byte, and
                // each field has the type that libgc gives the definition of that name.
                unsafe {
                    let name = |name: &'static str| CStr::from_bytes_with_nul_unchecked(name.as_bytes());
                    Self {
                        $($name: definition_in(scope, name(concat!(stringify!($name), "\0"))),)*
                        GC_arrays: definition_in(scope, c"GC_arrays"),
                    }
                }
            }
        }
    };
}

functions! {
    // We replace these, and pass on to them what the program gave us.
    GC_init();
    GC_gcollect();
    GC_gcollect_and_unmap();
    GC_set_max_heap_size(usize);
    GC_set_on_collection_event(OnEvent);
    GC_get_on_collection_event() -> OnEvent;
    GC_set_start_callback(OnStart);
    GC_get_start_callback() -> OnStart;
    GC_set_on_thread_event(OnThreadEvent);
    GC_get_on_thread_event() -> OnThreadEvent;
    GC_set_warn_proc(OnWarning);
    GC_get_warn_proc() -> OnWarning;
    GC_malloc(usize) -> Object;
    GC_malloc_atomic(usize) -> Object;
    GC_malloc_uncollectable(usize) -> Object;
    GC_malloc_atomic_uncollectable(usize) -> Object;
    GC_malloc_ignore_off_page(usize) -> Object;
    GC_malloc_atomic_ignore_off_page(usize) -> Object;
    GC_malloc_explicitly_typed(usize, usize) -> Object;
    GC_malloc_explicitly_typed_ignore_off_page(usize, usize) -> Object;
    GC_gcj_malloc(usize, *mut c_void) -> Object;
    GC_finalized_malloc(usize, *mut c_void) -> Object;
    GC_realloc(Object, usize) -> Object;
    GC_free(Object);
    // We only call these. None takes libgc's lock.
    GC_base(Object) -> Object;
    GC_size(Object) -> usize;
    GC_is_marked(Object) -> c_int;
    GC_get_prof_stats_unsafe(&mut Statistics, usize) -> usize;
    GC_enumerate_reachable_objects_inner(extern "C" fn(Object, usize, &mut usize), &mut usize);
    GC_is_incremental_mode() -> c_int;
    GC_get_suspend_signal() -> c_int;
}

/// Calls libgc's own version of a function, or gives `None` if there is none.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        $crate::libgc::find().and_then(|libgc| libgc.$name).map(|function| function($($argument),*))
    };
}
pub(crate) use call;

pub(crate) static FOUND: OnceLock<Libgc> = OnceLock::new();

/// The libgc that is loaded, if there is one yet.
#[inline]
pub(crate) fn find() -> Option<&'static Libgc> {
    FOUND.get().or_else(search)
}

/// It takes the loader's lock, so it must not run inside the `OnceLock`'s.
#[cold]
#[inline(never)]
fn search() -> Option<&'static Libgc> {
    as_guest(|| {
        let scope = if is_linked() { libc::RTLD_NEXT } else { open_plugins_copy()? };
        // SAFETY: nobody closes that handle.
        let libgc = unsafe { Libgc::in_scope(scope) };
        Some(FOUND.get_or_init(|| libgc))
    })?
}

/// Whether libgc has all that we need, as version 8 does if it was built with threads.
pub(crate) fn can_be_traced() -> bool {
    find().is_some_and(|it| {
        it.GC_is_incremental_mode.is_some() && it.GC_get_prof_stats_unsafe.is_some()
    })
}

/// Without libgc's lock, each field is a recent value, and they may not be of one moment.
pub(crate) fn statistics() -> Statistics {
    let mut statistics = Statistics::default();
    call!(GC_get_prof_stats_unsafe(&mut statistics, size_of::<Statistics>()));
    statistics
}

pub(crate) fn private_words() -> Option<[usize; 64]> {
    Some(find()?.GC_arrays?.each_ref().map(|word| word.load(Relaxed).addr()))
}

/// Whether the program, or a library that it links, links libgc.
pub(crate) fn is_linked() -> bool {
    // SAFETY: the scope is one that `dlsym` knows.
    unsafe { has_libgc(libc::RTLD_NEXT) }
}

/// # Safety
/// `scope` must be `RTLD_NEXT` or an open handle.
unsafe fn has_libgc(scope: *mut c_void) -> bool {
    // SAFETY: the address is not used. Every libgc has this function, and we do not replace it.
    unsafe { definition_in::<*const ()>(scope, c"GC_get_version").is_some() }
}

/// A handle to a libgc that came with a plugin. The plugin's calls reach our replacements, although
/// its libgc is in no scope that we share. The handle stays open, since we keep its functions.
fn open_plugins_copy() -> Option<*mut c_void> {
    loaded_libraries().into_iter().find_map(|path| {
        // SAFETY: with these flags, `dlopen` loads nothing and runs no code. The handle is open
        // while we search it, and `dlclose` gives back only the reference that we have just taken.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if !library.is_null() && !has_libgc(library) {
                libc::dlclose(library);
                return None;
            }
            (!library.is_null()).then_some(library)
        }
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
