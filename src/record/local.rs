//! One recorder per thread, for callbacks that have no context pointer.
//!
//! ```
//! use gc_tracer::{Space, Tracer, local};
//!
//! let mut tracer = Tracer::new();
//! local::register(tracer.recorder());
//! local::with(|recorder| recorder.allocated(Space::Young, 64));
//!
//! tracer.sample();
//! assert_eq!(tracer.totals().allocated_bytes, 64);
//! ```

use super::{Recorder, Safepoint};
use crate::lockfree::sync::{LocalSlot, const_thread_local, signal_fence};
use std::cell::RefCell;
use std::mem;

const_thread_local! {
    /// This has no destructor, since the first use of a thread-local that has one may allocate.
    static SLOTS: LocalSlot<Slots> =
        const { LocalSlot::new(Slots { recorder: RefCell::new(None), safepoint: RefCell::new(None) }) };
    static UNREGISTER_AT_EXIT: UnregisterOnDrop = const { UnregisterOnDrop };
}

struct Slots {
    recorder: RefCell<Option<Recorder>>,
    /// That recorder's handle. It has a cell of its own, because a signal can come inside `with`.
    safepoint: RefCell<Option<Safepoint>>,
}

struct UnregisterOnDrop;

impl Drop for UnregisterOnDrop {
    fn drop(&mut self) {
        unregister();
    }
}

/// Makes `recorder` this thread's, until [`unregister`] or the thread's exit. This may allocate.
/// The recorder takes this thread's id, and its name unless it was given one.
///
/// Returns the recorder that is left over: the previous one, or `recorder` itself if called
/// inside [`with`] or after the thread's exit has already unregistered.
pub fn register(recorder: Recorder) -> Option<Recorder> {
    match UNREGISTER_AT_EXIT.try_with(|_| ()) {
        Ok(()) => replace(Some(recorder)),
        Err(_) => Some(recorder),
    }
}

/// Takes this thread's recorder back. Inside [`with`], it returns `None` and changes nothing.
pub fn unregister() -> Option<Recorder> {
    replace(None)
}

/// Runs `record` with this thread's recorder. **Wait-free**, and never allocates.
///
/// Returns `None` without running it if no recorder is registered, or inside another `with`.
#[inline]
pub fn with<R>(record: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
    SLOTS.try_with(|slots| slots.recorder.try_borrow_mut().ok()?.as_mut().map(record)).ok()?
}

/// [`Recorder::at_safepoint`] for this thread's recorder, if it has one. **Wait-free**, and safe
/// in a signal handler, even one that interrupts [`with`].
#[inline]
pub fn at_safepoint() {
    let _ = SLOTS.try_with(|slots| {
        if let Ok(Some(safepoint)) = slots.safepoint.try_borrow().as_deref() {
            safepoint.at_safepoint();
        }
    });
}

fn replace(mut recorder: Option<Recorder>) -> Option<Recorder> {
    let _ = SLOTS.try_with(|slots| {
        let Ok(mut slot) = slots.recorder.try_borrow_mut() else { return };
        mem::swap(&mut *slot, &mut recorder);
        slot.iter_mut().for_each(Recorder::move_to_this_thread);
        let mut safepoint = slot.as_ref().map(Recorder::safepoint);
        if let Ok(mut slot) = slots.safepoint.try_borrow_mut() {
            // A handler that comes in between must find the cell borrowed, and leave it alone.
            signal_fence();
            mem::swap(&mut *slot, &mut safepoint);
            signal_fence();
        }
    });
    recorder
}
