//! Settings from environment variables, in a process whose allocator is not wrapped.

use crate::common::*;
use crate::process::{in_own_process, limit_files_to};
use crate::profiles::names_in;
use gc_tracer::monitor::MonitorBuilder;
use gc_tracer::profile::live::Summary;
use gc_tracer::profile::{Frame, GuestProfiler};
use gc_tracer::{ManualClock, Outcome, Tracer};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::{env, fs};

const VARIABLES: [&str; 5] = [
    "GC_TRACER_LOG",
    "GC_TRACER_METRICS",
    "GC_TRACER_SLOW_PAUSES",
    "GC_TRACER_PROFILES",
    "GC_TRACER_LIVE",
];

fn set(name: &str, value: impl AsRef<OsStr>) {
    // SAFETY: the test has the only thread of its process.
    unsafe { env::set_var(name, value) }
}

#[test]
fn each_variable_sets_its_output() {
    in_own_process(|| {
        let scratch = tempfile::tempdir().unwrap();
        env::set_current_dir(&scratch).unwrap();
        let values = [&b"gc-%p-100%%-\xff.log"[..], b"gc.prom", b"slow/%p", b"profiles"];
        VARIABLES.iter().zip(values).for_each(|(name, value)| set(name, OsStr::from_bytes(value)));
        let monitor = MonitorBuilder::from_env().unwrap().start().unwrap();

        let clock = ManualClock::new();
        let mut tracer = Tracer::builder().clock(clock.clone()).timeline(16).build();
        let profiler = GuestProfiler::new(tracer.id());
        monitor.watch(&mut tracer);
        monitor.watch_profile(&profiler);
        let token = profiler.sampler().allocated(1 << 30, || [Frame::new("large", "", 0)]);
        assert!(token.is_some(), "sampling was switched on");
        tracer.begin_pause();
        clock.advance(ms(51));
        tracer.end_pause(Outcome::young());
        monitor.stop().unwrap();

        let id = std::process::id();
        let log = [format!("gc-{id}-100%-").as_bytes(), b"\xff.log"].concat();
        assert_eq!(fs::read_to_string(OsStr::from_bytes(&log)).unwrap().lines().count(), 1);
        assert!(
            fs::read_to_string("gc.prom")
                .unwrap()
                .contains("gc_pause_seconds_count{program=\"gc\"} 1")
        );
        assert_eq!(names_in(format!("slow/{id}"), ".json").len(), 1);
        assert_eq!(names_in("profiles", "-stop.pb.gz").len(), 1);
    });
}

#[test]
fn a_bad_value_is_an_error_that_names_its_variable_and_an_empty_one_is_unset() {
    in_own_process(|| {
        let scratch = tempfile::tempdir().unwrap();
        env::set_current_dir(&scratch).unwrap();
        fs::write("file", "").unwrap();
        VARIABLES.iter().for_each(|name| set(name, ""));
        for name in VARIABLES {
            for (value, cause) in
                [("a%t", "%p for"), ("a%", "%p for"), ("file/a", "cannot write file/a")]
            {
                set(name, value);
                let error = MonitorBuilder::from_env().unwrap_err().to_string();
                assert!(
                    error.starts_with(&format!("{name}: ")) && error.contains(cause),
                    "{error}"
                );
            }
            set(name, "");
        }
        MonitorBuilder::from_env().unwrap().start().unwrap().stop().unwrap();
        assert_eq!(names_in(".", ""), ["file"]);
    });
}

#[test]
fn each_watched_guest_gets_a_live_file_and_a_failure_names_the_variable() {
    in_own_process(|| {
        let scratch = tempfile::tempdir().unwrap();
        env::set_current_dir(&scratch).unwrap();
        set("GC_TRACER_LIVE", "live");
        let (sender, errors) = std::sync::mpsc::channel();
        let report = move |error: &std::io::Error| sender.send(error.to_string()).unwrap();
        let monitor = MonitorBuilder::from_env().unwrap().on_error(report).start().unwrap();
        env::set_current_dir("/").unwrap();
        let (folder, guests) = (scratch.path().join("live"), [(); 2].map(|()| Tracer::new().id()));
        let _kept = guests.map(|id| {
            let profiler = GuestProfiler::new(id);
            (0..2).for_each(|_| monitor.watch_profile(&profiler));
            let token = profiler.sampler().allocated(1 << 30, || [Frame::new("large", "", 0)]);
            let [name] = &names_in(&folder, &format!("-{id}.live"))[..] else { panic!("not one") };
            let summary = Summary::read(&fs::File::open(folder.join(name)).unwrap()).unwrap();
            assert_eq!(summary.last_in_use_bytes, 1 << 30);
            (profiler, token)
        });

        fs::remove_dir_all(&folder).unwrap();
        fs::write(&folder, "not a folder").unwrap();
        monitor.watch_profile(&GuestProfiler::new(guests[0]));
        let error = errors.recv().unwrap();
        assert!(error.starts_with("GC_TRACER_LIVE: "), "{error}");
    });
}

#[test]
fn lack_of_room_for_live_files_is_no_error() {
    in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        set("GC_TRACER_LIVE", folder.path());
        limit_files_to(Some(0));
        let monitor = MonitorBuilder::from_env().unwrap().on_error(|error| panic!("{error}"));
        let monitor = monitor.start().unwrap();
        monitor.watch_profile(&GuestProfiler::new(Tracer::new().id()));
        monitor.stop().unwrap();
    });
}
