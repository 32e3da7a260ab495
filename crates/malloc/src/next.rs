//! The definitions that the program would have had without us.

use gc_tracer::host::atomic::{AtomicPtr, AtomicU64, Relaxed};
use gc_tracer::host::preload::next_definition;
use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};

/// Stands for a name that nobody else defines.
const MISSING: *mut c_void = ptr::without_provenance_mut(1);

/// The next definition of one name.
pub(crate) struct Next {
    pub name: &'static CStr,
    /// Null until it has been looked up. Every thread would find the same, and the loader has
    /// published the code, so it needs no loom model.
    address: AtomicPtr<c_void>,
}

impl Next {
    pub(crate) const fn new(name_and_zero: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_and_zero.as_bytes()) else { panic!() };
        Self { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> Option<NonNull<c_void>> {
        match self.address.load(Relaxed) {
            address if address > MISSING => NonNull::new(address),
            _ => self.find(),
        }
    }

    /// `dlsym` itself allocates and frees, so the functions for that are all found first. A call
    /// that comes back to us meanwhile has no definition, and fails, which `dlsym` can bear.
    #[cold]
    #[inline(never)]
    fn find(&self) -> Option<NonNull<c_void>> {
        /// Starting a thread allocates, so there is only one as yet, and it needs no loom model.
        static HAS_BEGUN: AtomicU64 = AtomicU64::new(0);

        let first = crate::malloc::USED_BY_THE_LOADER;
        if HAS_BEGUN.swap(1, Relaxed) == 0 {
            first.into_iter().for_each(Self::look_up);
        }
        if self.address.load(Relaxed).is_null() && !first.iter().any(|&one| ptr::eq(one, self)) {
            self.look_up();
        }
        NonNull::new(self.address.load(Relaxed)).filter(|address| address.as_ptr() != MISSING)
    }

    fn look_up(&self) {
        // SAFETY: any symbol's address is such a pointer.
        self.address.store(unsafe { next_definition(self.name) }.unwrap_or(MISSING), Relaxed);
    }
}

/// Defines functions of the C library or of C++, and lists their [`Next`]s as `HOOKS`.
///
/// A body is given the next definition, which has the hook's own type. What follows `else` is for a
/// call that has none. Each hook has the contract of its namesake, and its body is an unsafe block.
macro_rules! hooks {
    ($(
        $(#[$condition:meta])?
        fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?
            = |$next:ident| $body:expr, else $otherwise:expr;
    )*) => {
        $(
            #[allow(non_snake_case, reason = "C and C++ have chosen the names")]
            mod $name {
                pub(super) static NEXT: $crate::next::Next =
                    $crate::next::Next::new(concat!(stringify!($name), "\0"));
            }

            $(#[$condition])?
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($argument: $type),*) $(-> $result)? {
                type Function = unsafe extern "C-unwind" fn($($type),*) $(-> $result)?;
                // SAFETY: a name has one type, and our caller keeps that function's contract.
                unsafe {
                    match $name::NEXT.address().map(|next| std::mem::transmute::<std::ptr::NonNull<_>, Function>(next)) {
                        Some($next) => $body,
                        None => $otherwise,
                    }
                }
            }
        )*

        pub(crate) static HOOKS: &[&$crate::next::Next] = &[$(&$name::NEXT),*];
    };
}

pub(crate) use hooks;
