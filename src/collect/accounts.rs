//! Decides which collection each step is credited to. `docs/estimators.md` has the rules.

use super::outcome::Progress;
use crate::record::Account;
use crate::values::{Collection, Kind, MARKING, Nanos, PhaseClass, PhaseSteps, PhaseTable, Tally};
use std::mem::{replace, take};

impl From<Kind> for Account {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Young => Self::Young,
            Kind::Full => Self::Full,
        }
    }
}

/// How far the current collection of one kind has come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    NotBegun,
    UnderWay,
    Sweeping,
}

/// One phase's steps in one account.
#[derive(Clone, Copy, Default)]
struct Balance {
    steps: Tally,
    /// The part of their time that was outside the pauses of the collection that gets them.
    outside_pauses: Nanos,
}

/// The steps that no record has yet.
pub(super) struct Accounts {
    phases: PhaseTable,
    /// For each phase's slot, the steps in each [`Account`].
    balances: Box<[[Balance; 3]]>,
    /// By account, a bit for each phase whose undecided steps have gone there, and that the
    /// threads' own accounts have not been told of.
    decided: [u64; 3],
    /// By kind of collection.
    stages: [Stage; Kind::ALL.len()],
    /// What the next young record shows as its marking, whoever that is credited to.
    marking_since_collection: Tally,
    /// The part of the full collection's marking that was in its own pauses.
    marking_in_own_pauses: Tally,
    /// For each phase's slot, what the current drain has found in all threads, and where that goes.
    in_drain: Box<[(Tally, Account)]>,
    /// Whether the current drain has found any steps, and so has filled in those accounts.
    has_steps_in_drain: bool,
    /// The wall time of the marking in each [`Account`].
    marking_wall_time: [Nanos; 3],
}

impl Accounts {
    pub(super) fn new(phases: PhaseTable) -> Self {
        Self {
            balances: vec![Default::default(); phases.slots.len()].into(),
            in_drain: vec![(Tally::default(), Account::Undecided); phases.slots.len()].into(),
            has_steps_in_drain: false,
            phases,
            decided: [0; 3],
            stages: Default::default(),
            marking_since_collection: Tally::default(),
            marking_in_own_pauses: Tally::default(),
            marking_wall_time: Default::default(),
        }
    }

    /// See [`Sink::steps`](crate::record::Sink::steps).
    #[inline]
    pub(super) fn steps_in_drain(&mut self, is_paused: bool) -> &mut [(Tally, Account)] {
        if !replace(&mut self.has_steps_in_drain, true) {
            for slot in 0..self.in_drain.len() {
                self.in_drain[slot].1 = self.account_for(slot, is_paused);
            }
        }
        &mut self.in_drain
    }

    /// Credits a collection with marked bytes that no step has. Call before it takes its steps.
    pub(super) fn credit_marked_bytes(&mut self, kind: Kind, bytes: u64) {
        self.balances[MARKING][Account::from(kind) as usize]
            .steps
            .merge(Tally { bytes, ..Tally::default() });
    }

    pub(super) fn take_decided(&mut self) -> [u64; 3] {
        take(&mut self.decided)
    }

    /// The account of the steps that a drain finds now.
    fn account_for(&self, slot: usize, is_paused: bool) -> Account {
        use Stage::*;
        if is_paused {
            return Account::Undecided;
        }
        let [young, full] = self.stages;
        match (self.phases.slots[slot].1, young, full) {
            (PhaseClass::Pause, Sweeping, _) => Account::Young,
            (PhaseClass::Pause, _, Sweeping) => Account::Full,
            (PhaseClass::Pause, ..) => Account::Undecided,
            (PhaseClass::Cycle, UnderWay, NotBegun) => Account::Young,
            (PhaseClass::Cycle, Sweeping, NotBegun) if slot != MARKING => Account::Young,
            (PhaseClass::Cycle, ..) => Account::Full,
        }
    }

    /// Credits the drain's steps, which ended within `wall_time`, and adds them to `totals`.
    pub(super) fn end_drain(&mut self, wall_time: Nanos, is_paused: bool, totals: &mut [Tally]) {
        if !take(&mut self.has_steps_in_drain) {
            return;
        }
        for (slot, total) in totals[..self.in_drain.len()].iter_mut().enumerate() {
            let (tally, account) = (take(&mut self.in_drain[slot].0), self.in_drain[slot].1);
            total.merge(tally);
            let balance = &mut self.balances[slot][account as usize];
            balance.steps.merge(tally);
            if !is_paused {
                balance.outside_pauses += tally.time;
            }
            if slot == MARKING && tally.steps > 0 {
                self.note_marking(tally, account, wall_time);
            }
        }
    }

    fn note_marking(&mut self, marking: Tally, account: Account, wall_time: Nanos) {
        self.marking_since_collection.merge(marking);
        self.marking_wall_time[account as usize] +=
            wall_time.min(marking.time).max(marking.longest);
        if account == Account::Full && self.stage(Kind::Full) == Stage::NotBegun {
            self.stages[Kind::Full as usize] = Stage::UnderWay;
        }
    }

