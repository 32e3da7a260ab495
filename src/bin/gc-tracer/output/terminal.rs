//! The summary as plain text.

use super::tables;
use super::verdict::Verdict;
use crate::summary::Summary;
use std::io::{self, Write};

pub(crate) fn write(out: &mut impl Write, summary: &Summary) -> io::Result<()> {
    Verdict::of(summary).write(out)?;
    for (place, heap) in summary.heaps.iter().enumerate() {
        let gap = if place == 0 { "\n" } else { "\n\n" };
        let (title, headline) = (tables::title(heap), tables::headline(heap));
        writeln!(out, "{gap}Heap {title} ({})\n{headline}", heap.format)?;
        writeln!(out, "{}", heap.shape.text)?;
        heap.warnings.iter().try_for_each(|warning| writeln!(out, "Warning: {warning}"))?;
        tables::tables(heap, None).try_for_each(|table| table.write(out))?;
    }
    tables::left_out(summary.lines_left_out).map_or(Ok(()), |text| writeln!(out, "\n{text}"))
}
