//! The one sampler of native allocations. The Rust wrappers and the preloaded libraries all stand on it.

use super::filter::Filter;
use super::unwind::{self, Registers, ThreadMemory};
use crate::host::{keeping_errno, with_default_floats};
use crate::lockfree::sync::Arc;
use crate::lockfree::{HashIndex, OnceBox, Role};
use crate::profile::live::{Fact, Source};
use crate::profile::pages::Pages;
use crate::profile::samples::Samples;
use crate::profile::sampling::{Countdown, Weight};
use crate::profile::table::format::mix;
use crate::profile::table::{SampleToken, Table};
use crate::profile::workspace::Workspace;
use std::alloc::System;
use std::cell::Cell;
use std::path::Path;
use std::{fmt, io};

/// A thread follows a change of interval within this many bytes, however long the old one was.
const CHECKPOINT_BYTES: u64 = 4 << 20;

/// What a sampler keeps for each thread.
///
/// Assembly can hold one: all zeroes are a new one, and its first word is the countdown. An
/// allocation subtracts its size from that, and needs [`Sampler::sample`] if the result is negative.
#[derive(Debug)]
#[repr(C)]
pub struct ThreadState {
    countdown: Countdown,
    memory: ThreadMemory,
    /// Whether the thread is doing the profiler's own work, which no profile should show. A signal
    /// handler that allocates in the middle of a sample finds this set.
    pub is_unsampled: Cell<bool>,
}

impl ThreadState {
    /// The state of a thread that has not allocated yet.
    #[allow(clippy::new_without_default, reason = "it is only made in constants")]
    pub const fn new() -> Self {
        Self {
            countdown: Countdown::new(),
            memory: ThreadMemory::new(),
            is_unsampled: Cell::new(false),
        }
    }

    /// Counts down, and returns whether that is all that the allocation needs.
    #[inline]
    pub fn passes(&self, bytes: usize) -> bool {
        self.countdown.passes(bytes as u64)
    }

    /// Forgets the distance to the next sample. Call it after a failed allocation that did not
    /// pass, in a forked child, and on the thread that has started sampling.
    pub fn restart(&self) {
        self.countdown.restart();
    }
}

/// Takes samples, and finds them again by their blocks' addresses.
///
/// Its first word is a pointer, `p`. A block at `address` can only be a sample if the byte at
/// `p + ((address as u32 as u64) >> (p % 64))` is not 0.
#[repr(C)]
pub struct Sampler {
    filter: Filter,
    /// From the hash of a sampled block's address to its sample's cell.
    blocks: HashIndex<Pages>,
    pub(super) samples: OnceBox<Arc<Samples>, System>,
}

impl Sampler {
    /// A sampler, with sampling off.
    #[allow(clippy::new_without_default, reason = "it is only made in constants")]
    pub const fn new() -> Self {
        Self { filter: Filter::new(), blocks: HashIndex::new(), samples: OnceBox::new() }
    }

    pub(super) fn samples(&self) -> &Samples {
        self.samples.get_or_init(|| Arc::new(Samples::new()))
    }

    /// Keeps a live file in `folder`, and starts sampling. It allocates.
    ///
    /// # Errors
    /// If the folder cannot be created or written.
    pub fn keep_live_file(&self, folder: &Path, source: Source) -> io::Result<()> {
        keeping_errno(|| with_default_floats(|| keep_live_file(self.samples(), folder, source)))
    }

    /// Has a forked child make its live file now, and not at its first sample.
    pub fn make_live_file(&self) {
        self.samples.get().inspect(|samples| keeping_errno(|| samples.live.after_sample(samples)));
    }

    /// Notes something in the live file. It is safe in a signal handler, and after `vfork`.
    pub fn note(&self, fact: Fact) {
        self.samples.get().inspect(|samples| samples.live.note(fact));
    }

    /// For an allocation that succeeded and did not [pass](ThreadState::passes). If it is a sample,
    /// its stack starts at the caller of the function into which this is inlined.
    #[inline(always)]
    pub fn sample(&self, thread: &ThreadState, bytes: usize) -> Option<SampleToken> {
        let registers = Registers::here();
        self.sample_from(&registers, thread, bytes)
    }

