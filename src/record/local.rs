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

use super::Recorder;
use crate::lockfree::sync::{LocalSlot, const_thread_local};
use std::cell::RefCell;
use std::mem;

const_thread_local! {
    /// Has no destructor, since the first use of one that has may allocate.
    static RECORDER: RefCell<LocalSlot<Option<Recorder>>> =
        const { RefCell::new(LocalSlot::new(None)) };
    static UNREGISTER_AT_EXIT: UnregisterOnDrop = const { UnregisterOnDrop };
}

struct UnregisterOnDrop;

impl Drop for UnregisterOnDrop {
    fn drop(&mut self) {
        unregister();
    }
}

/// Makes `recorder` this thread's, until [`unregister`] or the thread's exit. This may allocate.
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
    with_slot(|slot| slot.as_mut().map(record))?
}

fn replace(mut recorder: Option<Recorder>) -> Option<Recorder> {
    with_slot(|slot| mem::swap(slot, &mut recorder));
    recorder
}

#[inline]
fn with_slot<R>(visit: impl FnOnce(&mut Option<Recorder>) -> R) -> Option<R> {
    let visited = RECORDER.try_with(|slot| Some(visit(&mut **slot.try_borrow_mut().ok()?)));
    visited.ok()?
}
