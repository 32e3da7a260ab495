//! What the words of a cell mean. A live file is a copy of the cells, so this is its format too.
//!
//! A cell is eight 64-bit words in the machine's byte order. Cell `n` lies at byte `64 * n` of the
//! file, and the first [`HEADER_CELLS`] hold the [`Field`]s. Any other cell starts with its
//! [`Kind`] in the low half of a word, which is stored last.
//!
//! | word | a sample | the head of a record | a part of a record |
//! |---|---|---|---|
//! | 0, high half | a checksum of words 1 to 6 | its first part, or 0 | the next part, or 0 |
//! | 1 | its stack's cell, below the low half of that stack's key | its key | 56 bytes of the record |
//! | 2 | the number of its birth, from 1 | its length, below a checksum of its bytes | |
//! | 3, 4 | the objects (a float) and bytes that it stands for | the objects and bytes that a stack has allocated, as floats | |
//! | 5, 6 | its time in nanoseconds since 1970, and its own cell | a stack's head start, likewise | |
//! | 7 | 0, or the number of the last birth before its death | | |
//!
//! This is stored data. A later version may use spare fields and new kinds, which a reader passes
//! over. Any other change needs a new [`VERSION`], and a reader for the old one.

use crate::profile::sampling::Weight;

pub const MAGIC: u64 = u64::from_ne_bytes(*b"GCT-LIVE");
pub const VERSION: u64 = 1;

pub const WORDS: usize = 8;
pub type Words = [u64; WORDS];
/// The table and the file both grow by this many cells, which are a whole number of any system's pages.
pub const CHUNK_CELLS: usize = 1024;
/// A file looks 64 MiB long, though only the chunks in use take room. That holds 400,000 samples or so.
pub const LARGEST_FILE_CHUNKS: usize = 1024;
pub const HEADER_CELLS: usize = 4;
pub const PART_BYTES: usize = 8 * (WORDS - 1);

/// The header's words, in order.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Field {
    Magic,
    Version,
    ProcessId,
    /// When the file was made, in nanoseconds since 1970.
    StartedAt,
    /// A [`Source`](crate::profile::live::Source), in two words.
    Source,
    Heap,
    /// An [`Ending`](crate::profile::live::Ending).
    Ending,
    /// How many chunks the file has whole.
    WholeChunks,
    /// How many cells the process has, whether or not they are in the file.
    Cells,
    /// A [`Peak`].
    Peak,
    /// The bytes in use as of the last sample.
    InUse,
    Period,
    FoldedObjects,
    FoldedBytes,
    TruncatedSamples,
    LostSamples,
    /// The most bytes that were seen resident, or 0.
    MostResident,
    /// All bytes that the host says it has allocated, whether or not we saw them, or 0.
    AllocatedInAll,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Free,
    Sample,
    Part,
    /// A record with a stack's frames. Its key is their [`hash`].
    Stack,
    /// A record of some loaded code.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    Module,
    /// A record with the program's path.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    Program,
}

impl Kind {
    /// A cell's first word.
    pub fn with(self, high_half: u32) -> u64 {
        u64::from(high_half) << 32 | self as u64
    }

    pub fn is_in(self, first_word: u64) -> bool {
        first_word as u32 == self as u32
    }
}

/// The places of the words that are used apart from the rest of their cell.
pub mod word {
    pub const KEY: usize = 1;
    pub const STACK: usize = 1;
    pub const BIRTH: usize = 2;
    pub const LENGTH: usize = 2;
    pub const ALLOCATED: usize = 3;
    pub const BYTES: usize = 4;
    pub const HEAD_START: usize = 5;
    pub const OWN_CELL: usize = 6;
    pub const DEATH: usize = 7;
}

/// One step of the hash.
#[inline]
pub fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * 0x9E37_79B9_7F4A_7C15;
    product as u64 ^ (product >> 64) as u64
}

/// It is our own, since a library may change its hash and a stored format may not.
#[inline]
pub fn hash(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().map(|&word| u64::from_ne_bytes(word));
    let hash = words.fold(mix(MAGIC, bytes.len() as u64), mix);
    rest.iter().map(|&byte| byte.into()).fold(hash, mix)
}