    #[inline(never)]
    fn sample_from(
        &self,
        registers: &Registers,
        thread: &ThreadState,
        bytes: usize,
    ) -> Option<SampleToken> {
        // An allocator that calls the global one may have used up this turn already.
        if !thread.countdown.has_run_out() {
            return None;
        }
        let was_unsampled = thread.is_unsampled.replace(true);
        let token = with_default_floats(|| {
            let table: Option<&Table> = self.samples.get().map(|samples| &***samples);
            let wanted = table.and_then(|table| table.switch.interval());
            let interval = thread.countdown.expire(wanted, CHECKPOINT_BYTES);
            let (table, interval) = table.zip(interval).filter(|_| !was_unsampled)?;
            let add = || add(table, registers, thread, Weight::of_sample(bytes as u64, interval));
            let token = keeping_errno(|| match cfg!(debug_assertions) {
                // Without optimisation, even the usual work needs many kilobytes.
                true => Workspace::borrow()?.own_stack.run(add),
                false => add(),
            });
            if token.is_none() {
                table.count_lost();
            }
            token
        });
        thread.is_unsampled.set(was_unsampled);
        token
    }

    /// Keeps a sample of this sampler's in use until its address is [untracked](Self::untrack).
    #[inline(never)]
    pub fn track(&self, address: usize, token: SampleToken) {
        let Some(table) = self.samples.get() else { return };
        keeping_errno(|| {
            if !self.filter.add(address) {
                return table.count_lost();
            }
            let number = token.leave_with(address);
            if !self.blocks.insert(mix(0, address as u64), number) {
                self.filter.remove(address);
                // SAFETY: the token was left there just now, and nobody else can find it.
                drop(table.cells.get(number).map(|cell| unsafe { SampleToken::take_from(cell) }));
                table.count_lost();
            }
        });
    }

    /// The addresses that are tracked, without their top bytes. It looks at every cell, so it suits
    /// a collector that learns of many deaths at once.
    pub fn tracked(&self) -> impl Iterator<Item = usize> {
        let cells = self.samples.get().into_iter().flat_map(|samples| samples.cells.all());
        cells.filter_map(|(_, cell)| match cell.state.get() {
            Role::Sample(address @ 1..) => Some(address as usize),
            _ => None,
        })
    }

    /// A quick test that is never false for a tracked address.
    #[inline]
    pub fn may_be_tracked(&self, address: usize) -> bool {
        self.filter.may_contain(address)
    }

    /// Takes a block's sample, if it has one. Dropping that ends it. Wait-free, unless other
    /// threads sample in the same KiB.
    ///
    /// # Safety
    /// The caller owns the block, and has not freed it yet. No other thread can then untrack or
    /// track its address.
    #[inline]
    pub unsafe fn untrack(&self, address: usize) -> Option<SampleToken> {
        let cells = &self.samples.get()?.cells;
        let is_its = |number| {
            cells.get(number).is_some_and(|cell| cell.state.is(Role::Sample(address as u64)))
        };
        // A sample that has no block has the address 0.
        let number =
            self.blocks.remove(mix(0, address as u64), |number| address != 0 && is_its(number))?;
        self.filter.remove(address);
        // SAFETY: `track` left a token there, and the caller alone can have found it.
        Some(unsafe { SampleToken::take_from(cells.get(number)?) })
    }
}

#[inline(always)]
fn add(
    table: &Table,
    registers: &Registers,
    thread: &ThreadState,
    weight: Weight,
) -> Option<SampleToken> {
    let mut workspace = Workspace::borrow()?;
    unwind::capture(registers, &thread.memory, table, &mut workspace);
    let (stack, has_gap) = workspace.frames.finish();
    if has_gap {
        table.count_truncated();
    }
    table.add(stack, weight)
}

/// Does all that a sample must not have to do, and then switches sampling on.
pub(super) fn start(samples: &Samples, interval: u64) {
    unwind::prepare(samples);
    samples.start(interval);
}

pub(super) fn keep_live_file(samples: &Samples, folder: &Path, source: Source) -> io::Result<()> {
    samples.keep_live_file(folder, source)?;
    if samples.switch.period() == 0 {
        start(samples, crate::profile::DEFAULT_INTERVAL);
    }
    Ok(())
}

impl Drop for Sampler {
    /// Ends the samples of blocks that were never freed, or their table would wait for them for ever.
    fn drop(&mut self) {
        for (_, cell) in self.samples.get().into_iter().flat_map(|samples| samples.cells.all()) {
            if let Role::Sample(1..) = cell.state.get() {
                // SAFETY: `track` left a token there, and nobody can untrack it any more.
                drop(unsafe { SampleToken::take_from(cell) });
            }
        }
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler").finish_non_exhaustive()
    }
}
