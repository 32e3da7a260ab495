//! What a profile is written from. A *site* is a distinct stack, with its sums.

use super::pprof::Map;
use super::sampling::Weight;
use super::table::format::{Kind, Sample, word};
use super::table::{Cell, Table};
use crate::lockfree::Role;
use std::io;

/// One site's figures.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Row {
    pub allocated: Weight,
    pub in_use: Weight,
}

/// Every site's figures at about one moment. It holds the records in their table instead of copying
/// them, so that a profile needs little memory.
pub(super) struct Snapshot<'a> {
    pub samples: &'a Table,
    held: Vec<(u32, &'a Cell, Row)>,
    /// What was allocated at sites that have no row.
    pub folded: Weight,
}

impl<'a> Snapshot<'a> {
    /// Sampling goes on meanwhile.
    pub(super) fn of(table: &'a Table) -> Self {
        let held = table.cells.all().filter(|(_, cell)| cell.state.hold());
        let mut held: Vec<_> = held.map(|(number, head)| (number, head, Row::default())).collect();
        let places: Map<u32, usize> = held.iter().map(|&(number, ..)| number).zip(0..).collect();
        for (_, cell) in table.cells.all() {
            if let Role::Sample(_) = cell.state.get()
                && let Some(sample) = Sample::decode(&cell.read())
                && let Some(&place) = places.get(&sample.stack).filter(|_| sample.death == 0)
            {
                held[place].2.in_use += sample.weight();
            }
        }
        // The totals are read last, so that they have every sample that was found in use.
        for (_, head, row) in &mut held {
            row.allocated =
                Weight::from_bits([0, 1].map(|place| head.word(word::ALLOCATED + place)));
        }
        Self { samples: table, held, folded: table.folded_weight() }
    }

    /// Visits each record of one kind, with its cell's number and its bytes.
    pub(super) fn for_each(
        &self,
        kind: Kind,
        mut visit: impl FnMut(u32, &[u8], &Row) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut bytes = Vec::new();
        let mut of_kind = self.held.iter().filter(|(_, head, _)| kind.is_in(head.word(0)));
        of_kind.try_for_each(|(number, head, row)| {
            self.samples.read_record(head, &mut bytes);
            visit(*number, &bytes, row)
        })
    }
}

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        self.held.iter().for_each(|(_, head, _)| head.state.release());
    }
}
