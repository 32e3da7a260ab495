//! How to get from a frame to its caller's, in one word.

use std::arch::asm;

/// All that a walk needs of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::profile::native) struct Registers {
    /// An address inside the instruction that the frame is at. A return address will not do, since
    /// a call can be the last instruction of its line, or of its function.
    pub call: usize,
    pub stack_pointer: usize,
    pub frame_pointer: usize,
}

impl Registers {
    /// Those of the function into which this is inlined. They are good until that returns.
    #[inline(always)]
    pub(in crate::profile::native) fn here() -> Self {
        let (call, stack_pointer, frame_pointer);
        // SAFETY: it only copies registers. The outputs are named, so that none is the frame
        // pointer itself. Claiming the link register makes the function save it first.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(
                "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") call, out("rcx") stack_pointer, out("rdx") frame_pointer,
                options(nomem, preserves_flags),
            );
            #[cfg(target_arch = "aarch64")]
            asm!(
                "adr x9, .", "mov x10, sp", "mov x11, x29",
                out("x9") call, out("x10") stack_pointer, out("x11") frame_pointer, out("x30") _,
                options(nomem, preserves_flags),
            );
        }
        Self { call, stack_pointer, frame_pointer }
    }

    /// Some threads and coroutines end their stacks with a return address of 0.
    #[inline]
    pub(super) fn has_code(&self) -> bool {
        self.call != usize::MAX
    }
}

/// Where the caller's stack pointer, which DWARF calls the canonical frame address, comes from.
#[derive(Clone, Copy)]
pub(super) enum Base {
    /// It is at a distance from the stack pointer.
    StackPointer = 1,
    /// It is at a distance from the frame pointer.
    FramePointer,
    /// It is saved at a distance from the frame pointer, which points to the caller's. GCC's
    /// functions that realign their stack do this.
    Saved,
}

/// | bits | hold |
/// |---|---|
/// | 0 to 2 | a [`Base`], or 0 for one of the constants |
/// | 3 to 31 | the signed distance, in words |
/// | 32 to 47 | how many words below the caller's stack pointer the return address is |
/// | 48 to 63 | the same for the frame pointer, or 0 if it is unchanged |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rule(pub u64);

impl Rule {
    /// There is no table, or it says something that does not fit a rule.
    pub(super) const UNKNOWN: Self = Self(0);
    /// The frame has no caller.
    pub(super) const OUTERMOST: Self = Self(8);
    /// The kernel made the frame for a signal handler, and has the interrupted registers in it.
    pub(super) const SIGNAL: Self = Self(16);

    /// All offsets are in bytes, and the last two are from the caller's stack pointer.
    pub(super) fn new(
        base: Base,
        distance: i64,
        return_address: i64,
        frame_pointer: Option<i64>,
    ) -> Option<Self> {
        let words_below = |offset: i64| {
            let words = u16::try_from(offset.checked_neg()? / 8).ok()?;
            (offset % 8 == 0 && words != 0).then_some(u64::from(words))
        };
        let distance = i32::try_from(distance).ok().filter(|bytes| bytes % 8 == 0)?.cast_unsigned();
        let saved =
            words_below(return_address)? << 32 | frame_pointer.map_or(Some(0), words_below)? << 48;
        Some(Self(saved | u64::from(distance) | base as u64))
    }

    /// The caller's registers, if `read` has them.
    #[inline]
    pub(super) fn step(
        self,
        frame: &Registers,
        mut read: impl FnMut(usize) -> Option<usize>,
    ) -> Option<Registers> {
        let distance = (self.0 as i32 & !7) as isize;
        let mut frame_pointer = frame.frame_pointer;
        let stack_pointer = match self.0 % 8 {
            base if base == Base::StackPointer as u64 => {
                frame.stack_pointer.wrapping_add_signed(distance)
            }
            base if base == Base::FramePointer as u64 => {
                frame_pointer.wrapping_add_signed(distance)
            }
            base if base == Base::Saved as u64 => {
                frame_pointer = read(frame_pointer)?;
                read(frame.frame_pointer.wrapping_add_signed(distance))?
            }
            _ if self == Self::SIGNAL => return interrupted(frame, read),
            _ => return None,
        };
        let below = |words: u16| stack_pointer.wrapping_sub(8 * usize::from(words));
        if let words @ 1.. = (self.0 >> 48) as u16 {
            frame_pointer = read(below(words))?;
        }
        let call = without_signature(read(below((self.0 >> 32) as u16))?).wrapping_sub(1);
        (stack_pointer != frame.stack_pointer).then_some(Registers {
            call,
            stack_pointer,
            frame_pointer,
        })
    }
}

/// On x86-64, a `ucontext_t` starts at the stack pointer of a signal's frame.
#[inline]
fn interrupted(
    frame: &Registers,
    mut read: impl FnMut(usize) -> Option<usize>,
) -> Option<Registers> {
    const FIRST_REGISTER: usize = 40;
    let mut register =
        |number: usize| read(frame.stack_pointer.wrapping_add(FIRST_REGISTER + 8 * number));
    Some(Registers {
        frame_pointer: register(10)?,
        stack_pointer: register(15)?,
        call: register(16)?,
    })
}

/// With pointer authentication, a return address has a signature in its top bits.
#[inline]
#[cfg_attr(not(target_arch = "aarch64"), allow(unused_mut))]
fn without_signature(mut address: usize) -> usize {
    #[cfg(target_arch = "aarch64")]
    // SAFETY: this is `xpaclri`, which changes only that register, and does nothing on older processors.
    unsafe {
        asm!("hint #7", inout("x30") address, options(pure, nomem, nostack, preserves_flags));
    }
    address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_rule_finds_the_caller_in_a_made_up_stack() {
        // Each word of the stack holds its own address, doubled.
        let read = |address: usize| (0x1000..0x3000).contains(&address).then_some(2 * address);
        let frame = Registers { call: 0, stack_pointer: 0x1000, frame_pointer: 0x1100 };
        let step = |rule: Option<Rule>| {
            rule?
                .step(&frame, read)
                .map(|caller| [caller.call + 1, caller.stack_pointer, caller.frame_pointer])
        };
        assert_eq!(
            step(Rule::new(Base::StackPointer, 0x20, -8, None)),
            Some([0x2030, 0x1020, 0x1100])
        );
        assert_eq!(
            step(Rule::new(Base::FramePointer, 0x10, -8, Some(-16))),
            Some([0x2210, 0x1110, 0x2200])
        );
        assert_eq!(step(Rule::new(Base::Saved, -8, -8, None)), Some([0x43d0, 0x21f0, 0x2200]));
        assert_eq!(step(Some(Rule::SIGNAL)), Some([0x2151, 0x2140, 0x20f0]));
        for rule in [
            Rule::new(Base::StackPointer, 0x4000, -8, None),
            Some(Rule::UNKNOWN),
            Some(Rule::OUTERMOST),
        ] {
            assert_eq!(step(rule), None);
        }
        assert_eq!(Rule::new(Base::StackPointer, 0x24, -8, None), None);
    }
}
