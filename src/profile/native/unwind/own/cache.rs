//! The rules that have been read, for all threads.
//!
//! A key stands for a place in a module's code, and not for an address, so nothing here goes stale
//! when a library is unloaded.

use super::rule::Rule;
use super::tables;
use crate::lockfree::sync::{AtomicU64, Relaxed};
use crate::lockfree::{OnceBox, Zeroed};
use crate::profile::native::unwind::places::Code;
use crate::profile::pages::Pages;
use crate::profile::workspace::Workspace;

const SETS: usize = 8192;
const WAYS: usize = 4;

/// 512 KiB, of which only the pages in use are resident.
pub(super) struct Rules {
    /// An entry is a rule, and that rule xor its key. Words from two different entries then match
    /// no key, so a torn read is a miss, and they need no loom model.
    sets: [[[AtomicU64; 2]; WAYS]; SETS],
    /// It only varies the victims, so it needs no loom model.
    evictions: AtomicU64,
}

// SAFETY: zeroes are empty entries.
unsafe impl Zeroed for Rules {}

impl Rules {
    #[inline]
    pub(super) fn get() -> Option<&'static Self> {
        static RULES: OnceBox<Rules, Pages> = OnceBox::new();
        RULES.get_or_zeroed()
    }

    #[inline]
    pub(super) fn at(&self, code: &Code, call: usize) -> Rule {
        let place = code.key.wrapping_add((call - code.start) as u64);
        // Each frame waits for the rule of the one before, so the set comes without the slow
        // multiplication. Calls are at least four bytes apart, as a rule.
        let set = &self.sets[(place / 4) as usize % SETS];
        let key = place.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        for [rule, check] in set {
            let rule = rule.load(Relaxed);
            if rule ^ check.load(Relaxed) == key {
                return Rule(rule);
            }
        }
        self.read(set, key, call)
    }

    #[cold]
    #[inline(never)]
    fn read(&self, set: &[[AtomicU64; 2]; WAYS], key: u64, call: usize) -> Rule {
        let Some(mut workspace) = Workspace::borrow() else { return Rule::UNKNOWN };
        let rule = workspace.own_stack.run(|| tables::rule_at(call)).unwrap_or(Rule::UNKNOWN);
        // In a full set the victims rotate, so that two busy calls do not keep evicting each other.
        let empty = set.iter().find(|[_, check]| check.load(Relaxed) == 0);
        let [own, check] =
            empty.unwrap_or_else(|| &set[self.evictions.fetch_add(1, Relaxed) as usize % WAYS]);
        own.store(rule.0, Relaxed);
        check.store(rule.0 ^ key, Relaxed);
        rule
    }
}
