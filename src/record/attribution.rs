//! Finds out which thread did what, once a pause or a sweep has ended.
//!
//! The ledger adds up the steps of all threads. Beside that, the collector keeps each thread's own
//! accounts inside that thread's buffer, where they need no memory of their own. It *settles* them
//! in one pass over the buffers. Only the collector may use these accounts.

use super::buffer::Buffer;
use super::owner::InheritedSteps;
use super::pause_state::PauseState;
use super::safepoint::Stamp;
use super::{Shared, Ticks};
use crate::lockfree::{Counter, Cursor, set_bits};
use crate::values::{LastToStop, Nanos, PHASE_SLOTS, Roles, Thread};
use arrayvec::ArrayVec;
use std::cmp::Reverse;

/// Where steps wait until a record takes them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Account {
    /// They wait for the next end of a pause, since only then is the pause's kind known.
    Undecided,
    /// They belong to the young collection that is under way or sweeping.
    Young,
    /// They belong to the next full collection to finish.
    Full,
}

/// One thread's steps of one phase in one [`Account`]. Only the collector uses it, so it needs no
/// loom model.
#[derive(Default)]
struct Balance {
    /// How many steps the ring had had before the first of them.
    since_step: Cursor,
    nanos: Cursor,
}

/// What each ring carries besides its steps.
#[derive(Default)]
#[repr(C)]
pub(super) struct PhaseAccounts {
    /// By account. One is valid only while its bit in [`ThreadAccounts::slots`] is set.
    balances: [Balance; 3],
    pub inherited: InheritedSteps,
    /// The length of the latest step that overlapped a pause. The owner writes it before the step,
    /// whose ring orders it, and a stale value only makes a stall look longer. So it needs no loom model.
    pub nanos_across_pause: Counter,
}

/// The accounts that a buffer has once, not once a phase. Only the collector uses them, so they
/// need no loom model.
#[derive(Default)]
pub(super) struct ThreadAccounts {
    /// By account, a bit for each phase that has steps there.
    slots: [Cursor; 3],
    /// The buffer's wrapping total of bytes when the current interval began.
    interval_start: Cursor,
    /// Bytes that were drained inside a pause, and the ledger's count of samples at that time. They
    /// belong to the next interval, unless a later sample has added them to this one.
    late_bytes: Cursor,
    late_sample: Cursor,
}

impl ThreadAccounts {
    #[inline]
    pub(super) fn add_steps(
        &self,
        phase: &PhaseAccounts,
        slot: usize,
        account: Account,
        since_step: u64,
        nanos: u64,
    ) {
        let (slots, balance) = (&self.slots[account as usize], &phase.balances[account as usize]);
        if slots.position() & 1 << slot == 0 {
            slots.set(slots.position() | 1 << slot);
            balance.since_step.set(since_step);
            balance.nanos.set(nanos);
        } else {
            balance.since_step.set(since_step.min(balance.since_step.position()));
            balance.nanos.set(nanos.saturating_add(balance.nanos.position()));
        }
    }

    /// `samples` is how many the ledger has taken.
    pub(super) fn add_bytes_in_pause(&self, bytes: u64, samples: u64) {
        self.late_bytes.set(self.late_bytes(samples).wrapping_add(bytes));
        self.late_sample.set(samples);
    }

    #[inline]
    fn late_bytes(&self, samples: u64) -> u64 {
        if self.late_sample.position() == samples { self.late_bytes.position() } else { 0 }
    }
}

/// Which steps change their account, or go into a record, in one pass.
#[derive(Clone, Copy, Default)]
pub(crate) struct Settlement {
    /// By account, a bit for each phase whose undecided steps go there now.
    pub decided: [u64; 3],
    /// The account that a record takes, if any.
    pub taken: Option<Account>,
    /// If an interval has just ended, the number of samples that the ledger has taken.
    pub interval_samples: Option<u64>,
}

impl Settlement {
    /// By account, a bit for each phase whose steps leave it.
    fn affected(&self) -> [u64; 3] {
        let mut affected = [0; 3];
        affected[Account::Undecided as usize] = self.decided.iter().fold(0, |all, some| all | some);
        if let Some(account) = self.taken {
            affected[account as usize] = u64::MAX;
        }
        affected
    }
}

/// The buffer that has the most of something so far.
#[derive(Clone, Copy, Default)]
struct ArgMax<'a> {
    buffer: Option<&'a Buffer>,
    amount: u64,
    /// The buffer's running total before that amount.
    since: u64,
    /// How many buffers have had any.
    candidates: u32,
}

impl<'a> ArgMax<'a> {
    #[inline]
    fn offer(&mut self, buffer: &'a Buffer, amount: u64, since: u64) {
        if amount > self.amount || self.candidates == 0 {
            (self.buffer, self.amount, self.since) = (Some(buffer), amount, since);
        }
        self.candidates += 1;
    }

    /// The buffer's owner, if no earlier owner has any part in the amount.
    fn thread(&self, inherited: impl FnOnce(&Buffer) -> u64) -> Option<Thread> {
        let buffer = self.buffer?;
        buffer.owner.read(|owner| {
            (self.since.wrapping_sub(inherited(buffer)).cast_signed() >= 0).then(|| owner.thread())
        })
    }
}

