//! The allocators that sample.

use crate::common::assert_near;
use crate::decoded::{ALLOCATED_BYTES, IN_USE_BYTES, IN_USE_OBJECTS, Profile};
use crate::{HEAP, Own};
use gc_tracer::profile::{ProfilingAllocator, SamplingAllocator, resolve_names};
use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::Mutex;
use std::task::{Context, Waker};
use std::{io, thread};

#[inline(never)]
fn keeps() -> Vec<u8> {
    black_box(Vec::with_capacity(1000))
}

#[inline(never)]
fn grows_and_drops() {
    black_box(&mut keeps()).reserve_exact(3000);
}

#[test]
fn native_stacks_rank_call_sites_and_follow_frees_on_other_threads() {
    HEAP.start_sampling(8192);
    let work = || (0..40_000).map(|_| (grows_and_drops(), keeps()).1).collect::<Vec<_>>();
    let mut kept = thread::spawn(work).join().unwrap();
    kept.truncate(30_000);
    let profile = Profile::read(|out| HEAP.write_profile(out));
    let (found, near) = (profile.flat(), |value, expected| assert_near(value, expected, 0.1));
    near(found["profile::native::keeps"][1], 80e6);
    near(found["profile::native::keeps"][3], 30e6);
    near(found["profile::native::grows_and_drops"][1], 120e6);
    assert_eq!(found["profile::native::grows_and_drops"][3], 0.0);
    if cfg!(target_os = "linux") {
        assert!(
            profile
                .mappings
                .iter()
                .any(|mapping| profile.strings[mapping.build_id as usize].len() >= 16)
        );
    }
}

#[test]
#[cfg(target_pointer_width = "64")] // With 32 bits, every size that is allowed can succeed.
fn a_failed_reallocation_leaves_the_sample_in_use() {
    static OWN: ProfilingAllocator<System> = ProfilingAllocator::new(System);
    let in_use = || {
        Profile::read(|out| OWN.write_profile(out))
            .flat()
            .values()
            .map(|values| values[3])
            .sum::<f64>()
    };
    let layout = Layout::from_size_align(1 << 20, 8).unwrap();
    OWN.start_sampling(1);
    // SAFETY: the block is used with the layout that it has.
    unsafe {
        let block = OWN.alloc(layout);
        assert!(black_box(OWN.realloc(block, layout, isize::MAX as usize / 2)).is_null());
        assert_eq!(in_use(), f64::from(1 << 20));
        OWN.dealloc(block, layout);
    }
    assert_eq!(in_use(), 0.0);
}

#[test]
fn sampling_goes_on_while_other_threads_panic_and_take_backtraces() {
    HEAP.start_sampling(8192);
    let unwind = || {
        let text = std::backtrace::Backtrace::force_capture().to_string();
        std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(text.repeat(10)))).is_err()
    };
    let threads = [(); 3].map(|()| thread::spawn(move || (0..30).all(|_| unwind())));
    assert!(!Profile::read(|out| HEAP.write_profile(out)).strings.is_empty());
    assert!(threads.into_iter().all(|thread| thread.join().unwrap()));
}

#[test]
fn writing_a_profile_is_not_in_the_next_one() {
    #[inline(never)]
    fn writes() {
        HEAP.write_profile(io::sink()).unwrap();
    }
    HEAP.start_sampling(8192);
    // That is 36 samples on average, so there is sure to be one.
    (0..300).for_each(|_| drop(keeps()));
    writes();
    let names = Profile::read(|out| HEAP.write_profile(out)).strings;
    assert!(
        names.contains(&"profile::native::keeps".to_owned())
            && !names.iter().any(|name| name.ends_with("::writes"))
    );
}

