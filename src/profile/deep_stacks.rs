//! Keeps both ends of a stack that is too deep to keep whole.
//!
//! The inner end says what allocated, and the outer end on whose behalf. Frames arrive innermost
//! first, and the depth is known only at the end. So the middle is dropped whenever the buffer is
//! full, and once more at the end.

use super::pages::Pages;
use arrayvec::ArrayVec;
use std::iter;

/// A program's stack is kept whole up to this many frames.
const WHOLE_STACK: usize = 512;
/// The name of the frame that stands for those left out.
pub(super) const TRUNCATED: &str = "[truncated]";
/// A walk ends here, in case the frames form a cycle.
const LONGEST_WALK: usize = 1 << 20;

/// Stands for the frames that a native stack lacks in its middle. No call is at this address.
pub(super) const GAP: u64 = 1;
/// The frames of `Vec` and the like come on top of the program's own, and a profile hides them.
const NATIVE_HALF: usize = WHOLE_STACK / 2 + 16;

/// A native stack, from the innermost frame out. All zeroes are an empty one.
pub(super) struct NativeFrames {
    kept: ArrayVec<u64, { 3 * NATIVE_HALF }>,
    dropped: usize,
}

impl NativeFrames {
    pub(super) fn clear(&mut self) {
        self.kept.clear();
        self.dropped = 0;
    }

    /// Returns whether to go on.
    #[inline]
    pub(super) fn push(&mut self, frame: u64) -> bool {
        if self.kept.is_full() {
            self.drop_middle();
        }
        self.kept.push(frame);
        self.dropped < LONGEST_WALK
    }

    /// Marks the gap, and returns the stack and whether it has one.
    pub(super) fn finish(&mut self) -> (&[u8], bool) {
        let has_gap = self.kept.len() > 2 * NATIVE_HALF;
        if has_gap {
            self.drop_middle();
            self.kept.insert(NATIVE_HALF, GAP);
        }
        (bytemuck::cast_slice(&self.kept), has_gap)
    }

    #[cold]
    fn drop_middle(&mut self) {
        self.dropped += self.kept.drain(NATIVE_HALF..self.kept.len() - NATIVE_HALF).len();
    }

    /// The frames in what [`finish`](Self::finish) gave.
    pub(super) fn from_bytes(bytes: &[u8]) -> impl Iterator<Item = u64> {
        bytes.as_chunks().0.iter().map(|&frame| u64::from_ne_bytes(frame))
    }
}

const GUEST_HALF: usize = WHOLE_STACK / 2;
/// Ends each of a packed frame's two texts. UTF-8 never has this byte.
const END_OF_TEXT: u8 = 0xff;
/// Enough for the 1,024 characters that a `Frame` keeps.
const LONGEST_TEXT_BYTES: usize = 4096;

/// A guest's stack, from the innermost frame out. Each frame is packed as its line in four bytes,
/// then its function and its file.
#[derive(Debug)]
pub struct GuestFrames<'a> {
    packed: &'a mut Vec<u8, Pages>,
    kept: usize,
    dropped: usize,
    is_out_of_memory: bool,
}

impl<'a> GuestFrames<'a> {
    pub(super) fn new(packed: &'a mut Vec<u8, Pages>) -> Self {
        packed.clear();
        Self { packed, kept: 0, dropped: 0, is_out_of_memory: false }
    }

    /// Adds a frame, whose texts should be UTF-8. Returns whether to go on.
    pub fn push(&mut self, function: &[u8], file: &[u8], line: u32) -> bool {
        if self.kept == 3 * GUEST_HALF {
            self.drop_middle();
        }
        let texts = [function, file].map(|text| &text[..text.len().min(LONGEST_TEXT_BYTES)]);
        // Each growth is a new mapping, so the first is made to last.
        let room =
            (6 + texts[0].len() + texts[1].len()).max((32 << 10) - self.packed.len().min(32 << 10));
        self.is_out_of_memory |= self.packed.try_reserve(room).is_err();
        if self.is_out_of_memory {
            return false;
        }
        self.packed.extend_from_slice(&line.to_ne_bytes());
        for text in texts {
            // The byte before the marker is not UTF-8 either, so it too reads as U+FFFD.
            self.packed.extend(text.iter().map(|&byte| byte.min(END_OF_TEXT - 1)));
            self.packed.push(END_OF_TEXT);
        }
        self.kept += 1;
        self.dropped < LONGEST_WALK
    }

    /// Marks the gap, and returns the stack and whether it has one. It fails without memory.
    pub(super) fn finish(mut self) -> Option<(&'a [u8], bool)> {
        let has_gap = self.kept > 2 * GUEST_HALF;
        if has_gap {
            let (gap, end) = (self.drop_middle(), self.packed.len());
            self.push(TRUNCATED.as_bytes(), b"", 0);
            self.packed[gap..].reverse();
            let mark_bytes = self.packed.len() - end;
            // Three reversals rotate the mark into the gap, without the buffer of `rotate_right`.
            let (mark, outer) = self.packed[gap..].split_at_mut(mark_bytes);
            mark.reverse();
            outer.reverse();
        }
        (!self.is_out_of_memory).then_some((self.packed, has_gap))
    }

    /// Returns where the middle was.
    #[cold]
    fn drop_middle(&mut self) -> usize {
        let start_of = |depth| Self::split(self.packed).take(depth).map(<[u8]>::len).sum::<usize>();
        let middle = start_of(GUEST_HALF)..start_of(self.kept - GUEST_HALF);
        self.packed.copy_within(middle.end.., middle.start);
        self.packed.truncate(self.packed.len() - middle.len());
        (self.kept, self.dropped) = (2 * GUEST_HALF, self.dropped + self.kept - 2 * GUEST_HALF);
        middle.start
    }

    /// The packed frames in what [`finish`](Self::finish) gave.
    pub(super) fn split(mut stack: &[u8]) -> impl Iterator<Item = &[u8]> {
        iter::from_fn(move || {
            let (end, _) =
                stack.iter().enumerate().skip(4).filter(|(_, b)| **b == END_OF_TEXT).nth(1)?;
            stack.split_off(..=end)
        })
    }

    pub(super) fn unpack(packed: &[u8]) -> super::Frame {
        let (line, texts) = packed.split_at(4);
        let mut texts = texts.split(|&byte| byte == END_OF_TEXT).map(String::from_utf8_lossy);
        let [function, file] = [(); 2].map(|()| texts.next().unwrap_or_default());
        super::Frame::new(&function, &file, bytemuck::pod_read_unaligned(line))
    }
}
