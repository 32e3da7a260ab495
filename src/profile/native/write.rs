//! Writes native stacks as pprof, with or without their names.

use super::modules::{Module, Modules, mark_of};
use super::symbols;
use super::wrapper::Unsampled;
use crate::profile::Frame;
use crate::profile::deep_stacks::NativeFrames;
use crate::profile::names::libraries::leading_plumbing;
use crate::profile::pprof::{Header, Map, ProfileWriter, Rounding};
use crate::profile::samples::Samples;
use crate::profile::sites::Snapshot;
use crate::profile::table::format::Kind;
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
type FramesByCall = Map<u64, Vec<Frame>>;

pub(in crate::profile) fn write(
    samples: &Samples,
    names: Names,
    out: impl Write,
) -> io::Result<()> {
    let _unsampled = Unsampled::new();
    let snapshot = Snapshot::of(samples);
    let modules = Modules::of_this_process(&snapshot)?;
    let mut frames = FramesByCall::default();
    if let Names::Within { spare_bytes } = names {
        snapshot.for_each(Kind::Stack, |_, stack, _| {
            NativeFrames::from_bytes(stack)
                .for_each(|frame| _ = frames.entry(modules.call(frame)).or_default());
            Ok(())
        })?;
        for module in &modules.list {
            name_calls(&mut frames, module, |calls| symbols::frames_in(module, calls, spare_bytes));
        }
    }
    let mut writer = NativeWriter::new(&Header::of(&snapshot), &modules, frames, out);
    let mut rounding = Rounding::default();
    snapshot.for_each(Kind::Stack, |_, stack, row| {
        writer.sample(NativeFrames::from_bytes(stack), rounding.values(row))
    })?;
    writer.profile.folded(rounding.values_of_freed(snapshot.folded))?;
    writer.finish()
}

/// Gives the calls that lie in `module` whatever frames `look_up` finds for them, in sorted order.
fn name_calls(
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

struct NativeWriter<'a, W: Write> {
    pub profile: ProfileWriter<W>,
    modules: &'a Modules,
    /// For each module, whether it has a call without a name.
    lacks_names: Vec<bool>,
    frames: FramesByCall,
    /// The location of each call that has been written with all its frames.
    locations: Map<u64, u64>,
    /// The location of each call as the start of a stack, or `None` if it is all plumbing.
    starts: Map<u64, Option<u64>>,
}

impl<'a, W: Write> NativeWriter<'a, W> {
    fn new(header: &Header, modules: &'a Modules, frames: FramesByCall, out: W) -> Self {
        let profile = ProfileWriter::new(header, out);
        let (locations, starts) = Default::default();
        Self {
            profile,
            modules,
            lacks_names: vec![false; modules.list.len()],
            frames,
            locations,
            starts,
        }
    }

    /// Takes a stack's frames, from the innermost out.
    fn sample(&mut self, mut stack: impl Iterator<Item = u64>, values: [i64; 4]) -> io::Result<()> {
        if let Some(start) = stack.find_map(|frame| self.start(frame)) {
            self.profile.push_location(start);
        }
        for frame in stack {
            let location = self.location(frame);
            self.profile.push_location(location);
        }
        self.profile.end_sample(values)
    }

    fn finish(mut self) -> io::Result<()> {
        self.profile.mappings(self.modules.list.iter().zip(self.lacks_names));
        self.profile.finish()
    }

    #[inline]
    fn location(&mut self, frame: u64) -> u64 {
        self.locations.get(&frame).copied().unwrap_or_else(|| {
            let location = self.add_location(self.modules.call(frame), 0);
            self.locations.insert(frame, location);
            location
        })
    }

    fn start(&mut self, frame: u64) -> Option<u64> {
        self.starts.get(&frame).copied().unwrap_or_else(|| {
            let call = self.modules.call(frame);
            let frames = self.frames.get(&call).map_or(&[][..], Vec::as_slice);
            let start = match leading_plumbing(frames) {
                0 => Some(self.location(frame)),
                hidden if hidden == frames.len() => None,
                hidden => Some(self.add_location(call, hidden)),
            };
            self.starts.insert(frame, start);
            start
        })
    }

    #[cold]
    fn add_location(&mut self, call: u64, hidden_frames: usize) -> u64 {
        if let Some(mark) = mark_of(call) {
            return self.profile.location(0, 0, &[mark]);
        }
        let frames = self.frames.get(&call).map_or(&[][..], |frames| &frames[hidden_frames..]);
        let module = self.modules.list.iter().position(|module| module.code.contains(&call));
        if let Some(module) = module {
            self.lacks_names[module] |= frames.is_empty();
        }
        self.profile.location(module.map_or(0, |module| module as u64 + 1), call, frames)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::profile::native::wrapper::{Wrapper, start};
    use crate::profile::pprof::messages::Profile;
    use prost::Message;
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::io::Read;

    #[test]
    fn with_no_memory_to_spare_functions_are_named_and_debug_information_is_not_read() {
        let sampler = Wrapper::new(System);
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
