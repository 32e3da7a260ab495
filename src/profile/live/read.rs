//! Reads a live file, which its process may be changing, and which may be damaged.
//!
//! It never stops or waits for the process. A sample and a record each carry a checksum, so one
//! that was caught in the middle of a change is left out, and never misread.

use super::{Ending, Source};
use crate::profile::deep_stacks::{GuestFrames, NativeFrames};
use crate::profile::native::{Modules, mark_of};
use crate::profile::pprof::whole::{self, Location, Profile};
use crate::profile::pprof::{FOLDED, Frame, Header, Map, Rounding};
use crate::profile::sampling::Weight;
use crate::profile::sites::Row;
use crate::profile::table::format::{
    self, CHUNK_CELLS, Field, HEADER_CELLS, Kind, LARGEST_FILE_CHUNKS, MAGIC, PART_BYTES, Peak,
    Sample, VERSION, WORDS, Words, word,
};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::time::{Duration, SystemTime};

/// The frame of samples whose stack the file does not have.
const LOST_STACK: &str = "[stack not in the file]";
/// A running process can change what we have read, so a reading with gaps is taken this often.
const READINGS: usize = 3;

/// What a file's header says.
#[derive(Clone, Debug)]
pub struct Summary {
    /// The id that the process has in its own namespace.
    pub process_id: u32,
    /// Whose allocations the file has.
    pub source: Source,
    /// When the file was made. A forked child's samples can be older.
    pub started_at: SystemTime,
    /// Whether its process still keeps it. A copy of a file never is.
    pub is_alive: bool,
    /// How it came to its end.
    pub ending: Ending,
    /// The bytes in use as of the last sample. Later frees are not taken off.
    pub last_in_use_bytes: u64,
    /// The most bytes that were in use, to four digits.
    pub peak_bytes: u64,
    /// The most memory that the process had resident, as of its last sample or its exit.
    pub most_resident_bytes: Option<u64>,
    /// All bytes that the host says it has allocated, of which the samples may cover only a share.
    pub allocated_in_all_bytes: Option<u64>,
    /// Whether the host has a C++ `new` that we do not see.
    pub misses_new: bool,
}

/// A sample that is in use, or was at the peak.
#[derive(Clone, Copy, Debug)]
pub struct LiveSample {
    /// Its stack's place in the profile's samples.
    pub stack: usize,
    /// What it stands for.
    pub weight: Weight,
    /// When it was allocated.
    pub time: SystemTime,
    /// Whether it is in use.
    pub in_use: bool,
    /// Whether it was in use at the peak.
    pub at_peak: bool,
}

/// All that a live file holds.
#[derive(Debug)]
pub struct LiveFile {
    /// What its header says.
    pub summary: Summary,
    /// The program's path, in the process's own file system. It is empty if that is not known.
    pub program: String,
    /// Each stack once, with its totals and what it has in use. Native frames have no names yet.
    pub profile: Profile,
    /// In the order of their births.
    pub samples: Vec<LiveSample>,
    /// When the peak was, if there was a sample.
    pub peak_time: Option<SystemTime>,
    /// Sentences on why the answer is partial. There are none if it is whole.
    pub gaps: Vec<String>,
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

fn time(nanos: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos)
}

