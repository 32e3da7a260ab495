//! Stands in for the live file on systems that cannot keep one safely.

use super::{Fact, Source};
use crate::lockfree::sync::AtomicU64;
use crate::profile::samples::Samples;
use crate::profile::table::format::Field;
use crate::profile::table::{Cell, Table};
use std::io;
use std::path::Path;

#[derive(Default)]
pub(in crate::profile) struct LiveCopy {}

impl LiveCopy {
    pub fn copy_cell(&self, _: u32, _: &Cell) {}
    pub fn copy_word(&self, _: u32, _: &Cell, _: usize) {}
    pub fn copy_field(&self, _: Field, _: &AtomicU64) {}
    pub fn after_sample(&self, _: &Table) {}
    pub fn note(&self, _: Fact) {}
}

impl Samples {
    pub(in crate::profile) fn keep_live_file(&self, _: &Path, _: Source) -> io::Result<()> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "a live file needs Linux"))
    }
}
