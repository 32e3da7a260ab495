//! Single operations, which are timed. Each prints its figures.

use crate::heap;
use std::hint::black_box;
use std::time::Instant;

/// The quickest of many short batches, which is the one that the machine disturbed least.
fn nanoseconds_each(batch: usize, mut operation: impl FnMut(usize)) -> f64 {
    let time_batch = |_| {
        let start = Instant::now();
        (0..batch).for_each(&mut operation);
        start.elapsed().as_secs_f64() * 1e9 / batch as f64
    };
    (0..50).map(time_batch).fold(f64::INFINITY, f64::min)
}

type Work<'a> = &'a mut dyn FnMut();

/// Adds one frame for each byte of `path`, in one of 64 functions that the byte picks.
fn descend(path: &[u8], work: Work<'_>) {
    #[inline(never)]
    fn step<const ROW: u8, const COLUMN: u8>(path: &[u8], work: Work<'_>) {
        match path.split_first() {
            Some((&next, rest)) => STEPS[next as usize / 8 % 8][next as usize % 8](rest, work),
            None => work(),
        }
        black_box((ROW, COLUMN));
    }
    macro_rules! steps {
        ($($row:literal)*) => { [$([
            step::<$row, 0>, step::<$row, 1>, step::<$row, 2>, step::<$row, 3>,
            step::<$row, 4>, step::<$row, 5>, step::<$row, 6>, step::<$row, 7>,
        ]),*] };
    }
    type Step = fn(&[u8], Work<'_>);
    static STEPS: [[Step; 8]; 8] = steps!(0 1 2 3 4 5 6 7);
    step::<0, 0>(path, work);
}

/// The frames from the program's entry point to `descend`, and from its `work` to the allocator.
const FRAMES_AROUND: usize = 10;

/// Allocates and frees a small block at this depth, in nanoseconds. With an interval of 1, that is
/// a sample.
pub fn sample(depth: usize) {
    let layout = std::alloc::Layout::new::<[u64; 8]>();
    let path = Vec::from_iter(0..(depth - FRAMES_AROUND) as u8);
    descend(&path, &mut || {
        // SAFETY: the size is not zero, and the block is freed with its layout.
        let pair = |_| unsafe { std::alloc::dealloc(black_box(std::alloc::alloc(layout)), layout) };
        println!("{}", nanoseconds_each(200, pair));
    });
}

/// Replaces each of 4,096 small blocks in turn, in nanoseconds, beside 65,536 other blocks of this
/// size, which are never touched. They are allocated at `earlier_interval`.
pub fn small_block(other_bytes: usize, earlier_interval: u64, interval: u64) {
    heap::start_sampling(earlier_interval);
    let large: Vec<_> = (0..65_536).map(|_| Vec::<u8>::with_capacity(other_bytes)).collect();
    heap::start_sampling(interval);
    let mut small: Vec<_> = (0..4096).map(|_| Box::<[u8; 64]>::new_uninit()).collect();
    let replace = |index: usize| small[index % 4096] = black_box(Box::new_uninit());
    println!("{}", nanoseconds_each(200_000, replace));
    std::mem::forget(black_box(large));
}

/// Runs `work` under a stack of 60 frames, of which the seed picks the innermost 20.
pub fn in_random_stack(seed: u64, work: Work<'_>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut path: [u8; 60 - FRAMES_AROUND] = std::array::from_fn(|depth| depth as u8);
    path.iter_mut().rev().take(20).for_each(|step| *step = random.u8(..64));
    descend(&path, work);
}

/// One of the figures in `/proc/self/status`.
pub fn status_mebibytes(key: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// Writes a profile of this many live stacks to a file, and prints the milliseconds and the MiB by
/// which peak memory rose.
pub fn write(stacks: usize) {
    let mut kept = Vec::with_capacity(stacks);
    for stack in 0..stacks as u64 {
        in_random_stack(stack, &mut || kept.push(black_box(Box::new([0_u8; 64]))));
    }
    let peak_mebibytes = || status_mebibytes("VmHWM:");
    let file = std::fs::File::create(std::env::current_exe().unwrap().with_extension("pb.gz"));
    let (peak_before, start) = (peak_mebibytes(), Instant::now());
    heap::write_without_names(file.unwrap());
    println!("{} {}", start.elapsed().as_secs_f64() * 1e3, peak_mebibytes() - peak_before);
}
