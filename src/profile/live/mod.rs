//! The live file: a copy of a profiler's table that other processes read, even after a kill.
//!
//! The process only stores into its mapping of the file, and never trusts a byte of it. `copy` keeps
//! it up to date, `mapping` makes and grows it, `liveness` says whether its process
//! lives, and `folder` bounds the files around it. `read` only
//! reads, and never maps, and `decoder` makes a profile of that. The format is that of the table's cells.
//!
//! This is what the command and our other crates share. It is outside the promise of compatibility.

cfg_select! {
    target_os = "linux" => {
        mod copy;
        mod folder;
        mod liveness;
        mod mapping;
    }
    _ => {
        #[path = "unsupported.rs"]
        mod copy;
    }
}
mod decoder;
mod read;

pub use super::sampling::Weight;
pub(super) use copy::LiveCopy;
pub use read::{LiveFile, LiveSample, Summary};

/// A live file is called `heap-{Unix time in ms}-{pid}-{source}` and this.
pub const SUFFIX: &str = ".live";

/// Whose allocations a file has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A Rust program's allocator.
    Allocator,
    /// A runtime's own heap, with its tracer's id. Its frames have names in place of addresses.
    Guest(u64),
    /// `malloc` and its kin.
    Malloc,
    /// libgc's objects.
    Libgc,
}

impl Source {
    #[cfg(target_os = "linux")]
    fn to_words(self) -> [u64; 2] {
        match self {
            Self::Allocator => [0, 0],
            Self::Guest(heap) => [1, heap],
            Self::Malloc => [2, 0],
            Self::Libgc => [3, 0],
        }
    }

    fn from_words([kind, heap]: [u64; 2]) -> Option<Self> {
        [Self::Allocator, Self::Guest(heap), Self::Malloc, Self::Libgc]
            .get(usize::try_from(kind).ok()?)
            .copied()
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Allocator => f.write_str("allocator"),
            Self::Guest(heap) => heap.fmt(f),
            Self::Malloc => f.write_str("malloc"),
            Self::Libgc => f.write_str("libgc"),
        }
    }
}

/// How a file came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Its process is running, or ended without a word: by a signal, by `exec`, or by an `_exit`
    /// that we did not see.
    None,
    /// Its process exited.
    Exited,
    /// Its profiler was dropped.
    Dropped,
    /// Its process was about to replace its program.
    Replaced,
}

/// What a host's adapter knows, and the sampler does not.
#[derive(Clone, Copy, Debug)]
pub enum Fact {
    /// The file is coming to its end. [`Ending::None`] takes that back, after an `exec` that failed.
    Ending(Ending),
    /// The host has allocated this many bytes since the file's table began, whether or not we saw them.
    AllocatedInAll(u64),
}
