//! The bytes that survived a collection.
//!
//! libgc sweeps lazily, so its statistics cannot give them: all bytes allocated less all bytes
//! reclaimed drifts off by some tenths of a percent of each allocation. A walk over the marked
//! objects is exact, but adds a sixth to the collection.
//!
//! libgc sums those bytes itself, for objects with and without pointers, in two neighbouring words
//! of `GC_arrays`. Their place differs between builds. So we walk until just one pair of words
//! agrees with the walk, which is usually the first time, and from then on read that pair.

use crate::libgc::{self, Object, call};

#[derive(Default)]
pub(crate) struct LiveBytes {
    place_of_sums: Option<usize>,
}

impl LiveBytes {
    /// Call it under libgc's lock, at the end of a collection.
    pub(crate) fn measure(&mut self) -> Option<usize> {
        let words = libgc::private_words()?;
        let sum_at = |place: usize| words[place].wrapping_add(words[place + 1]);
        if let Some(place) = self.place_of_sums {
            return Some(sum_at(place));
        }
        let walked = walk()?;
        // Parallel markers make libgc's sums a little inexact.
        let mut places =
            (0..words.len() - 1).filter(|&place| sum_at(place).abs_diff(walked) < walked / 20);
        self.place_of_sums = places.next().filter(|_| places.next().is_none());
        Some(walked)
    }
}

fn walk() -> Option<usize> {
    extern "C" fn add(_: Object, bytes: usize, total: &mut usize) {
        *total += bytes;
    }
    let mut total = 0;
    call!(GC_enumerate_reachable_objects_inner(add, &mut total)).map(|()| total)
}
