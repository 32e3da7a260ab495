//! The one rule by which our state survives a `fork`.
//!
//! A child has a copy of its parent's memory, and none of its other threads. So whatever a thread
//! can hold, such as a lock, a worker or a file, is stamped with the [`Generation`] that made or
//! took it. A process that meets another generation's stamp knows that the holder will never come
//! back, and does not wait for it.
//!
//! A process id would not do for a stamp: reading it is a system call, and a child in a new
//! namespace can have its parent's.

use crate::lockfree::sync::Relaxed;
use crate::lockfree::sync::unmodelled::{AtomicU64, Mutex, OnceRef};
use std::num::NonZeroU32;
use std::sync::PoisonError;

/// A number that differs between a process and each of its ancestors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Generation(NonZeroU32);

/// From the first use on, the word with this process's generation, which a fork sets to 0. The cell
/// orders its making, and the word publishes only itself, so it needs no loom model.
static CURRENT: OnceRef<'static, AtomicU64> = OnceRef::new();
/// The highest generation in this process or its ancestors. It needs no loom model, since only
/// the distinctness of its values matters.
static HIGHEST: AtomicU64 = AtomicU64::new(0);

impl Generation {
    /// This process's. It takes no lock and, after its first call, makes no system call.
    #[inline]
    pub fn current() -> Self {
        let bits = CURRENT.get().and_then(|word| NonZeroU32::new(word.load(Relaxed) as u32));
        bits.map_or_else(Self::begin, Self)
    }

    /// Whether this process made the stamp, and did not inherit it.
    #[inline]
    pub fn is_current(self) -> bool {
        self == Self::current()
    }

    /// The stamp as a number, which is never 0.
    #[inline]
    pub(crate) fn to_bits(self) -> u32 {
        self.0.get()
    }

    #[cold]
    fn begin() -> Self {
        // The loser of a race leaves a page behind, which happens at most once for each thread.
        let word = CURRENT.get_or_init(|| super::keeping_errno(word_that_a_fork_clears));
        let _ = word.compare_exchange(0, HIGHEST.fetch_add(1, Relaxed) + 1, Relaxed, Relaxed);
        Self::current()
    }
}

fn word_that_a_fork_clears() -> &'static AtomicU64 {
    /// It needs no loom model, for the reason that [`CURRENT`] needs none.
    static WORD: AtomicU64 = AtomicU64::new(0);

    // The handler serves every Unix, and also emulators, which ignore the advice below.
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            CURRENT.get().inspect(|word| word.store(0, Relaxed));
        }
        // SAFETY: the handler is a plain function, which does not unwind.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
    // `_Fork` and a raw `clone` run no handlers, but Linux can wipe a page in the child.
    #[cfg(target_os = "linux")]
    // SAFETY: it asks for a new mapping, and advises on that alone. It is never unmapped, and
    // zeroes are a valid atomic.
    unsafe {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let page = libc::mmap(std::ptr::null_mut(), size_of::<AtomicU64>(), access, flags, -1, 0);
        if page != libc::MAP_FAILED {
            libc::madvise(page, size_of::<AtomicU64>(), libc::MADV_WIPEONFORK);
            return &*page.cast();
        }
    }
    &WORD
}

/// A mutex on which a forked child never hangs.
///
/// If a thread holds a mutex at a fork, the child's copy stays locked for good, and the value may
/// be half changed. This one knows when that has happened, and refuses.
pub(crate) struct ForkSafeMutex<T> {
    /// The standard library's, since parking_lot's share a table of locks across the process.
    value: Mutex<T>,
    /// How many threads hold or await the lock (low half), and their generation (high half). It
    /// needs no loom model, since only a child acts on it, and reads the copy that the fork made.
    users: AtomicU64,
}

impl<T> ForkSafeMutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self { value: Mutex::new(value), users: AtomicU64::new(0) }
    }

    /// Runs `work` under the lock, unless this process was forked while the lock was in use.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let ours = u64::from(Generation::current().to_bits());
        let enter = |users: u64| {
            let count = users & u64::from(u32::MAX);
            (count == 0 || users >> 32 == ours).then_some(ours << 32 | (count + 1))
        };
        self.users.try_update(Relaxed, Relaxed, enter).ok()?;
        let result = work(&mut self.value.lock().unwrap_or_else(PoisonError::into_inner));
        self.users.fetch_sub(1, Relaxed);
        Some(result)
    }
}
