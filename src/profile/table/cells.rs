//! A slab of numbered cells, which grows without a lock and never moves or frees one.

use super::Table;
use super::format::{CHUNK_CELLS, HEADER_CELLS, WORDS, Words};
use crate::lockfree::sync::{AtomicPtr, AtomicU64, Relaxed};
use crate::lockfree::{CellState, FreeList, OnceBox, Zeroed};
use crate::profile::pages::Pages;

const GROUP_CHUNKS: usize = 512;
/// All their cells would take 5 GiB, which is enough for a heap of terabytes at the default interval.
const GROUPS: usize = 128;

/// Its words need no loom model of their own, since `state` orders every access that matters, and
/// other readers check a sum.
pub(in crate::profile) struct Cell {
    pub words: [AtomicU64; WORDS],
    pub state: CellState,
    /// The table of a sample, so that a token is one pointer.
    pub table: AtomicPtr<Table>,
}

impl Cell {
    #[inline]
    pub fn word(&self, place: usize) -> u64 {
        self.words[place].load(Relaxed)
    }

    #[inline]
    pub fn read(&self) -> Words {
        self.words.each_ref().map(|word| word.load(Relaxed))
    }

    #[inline]
    pub fn write(&self, words: &Words) {
        self.words.iter().zip(words).for_each(|(word, &value)| word.store(value, Relaxed));
    }
}

type Chunk = [Cell; CHUNK_CELLS];
type Group = [OnceBox<Chunk, Pages>; GROUP_CHUNKS];

// SAFETY: zeroes are private cells with null pointers.
unsafe impl Zeroed for Chunk {}
// SAFETY: zeroes are empty boxes.
unsafe impl Zeroed for Group {}

pub(in crate::profile) struct Cells {
    groups: [OnceBox<Group, Pages>; GROUPS],
    /// The cells below this number have been used. It only grows, and readers look each cell up
    /// through the boxes, so it needs no loom model.
    pub count: AtomicU64,
    free: FreeList,
}

impl Cells {
    pub(super) fn new() -> Self {
        Self {
            groups: [const { OnceBox::new() }; GROUPS],
            count: AtomicU64::new(HEADER_CELLS as u64),
            free: FreeList::default(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.count.load(Relaxed) as usize
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<&Cell> {
        let chunk = number as usize / CHUNK_CELLS;
        let group = self.groups.get(chunk / GROUP_CHUNKS)?.get()?;
        Some(&group[chunk % GROUP_CHUNKS].get()?[number as usize % CHUNK_CELLS])
    }

    /// The cells of one chunk that have been used, with their numbers.
    pub fn in_chunk(&self, chunk: usize) -> impl Iterator<Item = (u32, &Cell)> {
        let numbers =
            (chunk * CHUNK_CELLS).max(HEADER_CELLS)..self.len().min((chunk + 1) * CHUNK_CELLS);
        numbers.filter_map(|number| Some((number as u32, self.get(number as u32)?)))
    }

    pub fn all(&self) -> impl Iterator<Item = (u32, &Cell)> {
        (0..self.len().div_ceil(CHUNK_CELLS)).flat_map(|chunk| self.in_chunk(chunk))
    }

    #[inline]
    pub(super) fn take_free(&self) -> Option<u32> {
        self.free.pop(|number| Some(&self.get(number)?.state))
    }

    /// A cell that has never been used, unless there is no memory for it.
    pub(super) fn take_new(&self) -> Option<u32> {
        let after = |count: u64| {
            let chunk = count as usize / CHUNK_CELLS;
            let group = self.groups.get(chunk / GROUP_CHUNKS)?.get_or_zeroed()?;
            group[chunk % GROUP_CHUNKS].get_or_zeroed().map(|_| count + 1)
        };
        self.count.try_update(Relaxed, Relaxed, after).ok().map(|number| number as u32)
    }

    #[inline]
    pub(super) fn give_back(&self, number: u32, cell: &Cell) {
        self.free.push(number, &cell.state);
    }
}
