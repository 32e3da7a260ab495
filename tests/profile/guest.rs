//! Guest profiles, and through them the sampling and the tables that native profiles share.

use crate::common::assert_near;
use crate::decoded::{ALLOCATED_BYTES, ALLOCATED_OBJECTS, IN_USE_BYTES, Profile};
use gc_tracer::Tracer;
use gc_tracer::profile::{Frame, GuestProfiler};
use std::collections::BTreeMap;
use std::time::SystemTime;
use std::{io, thread};

pub fn guest(interval: u64) -> GuestProfiler {
    let profiler = GuestProfiler::new(Tracer::new().id());
    profiler.start_sampling(interval);
    profiler
}

pub fn flat(profiler: &GuestProfiler) -> BTreeMap<String, [f64; 4]> {
    Profile::read(|out| profiler.write_profile(out)).flat()
}

pub fn stack(function: &str) -> impl FnOnce() -> [Frame; 2] {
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
fn an_empty_profile_is_valid_and_any_text_stays_text() {
    let profiler = guest(1);
    let empty = Profile::read(|out| profiler.write_profile(out));
    let types = empty.sample_types.iter().map(|kind| &empty.strings[kind.name as usize]);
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

/// A stack of about 2 kB, so that some thousands of them fill the table.
pub fn bulky_stack(site: u32) -> impl FnOnce() -> [Frame; 2] {
    move || {
        let long = "x".repeat(1000);
        [Frame::new("churn", "app.lua", site), Frame::new(&long, &long, 0)]
    }
}

#[test]
fn a_late_leak_and_late_busy_sites_are_named_and_the_totals_stay_right() {
    let profiler = guest(1);
    let mut sampler = profiler.sampler();
    let early = sampler.allocated(100, stack("early leak"));
    let mut late = Vec::new();
    for site in 0..40_000 {
        drop(sampler.allocated(10_000, bulky_stack(site)));
        // In the last quarter come 1.1% of the bytes, and 11% of the objects in very few bytes.
        // Each allocation is smaller than any that it competes with.
        if site >= 30_000 && site % 2 == 0 {
            drop(sampler.allocated(900, stack("many bytes")));
            drop(sampler.allocated(40, stack("many objects")));
        }
        if site >= 39_990 {
            late.push(sampler.allocated(100, stack("late leak")));
        }
    }
    let profile = Profile::read(|out| profiler.write_profile(out));
    let found = profile.flat();
    assert_eq!(
        [found["early leak"], found["late leak"]].map(|row| row[IN_USE_BYTES]),
        [100.0, 1e3]
    );
    assert!(found["many bytes"][ALLOCATED_BYTES] >= 4.5e6 - 0.004 * 4.1e8);
    assert!(found["many objects"][ALLOCATED_OBJECTS] >= 5000.0 - 0.004 * 50_011.0);
    assert_eq!(profile.totals(), [50_011.0, 4e8 + 4.7e6 + 1100.0, 11.0, 1100.0]);

    let folded = found["[too many stacks]"];
    assert!(profile.samples.len() < 5000 && folded[IN_USE_BYTES] == 0.0);
    assert!(
        profile.comments().any(|text| text.starts_with(&format!("{} ", folded[ALLOCATED_BYTES])))
    );
    drop((early, late));
}

#[test]
fn any_number_of_stacks_in_use_keep_their_names() {
    let profiler = guest(1);
    let mut sampler = profiler.sampler();
    let tokens: Vec<_> =
        (0..70_000).map(|site| sampler.allocated(100, stack(&site.to_string()))).collect();
    let found = flat(&profiler);
    assert_eq!(found.len(), tokens.len());
    assert!(found.values().all(|values| *values == [1.0, 100.0, 1.0, 100.0]));
}

#[test]
fn many_small_rows_add_up_to_the_right_number_of_objects() {
    // Each sample stands for 1.58 objects, which rounds to 2. The error is 0.5%.
    let profiler = guest(1000);
    let mut sampler = profiler.sampler();
    let _tokens: Vec<_> =
        (0..20_000).map(|site| sampler.allocated(1000, stack(&site.to_string()))).collect();
    let totals = Profile::read(|out| profiler.write_profile(out)).totals();
    assert_near(totals[ALLOCATED_OBJECTS], 20_000.0, 0.04);
}

#[test]
fn threads_that_sample_while_profiles_are_written_lose_nothing() {
    let profiler = guest(1);
    let sample = || {
        let mut sampler = profiler.sampler();
        let tokens = (0..6000).map(|site| sampler.allocated(100, bulky_stack(site)));
        tokens.enumerate().filter(|(site, _)| site % 10 == 0).collect::<Vec<_>>()
    };
    let _kept = thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(sample));
        while !threads.iter().all(|thread| thread.is_finished()) {
            profiler.write_profile(io::sink()).unwrap();
        }
        threads.map(|thread| thread.join().unwrap())
    });
    let totals = Profile::read(|out| profiler.write_profile(out)).totals();
    assert_eq!(totals, [24_000.0, 2.4e6, 2400.0, 2.4e5]);
}

#[test]
fn a_stack_is_whole_to_512_frames_and_keeps_both_ends_beyond() {
    for depth in [0, 150, 512, 513, 768, 5000] {
        let profiler = guest(1);
        let frames = || (0..depth).map(|level: u32| Frame::new(&level.to_string(), "", u32::MAX));
        let _token = profiler.sampler().allocated(100, frames);
        let mut expected: Vec<_> = (0..depth).map(|level| level.to_string()).collect();
        if depth > 512 {
            expected.splice(256..expected.len() - 256, ["[truncated]".to_owned()]);
        }
        let profile = Profile::read(|out| profiler.write_profile(out));
        assert_eq!(profile.names(&profile.samples[0]), expected);
        assert_eq!(profile.comments().any(|text| text.contains("[truncated]")), depth > 512);
    }
}

#[test]
fn a_profile_has_the_time_of_its_writing_and_no_duration() {
    let profiler = guest(1);
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    for _ in 0..2 {
        let (before, profile) = (now(), Profile::read(|out| profiler.write_profile(out)));
        assert!((before..=now()).contains(&profile.time_nanos));
        assert_eq!(profile.duration_nanos, 0);
    }
}

#[test]
fn a_sampler_follows_a_change_from_a_very_long_interval() {
    let profiler = guest(u64::MAX);
    let mut sampler = profiler.sampler();
    drop(sampler.allocated(100, stack("before")));
    profiler.start_sampling(1);
    (0..10_000).for_each(|_| drop(sampler.allocated(100, stack("after"))));
    assert!(flat(&profiler)["after"][ALLOCATED_OBJECTS] > 9600.0);
}
