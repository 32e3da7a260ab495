//! One thread's buffer: the only memory that a recorder and the collector share.

use super::attribution::{Account, PhaseAccounts, ThreadAccounts};
use super::flight::Track;
use super::owner::Owner;
use super::safepoint::Arrival;
use crate::lockfree::{Counter, Cursor, StepRings, StepTotals};
use crate::values::{Allocated, Anomaly, Nanos, Space, Tally};

/// Whose time a buffer's steps take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Mutator,
    Worker,
}

/// Takes what the collector finds when it *drains* a buffer, that is, reads all that is new in it.
/// Allocated bytes are returned instead.
pub(crate) trait Sink {
    /// While a pause is open, how many samples of allocation have been taken.
    fn samples_if_paused(&self) -> Option<u64>;
    /// By slot, the sum that each phase's steps join, and the account that they are credited to.
    fn steps(&mut self) -> &mut [(Tally, Account)];
    /// One mutator's time on the steps just given, with nested ones counted once.
    fn mutator_steps(&mut self, time: Nanos, longest: Nanos);
    /// One mutator's further time, which lay outside pauses even if a pause is open now.
    fn stalls(&mut self, time: Nanos, longest: Nanos);
    fn foreign_steps(&mut self, tally: Tally);
    fn anomaly(&mut self, anomaly: Anomaly, count: u64);
}

/// Totals that most buffers never use: as the owner's [`Counter`]s, or as the collector's
/// [`Cursor`]s into them.
#[derive(Default)]
struct Rare<T> {
    /// Waits for memory, and the parts outside pauses of steps that overlapped a pause.
    stall_nanos: T,
    foreign_steps: T,
    foreign_bytes: T,
    foreign_nanos: T,
    clock_reversals: T,
}

/// What a drain reads of every buffer comes first, so that it touches few cache lines.
/// See the loom model `every_byte_goes_to_the_right_collection`.
#[repr(C)]
pub(crate) struct Buffer {
    allocated: [Counter; Space::COUNT],
    /// Above 0 once `rare` has anything, so that a drain can skip that. A drain that sees it late
    /// leaves those totals to the next one, so they need no loom model.
    has_rare: Counter,
    allocated_drained: [Cursor; Space::COUNT],
    pub(super) arrival: Arrival,
    pub(super) steps: StepRings<PhaseAccounts>,
    /// Time in the rings to subtract from the mutator's, because inner steps or a stall have
    /// already counted it. See the loom model `nested_time_counts_once_however_a_drain_splits_it`.
    nested_nanos: Counter,
    nested_nanos_drained: Cursor,
    track: Option<Box<Track>>,
    pub(super) accounts: ThreadAccounts,
    rare: Rare<Counter>,
    rare_drained: Rare<Cursor>,
    /// The longest stall since the owner last saw them all drained. A drain keeps it within the
    /// stalls' total, whichever value it sees, so it needs no loom model.
    longest_stall: Counter,
    pub(super) owner: Owner,
}

/// The writing methods are for the buffer's owner alone.
impl Buffer {
    pub(super) fn new(phase_slots: usize, track: Option<Track>) -> Self {
        Self {
            allocated: Default::default(),
            has_rare: Counter::default(),
            allocated_drained: Default::default(),
            steps: StepRings::new(phase_slots),
            nested_nanos: Counter::default(),
            nested_nanos_drained: Cursor::default(),
            track: track.map(Box::new),
            arrival: Arrival::default(),
            accounts: ThreadAccounts::default(),
            rare: Rare::default(),
            rare_drained: Rare::default(),
            longest_stall: Counter::default(),
            owner: Owner::new(),
        }
    }

    #[inline]
    pub(crate) fn track(&self) -> Option<&Track> {
        self.track.as_deref().filter(|_| cfg!(feature = "timeline"))
    }

    /// The track for a step of this phase. Another tracer's phase has no name to show there.
    #[inline]
    pub(super) fn track_for(&self, slot: usize) -> Option<&Track> {
        self.track().filter(|_| slot < self.steps.slots())
    }

    #[inline]
    pub(super) fn allocate(&self, space: Space, bytes: u64) {
        self.allocated[space as usize].add(bytes);
    }

    #[cfg(not(gc_tracer_loom))]
    pub(super) fn allocated_ptr(&self, space: Space) -> *mut u64 {
        self.allocated[space as usize].as_ptr()
    }

    /// Records a step, `nested` of whose time was recorded before, as steps inside it.
    #[inline(always)]
    pub(super) fn step(&self, slot: usize, time: Nanos, nested: Nanos, bytes: u64) {
        // This comes first, so that a drain that finds the step finds this too.
        if nested > Nanos::ZERO && slot < self.steps.slots() {
            self.nested_nanos.add(nested.0);
        }
        if !self.steps.push(slot, time.0, bytes) {
            self.foreign_step(time, bytes);
        }
    }

    /// Call before recording a step that overlapped a pause. Its length includes the pause, so it
    /// must not count as the mutator's longest stall.
    #[cold]
    pub(super) fn expect_step_across_pause(&self, slot: usize, time: Nanos) {
        if slot < self.steps.slots() {
            self.steps.extra(slot).nanos_across_pause.set(time.0);
        }
    }

