//! Writes native stacks as pprof, with or without their names.

use super::modules::{self, Module};
use super::sampler::Unsampled;
use super::symbols;
use super::unwind::{Frames, GAP};
use crate::profile::Frame;
use crate::profile::deep_stacks::TRUNCATED;
use crate::profile::names::libraries::leading_plumbing;
use crate::profile::pprof::{Header, Map, ProfileWriter, Rounding};
use crate::profile::samples::Samples;
use std::io::{self, Write};

/// Which names a profile gets.
#[derive(Clone, Copy)]
pub(in crate::profile) enum Names {
    None,
    /// Functions' names, and also lines and inlined functions from each module whose debug
    /// information can be read in this much memory.
    Within {
        spare_bytes: u64,
    },
}

/// From the address of a call to its frames, from the innermost inlined one out.
pub(super) type FramesByCall = Map<u64, Vec<Frame>>;

/// The calls that stand for no code, as [`calls`] gives them, with the name that each has in a profile.
pub(super) const MARKS: [(u64, &str); 1] = [(GAP.wrapping_sub(1) as u64, TRUNCATED)];

/// The byte before a return address is in the call, and so on the call's line.
fn calls(stack: &[u8]) -> impl Iterator<Item = u64> {
    Frames::from_bytes(stack).map(|return_address| return_address.wrapping_sub(1) as u64)
}

pub(in crate::profile) fn write(
    samples: &Samples,
    names: Names,
    out: impl Write,
) -> io::Result<()> {
    let _unsampled = Unsampled::new();
    let (snapshot, modules) = (samples.snapshot(), modules::loaded());
    let mut frames = FramesByCall::default();
    if let Names::Within { spare_bytes } = names {
        snapshot.for_each(|stack, _| {
            calls(stack).for_each(|call| _ = frames.entry(call).or_default());
            Ok(())
        })?;
        for module in &modules {
            name_calls(&mut frames, module, |calls| symbols::frames_in(module, calls, spare_bytes));
        }
    }
    let mut writer = NativeWriter::new(&Header::of(&snapshot), &modules, frames, out);
    let mut rounding = Rounding::default();
    snapshot.for_each(|stack, row| writer.sample(calls(stack), rounding.values(row)))?;
    writer.profile.folded(rounding.values_of_freed(snapshot.folded))?;
    writer.finish()
}

/// Gives the calls that lie in `module` whatever frames `look_up` finds for them, in sorted order.
pub(super) fn name_calls(
    frames: &mut FramesByCall,
    module: &Module,
    look_up: impl FnOnce(&[u64]) -> Vec<Vec<Frame>>,
) {
    let mut calls: Vec<_> =
        frames.keys().copied().filter(|call| module.code.contains(call)).collect();
    if !calls.is_empty() {
        calls.sort_unstable();
        let found = look_up(&calls);
        frames.extend(calls.into_iter().zip(found).filter(|(_, found)| !found.is_empty()));
    }
}

pub(super) struct NativeWriter<'a, W: Write> {
    pub profile: ProfileWriter<W>,
    modules: &'a [Module],
    /// For each module, whether it has a call without a name.
    lacks_names: Vec<bool>,
    frames: FramesByCall,
    /// The location of each call that has been written with all its frames.
    locations: Map<u64, u64>,
    /// The location of each call as the start of a stack, or `None` if it is all plumbing.
    starts: Map<u64, Option<u64>>,
}

impl<'a, W: Write> NativeWriter<'a, W> {
    pub(super) fn new(
        header: &Header,
        modules: &'a [Module],
        frames: FramesByCall,
        out: W,
    ) -> Self {
        let profile = ProfileWriter::new(header, out);
        let (locations, starts) = Default::default();
        Self {
            profile,
            modules,
            lacks_names: vec![false; modules.len()],
            frames,
            locations,
            starts,
        }
    }

    /// Takes the addresses of calls, from the innermost out.
    pub(super) fn sample(
        &mut self,
        mut calls: impl Iterator<Item = u64>,
        values: [i64; 4],
    ) -> io::Result<()> {
        if let Some(start) = calls.find_map(|call| self.start(call)) {
            self.profile.push_location(start);
        }
        for call in calls {
            let location = self.location(call);
            self.profile.push_location(location);
        }
        self.profile.end_sample(values)
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.profile.mappings(self.modules.iter().zip(self.lacks_names));
        self.profile.finish()
    }

    #[inline]
    fn location(&mut self, call: u64) -> u64 {
        self.locations.get(&call).copied().unwrap_or_else(|| {
            let location = self.add_location(call, 0);
            self.locations.insert(call, location);
            location
        })
    }

    fn start(&mut self, call: u64) -> Option<u64> {
        self.starts.get(&call).copied().unwrap_or_else(|| {
            let frames = self.frames.get(&call).map_or(&[][..], Vec::as_slice);
            let start = match leading_plumbing(frames) {
                0 => Some(self.location(call)),
                hidden if hidden == frames.len() => None,
                hidden => Some(self.add_location(call, hidden)),
            };
            self.starts.insert(call, start);
            start
        })
    }

    #[cold]
    fn add_location(&mut self, call: u64, hidden_frames: usize) -> u64 {
        if let Some((_, name)) = MARKS.iter().find(|(mark, _)| *mark == call) {
            return self.profile.location(0, 0, &[Frame::new(name, "", 0)]);
        }
        let frames = self.frames.get(&call).map_or(&[][..], |frames| &frames[hidden_frames..]);
        let module = self.modules.iter().position(|module| module.code.contains(&call));
        if let Some(module) = module {
            self.lacks_names[module] |= frames.is_empty();
        }
        self.profile.location(module.map_or(0, |module| module as u64 + 1), call, frames)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::profile::native::sampler::{Sampler, start};
    use crate::profile::pprof::messages::Profile;
    use prost::Message;
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::io::Read;

    #[test]
    fn with_no_memory_to_spare_functions_are_named_and_debug_information_is_not_read() {
        let sampler = Sampler::new(System);
        start(sampler.samples(), 1);
        let layout = Layout::new::<[u8; 100]>();
        // SAFETY: the block is freed with its layout.
        unsafe { sampler.dealloc(sampler.alloc(layout), layout) };

        let (mut gzipped, mut bytes) = (Vec::new(), Vec::new());
        write(sampler.samples(), Names::Within { spare_bytes: 0 }, &mut gzipped).unwrap();
        flate2::read::GzDecoder::new(&gzipped[..]).read_to_end(&mut bytes).unwrap();
        let profile = Profile::decode(&bytes[..]).unwrap();
        assert!(profile.strings.iter().any(|name| name.starts_with(b"test::run_test")));
        assert!(profile.functions.iter().all(|function| function.file == 0));
    }
}