/// A sample's cell.
#[derive(Clone, Copy)]
pub struct Sample {
    pub cell: u32,
    pub stack: u32,
    /// Tells the stack from a later one in its cell.
    pub stack_check: u32,
    pub birth: u64,
    pub objects: f64,
    /// A whole number, so that a free needs no floating-point arithmetic.
    pub bytes: u64,
    pub time_nanos: u64,
    pub death: u64,
}

impl Sample {
    #[inline]
    pub fn encode(&self) -> Words {
        let stack = u64::from(self.stack_check) << 32 | u64::from(self.stack);
        let Self { birth, objects, bytes, time_nanos, death, cell, .. } = *self;
        let mut words = [0, stack, birth, objects.to_bits(), bytes, time_nanos, cell.into(), death];
        words[0] = Self::first_word(&words);
        words
    }

    /// `None` if the words are of another kind, or torn.
    pub fn decode(words: &Words) -> Option<Self> {
        let [first, stack, birth, objects, bytes, time_nanos, cell, death] = *words;
        (Kind::Sample.is_in(first) && first == Self::first_word(words)).then_some(Self {
            cell: cell as u32,
            stack: stack as u32,
            stack_check: (stack >> 32) as u32,
            birth,
            objects: f64::from_bits(objects),
            bytes,
            time_nanos,
            death,
        })
    }

    pub fn weight(&self) -> Weight {
        Weight { objects: self.objects, bytes: self.bytes as f64 }
    }

    #[inline]
    fn first_word(words: &Words) -> u64 {
        Kind::Sample.with(words[1..word::DEATH].iter().copied().fold(MAGIC, mix) as u32)
    }
}

/// The most bytes that have been in use, as a small float, above the number of the birth that
/// reached them. As one word, it can be raised in one step, and a higher peak compares greater.
#[derive(Clone, Copy)]
pub struct Peak(pub u64);

impl Peak {
    /// At the default interval and 2 GB/s, births take over a century to need more.
    const BIRTH_BITS: u32 = 44;
    const MANTISSA_BITS: u32 = 14;

    #[inline]
    pub fn new(bytes: u64, birth: u64) -> Self {
        let exponent = (u64::BITS - bytes.leading_zeros()).saturating_sub(Self::MANTISSA_BITS);
        let height = u64::from(exponent) << Self::MANTISSA_BITS | bytes >> exponent;
        Self((height << Self::BIRTH_BITS) | (birth % (1 << Self::BIRTH_BITS)))
    }

    #[inline]
    pub fn is_above(self, other: Self) -> bool {
        self.0 >> Self::BIRTH_BITS > other.0 >> Self::BIRTH_BITS
    }

    /// Rounded down by up to one part in 8,192.
    pub fn bytes(self) -> u64 {
        let height = self.0 >> Self::BIRTH_BITS;
        (height % (1 << Self::MANTISSA_BITS)) << (height >> Self::MANTISSA_BITS)
    }

    /// Whether a sample with this birth and death was in use at the peak.
    #[inline]
    pub fn includes(self, birth: u64, death: u64) -> bool {
        let moment = self.0 % (1 << Self::BIRTH_BITS);
        birth <= moment && (death == 0 || death >= moment)
    }
}

/// Passes the bytes of a record to `append`. It returns `None` if a part is not there.
pub fn read_record(
    head: &Words,
    words_of: impl Fn(u32) -> Option<Words>,
    mut append: impl FnMut(&[u8]),
) -> Option<()> {
    let (mut bytes_left, mut link) = (head[word::LENGTH] as u32 as usize, head[0]);
    while bytes_left > 0 {
        let part = words_of((link >> 32) as u32).filter(|part| Kind::Part.is_in(part[0]))?;
        let bytes = bytes_left.min(PART_BYTES);
        append(&bytemuck::cast_slice(&part[1..])[..bytes]);
        (bytes_left, link) = (bytes_left - bytes, part[0]);
    }
    Some(())
}
