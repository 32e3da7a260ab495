//! What an unwind table says about one call, reduced to a few bits.

use addr2line::gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, NativeEndian, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindSection, UnwindTableRow, X86_64,
};
use std::ffi::c_void;
use std::{ptr, slice};

/// How to get from a frame to its caller's. The return address is always just below the caller's
/// stack pointer.
///
/// | bits | hold |
/// |---|---|
/// | 0 to 7 | how many words below the caller's stack pointer `rbp` is saved, or 0 if it is unchanged |
/// | 8 | whether the distance is from `rbp`, and not from `rsp` |
/// | 9 to 29 | the distance up to the caller's stack pointer in words, or 0 if there is no step |
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Rule(u32);

impl Rule {
    pub(super) const BITS: u32 = 30;
    /// The frame needs the system's unwinder: a signal's, say, or one that switches stacks.
    pub(super) const UNUSUAL: Self = Self(0);
    /// The frame has no caller.
    pub(super) const OUTERMOST: Self = Self(1);

    const FROM_FRAME_POINTER: u32 = 1 << 8;
    const DISTANCE_SHIFT: u32 = 9;

    #[inline]
    pub(super) fn from_low_bits(bits: u64) -> Self {
        Self(bits as u32 % (1 << Self::BITS))
    }

    pub(super) fn to_bits(self) -> u64 {
        self.0.into()
    }

    #[inline]
    pub(super) fn caller_stack_pointer(self, rsp: usize, rbp: usize) -> Option<usize> {
        let words = (self.0 >> Self::DISTANCE_SHIFT) as usize;
        let base = if self.0 & Self::FROM_FRAME_POINTER == 0 { rsp } else { rbp };
        (words != 0).then(|| base.wrapping_add(8 * words))
    }

    #[inline]
    pub(super) fn frame_pointer_slot(self, caller_stack_pointer: usize) -> Option<usize> {
        let words = usize::from(self.0 as u8);
        (words != 0).then(|| caller_stack_pointer - 8 * words)
    }

    fn from_row(row: &UnwindTableRow<usize, OnStack>) -> Option<Self> {
        let words = |bytes: i64, bits: u32| {
            let words = u32::try_from(bytes / 8).ok()?;
            (bytes % 8 == 0 && (1..1 << bits).contains(&words)).then_some(words)
        };
        match row.register(X86_64::RA)? {
            RegisterRule::Undefined => return Some(Self::OUTERMOST),
            RegisterRule::Offset(-8) if row.register(X86_64::RSP).is_none() => {}
            _ => return None,
        }
        let (base, bytes) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => (0, offset),
            CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => {
                (Self::FROM_FRAME_POINTER, offset)
            }
            _ => return None,
        };
        let saved = match row.register(X86_64::RBP) {
            None | Some(RegisterRule::SameValue) => 0,
            Some(RegisterRule::Offset(offset)) => words(offset.checked_neg()?, 8)?,
            Some(_) => return None,
        };
        let distance = words(bytes, Self::BITS - Self::DISTANCE_SHIFT)?;
        Some(Self(distance << Self::DISTANCE_SHIFT | base | saved))
    }
}

/// Lets gimli work without allocating. A table that needs more room is unusual.
struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 10];
    type Stack = [UnwindTableRow<usize, Self>; 3];
}

unsafe extern "C" {
    /// The system unwinder's own search, which knows every library that is loaded now.
    fn _Unwind_Find_FDE(address: *const c_void, bases: *mut [usize; 3]) -> *const u8;
}

/// One function's entry in `.eh_frame`, an FDE. It stays valid while the function is on our stack.
pub(super) struct TableEntry<'a> {
    /// The section from the entry's shared prologue, its CIE, to the entry's end.
    section: &'a [u8],
    /// Where the entry starts in that.
    offset: usize,
}

impl TableEntry<'_> {
    /// `call` is in a function that is running on this thread.
    pub(super) fn find(call: usize) -> Option<Self> {
        // SAFETY: the search takes any address, and fills in three words. What it finds starts with
        // its length and the distance back to its CIE, in a section that is mapped while the
        // function runs.
        unsafe {
            let entry = _Unwind_Find_FDE(ptr::without_provenance(call), &mut [0; 3]);
            if entry.is_null() {
                return None;
            }
            let [length, distance] = entry.cast::<[i32; 2]>().read_unaligned();
            // A negative number means the 64-bit form, or a CIE that comes later.
            let length = usize::try_from(length).ok()?;
            let offset = usize::try_from(distance).ok()?.checked_sub(4)?;
            let section = slice::from_raw_parts(entry.sub(offset), offset + 4 + length);
            Some(Self { section, offset })
        }
    }

    /// The bytes that decide its rules: the CIE's, and its own.
    pub(super) fn contents(&self) -> [&[u8]; 2] {
        let (before, own) = self.section.split_at(self.offset);
        let length = before.first_chunk().map_or(0, |&length| u32::from_ne_bytes(length));
        [before.get(..4 + length as usize).unwrap_or(before), own]
    }

    #[inline(never)]
    pub(super) fn rule_at(&self, call: usize) -> Rule {
        let section = EhFrame::new(self.section, NativeEndian);
        let bases = BaseAddresses::default().set_eh_frame(self.section.as_ptr().addr() as u64);
        let entry =
            section.fde_from_offset(&bases, EhFrameOffset(self.offset), EhFrame::cie_from_offset);
        let rule = entry.ok().filter(|entry| !entry.is_signal_trampoline()).and_then(|entry| {
            let mut context = UnwindContext::<usize, OnStack>::new_in();
            let row = entry.unwind_info_for_address(&section, &bases, &mut context, call as u64);
            Rule::from_row(row.ok()?)
        });
        rule.unwrap_or(Rule::UNUSUAL)
    }
}
