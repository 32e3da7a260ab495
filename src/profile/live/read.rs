//! Reads a live file, which its process may be changing, and which may be damaged.
//!
//! It never stops or waits for the process. A sample and a record each carry a checksum, so one
//! that was caught in the middle of a change is left out, and never misread.

use super::decoder::{Cells, Decoder, sane, time};
use super::{Ending, Source};
use crate::profile::pprof::Header;
use crate::profile::pprof::whole::Profile;
use crate::profile::sampling::Weight;
use crate::profile::table::format::{
    CHUNK_CELLS, Field, HEADER_CELLS, Kind, LARGEST_FILE_CHUNKS, MAGIC, Peak, VERSION, WORDS, Words,
};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::time::SystemTime;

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

    /// Those of a file's cells that were whole.
    fn cells<'a>(&self, bytes: &'a [u8]) -> &'a Cells {
        let cells = bytes.as_chunks().0;
        &cells[..cells.len().min(self.whole_cells())]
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
        })
    }
}

#[cfg(not(target_os = "linux"))]
fn is_alive(_: &File, _: &Summary) -> bool {
    false
}

#[cfg(target_os = "linux")]
fn is_alive(file: &File, summary: &Summary) -> bool {
    let since_1970 = summary.started_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let name =
        super::folder::name(since_1970.as_nanos() as u64, summary.process_id, summary.source);
    // The process may be in a container, where it has another id than here.
    let all_processes = || {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    };
    super::liveness::is_kept(std::os::fd::AsFd::as_fd(file), &name, all_processes)
}

/// The file's first cells, as far as it goes.
fn read_from_start(mut file: &File, cells: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(cells * size_of::<Words>());
    file.rewind()?;
    file.take((cells * size_of::<Words>()) as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Summary {
    /// Reads only the header, which is quick.
    ///
    /// # Errors
    /// As for [`LiveFile::read`].
    pub fn read(file: &File) -> io::Result<Self> {
        let summary = Fields::new(&read_from_start(file, HEADER_CELLS)?)?.summary(false)?;
        Ok(Self { is_alive: is_alive(file, &summary), ..summary })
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
        // If the process ends meanwhile, its last changes must not be taken for damage.
        let is_alive = Summary::read(file)?.is_alive;
        let read = || {
            let cells = Fields::new(&read_from_start(file, HEADER_CELLS)?)?.whole_cells();
            read_from_start(file, cells.max(HEADER_CELLS))
        };
        // A stack is older than its samples, and does not change while they need it. So a second
        // reading has the stack of each sample in the first, unless that has died since.
        let first = read()?;
        match is_alive {
            true => Self::decode(&first, &read()?, true),
            false => Self::from_bytes(&first),
        }
    }

    /// For a copy of a file, which may come from a pipe. It ignores what follows the cells in use.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn from_bytes(bytes: &[u8]) -> io::Result<Self> {
        Self::decode(bytes, bytes, false)
    }

    /// Takes the header and the samples from `bytes`, and the records from `later`.
    fn decode(bytes: &[u8], later: &[u8], is_alive: bool) -> io::Result<Self> {
        let fields = Fields::new(bytes)?;
        let (summary, whole_cells) = (fields.summary(is_alive)?, fields.whole_cells());
        let mut decoder = Decoder::new(Fields::new(later)?.cells(later));
        let program = decoder
            .records(Kind::Program)
            .pop()
            .map(|(_, path)| String::from_utf8_lossy(&path).into_owned());
        let stacks = decoder.stacks(summary.source);
        let peak = Peak(fields.get(Field::Peak));
        let (cells, cells_in_process) = (fields.cells(bytes), fields.get(Field::Cells));
        let lacks_room = cells_in_process > whole_cells as u64;
        let mut samples = decoder.samples(cells, &stacks, peak, is_alive && !lacks_room);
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

        let mut gaps = Vec::new();
        if whole_cells == 0 {
            gaps.push("The file was still being made, and has no samples yet.".into());
        } else if !is_alive && cells.len() < whole_cells.min(cells_in_process as usize) {
            gaps.push(format!(
                "The file is cut off after {} bytes, so samples are missing.",
                bytes.len()
            ));
        } else if lacks_room {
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
        if decoder.lost_stacks + decoder.torn > 0 && !is_alive && !lacks_room {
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
