//! A row per collection. A column keeps its name and meaning, and new ones may be added.

use super::{is_still_read, printable};
use crate::heaps::{Row, RowSink};
use crate::units::nanos;
use anyhow::{Result, ensure};
use gc_tracer::Rate;
use std::io::{self, Write};
use std::time::Duration;

enum Cell<'a> {
    Text(Option<&'a str>),
    Count(Option<u64>),
    Time(Option<Duration>),
    Decimal(Option<f64>),
}

const COLUMNS: usize = 33;

fn cells<'a>(row: &Row<'a>) -> [(&'static str, Cell<'a>); COLUMNS] {
    use Cell::*;
    let Row { heap, record, extras, estimates } = *row;
    let has_interval = extras.has_interval;
    let rate = |rate: Option<Rate>| Decimal(rate.map(Rate::bytes_per_ms));
    let (allocation, marking) =
        (estimates.allocation_forecast(), estimates.marking_speed_forecast());
    let pause = estimates.pause_forecast(record.kind);
    [
        ("heap", Text(Some(heap))),
        ("sequence", Count(Some(record.sequence))),
        ("time_ms", Time(Some(record.end))),
        ("kind", Text(Some(record.kind.name()))),
        ("reason", Text(Some(record.reason))),
        ("collector_reason", Text(record.collector_reason)),
        ("pause_ms", Time(Some(record.pause))),
        ("pauses", Count(Some(record.pauses))),
        ("time_to_safepoint_ms", Time(record.time_to_safepoint)),
        ("mutator_ms", Time(has_interval.then_some(record.mutator_time))),
        ("allocated_bytes", Count(has_interval.then(|| record.allocated.total()))),
        ("bytes_before", Count(record.before.object_bytes)),
        ("bytes_after", Count(record.after.object_bytes)),
        ("committed_bytes", Count(record.before.committed_bytes)),
        ("young_bytes_before", Count(record.young_bytes_before)),
        ("promoted_bytes", Count(record.promoted_bytes)),
        ("marking_ms", Time(Some(extras.marking_time))),
        ("marked_bytes", Count(Some(record.marking.bytes).filter(|&bytes| bytes > 0))),
        ("allocation_rate", rate(estimates.allocation_rate())),
        ("young_speed", rate(estimates.young_speed())),
        ("young_survivor_speed", rate(estimates.young_survivor_speed())),
        ("full_speed", rate(estimates.full_speed())),
        ("marking_speed", rate(estimates.marking_speed())),
        ("survival_percent", Decimal(estimates.survival_percent())),
        ("allocation_forecast", rate(allocation.map(|forecast| forecast.expected))),
        ("allocation_forecast_cautious", rate(allocation.map(|forecast| forecast.cautious))),
        ("marking_forecast", rate(marking.map(|forecast| forecast.expected))),
        ("marking_forecast_cautious", rate(marking.map(|forecast| forecast.cautious))),
        ("pause_forecast_ms", Time(pause.map(|forecast| forecast.expected))),
        ("pause_forecast_cautious_ms", Time(pause.map(|forecast| forecast.cautious))),
        ("stall_ms", Time(Some(record.mutator_step_time))),
        ("longest_stall_ms", Time(record.longest_mutator_step)),
        ("cause", Text(Some(record.explanation().cause.name()))),
    ]
}

/// Writes the rows. A general CSV writer would check every number for quotes, and numbers are
/// nearly all of a row, so this is much faster.
pub(crate) struct Rows<W> {
    out: W,
    /// The latest row. It is empty until the headings have been written.
    line: Vec<u8>,
    /// Whether the rows are the only output, so that there is no point in going on without them.
    is_only_output: bool,
    is_read: bool,
}

impl<W: Write> RowSink for Rows<W> {
    fn write(&mut self, row: &Row<'_>) -> Result<()> {
        self.while_read(|rows| rows.write_row(row))
    }

    fn flush(&mut self) -> Result<()> {
        self.while_read(|rows| rows.out.flush())
    }
}

impl<W: Write> Rows<W> {
    pub(crate) fn new(out: W, is_only_output: bool) -> Self {
        Self { out, line: Vec::new(), is_only_output, is_read: true }
    }

    /// Whether their reader has had enough, and nothing else was asked for. That ends the reading.
    pub(crate) fn are_unwanted(&self) -> bool {
        self.is_only_output && !self.is_read
    }

    fn while_read(&mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) -> Result<()> {
        self.is_read = self.is_read && is_still_read(write(self))?;
        ensure!(!self.are_unwanted(), "standard output was closed");
        Ok(())
    }

    fn write_row(&mut self, row: &Row<'_>) -> io::Result<()> {
        let cells = cells(row);
        if self.line.is_empty() {
            writeln!(self.out, "{}", cells.each_ref().map(|&(name, _)| name).join(","))?;
        }
        self.line.clear();
        for (_, cell) in &cells {
            match *cell {
                Cell::Text(Some(text)) => self.push_text(text),
                Cell::Count(Some(count)) => self.push_count(count),
                Cell::Time(Some(time)) => {
                    self.push_thousandths(nanos(time).0.saturating_add(500) / 1000)
                }
                // Three decimals, as in the logs, unless that would lose the number.
                Cell::Decimal(Some(number @ 1e-3..1e15)) => {
                    self.push_thousandths((number * 1e3 + 0.5) as u64)
                }
                Cell::Decimal(Some(number)) => write!(self.line, "{number}")?,
                _ => {}
            }
            self.line.push(b',');
        }
        self.line.pop();
        self.line.push(b'\n');
        self.out.write_all(&self.line)
    }

    fn push_text(&mut self, text: &str) {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" :_.".contains(&byte);
        if text.bytes().all(is_plain) {
            return self.line.extend_from_slice(text.as_bytes());
        }
        // A spreadsheet would run text that starts like a formula.
        let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        self.line.extend(format!("\"{guard}{}\"", printable(text).replace('"', "\"\"")).bytes());
    }

    #[inline]
    fn push_count(&mut self, count: u64) {
        self.line.extend_from_slice(count.format_into(&mut core::fmt::NumBuffer::new()).as_bytes());
    }

    #[inline]
    fn push_thousandths(&mut self, thousandths: u64) {
        self.push_count(thousandths / 1000);
        let digit = |unit: u64| b'0' + (thousandths / unit % 10) as u8;
        self.line.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
    }
}
