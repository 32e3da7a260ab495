//! The memory in which one sample is put together, since the host's stack may have no room for it.

use super::deep_stacks::NativeFrames;
use super::pages::Pages;
use crate::lockfree::Pool;
use std::alloc::{Allocator, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// A spare workspace keeps a buffer of up to this size, so that one huge stack costs nothing for long.
const KEPT_BYTES: usize = 256 << 10;

/// More than this many are in use only while threads are preempted in their samples.
static SPARES: Pool<Workspace, 16> = Pool::new();

#[repr(C)]
pub(super) struct Workspace {
    pub own_stack: OwnStack,
    pub frames: NativeFrames,
    /// A guest's packed frames, or a module's record.
    pub bytes: Vec<u8, Pages>,
}

/// A workspace that is one thread's until this is dropped.
pub(super) struct Borrowed(NonNull<Workspace>);

impl Workspace {
    /// `None` if there is no memory. Wait-free, apart from the system.
    #[inline]
    pub(super) fn borrow() -> Option<Borrowed> {
        SPARES.take().or_else(Self::map).map(Borrowed)
    }

    #[cold]
    fn map() -> Option<NonNull<Self>> {
        let new = Pages.allocate_zeroed(Layout::new::<Self>()).ok()?.cast::<Self>();
        // SAFETY: the block is ours, and zeroes are a valid value of the other fields.
        unsafe { (&raw mut (*new.as_ptr()).bytes).write(Vec::new_in(Pages)) };
        Some(new)
    }
}

impl Deref for Borrowed {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        // SAFETY: the pool lends each workspace to one thread.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for Borrowed {
    #[inline]
    fn deref_mut(&mut self) -> &mut Workspace {
        // SAFETY: the pool lends each workspace to one thread.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for Borrowed {
    #[inline]
    fn drop(&mut self) {
        if self.bytes.capacity() > KEPT_BYTES || !SPARES.give(self.0) {
            // SAFETY: it is from `map`, and nobody else has it.
            unsafe {
                self.0.drop_in_place();
                Pages.deallocate(self.0.cast(), Layout::new::<Workspace>());
            }
        }
    }
}

cfg_select! {
    all(target_os = "linux", target_pointer_width = "64", any(target_arch = "x86_64", target_arch = "aarch64")) => {
        mod own_stack;
        pub(super) use own_stack::OwnStack;
    }
    _ => {
        /// This target has no stack of our own, so everything runs on the host's.
        pub(super) struct OwnStack;

        impl OwnStack {
            #[allow(dead_code)]
            pub(super) fn run<R>(&mut self, work: impl FnOnce() -> R) -> R {
                work()
            }
        }
    }
}
