//! The layout of a heap object: a word for the collector, a shape, a value, references, padding.

use crate::binding::Vm;
use mmtk::util::copy::{CopySemantics, GCWorkerCopyContext};
use mmtk::util::{Address, ObjectReference};
use mmtk::vm::slot::SimpleSlot;
use mmtk::vm::*;

pub const ALIGNMENT: usize = 8;

#[repr(C)]
pub struct Header {
    forwarding: usize,
    bytes: u32,
    references: u32,
    pub value: u64,
}

impl Header {
    pub fn new(references: usize, padding_words: usize, value: u64) -> Self {
        let bytes = size_of::<Self>() + (references + padding_words) * size_of::<usize>();
        Self { forwarding: 0, bytes: bytes as u32, references: references as u32, value }
    }

    pub fn bytes(&self) -> usize {
        self.bytes as usize
    }
}

/// Reads one field that never changes, since other workers may be writing the forwarding word.
macro_rules! read_field {
    ($object:expr, $field:ident) => {{
        let header = $object.to_raw_address().to_ptr::<Header>();
        // SAFETY: a reference points at a header, written before the reference was made.
        unsafe { (*header).$field }
    }};
}

pub fn bytes(object: ObjectReference) -> usize {
    read_field!(object, bytes) as usize
}

pub fn value(object: ObjectReference) -> u64 {
    read_field!(object, value)
}

pub fn slot(object: ObjectReference, index: usize) -> SimpleSlot {
    assert!(index < read_field!(object, references) as usize, "the heap is corrupt");
    SimpleSlot::from_address(
        object.to_raw_address() + size_of::<Header>() + index * size_of::<usize>(),
    )
}

pub fn slots(object: ObjectReference) -> impl Iterator<Item = SimpleSlot> {
    (0..read_field!(object, references) as usize).map(move |index| slot(object, index))
}

pub fn at(start: Address) -> ObjectReference {
    ObjectReference::from_raw_address(start).expect("MMTk gave an address")
}

fn copy_bytes(from: ObjectReference, to: Address) {
    // SAFETY: MMTk gives room for the object, which only this worker is forwarding.
    unsafe { std::ptr::copy::<u8>(from.to_raw_address().to_ptr(), to.to_mut_ptr(), bytes(from)) }
}

impl ObjectModel<Vm> for Vm {
    const GLOBAL_LOG_BIT_SPEC: VMGlobalLogBitSpec = VMGlobalLogBitSpec::side_first();
    const LOCAL_FORWARDING_POINTER_SPEC: VMLocalForwardingPointerSpec =
        VMLocalForwardingPointerSpec::in_header(0);
    const LOCAL_FORWARDING_BITS_SPEC: VMLocalForwardingBitsSpec =
        VMLocalForwardingBitsSpec::in_header(0);
    const LOCAL_MARK_BIT_SPEC: VMLocalMarkBitSpec = VMLocalMarkBitSpec::side_first();
    const LOCAL_LOS_MARK_NURSERY_SPEC: VMLocalLOSMarkNurserySpec =
        VMLocalLOSMarkNurserySpec::side_after(Self::LOCAL_MARK_BIT_SPEC.as_spec());
    const UNIFIED_OBJECT_REFERENCE_ADDRESS: bool = true;
    const OBJECT_REF_OFFSET_LOWER_BOUND: isize = 0;

    fn copy(
        from: ObjectReference,
        semantics: CopySemantics,
        context: &mut GCWorkerCopyContext<Vm>,
    ) -> ObjectReference {
        let to = context.alloc_copy(from, bytes(from), ALIGNMENT, 0, semantics);
        copy_bytes(from, to);
        context.post_copy(at(to), bytes(from), semantics);
        at(to)
    }
    fn copy_to(from: ObjectReference, to: ObjectReference, _: Address) -> Address {
        copy_bytes(from, to.to_raw_address());
        to.to_raw_address() + bytes(to)
    }
    fn get_reference_when_copied_to(_: ObjectReference, to: Address) -> ObjectReference {
        at(to)
    }
    fn get_current_size(object: ObjectReference) -> usize {
        bytes(object)
    }
    fn get_size_when_copied(object: ObjectReference) -> usize {
        bytes(object)
    }
    fn get_align_when_copied(_: ObjectReference) -> usize {
        ALIGNMENT
    }
    fn get_align_offset_when_copied(_: ObjectReference) -> usize {
        0
    }
    fn get_type_descriptor(_: ObjectReference) -> &'static [i8] {
        &[]
    }
    fn ref_to_object_start(object: ObjectReference) -> Address {
        object.to_raw_address()
    }
    fn ref_to_header(object: ObjectReference) -> Address {
        object.to_raw_address()
    }
    fn dump_object(object: ObjectReference) {
        eprintln!("{object}: {} bytes, value {}", bytes(object), value(object));
    }
}
