//! Gives the names in a log the `'static` life that a record asks for, within a bound.

use crate::lockfree::sync::unmodelled::{LazyLock, Mutex};
use std::collections::HashSet;
use std::sync::PoisonError;

pub(super) const MOST_NAMES: usize = 1 << 16;
pub(super) const MOST_BYTES: usize = 16 << 20;
const RECENT_NAMES: usize = 64;

/// Every name that any reader has kept, and the sum of their lengths.
static KEPT: LazyLock<Mutex<(HashSet<&'static str>, usize)>> = LazyLock::new(Mutex::default);

/// One reader's latest names. A log repeats a few, so these save nearly every look-up.
#[derive(Debug)]
pub(super) struct Names([&'static str; RECENT_NAMES]);

impl Default for Names {
    fn default() -> Self {
        Self([""; RECENT_NAMES])
    }
}

impl Names {
    /// Returns `None` if the name is new and there is no more room.
    #[inline]
    pub(super) fn keep(&mut self, name: &str) -> Option<&'static str> {
        let mix = |hash: usize, byte: u8| hash.wrapping_mul(31).wrapping_add(byte.into());
        let recent = &mut self.0[name.bytes().take(16).fold(name.len(), mix) % RECENT_NAMES];
        if *recent != name {
            *recent = keep_for_good(name)?;
        }
        Some(recent)
    }

    pub(super) fn keep_reason(&mut self, reason: &str) -> &'static str {
        self.keep(reason).unwrap_or("[too many names]")
    }
}

fn keep_for_good(name: &str) -> Option<&'static str> {
    let (names, bytes) = &mut *KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    names.get(name).copied().or_else(|| {
        (names.len() < MOST_NAMES && *bytes + name.len() <= MOST_BYTES).then(|| {
            let name: &str = String::leak(name.to_owned());
            *bytes += name.len();
            names.insert(name);
            name
        })
    })
}
