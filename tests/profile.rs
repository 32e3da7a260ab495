//! Allocation profiles, read back from their pprof form.

mod common;

use common::assert_near;
use gc_tracer::Tracer;
use gc_tracer::profile::{Frame, GuestProfiler, ProfilingAllocator};
use prost::Message;
use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::BTreeMap;
use std::hint::black_box;
use std::io::{self, Read};
use std::thread;

#[global_allocator]
static HEAP: ProfilingAllocator<System> = ProfilingAllocator::new(System);

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<Numbers>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Numbers>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Numbers>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Numbers>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

/// Any message whose fields 1, 2 and 6 are numbers.
#[derive(Message)]
struct Numbers {
    #[prost(uint64, repeated, tag = "1")]
    first: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    second: Vec<u64>,
    #[prost(uint64, tag = "6")]
    sixth: u64,
}

#[derive(Message)]
struct Location {
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Numbers>,
}

impl Profile {
    fn read(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Self {
        let (mut gzipped, mut bytes) = (Vec::new(), Vec::new());
        write(&mut gzipped).unwrap();
        flate2::read::GzDecoder::new(&gzipped[..]).read_to_end(&mut bytes).unwrap();
        Self::decode(&bytes[..]).unwrap()
    }

    /// The four values of each innermost function.
    fn flat(&self) -> BTreeMap<String, [f64; 4]> {
        let mut flat = BTreeMap::<_, [f64; 4]>::new();
        for sample in &self.samples {
            let lines =
                sample.first.first().map_or(&[][..], |&id| &self.locations[id as usize - 1].lines);
            let name = lines
                .first()
                .map_or(0, |line| self.functions[line.first[0] as usize - 1].second[0]);
            let sums = flat.entry(self.strings[name as usize].clone()).or_default();
            sums.iter_mut().zip(&sample.second).for_each(|(sum, &value)| *sum += value as f64);
        }
        flat
    }
}

fn guest(interval: u64) -> GuestProfiler {
    let profiler = GuestProfiler::new(Tracer::new().id());
    profiler.start_sampling(interval);
    profiler
}

fn flat(profiler: &GuestProfiler) -> BTreeMap<String, [f64; 4]> {
    Profile::read(|out| profiler.write_profile(out)).flat()
}

fn stack(function: &str) -> impl FnOnce() -> [Frame; 2] {
    move || [Frame::new(function, "app.lua", 1), Frame::new("main", "app.lua", 2)]
}

#[test]
fn estimates_are_unbiased_for_any_mix_of_sizes() {
    // Each figure rests on over 3,000 samples, so 10% is more than five standard errors.
    let sites: [(&str, &[(u64, u64)]); 4] = [
        ("tiny and huge", &[(16, 200), (100_000, 1)]),
        ("just under", &[(1000, 1)]),
        ("just over", &[(1100, 1)]),
        ("twice", &[(2048, 1)]),
    ];
    let profiler = guest(1024);
    let (mut sampler, mut kept) = (profiler.sampler(), Vec::new());
    for round in 0..12_000 {
        for (name, sizes) in sites {
            for &(size, count) in sizes {
                let tokens = (0..count).filter_map(|_| sampler.allocated(size, stack(name)));
                kept.extend(tokens.filter(|_| round % 2 == 0));
            }
        }
    }
    let found = flat(&profiler);
    for (name, sizes) in sites {
        let objects = sizes.iter().map(|&(_, count)| 12e3 * count as f64).sum::<f64>();
        let bytes = sizes.iter().map(|&(size, count)| 12e3 * (size * count) as f64).sum::<f64>();
        let expected = [objects, bytes, objects / 2.0, bytes / 2.0];
        found[name]
            .iter()
            .zip(expected)
            .for_each(|(&value, expected)| assert_near(value, expected, 0.1));
    }
    drop(kept);
    assert!(flat(&profiler).values().all(|values| values[2..] == [0.0, 0.0]));
}

#[test]
fn sampling_is_off_by_default_and_unbiased_through_switches() {
    let profiler = GuestProfiler::new(Tracer::new().id());
    let mut sampler = profiler.sampler();
    let mut allocate =
        |name, count| (0..count).for_each(|_| drop(sampler.allocated(256, stack(name))));
    allocate("before", 10_000);
    for round in 0..1000 {
        profiler.start_sampling([512, 4096][round % 2]);
        allocate("while on", 500);
        if round % 10 == 0 {
            profiler.stop_sampling();
            allocate("while off", 100);
        }
    }
    let found = flat(&profiler);
    assert!(found.keys().eq(["while on"]));
    assert_near(found["while on"][0], 500_000.0, 0.05);
}

#[test]
fn stacks_are_bounded_and_nothing_is_lost() {
    let profiler = guest(1);
    let mut sampler = profiler.sampler();
    (0..30_000).for_each(|site| drop(sampler.allocated(100, stack(&site.to_string()))));
    let found = flat(&profiler);
    assert!(found.len() <= 16_385 && found["[too many stacks]"][0] >= 13_616.0);
    assert_eq!(found.values().map(|values| values[1]).sum::<f64>(), 3e6);
}

#[test]
fn an_empty_profile_is_valid_and_any_text_stays_text() {
    let profiler = guest(1);
    let empty = Profile::read(|out| profiler.write_profile(out));
    let types = empty.sample_types.iter().map(|kind| &empty.strings[kind.first[0] as usize]);
    assert!(types.eq(["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]));
    assert_eq!((empty.strings[0].as_str(), empty.samples.len()), ("", 0));

    let name = "naïve \"quoted\"\nline";
    let _token = profiler.sampler().allocated(100, stack(name));
    assert_eq!(flat(&profiler)[name], [1.0, 100.0, 1.0, 100.0]);
    assert_eq!(
        profiler.write_profile(&mut [0; 10][..]).unwrap_err().kind(),
        io::ErrorKind::WriteZero
    );
}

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
    near(found["profile::keeps"][1], 80e6);
    near(found["profile::keeps"][3], 30e6);
    near(found["profile::grows_and_drops"][1], 120e6);
    assert_eq!(found["profile::grows_and_drops"][3], 0.0);
    if cfg!(target_os = "linux") {
        assert!(
            profile
                .mappings
                .iter()
                .any(|mapping| profile.strings[mapping.sixth as usize].len() >= 16)
        );
    }
}

#[test]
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
#[cfg(target_os = "linux")]
fn a_forked_child_samples() {
    HEAP.start_sampling(8192);
    let allocate = || drop(black_box(vec![0_u8; 100_000]));
    common::fork::fork_under_load(allocate, || {
        let before = gc_tracer::allocator::usage().allocated_bytes;
        allocate();
        gc_tracer::allocator::usage().allocated_bytes - before == 100_000
    });
}

#[test]
fn writing_a_profile_is_not_in_the_next_one() {
    #[inline(never)]
    fn writes() {
        HEAP.write_profile(io::sink()).unwrap();
    }
    HEAP.start_sampling(8192);
    (0..100).for_each(|_| drop(keeps()));
    writes();
    let names = Profile::read(|out| HEAP.write_profile(out)).strings;
    assert!(
        names.contains(&"profile::keeps".to_owned())
            && !names.iter().any(|name| name.ends_with("::writes"))
    );
}
