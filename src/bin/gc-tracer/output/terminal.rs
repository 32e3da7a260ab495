//! The summary as plain text.

use super::tables::{self, Table};
use crate::summary::Summary;
use std::io::{self, Write};

pub(crate) fn write(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    for (place, heap) in summary.heaps.iter().enumerate() {
        let gap = if place == 0 { "" } else { "\n\n" };
        writeln!(
            out,
            "{gap}Heap {} ({})\n{}",
            tables::title(heap),
            heap.format,
            tables::headline(heap)
        )?;
        heap.warnings.iter().try_for_each(|warning| writeln!(out, "Warning: {warning}"))?;
        tables::tables(heap).try_for_each(|table| write_table(out, &table))?;
    }
    tables::left_out(summary.lines_left_out).map_or(Ok(()), |text| writeln!(out, "\n{text}"))
}

fn write_table(out: &mut impl Write, table: &Table) -> io::Result<()> {
    let lines =
        || [("", &table.headings)].into_iter().chain(table.rows.iter().map(|row| ("  ", row)));
    let width = |column: usize| {
        lines().map(|(_, cells)| cells[column].chars().count() + 2).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..table.headings.len()).map(width).collect();
    writeln!(out)?;
    for (indent, cells) in lines() {
        let mut line = format!("{indent}{:1$}", cells[0], widths[0] - indent.len());
        line.extend(
            cells.iter().zip(&widths).skip(1).map(|(cell, width)| format!("{cell:>width$}")),
        );
        writeln!(out, "{}", line.trim_end())?;
    }
    table.note.iter().try_for_each(|note| writeln!(out, "  ({note})"))
}
