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
        // Spare sequences stay 0, and adding a fixed number is quicker than leaving those out.
        self.sequences().map(Sequence::peek).fold(0, u64::wrapping_add)
            != self.steps_drained.position()
    }

    /// Calls `found` for each ring that has new steps, and moves the cuts. `found` gets the ring's
    /// slot and extra, its previous cut, and the steps. Only the collector may call this.
    #[inline(always)]
    pub(crate) fn drain(
        &self,
        mut found: impl FnMut(usize, &Extra, u64, StepTotals),
    ) -> Shortfalls {
        let (mut steps_drained, mut shortfalls) = (0_u64, Shortfalls::default());
        // SAFETY: the shortcut does not outlive this call.
        let shortcut = unsafe { Shortcut::to(self) };
        for slot in 0..self.rings.len() {
            // SAFETY: the slot is below the number of rings.
            let (ring, sequence) = unsafe { shortcut.ring(slot) };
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
        let rings = self.rings.iter().zip(self.sequences());
        rings.map(|(ring, sequence)| (&ring.extra, ring.totals(sequence)))
    }

    #[inline(always)]
    fn sequences(&self) -> impl Iterator<Item = &Sequence> {
        self.sequences.iter().flat_map(|line| &line.0)
    }
}

/// Plain pointers to a thread's rings. A recorder keeps a copy, so that a step need not follow the
/// pointer to its buffer first.
pub(crate) struct Shortcut<Extra> {
    sequences: NonNull<SequenceLine>,
    rings: NonNull<Ring<Extra>>,
    /// How many rings there are, or 0 if the shortcut is closed.
    slots: u32,
    /// Equal to `slots`, or 0 to make every push call its `notice`. The usual step tests only this.
    slots_without_notice: u32,
}

// SAFETY: a shortcut acts as shared references to atomics.
unsafe impl<Extra: Sync> Send for Shortcut<Extra> {}
// SAFETY: as above.
unsafe impl<Extra: Sync> Sync for Shortcut<Extra> {}

impl<Extra: Default> Shortcut<Extra> {
    /// # Safety
    /// `rings` must outlive every use of the shortcut.
    pub(crate) unsafe fn to(rings: &StepRings<Extra>) -> Self {
        Self {
            sequences: NonNull::from(&*rings.sequences).cast(),
            rings: NonNull::from(&*rings.rings).cast(),
            slots: rings.rings.len() as u32,
            slots_without_notice: rings.rings.len() as u32,
        }
    }

    /// Makes every push return `false`.
    pub(crate) fn close(&mut self) {
        (self.slots, self.slots_without_notice) = (0, 0);
    }

    #[inline]
    pub(crate) fn want_notice(&mut self, wanted: bool) {
        self.slots_without_notice = if wanted { 0 } else { self.slots };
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
            if slot >= self.slots as usize {
                return false;
            }
        }
        // SAFETY: the slot is below one of the two bounds, and neither exceeds the rings.
        let (ring, sequence) = unsafe { self.ring(slot) };
        ring.push(sequence, nanos, bytes);
        true
    }

    /// Records a step, or returns `false` if no ring has this slot or the shortcut is closed.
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
    /// There must be a ring for `slot`.
    #[inline(always)]
    unsafe fn ring(&self, slot: usize) -> (&Ring<Extra>, &Sequence) {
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