/// Keeps the layout of each block, and checks that it comes back with that.
struct Strict(&'static Mutex<BTreeMap<usize, Layout>>);

// SAFETY: every call goes on to `System`.
unsafe impl GlobalAlloc for Strict {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the same contract.
        let block = unsafe { System.alloc(layout) };
        self.0.lock().unwrap().insert(block.addr(), layout);
        block
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        assert_eq!(self.0.lock().unwrap().remove(&block.addr()), Some(layout));
        // SAFETY: the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn blocks_keep_their_contents_and_their_layouts() {
    static BLOCKS: Mutex<BTreeMap<usize, Layout>> = Mutex::new(BTreeMap::new());
    let heap = SamplingAllocator::new(Strict(&BLOCKS));
    let (mut random, mut blocks) =
        (fastrand::Rng::with_seed(1), Vec::<(*mut u8, Layout, u8)>::new());
    for step in 0..60_000 {
        if step % 10_000 == 0 {
            heap.start_sampling([65_536, 65_536, 2048, 65_536, 1, 4096][step / 10_000]);
        }
        let size =
            if random.u8(..8) == 0 { random.usize(4090..9000) } else { random.usize(1..4100) };
        let old = (blocks.len() > 200).then(|| blocks.swap_remove(random.usize(..200)));
        // SAFETY: each block is used within the layout that it has.
        unsafe {
            let is_all =
                |block, bytes, byte| std::slice::from_raw_parts(block, bytes) == vec![byte; bytes];
            let (block, align) = match old {
                Some((block, layout, _)) if random.bool() => {
                    heap.dealloc(block, layout);
                    continue;
                }
                Some((block, layout, byte)) => {
                    let moved = heap.realloc(block, layout, size);
                    assert!(is_all(moved, size.min(layout.size()), byte));
                    (moved, layout.align())
                }
                None => {
                    let align = 1 << random.u8(..14);
                    let block = heap.alloc_zeroed(Layout::from_size_align(size, align).unwrap());
                    assert!(is_all(block, size, 0));
                    (block, align)
                }
            };
            assert_eq!(
                BLOCKS.lock().unwrap()[&block.addr()],
                Layout::from_size_align(size, align).unwrap()
            );
            block.write_bytes(step as u8, size);
            blocks.push((block, Layout::from_size_align(size, align).unwrap(), step as u8));
        }
    }
    // SAFETY: as above.
    blocks.into_iter().for_each(|(block, layout, _)| unsafe { heap.dealloc(block, layout) });
    assert!(BLOCKS.lock().unwrap().is_empty());
    let totals = Profile::read(|out| heap.write_profile_without_names(out)).totals();
    assert!(totals[ALLOCATED_BYTES] > 1e7 && totals[IN_USE_BYTES] == 0.0);
}

/// Recurses through one of two call sites for each bit of `path`.
#[inline(never)]
pub fn branch(path: u32, depth: u32, leaf: &mut dyn FnMut()) {
    match (depth, path % 2) {
        (0, _) => leaf(),
        (_, 0) => black_box((branch(path / 2, depth - 1, leaf), 0)).0,
        _ => black_box((branch(black_box(path) / 2, depth - 1, leaf), 1.0)).0,
    }
    black_box(());
}

#[test]
fn a_leak_is_named_after_recursion_through_two_call_sites() {
    #[inline(never)]
    fn leaks(heap: &Own) {
        black_box(heap.sample(1 << 20));
    }
    let heap = Own::new();
    (0..1 << 16).for_each(|path| branch(path, 16, &mut || heap.free(heap.sample(64), 64)));
    (0..200).for_each(|_| leaks(&heap));
    let profile = heap.profile();
    let leak = profile.through("::leaks");
    assert_eq!(leak[IN_USE_BYTES], f64::from(200 << 20));
    assert_eq!(profile.totals(), [65_736.0, f64::from(204 << 20), 200.0, leak[IN_USE_BYTES]]);
    assert!(profile.flat()["[too many stacks]"][ALLOCATED_BYTES] > 0.0);
}

#[test]
fn more_samples_than_a_heap_of_128_gib_has_all_stay_in_use() {
    let heap = Own::new();
    let blocks: Vec<_> = (0..300_000).map(|_| heap.sample(64)).collect();
    let in_use =
        || Profile::read(|out| heap.0.write_profile_without_names(out)).totals()[IN_USE_OBJECTS];
    assert_eq!(in_use(), 300_000.0);
    blocks.into_iter().for_each(|block| heap.free(block, 64));
    assert_eq!(in_use(), 0.0);
}

#[test]
fn two_async_functions_have_their_own_paths() {
    async fn first(heap: &Own) {
        black_box(heap.sample(1000));
    }
    async fn second(heap: &Own) {
        black_box(heap.sample(2000));
    }
    let heap = Own::new();
    let futures: [std::pin::Pin<Box<dyn Future<Output = ()>>>; 2] =
        [Box::pin(first(&heap)), Box::pin(second(&heap))];
    for mut future in black_box(futures) {
        assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready());
    }
    let profile = heap.profile();
    let path =
        |name| format!("profile::native::two_async_functions_have_their_own_paths::{name}::");
    assert_eq!(
        ["first", "second"].map(|name| profile.through(&path(name))[IN_USE_BYTES]),
        [1e3, 2e3]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn names_that_are_resolved_later_equal_those_written_at_once() {
    let heap = Own::new();
    [3, 600].into_iter().for_each(|depth| branch(5, depth, &mut || _ = heap.sample(100)));
    let mut bare = Vec::new();
    heap.0.write_profile_without_names(&mut bare).unwrap();
    assert!(!Profile::from_gzip(&bare).strings.iter().any(|text| text.contains("branch")));

    let program = [std::env::current_exe().unwrap()];
    let stacks = |profile: Profile| {
        let own =
            |sample| profile.names(sample).into_iter().filter(|name| name.contains([':', '[']));
        let mut stacks: Vec<Vec<_>> =
            profile.samples.iter().map(|sample| own(sample).collect()).collect();
        stacks.sort();
        (stacks, profile.totals(), profile.comments().count())
    };
    let resolved = Profile::read(|out| resolve_names(&bare[..], &program, out));
    assert_eq!(resolved.time_nanos, Profile::from_gzip(&bare).time_nanos);
    assert_eq!(resolved.through("::branch")[IN_USE_BYTES], 200.0);
    assert_eq!(stacks(resolved), stacks(heap.profile()));

    let refusal = |profile: &[u8], file: &str| {
        let mut out = Vec::new();
        let error = resolve_names(profile, &[file], &mut out).unwrap_err();
        assert!(out.is_empty());
        error.to_string()
    };
    assert!(refusal(&bare, "/bin/sh").starts_with("/bin/sh: "));
    assert!(refusal(&bare, "Cargo.toml").starts_with("Cargo.toml: "));
    assert!(refusal(&bare[..bare.len() / 2], "/bin/sh").starts_with("not a whole gzipped profile"));
    assert!(refusal(b"", "/bin/sh").starts_with("not a whole gzipped profile"));
}
