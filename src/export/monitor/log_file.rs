//! A log as the monitor writes it: in batches, and with its failures reported.

use super::errors::{Errors, cannot_write};
use crate::{Collection, host};
use std::path::Path;
use std::time::Duration;
use std::{io, thread};

/// A batch can be larger than a pipe, so a reader that is merely slow gets some pauses in which to
/// catch up. One that has stalled gets none until it reads again.
const PAUSES_FOR_A_READER: u32 = 100;
const PAUSE: Duration = Duration::from_millis(5);

pub(super) struct LogFile {
    file: host::LogFile,
    /// Why the latest batch failed, if it did. Only the first of a run of failures is reported.
    failure: Option<io::Error>,
}

impl LogFile {
    /// Checks that the file can be written, and creates it if need be.
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let file = host::LogFile::create(path).map_err(|error| cannot_write(path, &error))?;
        Ok(Self { file, failure: None })
    }

    /// Appends a line for each record until one fails, and returns how many were written.
    pub(super) fn append(&mut self, records: &[Collection], errors: &Errors) -> usize {
        let lines: String =
            records.iter().map(|record| format!("{}\n", record.name_value_line())).collect();
        let mut unwritten = lines.as_str();
        let mut result = self.file.append(&mut unwritten);
        for _ in 0..if self.failure.is_none() { PAUSES_FOR_A_READER } else { 0 } {
            if !result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                break;
            }
            thread::sleep(PAUSE);
            result = self.file.append(&mut unwritten);
        }
        let failure = result.err().map(|error| cannot_write(self.file.path(), &error));
        if let (None, Some(error)) = (&self.failure, &failure) {
            errors.report(error);
        }
        self.failure = failure;
        records.len() - unwritten.lines().count()
    }

    /// How the latest batch went.
    pub(super) fn into_result(self) -> io::Result<()> {
        self.failure.map_or(Ok(()), Err)
    }
}
