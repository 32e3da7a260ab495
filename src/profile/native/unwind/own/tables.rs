//! Reads a call's rule from its module's unwind tables. It needs kilobytes of stack, and no heap.

use super::rule::{Base, Rule};
use crate::profile::native::loader::Loader;
use addr2line::gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, NativeEndian, Operation,
    Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection,
    UnwindTableRow, Vendor,
};

cfg_select! {
    target_arch = "x86_64" => {
        use addr2line::gimli::X86_64;
        const REGISTERS: [Register; 3] = [X86_64::RSP, X86_64::RBP, X86_64::RA];
    }
    _ => {
        use addr2line::gimli::AArch64;
        const REGISTERS: [Register; 3] = [AArch64::SP, AArch64::X29, AArch64::X30];
    }
}
const STACK_POINTER: Register = REGISTERS[0];
const FRAME_POINTER: Register = REGISTERS[1];
const RETURN_ADDRESS: Register = REGISTERS[2];

type Section = EhFrame<EndianSlice<'static, NativeEndian>>;

/// Lets gimli work without allocating.
struct OnStack;

impl UnwindContextStorage<usize> for OnStack {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

/// `call` is in a function that is running on this thread.
pub(super) fn rule_at(call: usize) -> Option<Rule> {
    let segment = Loader::get()?.segment_at(call)?;
    let index = segment.unwind_index();
    let bases = BaseAddresses::default().set_eh_frame_hdr(index.as_ptr().addr() as u64);
    let index = EhFrameHdr::new(index, NativeEndian).parse(&bases, 8).ok()?;
    let start = index.eh_frame_ptr().direct().ok()?;
    let mut section = EhFrame::new(segment.bytes_from(start as usize), NativeEndian);
    if cfg!(target_arch = "aarch64") {
        section.set_vendor(Vendor::AArch64);
    }
    let bases = bases.set_eh_frame(start);
    let entry = index
        .table()?
        .fde_for_address(&section, &bases, call as u64, EhFrame::cie_from_offset)
        .ok()?;
    if entry.is_signal_trampoline() {
        return cfg!(target_arch = "x86_64").then_some(Rule::SIGNAL);
    }
    let mut context = UnwindContext::<usize, OnStack>::new_in();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, call as u64).ok()?;
    from_row(row, &section, entry.cie().encoding())
}

fn from_row(
    row: &UnwindTableRow<usize, OnStack>,
    section: &Section,
    encoding: Encoding,
) -> Option<Rule> {
    let return_address = match row.register(RETURN_ADDRESS)? {
        RegisterRule::Undefined => return Some(Rule::OUTERMOST),
        RegisterRule::Offset(offset) if row.register(STACK_POINTER).is_none() => offset,
        _ => return None,
    };
    // The offset in an expression that adds one to the frame pointer, and whether it then loads.
    let from_frame_pointer = |expression: &UnwindExpression<usize>| {
        let mut operations = expression.get(section).ok()?.operations(encoding);
        match [(); 3].map(|()| operations.next()) {
            [
                Ok(Some(Operation::RegisterOffset { register: FRAME_POINTER, offset, .. })),
                Ok(then),
                Ok(None),
            ] => match then {
                None => Some((offset, false)),
                Some(Operation::Deref { size: 8, .. }) => Some((offset, true)),
                Some(_) => None,
            },
            _ => None,
        }
    };
    let (base, distance) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register: STACK_POINTER, offset } => {
            (Base::StackPointer, offset)
        }
        CfaRule::RegisterAndOffset { register: FRAME_POINTER, offset } => {
            (Base::FramePointer, offset)
        }
        CfaRule::Expression(ref address)
            if let Some((offset, true)) = from_frame_pointer(address) =>
        {
            (Base::Saved, offset)
        }
        _ => return None,
    };
    let frame_pointer = match (base, row.register(FRAME_POINTER)) {
        (Base::Saved, Some(RegisterRule::Expression(address)))
            if from_frame_pointer(&address) == Some((0, false)) =>
        {
            None
        }
        (Base::Saved, _) => return None,
        (_, None | Some(RegisterRule::SameValue | RegisterRule::Undefined)) => None,
        (_, Some(RegisterRule::Offset(offset))) => Some(offset),
        _ => return None,
    };
    Rule::new(base, distance, return_address, frame_pointer)
}