/// The latest arrivals at a safepoint so far, in ticks from the pause's begin.
#[derive(Default)]
struct Arrivals<'a> {
    last: Option<(&'a Buffer, Stamp)>,
    latest: u64,
    second_latest: u64,
}

impl Shared {
    /// Settles every thread's accounts, and notes the allocator and the workers in `roles`. If
    /// `ended` is a pause that has just ended, returns the last mutator to stop for it.
    pub(crate) fn settle(
        &self,
        settlement: Settlement,
        ended: Option<&PauseState>,
        roles: &mut Roles,
    ) -> Option<LastToStop<Option<Thread>>> {
        let (mut allocator, mut arrivals) = (ArgMax::default(), Arrivals::default());
        let mut workers = ArrayVec::<ArgMax<'_>, PHASE_SLOTS>::new();
        let affected = settlement.affected();
        self.revisit(|buffer| {
            ended.inspect(|pause| arrivals.add(buffer, pause));
            let (accounts, total) = (&buffer.accounts, buffer.drained_bytes());
            if let Some(samples) = settlement.interval_samples {
                let (start, end) = (
                    accounts.interval_start.position(),
                    total.wrapping_sub(accounts.late_bytes(samples)),
                );
                if end != start {
                    allocator.offer(buffer, accounts.interval_start.advance_to(end), start);
                }
            }
            let slots = || accounts.slots.each_ref().map(Cursor::position);
            if slots().iter().zip(affected).any(|(slots, affected)| slots & affected != 0) {
                settle_steps(buffer, &settlement, &mut workers);
            }
            slots() != [0; 3] || accounts.interval_start.position() != total
        });

        let last_to_stop = arrivals.last.map(|_| LastToStop {
            who: arrivals.last_thread(),
            late: self.nanos(Ticks(arrivals.latest)),
            alone: self.nanos(Ticks(arrivals.latest - arrivals.second_latest)),
        });
        // There is room for few names, so the parts that matter most come first.
        roles.name(last_to_stop.and_then(|last| last.who));
        if allocator.candidates > 0 {
            let thread = allocator.thread(|buffer| buffer.owner.inherited_bytes().wrapping_total());
            roles.top_allocator = Some((roles.name(thread), allocator.amount));
        }
        let mut slots: ArrayVec<_, PHASE_SLOTS> =
            (0..workers.len()).filter(|&slot| workers[slot].candidates > 0).collect();
        slots.sort_unstable_by_key(|&slot| Reverse(workers[slot].amount));
        for slot in slots {
            let busiest = workers[slot];
            let who =
                roles.name(busiest.thread(|buffer| buffer.steps.extra(slot).inherited.steps.get()));
            let share = roles.phase_mut(slot);
            (share.threads, share.busiest, share.busiest_time) =
                (busiest.candidates, who, Nanos(busiest.amount));
        }
        last_to_stop
    }

    /// The last mutator to stop for the open pause, if it can be named.
    pub(super) fn last_to_stop(&self, pause: &PauseState) -> Option<Thread> {
        let mut arrivals = Arrivals::default();
        self.all_buffers().for_each(|(_, buffer)| arrivals.add(buffer, pause));
        arrivals.last_thread()
    }
}

impl<'a> Arrivals<'a> {
    #[inline]
    fn add(&mut self, buffer: &'a Buffer, pause: &PauseState) {
        let Some(stamp) = buffer.arrival.at(pause) else { return };
        let late = stamp.lateness(pause);
        self.second_latest = self.second_latest.max(late.min(self.latest));
        if late > self.latest || self.last.is_none() {
            (self.last, self.latest) = (Some((buffer, stamp)), late);
        }
    }

    fn last_thread(&self) -> Option<Thread> {
        let (buffer, stamp) = self.last?;
        buffer.owner.read(|owner| stamp.is_by(owner.epoch()).then(|| owner.thread()))
    }
}

#[inline(never)]
fn settle_steps<'a>(
    buffer: &'a Buffer,
    settlement: &Settlement,
    workers: &mut ArrayVec<ArgMax<'a>, PHASE_SLOTS>,
) {
    while workers.len() < buffer.steps.slots() {
        workers.push(ArgMax::default());
    }
    let (accounts, workers) = (&buffer.accounts, &mut workers[..buffer.steps.slots()]);
    let undecided = &accounts.slots[Account::Undecided as usize];
    for account in [Account::Young, Account::Full] {
        let moving = undecided.position() & settlement.decided[account as usize];
        undecided.set(undecided.position() & !moving);
        let is_taken = settlement.taken == Some(account);
        let held = accounts.slots[account as usize].position();
        // Steps that a record takes at once need not pass through the account.
        for slot in set_bits(if is_taken { moving & held } else { moving }) {
            let phase = buffer.steps.extra(slot);
            let Balance { since_step, nanos } = &phase.balances[Account::Undecided as usize];
            accounts.add_steps(phase, slot, account, since_step.position(), nanos.position());
        }
        if is_taken {
            accounts.slots[account as usize].set(0);
            for slot in set_bits(moving | held) {
                let from = if held & 1 << slot == 0 { Account::Undecided } else { account };
                let Balance { since_step, nanos } =
                    &buffer.steps.extra(slot).balances[from as usize];
                workers[slot].offer(buffer, nanos.position(), since_step.position());
            }
        }
    }
}
