//! Which collection each step is credited to.

use crate::values::{Collection, MARKING, Nanos, PhaseClass, PhaseTable, Tally};
use std::mem::take;

/// One phase's steps that no record has yet.
#[derive(Clone, Copy)]
struct Account {
    class: PhaseClass,
    /// Held apart until the pause ends, since only then is its kind known.
    in_pause: Tally,
    in_cycle: Tally,
}

pub(super) struct Accounts {
    phases: PhaseTable,
    accounts: Box<[Account]>,
    marking_since_collection: Tally,
    /// The part of the cycle's marking that was in its own pauses.
    marking_in_own_pauses: Tally,
    marking_in_drain: Tally,
    marking_wall_time: Nanos,
}

impl Accounts {
    pub(super) fn new(phases: PhaseTable) -> Self {
        let empty = Tally::default();
        let open = |&(_, class): &(_, _)| Account { class, in_pause: empty, in_cycle: empty };
        Self {
            accounts: phases.slots.iter().map(open).collect(),
            phases,
            marking_since_collection: empty,
            marking_in_own_pauses: empty,
            marking_in_drain: empty,
            marking_wall_time: Nanos::ZERO,
        }
    }

    pub(super) fn credit(&mut self, slot: usize, tally: Tally, paused: bool) {
        let account = &mut self.accounts[slot];
        if paused {
            account.in_pause.merge(tally);
        } else if account.class == PhaseClass::Cycle {
            account.in_cycle.merge(tally);
        }
        if slot == MARKING {
            self.marking_since_collection.merge(tally);
            self.marking_in_drain.merge(tally);
        }
    }

    /// Notes that the steps credited since the last call ended within `wall_time`.
    pub(super) fn end_drain(&mut self, wall_time: Nanos) {
        let marking = take(&mut self.marking_in_drain);
        self.marking_wall_time += wall_time.min(marking.time).max(marking.longest);
    }

    pub(super) fn open_cycle_marking(&self) -> Tally {
        let Account { mut in_cycle, in_pause, .. } = self.accounts[MARKING];
        in_cycle.merge(in_pause);
        in_cycle
    }

    /// The pause that ended was a full collection's: all of its steps are the cycle's.
    pub(super) fn end_full_pause(&mut self, is_last: bool) {
        self.marking_in_own_pauses.merge(self.accounts[MARKING].in_pause);
        for account in &mut self.accounts {
            account.in_cycle.merge(take(&mut account.in_pause));
        }
        if is_last {
            self.marking_since_collection = Tally::default();
        }
    }

    /// The pause that ended was this young collection's. It leaves the cycle phases alone.
    pub(super) fn end_young_pause(&mut self, record: &mut Collection) {
        self.settle_cycle_phases();
        self.accounts[MARKING].in_pause = take(&mut self.marking_since_collection);
        record.marking = self.accounts[MARKING].in_pause.into();
        let tallies = self.accounts.iter_mut().map(|account| take(&mut account.in_pause));
        self.phases.label_into(&mut record.phases, tallies);
    }

    /// Moves the open pause's steps in cycle phases to the cycle, whatever the pause turns out to be.
    pub(super) fn settle_cycle_phases(&mut self) {
        for account in &mut self.accounts {
            if account.class == PhaseClass::Cycle {
                account.in_cycle.merge(take(&mut account.in_pause));
            }
        }
    }

    /// The cycle's steps carry forward, but its pauses are no longer the next record's own.
    pub(super) fn abandon_cycle(&mut self) {
        self.marking_in_own_pauses = Tally::default();
    }

    /// Gives the cycle's steps to its record, and starts again from zero.
    pub(super) fn finish_cycle(&mut self, record: &mut Collection) {
        let marking = self.accounts[MARKING].in_cycle;
        let in_own_pauses = take(&mut self.marking_in_own_pauses);
        record.marking = marking.into();
        record.incremental = marking.steps > in_own_pauses.steps;
        record.marking_outside_pauses = (marking.time - in_own_pauses.time).into();
        record.marking_wall_time = take(&mut self.marking_wall_time).into();
        let tallies = self.accounts.iter_mut().map(|account| take(&mut account.in_cycle));
        self.phases.label_into(&mut record.phases, tallies);
    }
}
