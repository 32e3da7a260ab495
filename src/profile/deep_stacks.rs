//! Keeps both ends of a stack that is too deep to keep whole.
//!
//! The inner end says what allocated, and the outer end on whose behalf. Frames arrive innermost
//! first, and the depth is known only at the end, so the buffer's outer half serves as a ring.

/// A program's stack is kept whole up to this many frames.
pub(super) const WHOLE_STACK: usize = 512;
/// The name of the frame that stands for those left out.
pub(super) const TRUNCATED: &str = "[truncated]";
/// A walk ends here, in case the frames form a cycle.
pub(super) const LONGEST_WALK: usize = 1 << 20;

/// Where the frame at `depth` goes, in a buffer that is full with `capacity` frames, an even number.
pub(super) fn place_in_ring(depth: usize, capacity: usize) -> usize {
    capacity / 2 + depth % (capacity / 2)
}

/// Puts a buffer in order once `depth` frames have arrived. If some were left out, it returns
/// where they were.
pub(super) fn put_in_order<T>(frames: &mut [T], depth: usize) -> Option<usize> {
    let half = frames.len() / 2;
    (depth > frames.len()).then(|| {
        frames[half..].rotate_left(depth % half);
        half
    })
}
