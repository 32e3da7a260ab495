//! The lock-free primitives. Every ordering stronger than `Relaxed` is in this folder.
//!
//! The comment on each ordering names its partner and the race that the pair stops, and
//! `docs/memory-model.md` names the loom model that fails without it. Sequence numbers are not
//! expected to wrap: at one a nanosecond, that takes 584 years.

#[cfg(any(feature = "profile", gc_tracer_models))]
mod cell_state;
mod counter;
#[cfg(any(feature = "profile", gc_tracer_models))]
mod free_list;
#[cfg(any(feature = "profile", gc_tracer_models))]
mod hash_index;
mod journal;
#[cfg(any(feature = "monitor", gc_tracer_models))]
mod mailbox;
#[cfg(any(feature = "profile", gc_tracer_models))]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod mirror;
mod once_box;
#[cfg(any(feature = "profile", gc_tracer_models))]
mod pool;
#[cfg(any(feature = "profile", gc_tracer_models))]
mod published;
mod registry;
mod seqlock;
mod sequence;
mod signal;
mod step_ring;
pub(crate) mod sync;
mod thread_rings;
#[cfg(any(feature = "profile", gc_tracer_models))]
mod treiber_stack;

pub(crate) use counter::{Counter, Cursor};
pub use journal::Journal;
#[cfg(any(feature = "monitor", gc_tracer_models))]
pub use mailbox::Mailbox;
#[cfg(feature = "profile")]
pub(crate) use once_box::{OnceBox, Zeroed};
pub(crate) use registry::{Claim, Registry, set_bits};
pub(crate) use seqlock::SeqLock;
pub(crate) use signal::Signal;
pub(crate) use step_ring::StepTotals;
pub(crate) use thread_rings::{Shortcut, StepRings};
#[cfg(any(feature = "profile", gc_tracer_models))]
#[cfg_attr(not(target_os = "linux"), allow(unused_imports))]
pub use {
    cell_state::{CellState, Role},
    free_list::FreeList,
    hash_index::HashIndex,
    mirror::Mirror,
    pool::Pool,
    published::Published,
    treiber_stack::TreiberStack,
};

/// How many races a reader may lose to a fast writer, before it gives up until its next call.
const READ_ATTEMPTS: usize = if cfg!(gc_tracer_models) { 2 } else { 4 };
