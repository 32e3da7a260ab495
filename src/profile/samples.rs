//! The owner of a profiler's [`Table`], and its figures for a monitor.

use super::live::{Ending, Fact};
use super::table::Table;
use crate::host::fork::Generation;
use crate::lockfree::TreiberStack;
use crate::lockfree::sync::{Arc, Relaxed};
use std::ops::Deref;

/// Tables whose tokens outlived their profiler. A token never frees, so they wait here until
/// another profiler is dropped.
static ORPHANS: TreiberStack<Arc<Table>> = TreiberStack::new();

/// A profile's sums, and what it lacks.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(feature = "monitor"), allow(dead_code))]
pub(crate) struct Figures {
    pub in_use_bytes: u64,
    pub folded_bytes: u64,
    pub truncated_samples: u64,
    pub lost_samples: u64,
}

pub(super) struct Samples(pub Arc<Table>);

impl Deref for Samples {
    type Target = Table;

    #[inline]
    fn deref(&self) -> &Table {
        &self.0
    }
}

impl Samples {
    pub(super) fn new() -> Self {
        // The first call installs a handler, which a sample must not have to do.
        Generation::current();
        Self(Arc::new(Table::new()))
    }

    pub(super) fn figures(&self) -> Figures {
        Figures {
            in_use_bytes: self.in_use_bytes.load(Relaxed),
            folded_bytes: self.folded_weight().bytes as u64,
            truncated_samples: self.truncated.load(Relaxed),
            lost_samples: self.lost.load(Relaxed),
        }
    }
}

impl Drop for Samples {
    fn drop(&mut self) {
        self.live.note(Fact::Ending(Ending::Dropped));
        ORPHANS.push(self.0.clone());
        ORPHANS.retain(|table| table.has_tokens());
    }
}
