//! Walks an x86-64 stack with one cached word for each return address.
//!
//! It reads only the slots that the unwind tables name, as the system's unwinder does, so it needs
//! no bounds for the stack and ends where that does, on a coroutine's stack too.
//!
//! A rule is cached by its address only for code that cannot be unloaded while we run. `dlclose`
//! may give any other address a new meaning, so there the system finds the table's entry each time,
//! and the rule is cached by that entry's contents.

mod rule;

use super::Frames;
use crate::lockfree::OnceBox;
use crate::lockfree::sync::{AtomicU64, Relaxed};
use crate::profile::native::modules;
use foldhash::quality::FixedState;
use rule::{Rule, TableEntry};
use std::alloc::System;
use std::hash::BuildHasher;
use std::ops::Range;
use std::ptr;

/// A key is an address below this bit, or else a hash with this bit set.
const HASHED: u64 = 1 << 47;
/// A key's low bits choose a set, and its other 34 stand above the rule in an entry.
const SET_BITS: u32 = 14;
const WAYS: usize = 4;

/// 512 KiB, of which only the pages in use are resident. An empty entry is 0. Relaxed: an entry
/// is one word, which is right whenever it is seen.
static CACHE: [[AtomicU64; WAYS]; 1 << SET_BITS] =
    [const { [const { AtomicU64::new(0) }; WAYS] }; 1 << SET_BITS];

/// The code of the program, of the C library, and of the module that has this cache.
static PERMANENT_CODE: OnceBox<Vec<Range<u64>>, System> = OnceBox::new();

/// Finds the permanent code. It allocates, so it comes before the first sample.
pub(in super::super) fn prepare() {
    PERMANENT_CODE.get_or_init(|| {
        let inside =
            [prepare as *const (), libc::getpid as *const ()].map(|code| code.addr() as u64);
        let is_permanent = |module: &modules::Module| {
            module.is_program || inside.iter().any(|address| module.code.contains(address))
        };
        modules::loaded().into_iter().filter(is_permanent).map(|module| module.code).collect()
    });
}

/// Adds the frames whose stack pointers are above `boundary`. `None` leaves the stack to the system.
#[inline(never)]
pub(super) fn walk(boundary: usize, frames: &mut Frames) -> Option<()> {
    let (mut address, mut stack_pointer, mut frame_pointer): (usize, usize, usize);
    // SAFETY: it only copies registers. The outputs are named, so that none is `rbp` itself.
    unsafe {
        std::arch::asm!(
            "mov rcx, rsp", "mov rdx, rbp", "lea rax, [rip]",
            out("rax") address, out("rcx") stack_pointer, out("rdx") frame_pointer,
            options(nomem, preserves_flags),
        );
    }
    // SAFETY: the unwind table says that the function at `address`, which is running on this
    // thread, has saved a register in this slot.
    let read = |slot: usize| unsafe { ptr::with_exposed_provenance::<usize>(slot).read_volatile() };
    loop {
        let rule = cached(address as u64).unwrap_or_else(|| look_up(address));
        let Some(caller_stack_pointer) = rule.caller_stack_pointer(stack_pointer, frame_pointer)
        else {
            return (rule == Rule::OUTERMOST).then_some(());
        };
        if caller_stack_pointer <= stack_pointer || caller_stack_pointer % 8 != 0 {
            return None;
        }
        stack_pointer = caller_stack_pointer;
        if let Some(slot) = rule.frame_pointer_slot(stack_pointer) {
            frame_pointer = read(slot);
        }
        address = read(stack_pointer - 8);
        if address == 0 || (stack_pointer > boundary && !frames.push(address)) {
            return Some(());
        }
        if address as u64 >= HASHED {
            return None;
        }
    }
}

#[inline]
fn set_of(key: u64) -> &'static [AtomicU64; WAYS] {
    &CACHE[key as usize % CACHE.len()]
}

/// An empty entry matches the lowest addresses, and reads as [`Rule::UNUSUAL`].
#[inline]
fn cached(key: u64) -> Option<Rule> {
    let mut entries = set_of(key).iter().map(|entry| entry.load(Relaxed));
    entries.find(|entry| entry >> Rule::BITS == key >> SET_BITS).map(Rule::from_low_bits)
}

#[cold]
fn look_up(return_address: usize) -> Rule {
    // A call can be its function's last instruction, so the return address may lie outside it.
    let call = return_address - 1;
    let Some(entry) = TableEntry::find(call) else { return Rule::UNUSUAL };
    let mut key = return_address as u64;
    if !PERMANENT_CODE.get().is_some_and(|code| code.iter().any(|range| range.contains(&key))) {
        key = HASHED | (FixedState::with_seed(key).hash_one(entry.contents()) % HASHED);
        if let Some(rule) = cached(key) {
            return rule;
        }
    }
    let (rule, set) = (entry.rule_at(call), set_of(key));
    // In a full set the victims rotate, so that two busy addresses do not keep evicting each other.
    static EVICTIONS: AtomicU64 = AtomicU64::new(0);
    let way = set.iter().find(|entry| entry.load(Relaxed) == 0);
    let way = way.unwrap_or_else(|| &set[EVICTIONS.fetch_add(1, Relaxed) as usize % WAYS]);
    way.store((key >> SET_BITS) << Rule::BITS | rule.to_bits(), Relaxed);
    rule
}