/// The file's first cells, as far as it goes.
fn read_cells(source: impl Read, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(count * size_of::<Words>());
    source.take((count * size_of::<Words>()) as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

struct Fields([u64; HEADER_CELLS * WORDS]);

impl Fields {
    fn new(bytes: &[u8]) -> io::Result<Self> {
        if !LiveFile::starts(bytes) {
            return Err(invalid(
                "it is not a live file, or its process had not yet written its start",
            ));
        }
        let fields =
            bytes.get(..size_of::<Self>()).ok_or_else(|| invalid("it is cut off in its header"))?;
        let fields = Self(bytemuck::pod_read_unaligned(fields));
        match fields.get(Field::Version) {
            VERSION => Ok(fields),
            0 => Err(invalid("its header is damaged")),
            version => Err(invalid(format!(
                "it is a live file of format {version}, and this gc-tracer reads format {VERSION}: install a newer one"
            ))),
        }
    }

    fn get(&self, field: Field) -> u64 {
        self.0[field as usize]
    }

    fn whole_cells(&self) -> usize {
        self.get(Field::WholeChunks).min(LARGEST_FILE_CHUNKS as u64) as usize * CHUNK_CELLS
    }

    fn summary(&self, is_alive: bool) -> io::Result<Summary> {
        let source = Source::from_words([Field::Source, Field::Heap].map(|field| self.get(field)));
        let endings = [Ending::Exited, Ending::Dropped, Ending::Replaced];
        let known = |field| Some(self.get(field)).filter(|&bytes| bytes != 0);
        Ok(Summary {
            process_id: self.get(Field::ProcessId) as u32,
            source: source
                .ok_or_else(|| invalid("its header is damaged, or from a newer gc-tracer"))?,
            started_at: time(self.get(Field::StartedAt)),
            is_alive,
            ending: endings
                .into_iter()
                .find(|&one| one as u64 == self.get(Field::Ending))
                .unwrap_or(Ending::None),
            last_in_use_bytes: self.get(Field::InUse),
            peak_bytes: Peak(self.get(Field::Peak)).bytes(),
            most_resident_bytes: known(Field::MostResident),
            allocated_in_all_bytes: known(Field::AllocatedInAll),
            misses_new: known(Field::MissesNew).is_some(),
        })
    }
}

#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn is_alive(file: &File) -> bool {
    cfg_select! {
        target_os = "linux" => { super::mapping::is_kept(std::os::fd::AsFd::as_fd(file)) }
        _ => { false }
    }
}

fn read_from_start(mut file: &File, count: usize) -> io::Result<Vec<u8>> {
    file.rewind()?;
    read_cells(file, count)
}

impl Summary {
    /// Reads only the header, which is quick.
    ///
    /// # Errors
    /// As for [`LiveFile::read`].
    pub fn read(file: &File) -> io::Result<Self> {
        Fields::new(&read_from_start(file, HEADER_CELLS)?)?.summary(is_alive(file))
    }
}

impl LiveFile {
    /// Whether a file that starts with these bytes is a live file.
    pub fn starts(bytes: &[u8]) -> bool {
        bytes.starts_with(&MAGIC.to_ne_bytes())
    }

    /// # Errors
    /// Those of reading, and [`InvalidData`](io::ErrorKind::InvalidData) if it is not a live file,
    /// has a newer format, or has lost its header.
    pub fn read(file: &File) -> io::Result<Self> {
        let read = || {
            // If the process ends meanwhile, its last changes must not be taken for damage.
            let was_alive = is_alive(file);
            let cells = Fields::new(&read_from_start(file, HEADER_CELLS)?)?.whole_cells();
            Self::decode(&read_from_start(file, cells.max(HEADER_CELLS))?, was_alive, cells)
        };
        let mut reading = read()?;
        for _ in 1..READINGS {
            if reading.summary.is_alive && !reading.gaps.is_empty() {
                reading = read()?;
            }
        }
        Ok(reading)
    }

    /// For a copy of a file, which may come from a pipe. It ignores what follows the cells in use.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn from_bytes(bytes: &[u8]) -> io::Result<Self> {
        Self::decode(bytes, false, Fields::new(bytes)?.whole_cells())
    }

    fn decode(bytes: &[u8], is_alive: bool, whole_cells: usize) -> io::Result<Self> {
        let fields = Fields::new(bytes)?;
        let (summary, cells) = (fields.summary(is_alive)?, bytes.as_chunks().0);
        let mut decoder = Decoder::new(&cells[..cells.len().min(whole_cells)]);
        let program = decoder
            .records(Kind::Program)
            .pop()
            .map(|(_, path)| String::from_utf8_lossy(&path).into_owned());
        let stacks = decoder.stacks(summary.source);
        let peak = Peak(fields.get(Field::Peak));
        let mut samples = decoder.samples(&stacks, peak);
        let folded = Weight::from_bits(
            [Field::FoldedObjects, Field::FoldedBytes].map(|field| fields.get(field)),
        );

        let sum = |has: fn(&LiveSample) -> bool| {
            samples.iter().filter(|one| has(one)).map(|one| one.weight.bytes).sum::<f64>()
        };
        let (in_use, at_peak) = (sum(|one| one.in_use), sum(|one| one.at_peak));
        // The header was read first, and a kill can come before it has the last sample.
        if in_use > at_peak {
            samples.iter_mut().for_each(|sample| sample.at_peak = sample.in_use);
        }
        samples.retain(|sample| sample.in_use || sample.at_peak);
        let peak_time = samples.iter().rfind(|sample| sample.at_peak).map(|sample| sample.time);

        let (mut gaps, cells_in_process) = (Vec::new(), fields.get(Field::Cells));
        if whole_cells == 0 {
            gaps.push("The file was still being made, and has no samples yet.".into());
        } else if cells.len() < whole_cells.min(cells_in_process as usize) {
            gaps.push(format!(
                "The file is cut off after {} bytes, so samples are missing.",
                bytes.len()
            ));
        } else if cells_in_process > whole_cells as u64 {
            gaps.push(format!(
                "The file had no room to grow, so it has only {}% of the profile. At the last sample, {} bytes were in use.",
                whole_cells as u128 * 100 / u128::from(cells_in_process),
                summary.last_in_use_bytes
            ));
        } else if in_use.max(at_peak) < 0.99 * summary.peak_bytes as f64 {
            gaps.push(format!(
                "The file lacks some samples of the peak, which had {} bytes.",
                summary.peak_bytes
            ));
        }
        // A running process's cells change under us, and those that are torn are no longer in use.
        if decoder.lost_stacks > 0 || (decoder.torn > 0 && !is_alive) {
            gaps.push(format!(
                "{} entries are damaged or incomplete, and {} samples lack their stacks.",
                decoder.torn, decoder.lost_stacks
            ));
        }
        let header = Header::with_counts(
            fields.get(Field::Period),
            [
                sane(folded).bytes as u64,
                fields.get(Field::TruncatedSamples),
                fields.get(Field::LostSamples),
            ],
        );
        let profile = decoder.finish(header, sane(folded));
        Ok(Self {
            summary,
            program: program.unwrap_or_default(),
            profile,
            samples,
            peak_time,
            gaps,
        })
    }
}

