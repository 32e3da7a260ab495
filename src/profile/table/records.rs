//! Stacks and modules, each kept once as a *record*: a head cell, and a list of parts with its bytes.
//!
//! Threads that race to add one record each keep their own. A profile then has two rows for a
//! stack, which its readers add up, so nobody has to wait.

use super::format::{self, Kind, PART_BYTES, word};
use super::{Cell, Table};
use crate::lockfree::Role;
use crate::lockfree::sync::Relaxed;

impl Table {
    /// Takes a hold on the record with this key, if there is one.
    #[inline]
    pub(in crate::profile) fn hold_record(&self, kind: Kind, key: u64) -> Option<u32> {
        self.records.find(key, |number| {
            let Some(head) = self.cells.get(number).filter(|head| head.state.hold()) else {
                return false;
            };
            // The cell may have been reused since the index had it.
            let is_wanted = kind.is_in(head.word(0)) && head.word(word::KEY) == key;
            if !is_wanted {
                head.state.release();
            }
            is_wanted
        })
    }

    /// Adds a record with one hold on it, unless there is no memory.
    #[inline(never)]
    pub(in crate::profile) fn add_record(&self, kind: Kind, key: u64, bytes: &[u8]) -> Option<u32> {
        let (number, head) = self.take_cell()?;
        let mut first = 0;
        for bytes in bytes.chunks(PART_BYTES).rev() {
            let Some((part, cell)) = self.take_cell() else {
                head.words[0].store(kind.with(first), Relaxed);
                self.free_record(number, head);
                return None;
            };
            let mut words = [Kind::Part.with(first), 0, 0, 0, 0, 0, 0, 0];
            bytemuck::cast_slice_mut(&mut words[1..])[..bytes.len()].copy_from_slice(bytes);
            cell.write(&words);
            self.live.copy_cell(part, cell);
            first = part;
        }
        let length = format::hash(bytes) << 32 | bytes.len() as u64;
        let [objects, bytes] = self.sweeper.head_start();
        head.write(&[kind.with(first), key, length, 0, 0, objects, bytes, 0]);
        self.live.copy_cell(number, head);
        // Until the role is set, nobody can claim the record and miss its entry. Without an
        // entry, the next sample only adds the record again.
        self.records.insert(key, number);
        head.state.set(Role::Record(1));
        Some(number)
    }

    /// Replaces `bytes` with those of a record that the caller holds.
    pub(in crate::profile) fn read_record(&self, head: &Cell, bytes: &mut Vec<u8>) {
        bytes.clear();
        let words_of = |number| self.cells.get(number).map(Cell::read);
        format::read_record(&head.read(), words_of, |part| bytes.extend_from_slice(part));
    }

    /// Frees a record that the caller owns, and returns the number of its cells.
    pub(super) fn free_record(&self, number: u32, head: &Cell) -> usize {
        self.records.remove(head.word(word::KEY), |found| found == number);
        let (mut next, mut cells) = ((head.word(0) >> 32) as u32, 1);
        self.free_cell(number, head);
        // A reader of the file finds a part only through its head, so the parts need no mark.
        while let Some(part) = self.cells.get(next).filter(|_| next != 0) {
            let after = (part.word(0) >> 32) as u32;
            self.cells.give_back(next, part);
            (next, cells) = (after, cells + 1);
        }
        cells
    }
}
