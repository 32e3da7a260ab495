//! Who may use a cell whose memory is reused but never freed.
//!
//! ```text
//!              set            set
//!         +-> Sample(address) --> Ended(birth) --+
//! Private-+                                      +--claim--> Private
//!         +-> Record(holds) <-> hold, release ---+
//! ```
//!
//! A private cell has one owner, or is on the free list. The owner fills it, and publishes it by
//! setting a role. Any thread may later *claim* an ended sample, or a record that nobody holds, and
//! is then its owner. The role and its number share a word, so a thread that acts on an old look at
//! a cell that has since been reused either fails, or holds a record that it can check.

use crate::lockfree::sync::{Acquire, AtomicU64, Relaxed, Release};

/// A cell's role, with the low 56 bits of a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Others must not look at it.
    Private,
    /// A sample that is in use, with its block's address or 0.
    Sample(u64),
    /// A sample whose holder has finished with it, with the number of its birth.
    Ended(u64),
    /// A shared record, with the number of holds on it.
    Record(u64),
}

/// A number's top byte gives way to the role. An address has at most a tag there.
const NUMBER_BITS: u32 = 56;
const NUMBER: u64 = (1 << NUMBER_BITS) - 1;

impl Role {
    #[inline]
    fn to_bits(self) -> u64 {
        let (role, number) = match self {
            Self::Private => (0, 0),
            Self::Sample(number) => (1, number),
            Self::Ended(number) => (2, number),
            Self::Record(number) => (3, number),
        };
        role << NUMBER_BITS | number & NUMBER
    }

    #[inline]
    fn from_bits(bits: u64) -> Self {
        match bits >> NUMBER_BITS {
            1 => Self::Sample(bits & NUMBER),
            2 => Self::Ended(bits & NUMBER),
            3 => Self::Record(bits & NUMBER),
            _ => Self::Private,
        }
    }
}

/// The word, which is private when it is 0. See the loom model `a_record_is_held_whole_and_claimed_after_its_last_use`.
#[derive(Default)]
#[repr(transparent)]
pub struct CellState(AtomicU64);

impl CellState {
    /// For the cell's owner, or a sample's holder. Wait-free.
    #[inline]
    pub fn set(&self, role: Role) {
        // Pairs with `get` and `hold`: the role is never seen before the cell's contents.
        self.0.store(role.to_bits(), Release);
    }

    /// Wait-free.
    #[inline]
    pub fn get(&self) -> Role {
        // Pairs with `set`.
        Role::from_bits(self.0.load(Acquire))
    }

    /// Whether it has this role, for a thread that the program has ordered after the `set`.
    #[inline]
    pub fn is(&self, role: Role) -> bool {
        self.0.load(Relaxed) == role.to_bits()
    }

    /// Keeps a record from being claimed, unless the cell is not one. Lock-free.
    #[inline]
    pub fn hold(&self) -> bool {
        let held = |bits| matches!(Role::from_bits(bits), Role::Record(_)).then(|| bits + 1);
        // Pairs with `set`.
        self.0.try_update(Acquire, Relaxed, held).is_ok()
    }

    /// Ends one hold.
    #[inline]
    pub fn release(&self) {
        // Pairs with `claim`: the holder has finished with the record before it is reused.
        self.0.fetch_sub(1, Release);
    }

    /// Makes the cell the caller's, if it still has this role.
    #[inline]
    pub fn claim(&self, role: Role) -> bool {
        // Pairs with `release`, for a hold that came and went since the caller's `get`.
        self.0.compare_exchange(role.to_bits(), Role::Private.to_bits(), Acquire, Relaxed).is_ok()
    }

    /// A private cell's number is its successor on the free list, which orders these two.
    pub(super) fn set_link(&self, next: u32) {
        self.0.store(next.into(), Relaxed);
    }

    pub(super) fn link(&self) -> u32 {
        self.0.load(Relaxed) as u32
    }
}
