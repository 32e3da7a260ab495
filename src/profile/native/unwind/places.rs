//! Turns the addresses of one stack's calls into the frames that a sample keeps.

use crate::profile::pages::Pages;
use crate::profile::table::Table;
#[cfg(target_os = "linux")]
use {
    crate::profile::native::loader::Loader, crate::profile::native::modules::IN_MODULE, std::mem,
};

/// Does what a sample could not, and gives `table` the program, which every profile lists first.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(in super::super) fn prepare(table: &Table) {
    #[cfg(target_os = "linux")]
    for segment in Loader::prepare().program_s_code() {
        segment.record(segment.key(), table, &mut Vec::new_in(Pages));
    }
}

/// A module's code.
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) struct Code {
    pub start: usize,
    bytes: usize,
    /// Tells this code from any other that was ever loaded.
    #[allow(dead_code, reason = "only our own unwinder needs it")]
    pub key: u64,
    /// The frame for its first byte.
    first_frame: u64,
}

impl Code {
    #[inline]
    pub(super) fn contains(&self, call: usize) -> bool {
        call.wrapping_sub(self.start) < self.bytes
    }

    #[inline]
    pub(super) fn frame(&self, call: usize) -> u64 {
        self.first_frame + (call - self.start) as u64
    }
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) struct Places<'a> {
    table: &'a Table,
    scratch: &'a mut Vec<u8, Pages>,
    /// A stack mostly goes back and forth between two modules. The latest comes first.
    recent: [Code; 2],
}

impl<'a> Places<'a> {
    #[inline]
    pub(super) fn new(table: &'a Table, scratch: &'a mut Vec<u8, Pages>) -> Self {
        Self { table, scratch, recent: Default::default() }
    }

    /// `None` for code that no module has, such as a JIT's.
    #[inline]
    pub(super) fn code_at(&mut self, call: usize) -> Option<&Code> {
        if !self.recent[0].contains(call) {
            self.turn_to(call)?;
        }
        Some(&self.recent[0])
    }

    #[cfg(not(target_os = "linux"))]
    fn turn_to(&mut self, _: usize) -> Option<()> {
        None
    }

    #[cfg(target_os = "linux")]
    #[inline(never)]
    fn turn_to(&mut self, call: usize) -> Option<()> {
        let [latest, earlier] = &mut self.recent;
        mem::swap(latest, earlier);
        if !latest.contains(call) {
            let segment = Loader::get()?.segment_at(call)?;
            let (range, key) = (segment.range(), segment.key());
            // An offset has 32 bits.
            u32::try_from(range.len()).ok()?;
            let record = segment.record(key, self.table, self.scratch)?;
            *latest = Code {
                start: range.start,
                bytes: range.len(),
                key,
                first_frame: IN_MODULE | u64::from(record) << 32,
            };
        }
        Some(())
    }
}
