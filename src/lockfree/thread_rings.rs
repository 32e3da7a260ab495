//! One thread's [step rings](super::step_ring), one for each phase, laid out so that a step and a
//! drain both reach them quickly.

use super::step_ring::{Ring, Shortfalls, StepTotals};
use super::{Cursor, sequence::Sequence};
use std::{hint::cold_path, ptr::NonNull};

/// The newest step numbers of several rings, in one cache line.
#[derive(Default)]
#[repr(C, align(64))]
struct SequenceLine([Sequence; SequenceLine::RINGS]);

impl SequenceLine {
    const RINGS: usize = if cfg!(gc_tracer_loom) { 1 } else { 8 };
}

/// One thread's rings, by the slot of their phase. Each also carries an `Extra` for the caller.
pub(crate) struct StepRings<Extra> {
    /// These lie side by side, so that a drain rules out all the rings with a few loads.
    sequences: Box<[SequenceLine]>,
    rings: Box<[Ring<Extra>]>,
    /// The sum of the rings' cuts. No ring has a new step while the sequences have the same sum.
    /// Only the collector uses it, so it needs no loom model.
    steps_drained: Cursor,
}

impl<Extra: Default> StepRings<Extra> {
    pub(crate) fn new(slots: usize) -> Self {
        let lines = slots.div_ceil(SequenceLine::RINGS);
        Self {
            sequences: (0..lines).map(|_| SequenceLine::default()).collect(),
            rings: (0..slots).map(|_| Ring::new()).collect(),
            steps_drained: Cursor::default(),
        }
    }

    /// Records a step, or returns `false` if no ring has this slot. Only the writer may call this.
    #[inline(always)]
    pub(crate) fn push(&self, slot: usize, nanos: u64, bytes: u64) -> bool {
        // SAFETY: the shortcut does not outlive this call.
        unsafe { Shortcut::to(self) }.push(slot, nanos, bytes)
    }

    /// Whether a drain would find anything. Only the collector may call this.
    #[inline]
    pub(crate) fn has_new_steps(&self) -> bool {
        let steps = self.rings().map(|(_, sequence)| sequence.peek()).fold(0, u64::wrapping_add);
        steps != self.steps_drained.position()
    }

    /// Calls `found` for each ring that has new steps, and moves the cuts. `found` gets the ring's
    /// slot and extra, its previous cut, and the steps. Only the collector may call this.
    #[inline(always)]
    pub(crate) fn drain(
        &self,
        mut found: impl FnMut(usize, &Extra, u64, StepTotals),
    ) -> Shortfalls {
        let (mut steps_drained, mut shortfalls) = (0_u64, Shortfalls::default());
        for (slot, (ring, sequence)) in self.rings().enumerate() {
            let cut = ring.cut();
            if let Some(new) = ring.drain(sequence, cut, &mut shortfalls) {
                steps_drained = steps_drained.wrapping_add(new.steps);
                found(slot, &ring.extra, cut, new);
            }
        }
        self.steps_drained.add(steps_drained);
        shortfalls
    }

    #[inline]
    pub(crate) fn extra(&self, slot: usize) -> &Extra {
        &self.rings[slot].extra
    }

    #[inline]
    pub(crate) fn slots(&self) -> usize {
        self.rings.len()
    }

    /// Each ring's extra and running totals, for any thread. Their `longest` means nothing.
    pub(crate) fn totals(&self) -> impl Iterator<Item = (&Extra, StepTotals)> {
        self.rings().map(|(ring, sequence)| (&ring.extra, ring.totals(sequence)))
    }

    #[inline(always)]
    fn rings(&self) -> impl Iterator<Item = (&Ring<Extra>, &Sequence)> {
        // SAFETY: the iterator borrows `self`, and each slot is below the number of rings.
        (0..self.rings.len()).map(|slot| unsafe { Shortcut::to(self).ring(slot) })
    }
}

/// Plain pointers to a thread's rings. A recorder keeps a copy, so that a step need not follow the
/// pointer to its buffer first.
pub(crate) struct Shortcut<Extra> {
    sequences: NonNull<SequenceLine>,
    rings: NonNull<Ring<Extra>>,
    /// How many rings there are.
    slots: u16,
    /// Equal to `slots`, or 0 if the shortcut is closed.
    open_slots: u16,
    /// Equal to `open_slots`, or 0 to make every push call its `notice`. The usual step tests only this.
    slots_without_notice: u16,
}

// SAFETY: a shortcut acts as shared references to atomics.
unsafe impl<Extra: Sync> Send for Shortcut<Extra> {}
// SAFETY: as above.
unsafe impl<Extra: Sync> Sync for Shortcut<Extra> {}

impl<Extra: Default> Shortcut<Extra> {
    /// # Safety
    /// `rings` must outlive every use of the shortcut.
    pub(crate) unsafe fn to(rings: &StepRings<Extra>) -> Self {
        let slots = rings.rings.len() as u16;
        Self {
            sequences: NonNull::from(&*rings.sequences).cast(),
            rings: NonNull::from(&*rings.rings).cast(),
            slots,
            open_slots: slots,
            slots_without_notice: slots,
        }
    }

    /// Makes [`push_with_notice`](Self::push_with_notice) always return `false`.
    pub(crate) fn close(&mut self) {
        (self.open_slots, self.slots_without_notice) = (0, 0);
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.open_slots == 0
    }

    #[inline]
    pub(crate) fn want_notice(&mut self, wanted: bool) {
        self.slots_without_notice = if wanted { 0 } else { self.open_slots };
    }

    /// As [`push`](Self::push), but first calls `notice` if that is wanted, or if it is going to
    /// return `false`.
    #[inline(always)]
    pub(crate) fn push_with_notice(
        &self,
        slot: usize,
        nanos: u64,
        bytes: u64,
        notice: impl FnOnce(),
    ) -> bool {
        if slot >= self.slots_without_notice as usize {
            cold_path();
            notice();
            if slot >= self.open_slots as usize {
                return false;
            }
        }
        // SAFETY: the slot is below one of the two bounds, and neither exceeds the rings.
        let (ring, sequence) = unsafe { self.ring(slot) };
        ring.push(sequence, nanos, bytes);
        true
    }

    /// Records a step, or returns `false` if no ring has this slot.
    #[inline(always)]
    pub(crate) fn push(&self, slot: usize, nanos: u64, bytes: u64) -> bool {
        let has_ring = slot < self.slots as usize;
        if has_ring {
            // SAFETY: the slot is below the number of rings.
            let (ring, sequence) = unsafe { self.ring(slot) };
            ring.push(sequence, nanos, bytes);
        }
        has_ring
    }

    /// # Safety
    /// There must be a ring for `slot`, and it must live for `'a`.
    #[inline(always)]
    unsafe fn ring<'a>(&self, slot: usize) -> (&'a Ring<Extra>, &'a Sequence) {
        // SAFETY: there is a ring and a sequence for the slot, and they are alive by the contract
        // of `to`. Lines have no padding, so their sequences form one array, except under loom.
        unsafe {
            let sequence = match cfg!(gc_tracer_loom) {
                true => self.sequences.add(slot).cast::<Sequence>(),
                false => self.sequences.cast::<Sequence>().add(slot),
            };
            (self.rings.add(slot).as_ref(), sequence.as_ref())
        }
    }
}
