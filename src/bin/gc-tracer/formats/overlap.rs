//! Finds the lines that an earlier file of the log had too.

use foldhash::HashMap;
use std::hash::BuildHasher;

#[derive(Default)]
pub(super) struct Overlap {
    /// A hash of each line, with the number of the first file that had it.
    first_files: HashMap<u64, usize>,
    files_ended: usize,
}

impl Overlap {
    pub(super) fn is_repeat(&mut self, line: &str) -> bool {
        let hash = self.first_files.hasher().hash_one(line);
        *self.first_files.entry(hash).or_insert(self.files_ended) < self.files_ended
    }

    pub(super) fn end_file(&mut self) {
        self.files_ended += 1;
    }
}
