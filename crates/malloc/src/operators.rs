//! Every form of C++'s `new` and `delete`.
//!
//! jemalloc, mimalloc and tcmalloc define these themselves, and only theirs are counted here. Any
//! other `new`, such as libstdc++'s or a library's own pool, gets its memory from `malloc`, where
//! it is counted already. The program's own definitions come before ours, and never reach us.

use crate::blocks::{Block, allocate, release};
use crate::exports::Segment;
use crate::malloc::MALLOC;
use crate::next::hooks;
use gc_tracer::host::atomic::{AtomicU64, Relaxed};

/// Where the allocator's code starts and ends. It is set before sampling starts, and a thread that
/// saw it late would only miss a block, so it needs no loom model.
static ALLOCATOR: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

pub(crate) fn prepare() {
    if let Some(code) = MALLOC.address().and_then(|malloc| Segment::at(malloc.addr().get())) {
        ALLOCATOR[0].store(code.addresses.start as u64, Relaxed);
        ALLOCATOR[1].store(code.addresses.end as u64, Relaxed);
    }
}

#[inline(always)]
fn is_the_allocator_s(function: *const ()) -> bool {
    (ALLOCATOR[0].load(Relaxed)..ALLOCATOR[1].load(Relaxed)).contains(&(function.addr() as u64))
}

/// The arguments that a form of `new` can have after its size. One that it lacks is 0.
#[derive(Default)]
struct Form {
    alignment: usize,
    nothrow: usize,
}

/// For C++ code that a library's constructor loaded into a C program before we could withdraw our
/// names. Its C++ library is out of our reach, so nothing can be thrown.
#[cold]
fn new_without_a_library(size: usize, form: Form) -> Block {
    // SAFETY: C++ asks only for alignments that are powers of two.
    let block = unsafe { libc::memalign(form.alignment.max(16), size.max(1)) };
    if block.is_null() && form.nothrow == 0 {
        std::process::abort();
    }
    block
}

/// Each further argument is a word: a size, an alignment, or a reference to `std::nothrow`.
macro_rules! operators {
    (new { $($new:ident($($extra:ident),*))* } delete { $($delete:ident($($more:ident),*))* }) => {
        hooks! {
            $(
                fn $new(size: usize $(, $extra: usize)*) -> Block = |next| {
                    match is_the_allocator_s(next as _) {
                        true => allocate(size, || next(size $(, $extra)*)),
                        false => next(size $(, $extra)*),
                    }
                }, else {
                    #[allow(clippy::needless_update, reason = "only some forms have every field")]
                    new_without_a_library(size, Form { $($extra,)* ..Form::default() })
                };
            )*
            $(
                fn $delete(block: Block $(, $more: usize)*) = |next| {
                    if is_the_allocator_s(next as _) {
                        release(block);
                    }
                    next(block $(, $more)*)
                }, else libc::free(block);
            )*
        }
    };
}

// In these names, `nw` is `new`, `na` is `new[]`, `dl` is `delete` and `da` is `delete[]`.
operators! {
    new {
        _Znwm()
        _Znam()
        _ZnwmRKSt9nothrow_t(nothrow)
        _ZnamRKSt9nothrow_t(nothrow)
        _ZnwmSt11align_val_t(alignment)
        _ZnamSt11align_val_t(alignment)
        _ZnwmSt11align_val_tRKSt9nothrow_t(alignment, nothrow)
        _ZnamSt11align_val_tRKSt9nothrow_t(alignment, nothrow)
    }
    delete {
        _ZdlPv()
        _ZdaPv()
        _ZdlPvm(size)
        _ZdaPvm(size)
        _ZdlPvRKSt9nothrow_t(nothrow)
        _ZdaPvRKSt9nothrow_t(nothrow)
        _ZdlPvSt11align_val_t(alignment)
        _ZdaPvSt11align_val_t(alignment)
        _ZdlPvmSt11align_val_t(size, alignment)
        _ZdaPvmSt11align_val_t(size, alignment)
        _ZdlPvSt11align_val_tRKSt9nothrow_t(alignment, nothrow)
        _ZdaPvSt11align_val_tRKSt9nothrow_t(alignment, nothrow)
    }
}
