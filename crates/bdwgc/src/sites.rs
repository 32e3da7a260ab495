//! Samples libgc's objects into a live file, by replacing the functions that allocate and free them.
//!
//! None of the replaced functions but `GC_realloc` calls another. libgc's other entries, such as
//! `GC_strdup`, end in one of them, so each object is counted once. Objects that a runtime takes
//! from free lists of its own never come here, so the file also gets libgc's count of all bytes.
//!
//! A sample ends when a collection leaves its object unmarked. libgc is never told of a sample, so
//! none keeps an object alive or changes its finalization.

use crate::libgc::{self, Object, call};
use crate::settings::{self, LIVE};
use gc_tracer::host::atomic::{AtomicU64, Relaxed};
use gc_tracer::host::{environment, preload};
use gc_tracer::profile::SampleToken;
use gc_tracer::profile::foreign::{Sampler, ThreadState};
use gc_tracer::profile::live::{Fact, Source};
use std::ffi::c_void;
use std::sync::Once;

static SAMPLER: Sampler = Sampler::new();
static STARTED: Once = Once::new();

thread_local! {
    static THREAD: ThreadState = const { ThreadState::new() };
}

pub(crate) fn start() {
    let Some(folder) = settings::get(LIVE) else { return };
    match environment::expand(folder).and_then(|it| SAMPLER.keep_live_file(&it, Source::Libgc)) {
        Ok(()) => STARTED.call_once(|| ()),
        Err(error) => preload::print_line(format_args!("{LIVE}: {error}; there are no samples")),
    }
}

/// Ends the samples of the objects that have died. Call it under libgc's lock, as a collection ends.
pub(crate) fn sweep() {
    for key in SAMPLER.tracked() {
        let object = std::ptr::without_provenance_mut(hide(key));
        // A block in which nothing survived is free already, and has no marks.
        if call!(GC_base(object)) != Some(object) || call!(GC_is_marked(object)) == Some(0) {
            // SAFETY: nobody can reach the object, and its place is not used again before we return.
            drop(unsafe { SAMPLER.untrack(key) });
        }
    }
    note_total();
}

pub(crate) fn note_total() {
    /// libgc's total wraps at the size of a word, and this does not. It needs no loom model, since
    /// it publishes only itself, and the next call mends a stale value.
    static TOTAL: AtomicU64 = AtomicU64::new(0);
    if STARTED.is_completed() {
        let earlier = TOTAL.load(Relaxed);
        let added = libgc::statistics().allocated().wrapping_sub(earlier as usize).cast_signed();
        let total = earlier.wrapping_add_signed(added as i64);
        TOTAL.store(total, Relaxed);
        SAMPLER.note(Fact::AllocatedInAll(total));
    }
}

/// Turns an address into its sample's key, and back. Some builds of libgc scan every mapping, ours
/// too, so a key must not look like a pointer. The sampler keeps 56 bits of it.
fn hide(address: usize) -> usize {
    address ^ (u64::MAX >> 8) as usize
}

/// Counts a new object at the size that it takes in the heap, which is what libgc's total has.
#[inline(always)]
fn allocated(object: Object) -> Object {
    if !object.is_null() {
        let bytes = call!(GC_size(object)).unwrap_or(0);
        // SAFETY: the state has no destructor, so it lasts as long as this thread. Outside the
        // closure, the sample's stack starts at the program's own frame.
        let thread = unsafe { &*THREAD.with(std::ptr::from_ref) };
        if !thread.passes(bytes)
            && let Some(token) = SAMPLER.sample(thread, bytes)
        {
            SAMPLER.track(hide(object.addr()), token);
            note_total();
        }
    }
    object
}

/// # Safety
/// The program is about to free or resize the object.
unsafe fn untrack(object: Object) -> Option<SampleToken> {
    let key = hide(object.addr());
    // SAFETY: the caller owns the object, and its pointer keeps a sweep from taking the sample.
    SAMPLER.may_be_tracked(key).then(|| unsafe { SAMPLER.untrack(key) })?
}

macro_rules! replace_allocators {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name($($argument: $type),*) -> Object {
            #[inline(never)]
            extern "C-unwind" fn sampled($($argument: $type),*) -> Object {
                allocated(call!($name($($argument),*)).unwrap_or_default())
            }
            // Both arms are jumps, so without sampling the program's stack is as it would have been.
            match libgc::FOUND.get().and_then(|libgc| libgc.$name) {
                Some(original) if !STARTED.is_completed() => original($($argument),*),
                _ => sampled($($argument),*),
            }
        }
    )*};
}

replace_allocators! {
    GC_malloc(bytes: usize);
    GC_malloc_atomic(bytes: usize);
    GC_malloc_uncollectable(bytes: usize);
    GC_malloc_atomic_uncollectable(bytes: usize);
    GC_malloc_ignore_off_page(bytes: usize);
    GC_malloc_atomic_ignore_off_page(bytes: usize);
    GC_malloc_explicitly_typed(bytes: usize, layout: usize);
    GC_malloc_explicitly_typed_ignore_off_page(bytes: usize, layout: usize);
    GC_gcj_malloc(bytes: usize, class: *mut c_void);
    GC_finalized_malloc(bytes: usize, finalizer: *mut c_void);
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GC_free(object: Object) {
    // SAFETY: the program is freeing it.
    drop(unsafe { untrack(object) });
    call!(GC_free(object));
}

/// An object that stays in its place keeps its sample, as libgc counts no bytes for it.
#[unsafe(no_mangle)]
extern "C-unwind" fn GC_realloc(old: Object, bytes: usize) -> Object {
    if old.is_null() {
        return GC_malloc(bytes);
    }
    // SAFETY: the program is resizing it.
    let token = unsafe { untrack(old) };
    let new = call!(GC_realloc(old, bytes)).unwrap_or_default();
    if new == old || (new.is_null() && bytes > 0) {
        token.into_iter().for_each(|token| SAMPLER.track(hide(old.addr()), token));
        return new;
    }
    drop(token);
    if STARTED.is_completed() { allocated(new) } else { new }
}
