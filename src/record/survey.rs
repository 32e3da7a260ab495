//! Finds out which thread did what, once a pause or a sweep has ended.
//!
//! The ledger adds all threads' steps up. Beside that, the collector keeps each thread's part in
//! *books* inside that thread's buffer, where they need no memory of their own. A *survey* is one
//! pass over those books. Only the collector may use the books.

use super::buffer::Buffer;
use super::owner::InheritedSteps;
use super::pause_board::PauseState;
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

/// One thread's steps of one phase in one [`Account`].
#[derive(Default)]
struct Balance {
    /// How many steps the ring had had before the first of them.
    since_step: Cursor,
    nanos: Cursor,
}

/// What each ring carries besides its steps.
#[derive(Default)]
#[repr(C)]
pub(super) struct PhaseBook {
    /// By account. One is valid only while its bit in [`Books::slots`] is set.
    balances: [Balance; 3],
    pub inherited: InheritedSteps,
    /// The length of the latest step that overlapped a pause. The owner writes it.
    pub nanos_across_pause: Counter,
}

#[derive(Default)]
pub(super) struct Books {
    /// By account, a bit for each phase that has steps there.
    slots: [Cursor; 3],
    /// The buffer's wrapping total of bytes when the current interval began.
    interval_start: Cursor,
    /// Bytes that were drained inside a pause. They belong to the next interval, for as long as
    /// `late_sample` equals the ledger's count of samples.
    late_bytes: Cursor,
    late_sample: Cursor,
}

impl Books {
    #[inline]
    pub(super) fn add_steps(
        &self,
        book: &PhaseBook,
        slot: usize,
        account: Account,
        since_step: u64,
        nanos: u64,
    ) {
        let (slots, balance) = (&self.slots[account as usize], &book.balances[account as usize]);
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

/// What a survey is to do.
#[derive(Clone, Copy, Default)]
pub(crate) struct Survey {
    /// By account, a bit for each phase whose undecided steps go there now.
    pub decided: [u64; 3],
    /// The account that a record takes, if any.
    pub taken: Option<Account>,
    /// If an interval has just ended, the number of samples that the ledger has taken.
    pub interval_samples: Option<u64>,
}

impl Survey {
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
struct Leader<'a> {
    buffer: Option<&'a Buffer>,
    amount: u64,
    /// The buffer's running total before that amount.
    since: u64,
    /// How many buffers have had any.
    rivals: u32,
}

impl<'a> Leader<'a> {
    #[inline]
    fn challenge(&mut self, buffer: &'a Buffer, amount: u64, since: u64) {
        if amount > self.amount || self.rivals == 0 {
            (self.buffer, self.amount, self.since) = (Some(buffer), amount, since);
        }
        self.rivals += 1;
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
    /// Settles every thread's books, and notes the allocator and the workers in `roles`. If
    /// `ended` is a pause that has just ended, returns the last mutator to stop for it.
    pub(crate) fn survey(
        &self,
        survey: Survey,
        ended: Option<&PauseState>,
        roles: &mut Roles,
    ) -> Option<LastToStop<Option<Thread>>> {
        let (mut allocator, mut arrivals) = (Leader::default(), Arrivals::default());
        let mut workers = ArrayVec::<Leader<'_>, PHASE_SLOTS>::new();
        let affected = survey.affected();
        self.revisit(|buffer| {
            if let Some((pause, stamp)) =
                ended.and_then(|pause| Some((pause, buffer.arrival.at(pause)?)))
            {
                arrivals.add(buffer, stamp, stamp.lateness(pause));
            }
            let (books, total) = (&buffer.books, buffer.drained_bytes());
            if let Some(samples) = survey.interval_samples {
                let (start, end) = (
                    books.interval_start.position(),
                    total.wrapping_sub(books.late_bytes(samples)),
                );
                if end != start {
                    allocator.challenge(buffer, books.interval_start.advance_to(end), start);
                }
            }
            let slots = || books.slots.each_ref().map(Cursor::position);
            if slots().iter().zip(affected).any(|(slots, affected)| slots & affected != 0) {
                settle_steps(buffer, &survey, &mut workers);
            }
            slots() != [0; 3] || books.interval_start.position() != total
        });

        let last_to_stop = arrivals.last.map(|(buffer, stamp)| {
            let time = |ticks| self.timebase.between(Ticks(0), Ticks(ticks)).unwrap_or_default();
            let who =
                buffer.owner.read(|owner| stamp.is_by(owner.tenure()).then(|| owner.thread()));
            LastToStop {
                who,
                late: time(arrivals.latest),
                alone: time(arrivals.latest - arrivals.second_latest),
            }
        });
        // There is room for few names, so the parts that matter most come first.
        roles.name(last_to_stop.and_then(|last| last.who));
        if allocator.rivals > 0 {
            let thread = allocator.thread(|buffer| buffer.owner.inherited_bytes().wrapping_total());
            roles.top_allocator = Some((roles.name(thread), allocator.amount));
        }
        let mut slots: ArrayVec<_, PHASE_SLOTS> =
            (0..workers.len()).filter(|&slot| workers[slot].rivals > 0).collect();
        slots.sort_unstable_by_key(|&slot| Reverse(workers[slot].amount));
        for slot in slots {
            let leader = workers[slot];
            let who =
                roles.name(leader.thread(|buffer| buffer.steps.extra(slot).inherited.steps.get()));
            let share = roles.phase_mut(slot);
            (share.threads, share.busiest, share.busiest_time) =
                (leader.rivals, who, Nanos(leader.amount));
        }
        last_to_stop
    }
}

impl<'a> Arrivals<'a> {
    fn add(&mut self, buffer: &'a Buffer, stamp: Stamp, late: u64) {
        self.second_latest = self.second_latest.max(late.min(self.latest));
        if late > self.latest || self.last.is_none() {
            (self.last, self.latest) = (Some((buffer, stamp)), late);
        }
    }
}

#[inline(never)]
fn settle_steps<'a>(
    buffer: &'a Buffer,
    survey: &Survey,
    workers: &mut ArrayVec<Leader<'a>, PHASE_SLOTS>,
) {
    while workers.len() < buffer.steps.slots() {
        workers.push(Leader::default());
    }
    let (books, workers) = (&buffer.books, &mut workers[..buffer.steps.slots()]);
    let undecided = &books.slots[Account::Undecided as usize];
    for account in [Account::Young, Account::Full] {
        let moving = undecided.position() & survey.decided[account as usize];
        undecided.set(undecided.position() & !moving);
        let is_taken = survey.taken == Some(account);
        let held = books.slots[account as usize].position();
        // Steps that a record takes at once need not pass through the account.
        for slot in set_bits(if is_taken { moving & held } else { moving }) {
            let book = buffer.steps.extra(slot);
            let Balance { since_step, nanos } = &book.balances[Account::Undecided as usize];
            books.add_steps(book, slot, account, since_step.position(), nanos.position());
        }
        if is_taken {
            books.slots[account as usize].set(0);
            for slot in set_bits(moving | held) {
                let from = if held & 1 << slot == 0 { Account::Undecided } else { account };
                let Balance { since_step, nanos } =
                    &buffer.steps.extra(slot).balances[from as usize];
                workers[slot].challenge(buffer, nanos.position(), since_step.position());
            }
        }
    }
}