/// Totals have no checksum, since many threads add to them.
fn sane(weight: Weight) -> Weight {
    let is_sane = [weight.objects, weight.bytes].iter().all(|amount| (0.0..1e19).contains(amount));
    if is_sane { weight } else { Weight::default() }
}

struct Decoder<'a> {
    cells: &'a [[u8; size_of::<Words>()]],
    /// Records share no parts, so together they are no longer than the file. This bounds the work
    /// that a damaged one can ask for.
    bytes_left: usize,
    profile: Profile,
    /// For each of the profile's samples.
    rows: Vec<Row>,
    torn: usize,
    lost_stacks: usize,
}

impl<'a> Decoder<'a> {
    fn new(cells: &'a [[u8; size_of::<Words>()]]) -> Self {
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

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (u32, Words)> + use<'a> {
        let cells = (0..).zip(self.cells).skip(HEADER_CELLS);
        cells
            .map(|(number, cell)| (number, bytemuck::cast::<_, Words>(*cell)))
            .filter(move |(_, words)| kind.is_in(words[0]))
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

    fn records(&mut self, kind: Kind) -> Vec<(u32, Vec<u8>)> {
        self.of_kind(kind)
            .filter_map(|(number, head)| Some((number, self.record(&head)?)))
            .collect()
    }

    /// Adds every stack to the profile, and returns its place there by its cell and its check.
    fn stacks(&mut self, source: Source) -> Map<(u32, u32), usize> {
        let modules = Modules::from_records(self.records(Kind::Module));
        let (mut places, mut native, mut guest) =
            (Map::default(), Map::default(), Map::<Vec<u8>, usize>::default());
        for (number, head) in self.of_kind(Kind::Stack) {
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

    fn samples(&mut self, stacks: &Map<(u32, u32), usize>, peak: Peak) -> Vec<LiveSample> {
        let mut found = Vec::new();
        for (number, words) in self.of_kind(Kind::Sample) {
            match Sample::decode(&words).filter(|sample| sample.cell == number) {
                Some(sample) if sample.death == 0 || peak.includes(sample.birth, sample.death) => {
                    found.push(sample)
                }
                Some(_) => {}
                None => self.torn += 1,
            }
        }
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

    fn finish(mut self, header: Header, folded: Weight) -> Profile {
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
