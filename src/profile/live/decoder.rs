//! Turns a live file's cells into a profile, trusting none of them.

use super::{LiveSample, Source};
use crate::profile::deep_stacks::{GuestFrames, NativeFrames};
use crate::profile::native::{Modules, mark_of};
use crate::profile::pprof::whole::{self, Location, Profile};
use crate::profile::pprof::{FOLDED, Frame, Header, Map, Rounding};
use crate::profile::sampling::Weight;
use crate::profile::sites::Row;
use crate::profile::table::format::{
    self, HEADER_CELLS, Kind, PART_BYTES, Peak, Sample, Words, word,
};
use std::time::{Duration, SystemTime};

/// The frame of samples whose stack the file does not have.
const LOST_STACK: &str = "[stack not in the file]";

pub(super) type Cells = [[u8; size_of::<Words>()]];

pub(super) fn time(nanos: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos)
}

/// Totals have no checksum, since many threads add to them.
pub(super) fn sane(weight: Weight) -> Weight {
    let is_sane = [weight.objects, weight.bytes].iter().all(|amount| (0.0..1e19).contains(amount));
    if is_sane { weight } else { Weight::default() }
}

fn of_kind(cells: &Cells, kind: Kind) -> impl Iterator<Item = (u32, Words)> {
    let cells = cells.iter().map(|cell| bytemuck::cast::<_, Words>(*cell));
    (0..).zip(cells).skip(HEADER_CELLS).filter(move |(_, words)| kind.is_in(words[0]))
}

pub(super) struct Decoder<'a> {
    cells: &'a Cells,
    /// Records share no parts, so together they are no longer than the file. This bounds the work
    /// that a damaged one can ask for.
    bytes_left: usize,
    profile: Profile,
    /// For each of the profile's samples.
    rows: Vec<Row>,
    /// The entries that failed their checksums, and the samples whose stacks were not found.
    pub torn: usize,
    pub lost_stacks: usize,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(cells: &'a Cells) -> Self {
        // A part that is reused while we read can count twice.
        let bytes_left = 2 * cells.len() * PART_BYTES;
        Self {
            cells,
            bytes_left,
            profile: Profile::default(),
            rows: Vec::new(),
            torn: 0,
            lost_stacks: 0,
        }
    }

    fn words(&self, number: u32) -> Option<Words> {
        self.cells.get(number as usize).map(|cell| bytemuck::cast(*cell))
    }

    fn record(&mut self, head: &Words) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut read = || {
            self.bytes_left = self.bytes_left.checked_sub(head[word::LENGTH] as u32 as usize)?;
            format::read_record(
                head,
                |number| self.words(number),
                |part| bytes.extend_from_slice(part),
            )
        };
        let is_whole =
            read().is_some() && format::hash(&bytes) as u32 == (head[word::LENGTH] >> 32) as u32;
        self.torn += usize::from(!is_whole);
        is_whole.then_some(bytes)
    }

    pub(super) fn records(&mut self, kind: Kind) -> Vec<(u32, Vec<u8>)> {
        of_kind(self.cells, kind)
            .filter_map(|(number, head)| Some((number, self.record(&head)?)))
            .collect()
    }

    /// Adds every stack to the profile, and returns its place there by its cell and its check.
    pub(super) fn stacks(&mut self, source: Source) -> Map<(u32, u32), usize> {
        let modules = Modules::from_records(self.records(Kind::Module));
        let (mut places, mut native, mut guest) =
            (Map::default(), Map::default(), Map::<Vec<u8>, usize>::default());
        for (number, head) in of_kind(self.cells, Kind::Stack) {
            let Some(bytes) = self.record(&head) else { continue };
            let stack = match source {
                Source::Guest(_) => GuestFrames::split(&bytes)
                    .map(|packed| {
                        guest.get(packed).copied().unwrap_or_else(|| {
                            let place = self.named_location(GuestFrames::unpack(packed));
                            *guest.entry(packed.into()).or_insert(place)
                        })
                    })
                    .collect(),
                _ => NativeFrames::from_bytes(&bytes)
                    .map(|frame| {
                        *native
                            .entry(frame)
                            .or_insert_with(|| self.native_location(&modules, frame))
                    })
                    .collect(),
            };
            let allocated = Weight::from_bits([head[word::ALLOCATED], head[word::ALLOCATED + 1]]);
            places.insert((number, head[word::KEY] as u32), self.add_stack(stack, sane(allocated)));
        }
        self.profile.modules = modules.list;
        places
    }

    /// With `may_have_died`, a sample without a stack is left out.
    pub(super) fn samples(
        &mut self,
        cells: &Cells,
        stacks: &Map<(u32, u32), usize>,
        peak: Peak,
        may_have_died: bool,
    ) -> Vec<LiveSample> {
        let mut found = Vec::new();
        for (number, words) in of_kind(cells, Kind::Sample) {
            match Sample::decode(&words).filter(|sample| sample.cell == number) {
                Some(sample) if sample.death == 0 || peak.includes(sample.birth, sample.death) => {
                    found.push(sample)
                }
                Some(_) => {}
                None => self.torn += 1,
            }
        }
        found.retain(|sample| {
            !may_have_died || stacks.contains_key(&(sample.stack, sample.stack_check))
        });
        found.sort_unstable_by_key(|sample| sample.birth);
        let mut lost_stack = None;
        let live = |sample: Sample| {
            let stack =
                stacks.get(&(sample.stack, sample.stack_check)).copied().unwrap_or_else(|| {
                    self.lost_stacks += 1;
                    *lost_stack.get_or_insert_with(|| self.add_mark(LOST_STACK, Weight::default()))
                });
            let (weight, in_use) = (sane(sample.weight()), sample.death == 0);
            if in_use {
                self.rows[stack].in_use += weight;
            }
            LiveSample {
                stack,
                weight,
                time: time(sample.time_nanos),
                in_use,
                at_peak: peak.includes(sample.birth, sample.death),
            }
        };
        found.into_iter().map(live).collect()
    }

    pub(super) fn finish(mut self, header: Header, folded: Weight) -> Profile {
        if folded.bytes > 0.0 {
            self.add_mark(FOLDED, folded);
        }
        let mut rounding = Rounding::default();
        for (sample, row) in self.profile.samples.iter_mut().zip(&self.rows) {
            sample.values = rounding.values(row);
        }
        Profile { header, has_values: [true; 4], ..self.profile }
    }

    fn add_stack(&mut self, stack: Vec<usize>, allocated: Weight) -> usize {
        self.profile.samples.push(whole::Sample { stack, values: [0; 4] });
        self.rows.push(Row { allocated, in_use: Weight::default() });
        self.rows.len() - 1
    }

    fn add_mark(&mut self, name: &str, allocated: Weight) -> usize {
        let location = self.named_location(Frame::new(name, "", 0));
        self.add_stack(vec![location], allocated)
    }

    fn named_location(&mut self, frame: Frame) -> usize {
        self.add_location(Location { frames: vec![frame], ..Location::default() })
    }

    fn native_location(&mut self, modules: &Modules, frame: u64) -> usize {
        let address = modules.call(frame);
        match mark_of(address) {
            Some(mark) => self.named_location(mark),
            None => self.add_location(Location {
                address,
                module: modules.place(frame),
                frames: Vec::new(),
            }),
        }
    }

    fn add_location(&mut self, location: Location) -> usize {
        self.profile.locations.push(location);
        self.profile.locations.len() - 1
    }
}