    #[cold]
    fn foreign_step(&self, time: Nanos, bytes: u64) {
        self.has_rare.add(1);
        self.rare.foreign_steps.add(1);
        self.rare.foreign_bytes.add(bytes);
        self.rare.foreign_nanos.add(time.0);
    }

    pub(super) fn stall(&self, time: Nanos) {
        let all_drained = self.rare_drained.stall_nanos.get() == self.rare.stall_nanos.own();
        self.has_rare.add(1);
        self.longest_stall.set(if all_drained {
            time.0
        } else {
            time.0.max(self.longest_stall.own())
        });
        self.rare.stall_nanos.add(time.0);
    }

    #[cold]
    pub(super) fn clock_reversed(&self) {
        self.has_rare.add(1);
        self.rare.clock_reversals.add(1);
    }

    /// The wrapping totals, for any reader.
    #[inline]
    pub(super) fn running_allocation(&self) -> Allocated {
        Allocated(self.allocated.each_ref().map(Counter::get))
    }

    /// The wrapping total of all spaces at the last drain, for the collector.
    #[inline]
    pub(super) fn drained_bytes(&self) -> u64 {
        Allocated(self.allocated_drained.each_ref().map(Cursor::position)).wrapping_total()
    }

    /// Returns any bytes allocated since the last drain, and gives the rest to `sink`.
    /// Only the collector may call this.
    #[inline]
    pub(super) fn drain(
        &self,
        role: Role,
        samples_if_paused: Option<u64>,
        sink: &mut impl Sink,
    ) -> Option<Allocated> {
        if self.steps.has_new_steps() {
            self.drain_steps(role, sink);
        }
        if self.has_rare.get() != 0 {
            self.drain_rare(role, sink);
        }
        let totals = self.running_allocation().0;
        // Most drains inside a pause find nothing.
        if totals.iter().zip(&self.allocated_drained).all(|(&total, at)| total == at.position()) {
            return None;
        }
        let gain = Allocated(std::array::from_fn(|space| {
            self.allocated_drained[space].advance_to(totals[space])
        }));
        if let (Some(samples), bytes @ 1..) = (samples_if_paused, gain.wrapping_total()) {
            self.accounts.add_bytes_in_pause(bytes, samples);
        }
        Some(gain)
    }

    #[inline(never)]
    fn drain_steps(&self, role: Role, sink: &mut impl Sink) {
        let (mut time, mut longest) = (Nanos::ZERO, Nanos::ZERO);
        let phases = &mut sink.steps()[..self.steps.slots()];
        let shortfalls = self.steps.drain(|slot, phase, since_step, sums| {
            time += Nanos(sums.nanos);
            if sums.longest > longest.0 && role == Role::Mutator {
                longest = longest.max(self.longest_outside_pauses(phase, sums));
            }
            let (tally, account) = &mut phases[slot];
            tally.merge(sums.into());
            self.accounts.add_steps(phase, slot, *account, since_step, sums.nanos);
        });
        if shortfalls.bounds | shortfalls.deferred != 0 {
            sink.anomaly(Anomaly::LongestIsBound, shortfalls.bounds);
            sink.anomaly(Anomaly::DeferredSteps, shortfalls.deferred);
        }
        if role == Role::Mutator {
            // The counter can be ahead of the steps. What exceeds them waits for the next drain.
            let drained = self.nested_nanos_drained.position();
            let nested = self.nested_nanos.get().wrapping_sub(drained).min(time.0);
            self.nested_nanos_drained.advance_to(drained.wrapping_add(nested));
            let time = time - Nanos(nested);
            sink.mutator_steps(time, longest.min(time));
        }
    }

    /// A ring keeps only its longest step. If that overlapped a pause, the others' mean stands in.
    #[inline]
    fn longest_outside_pauses(&self, phase: &PhaseAccounts, sums: StepTotals) -> Nanos {
        let nested = self.nested_nanos.get().wrapping_sub(self.nested_nanos_drained.position());
        Nanos(match nested >= sums.longest && phase.nanos_across_pause.get() == sums.longest {
            true => sums.nanos.saturating_sub(sums.longest) / (sums.steps - 1).max(1),
            false => sums.longest,
        })
    }

    #[cold]
    fn drain_rare(&self, role: Role, sink: &mut impl Sink) {
        let (counters, cursors) = (&self.rare, &self.rare_drained);
        sink.foreign_steps(Tally {
            steps: cursors.foreign_steps.advance_to(counters.foreign_steps.get()),
            bytes: cursors.foreign_bytes.advance_to(counters.foreign_bytes.get()),
            time: Nanos(cursors.foreign_nanos.advance_to(counters.foreign_nanos.get())),
            longest: Nanos::ZERO,
        });
        // The owner starts `longest_stall` afresh once it sees the cursor move, so that is read first.
        let (total, longest) = (counters.stall_nanos.get(), Nanos(self.longest_stall.get()));
        let stalled = Nanos(cursors.stall_nanos.advance_to(total));
        if role == Role::Mutator {
            sink.stalls(stalled, stalled.min(longest));
        }
        let reversals = cursors.clock_reversals.advance_to(counters.clock_reversals.get());
        sink.anomaly(Anomaly::ClockReversal, reversals);
    }
}
