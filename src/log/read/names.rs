//! Gives the names in a log the `'static` life that a record asks for, within a bound.

use crate::host::Interner;

pub(super) const MOST_NAMES: usize = 1 << 16;
pub(super) const MOST_BYTES: usize = 16 << 20;
const RECENT_NAMES: usize = 64;

/// Every name that any reader has kept.
static KEPT: Interner = Interner::new(MOST_NAMES, MOST_BYTES);

/// One reader's latest names. A log repeats a few, so these save nearly every look-up.
#[derive(Debug)]
pub struct Names([&'static str; RECENT_NAMES]);

impl Default for Names {
    fn default() -> Self {
        Self([""; RECENT_NAMES])
    }
}

impl Names {
    /// Returns `None` if the name is new and there is no more room.
    #[inline]
    pub fn keep(&mut self, name: &str) -> Option<&'static str> {
        let mix = |hash: usize, byte: u8| hash.wrapping_mul(31).wrapping_add(byte.into());
        let recent = &mut self.0[name.bytes().take(16).fold(name.len(), mix) % RECENT_NAMES];
        if *recent != name {
            *recent = KEPT.intern(name)?;
        }
        Some(recent)
    }

    /// A line is worth reading without its reason, so this has a stand-in where there is no room.
    pub fn keep_reason(&mut self, reason: &str) -> &'static str {
        self.keep(reason).unwrap_or("[too many names]")
    }
}