    pub(super) fn open_cycle_marking(&self) -> Tally {
        let [undecided, _, mut full] = self.balances[MARKING].map(|balance| balance.steps);
        full.merge(undecided);
        full
    }

    pub(super) fn uncredited(&self) -> PhaseSteps {
        let sum = |balances: &[Balance; 3]| {
            let mut sum = Tally::default();
            balances.iter().for_each(|balance| sum.merge(balance.steps));
            sum
        };
        let mut steps = PhaseSteps::default();
        self.phases.label_into(&mut steps, self.balances.iter().map(sum));
        steps
    }

    /// Settles the undecided steps, now that a pause has ended as one of this kind.
    pub(super) fn end_pause(&mut self, kind: Kind, progress: Progress) {
        if kind == Kind::Full {
            let Balance { steps, outside_pauses } =
                self.balances[MARKING][Account::Undecided as usize];
            self.marking_in_own_pauses.merge(Tally { time: steps.time - outside_pauses, ..steps });
        }
        for slot in 0..self.balances.len() {
            let joins_cycle = match slot {
                MARKING => self.stage(Kind::Full) == Stage::UnderWay,
                _ => self.phases.slots[slot].1 == PhaseClass::Cycle,
            };
            let owner = if joins_cycle { Kind::Full } else { kind };
            self.decide(slot, owner.into(), owner == kind);
        }
        self.stages[kind as usize] = match progress {
            Progress::MorePauses => Stage::UnderWay,
            Progress::Sweeping | Progress::Finished => Stage::Sweeping,
        };
    }

    /// Hosts often complete a sweep inside the next pause, so that pause's steps in the host's
    /// cycle phases count as if they had been outside it.
    pub(super) fn end_sweep(&mut self, kind: Kind) {
        for slot in MARKING + 1..self.balances.len() {
            let is_cycle_phase = self.phases.slots[slot].1 == PhaseClass::Cycle;
            if is_cycle_phase && self.account_for(slot, false) == kind.into() {
                self.decide(slot, kind.into(), false);
            }
        }
    }

    fn decide(&mut self, slot: usize, account: Account, is_own_pause: bool) {
        let (from, to) = (Account::Undecided as usize, account as usize);
        if self.balances[slot][from].steps.steps == 0 {
            return;
        }
        let Balance { steps, outside_pauses } = take(&mut self.balances[slot][from]);
        let balance = &mut self.balances[slot][to];
        balance.steps.merge(steps);
        balance.outside_pauses += if is_own_pause { outside_pauses } else { steps.time };
        self.decided[to] |= 1 << slot;
        if slot == MARKING {
            let wall_time = take(&mut self.marking_wall_time[from]);
            self.marking_wall_time[to] += wall_time;
        }
    }

    /// Call at a collection's last pause.
    pub(super) fn take_marking_since_collection(&mut self) -> Tally {
        take(&mut self.marking_since_collection)
    }

    /// The account's steps carry forward, but their pauses are not the next record's own.
    pub(super) fn disown_pauses(&mut self, account: Account) {
        for balances in &mut self.balances {
            let balance = &mut balances[account as usize];
            balance.outside_pauses = balance.steps.time;
        }
    }

    pub(super) fn abandon(&mut self, kind: Kind) {
        self.disown_pauses(kind.into());
        self.stages[kind as usize] = Stage::NotBegun;
        if kind == Kind::Full {
            self.marking_in_own_pauses = Tally::default();
        }
    }

    /// Gives a record the steps of its account, which starts again from zero.
    pub(super) fn finish(&mut self, record: &mut Collection) {
        let account = Account::from(record.kind) as usize;
        let (marking, wall_time) =
            (self.balances[MARKING][account].steps, take(&mut self.marking_wall_time[account]));
        let tallies = self.balances.iter_mut().enumerate().map(|(slot, balances)| {
            let Balance { steps, outside_pauses } = take(&mut balances[account]);
            if outside_pauses > Nanos::ZERO {
                record.roles.phase_mut(slot).outside_pauses = outside_pauses;
            }
            steps
        });
        self.phases.label_into(&mut record.phases, tallies);
        self.stages[record.kind as usize] = Stage::NotBegun;
        record.credited_marking = marking.into();
        if record.kind == Kind::Young {
            // This brings in `Outcome::marked_bytes`, which belong to no step.
            record.marking.bytes = record.marking.bytes.max(marking.bytes);
            record.phases.slots[MARKING].1 = record.marking.into();
        } else {
            let in_own_pauses = take(&mut self.marking_in_own_pauses);
            record.marking = marking.into();
            record.incremental = marking.steps > in_own_pauses.steps;
            record.marking_outside_pauses = (marking.time - in_own_pauses.time).into();
            record.marking_wall_time = wall_time.into();
        }
    }

    fn stage(&self, kind: Kind) -> Stage {
        self.stages[kind as usize]
    }
}
