//! A table of text, and how it looks in the terminal and on a page.

use maud::{Markup, html};
use std::io::{self, Write};

/// How many rows a shortened table has.
const MOST_ROWS: usize = 12;

/// Its cells must be [printable](super::printable) already.
pub(crate) struct Table {
    /// The first heading is the table's title, over the column of names.
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub note: Option<String>,
}

impl Table {
    pub(crate) fn new<const N: usize>(
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let rows = rows.into_iter().map(Vec::from).collect();
        Self { headings: headings.map(str::to_owned).into(), rows, note: None }
    }

    /// A table of the first few rows, with a note of how many more there are.
    pub(crate) fn shortened<const N: usize>(
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let mut rows = rows.into_iter();
        let table = Self::new(headings, rows.by_ref().take(MOST_ROWS));
        let more = Some(rows.count()).filter(|&more| more > 0);
        Self { note: more.map(|more| format!("and {more} more, which --json lists")), ..table }
    }

    /// Writes an empty line and the table, with the names on the left and the rest on the right.
    pub(crate) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let lines =
            || [("", &self.headings)].into_iter().chain(self.rows.iter().map(|row| ("  ", row)));
        let width = |column: usize| {
            lines().map(|(_, cells)| cells[column].chars().count() + 2).max().unwrap_or(0)
        };
        // Formatting cannot pad to more than 65,535, and a wider cell is better left ragged.
        let widths: Vec<_> =
            (0..self.headings.len()).map(|column| width(column).min(200)).collect();
        writeln!(out)?;
        for (indent, cells) in lines() {
            let mut line = format!("{indent}{:1$}", cells[0], widths[0] - indent.len());
            line.extend(
                cells.iter().zip(&widths).skip(1).map(|(cell, width)| format!("{cell:>width$}")),
            );
            writeln!(out, "{}", line.trim_end())?;
        }
        self.note.iter().try_for_each(|note| writeln!(out, "  ({note})"))
    }

    pub(crate) fn markup(&self) -> Markup {
        html! {
            table {
                @if let Some(note) = &self.note { caption { (note) } }
                tr { @for heading in &self.headings { th { (heading) } } }
                @for row in &self.rows { tr { @for cell in row { td { (cell) } } } }
            }
        }
    }
}
