//! The profiles that a monitor saves, and its metrics of memory.

use crate::common::*;
use crate::decoded::{IN_USE_BYTES, Profile};
use crate::metrics::series;
use crate::wait_until;
use gc_tracer::Tracer;
use gc_tracer::monitor::{Monitor, MonitorBuilder};
use gc_tracer::profile::{Frame, GuestProfiler, SampleToken};
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

/// The sorted names with this ending.
pub fn names_in(folder: impl AsRef<Path>, ending: &str) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string());
    let mut names: Vec<_> = names.flatten().filter(|name| name.ends_with(ending)).collect();
    names.sort();
    names
}

/// A monitor that looks every millisecond, at one guest profile in which every object is a sample.
struct Watched {
    monitor: Monitor,
    profiler: GuestProfiler,
    exports: Arc<AtomicU64>,
}

impl Watched {
    fn new(builder: MonitorBuilder) -> Self {
        let exports = Arc::new(AtomicU64::new(0));
        let counted = exports.clone();
        let builder = builder.period(ms(1)).on_period(move |_| _ = counted.fetch_add(1, SeqCst));
        let (monitor, profiler) =
            (builder.start().unwrap(), GuestProfiler::new(Tracer::new().id()));
        profiler.start_sampling(1);
        (0..2).for_each(|_| monitor.watch_profile(&profiler));
        Self { monitor, profiler, exports }
    }

    fn allocate(&self, mebibytes: u64) -> Option<SampleToken> {
        self.profiler.sampler().allocated(mebibytes << 20, || [Frame::new("leak", "app.lua", 1)])
    }

    fn wait_for_looks(&self, looks: u64) {
        let before = self.exports.load(SeqCst);
        wait_until(|| self.exports.load(SeqCst) > before + looks);
    }
}

#[test]
fn growth_by_a_quarter_is_saved_and_the_newest_four_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let watched = Watched::new(Monitor::builder().save_profiles(folder.path(), Duration::MAX));
    let saved = |ending| {
        let read = |name| Profile::from_gzip(&fs::read(folder.path().join(name)).unwrap());
        let leaked = |name| read(name).flat()["leak"][IN_USE_BYTES] as u64 >> 20;
        names_in(&folder, ending).into_iter().map(leaked).collect::<Vec<_>>()
    };
    let steps: [(u64, &[u64]); 8] = [
        (7, &[]),
        (100, &[100]),
        (124, &[100]),
        (125, &[100, 125]),
        (20, &[100, 125]),
        (160, &[100, 125, 160]),
        (200, &[100, 125, 160, 200]),
        (250, &[125, 160, 200, 250]),
    ];
    for (mebibytes, expected) in steps {
        let _token = watched.allocate(mebibytes);
        watched.wait_for_looks(2);
        assert_eq!(saved("-growth.pb.gz"), expected);
    }
    let _token = watched.allocate(3);
    watched.monitor.stop().unwrap();
    assert_eq!((saved("-stop.pb.gz"), names_in(&folder, "").len()), (vec![3], 5));
}

#[test]
fn growth_below_an_earlier_peak_is_saved() {
    let folder = tempfile::tempdir().unwrap();
    let watched = Watched::new(Monitor::builder().save_profiles(folder.path(), Duration::MAX));
    let _baseline = watched.allocate(20);
    let peak = watched.allocate(1000);
    watched.wait_for_looks(2);
    drop(peak);
    watched.wait_for_looks(20);
    let before = names_in(&folder, "-growth.pb.gz").len();
    let _leak = watched.allocate(5);
    watched.wait_for_looks(2);
    assert_eq!(names_in(&folder, "-growth.pb.gz").len(), before + 1);
}

#[test]
fn the_folder_is_bounded_over_restarts_and_keeps_the_evidence_and_others_files() {
    let folder = tempfile::tempdir().unwrap();
    let create = |name: &str| File::create(folder.path().join(name)).unwrap();
    (100..200).for_each(|time| drop(create(&format!("heap-{time}-1-allocator-period.pb.gz"))));
    let others = [".gc-tracer-new.tmp", "heap-1-1-allocator-limit.pb.gz", "heap-mine-period.pb.gz"];
    others.iter().for_each(|name| drop(create(name)));
    create(".gc-tracer-old.tmp").set_modified(SystemTime::UNIX_EPOCH).unwrap();

    let watched = Watched::new(Monitor::builder().save_profiles(folder.path(), Duration::ZERO));
    watched.wait_for_looks(20);
    drop(watched.monitor);
    let periodic = names_in(&folder, "-period.pb.gz");
    let inherited = periodic.iter().filter(|name| name.contains("-1-allocator-")).count();
    assert_eq!((inherited, periodic.len()), (28, 33));
    assert!(periodic.contains(&"heap-199-1-allocator-period.pb.gz".to_owned()));
    assert!(others.iter().all(|name| folder.path().join(name).exists()));
    assert_eq!(names_in(&folder, ".tmp").len(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_save_that_fails_is_reported_leaves_no_file_and_is_made_up_for() {
    use crate::process::{in_own_process, limit_files_to};
    in_own_process(|| {
        let (folder, (sender, errors)) = (tempfile::tempdir().unwrap(), std::sync::mpsc::channel());
        let builder =
            Monitor::builder().on_error(move |error| sender.send(error.to_string()).unwrap());
        let watched = Watched::new(builder.save_profiles(folder.path(), Duration::MAX));
        limit_files_to(Some(20));
        let _token = watched.allocate(100);
        assert!(errors.recv().unwrap().contains("-growth.pb.gz"));
        assert_eq!(names_in(&folder, ".pb.gz"), [""; 0]);
        limit_files_to(None);
        wait_until(|| names_in(&folder, "-growth.pb.gz").len() == 1);
    });
}

#[test]
fn what_a_profile_lacks_is_in_the_metrics_and_stays_counted() {
    let watched = Watched::new(Monitor::builder());
    let mut sampler = watched.profiler.sampler();
    let long = "x".repeat(1000);
    (0..6000).for_each(|line| drop(sampler.allocated(100, || [Frame::new(&long, &long, line)])));
    let _deep = sampler.allocated(500, || vec![Frame::new("deep", "", 0); 513]);
    let profile = Profile::read(|out| watched.profiler.write_profile(out));
    let (metrics, folded) = (watched.monitor.metrics(), profile.flat()["[too many stacks]"][1]);
    let figures = || {
        let found = series(&metrics.text());
        ["in_use_bytes", "folded_bytes_total", "truncated_samples_total", "lost_samples_total"]
            .map(|name| found[&format!("gc_profile_{name}{{profile=\"guest\"}}")])
    };
    assert_eq!(figures(), [500.0, folded, 1.0, 0.0]);
    drop((sampler, watched));
    assert_eq!(figures(), [0.0, folded, 1.0, 0.0]);
}

#[test]
#[cfg(target_os = "linux")]
fn resident_memory_follows_the_pages_that_are_touched() {
    crate::process::in_own_process(|| {
        let monitor = Monitor::builder().start().unwrap();
        let resident = || series(&monitor.metrics().text())["gc_process_resident_bytes"];
        let (before, _touched) = (resident(), std::hint::black_box(vec![1_u8; 100_000_000]));
        assert_near(resident() - before, 1e8, 0.1);
    });
}
