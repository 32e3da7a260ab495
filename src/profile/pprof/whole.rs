//! A whole profile in memory, for the work that is done outside the process that was profiled.

use super::{Frame, Header, Map, ProfileWriter};
use crate::profile::names::libraries::{Origin, leading_plumbing};
use crate::profile::native::Module;
use std::io::{self, Write};

/// A heap profile, in pprof's shape. Its parts refer to each other by their places in its lists.
#[derive(Debug, Default)]
pub struct Profile {
    /// What it says about itself.
    pub header: Header,
    /// Which of [`SAMPLE_TYPES`](super::SAMPLE_TYPES) it has. The other values are 0.
    pub has_values: [bool; 4],
    /// The code that was loaded, the program's first.
    pub modules: Vec<Module>,
    /// The calls on its stacks.
    pub locations: Vec<Location>,
    /// Its stacks. One can come more than once.
    pub samples: Vec<Sample>,
    /// A pattern for the names of frames that are to be cut off, with all that they call.
    pub drop_frames: String,
    /// A pattern for the exceptions to that.
    pub keep_frames: String,
}

/// A call.
#[derive(Debug, Default)]
pub struct Location {
    /// Its address in memory. A guest language's frame, or a mark such as `[truncated]`, has 0.
    pub address: u64,
    /// The module that it lies in.
    pub module: Option<usize>,
    /// From the innermost inlined one out. There are none if its name is not known.
    pub frames: Vec<Frame>,
}

/// A stack, with what it allocated.
#[derive(Debug)]
pub struct Sample {
    /// Its locations, from the innermost out.
    pub stack: Vec<usize>,
    /// One for each of [`SAMPLE_TYPES`](super::SAMPLE_TYPES).
    pub values: [i64; 4],
}

impl Profile {
    /// What the shared library that `location` lies in says about whose code it is.
    pub fn origin_of_module(&self, location: &Location) -> Origin {
        let module = location.module.map(|place| &self.modules[place]);
        let library = module.filter(|module| !module.is_program);
        library.map_or(Origin::Own, |library| Origin::of_shared_library(&library.path))
    }

    /// Starts each native stack at its first frame that is not plumbing, if it has one.
    pub fn trim_plumbing(&mut self) {
        let mut samples = std::mem::take(&mut self.samples);
        let mut starts = Map::default();
        for Sample { stack, .. } in &mut samples {
            let start = stack.iter().enumerate().find_map(|(depth, &place)| {
                Some((depth, (*starts.entry(place).or_insert_with(|| self.as_start(place)))?))
            });
            if let Some((depth, start)) = start {
                stack.splice(..=depth, [start]);
            }
        }
        self.samples = samples;
    }

    /// A location without its leading plumbing, or `None` if that is all of it.
    fn as_start(&mut self, place: usize) -> Option<usize> {
        let location = &self.locations[place];
        match leading_plumbing(&location.frames) {
            _ if location.address == 0 => Some(place),
            _ if self.origin_of_module(location) == Origin::Plumbing => None,
            0 => Some(place),
            hidden if hidden == location.frames.len() => None,
            hidden => {
                let frames = location.frames[hidden..].to_vec();
                self.locations.push(Location { frames, ..*location });
                Some(self.locations.len() - 1)
            }
        }
    }

    /// Writes it as gzipped pprof, with only the locations that its stacks have.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let mut writer = ProfileWriter::new(&self.header, out);
        let mut has_values = self.has_values.into_iter();
        writer.batch.sample_types.retain(|_| has_values.next() == Some(true));
        let mut ids = vec![None; self.locations.len()];
        let mut lacks_names = vec![false; self.modules.len()];
        for Sample { stack, values } in &self.samples {
            for &place in stack {
                let id = *ids[place].get_or_insert_with(|| {
                    let Location { address, module, ref frames } = self.locations[place];
                    module.inspect(|&module| lacks_names[module] |= frames.is_empty());
                    writer.location(module.map_or(0, |module| module as u64 + 1), address, frames)
                });
                writer.push_location(id);
            }
            let values = values.iter().zip(self.has_values).filter(|(_, has)| *has);
            writer.end_sample(values.map(|(&value, _)| value))?;
        }
        writer.mappings(self.modules.iter().zip(lacks_names));
        if !self.drop_frames.is_empty() {
            writer.batch.drop_frames = writer.string(&self.drop_frames);
            writer.batch.keep_frames = writer.string(&self.keep_frames);
        }
        writer.finish()
    }
}
