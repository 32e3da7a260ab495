//! The global allocator's profile, as a monitor finds and saves it.

use crate::decoded::{IN_USE_BYTES, Profile};
use crate::processes::in_own_process;
use gc_tracer::monitor::Monitor;
use std::time::Duration;
use std::{fs, hint::black_box};

#[test]
fn a_monitor_finds_the_global_allocator_starts_its_sampling_and_saves_its_profile() {
    #[inline(never)]
    fn holds_memory() -> Vec<u8> {
        black_box(Vec::with_capacity(100 << 20))
    }
    in_own_process(|| {
        let plain = Monitor::builder().start().unwrap();
        assert!(!plain.metrics().text().contains("gc_profile_"), "sampling is still off");

        let folder = tempfile::tempdir().unwrap();
        let monitor =
            Monitor::builder().save_profiles(folder.path(), Duration::MAX).start().unwrap();
        let _held = holds_memory();
        assert!(
            plain.metrics().text().contains("gc_profile_in_use_bytes{profile=\"allocator\"} 1")
        );
        monitor.stop().unwrap();
        let mut paths = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        let growth = paths.find(|path| path.to_str().unwrap().ends_with("-allocator-growth.pb.gz"));
        let profile = Profile::from_gzip(&fs::read(growth.unwrap()).unwrap());
        assert_eq!(profile.through("::holds_memory")[IN_USE_BYTES], f64::from(100 << 20));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn the_environment_gives_the_global_allocator_a_live_file() {
    use gc_tracer::{monitor::MonitorBuilder, profile::live::Summary};
    in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        // The second folder stands for a forked child's, whose `%p` differs.
        for name in ["first", "second"] {
            // SAFETY: no other thread of the test's own process uses the environment.
            unsafe { std::env::set_var("GC_TRACER_LIVE", folder.path().join(name)) };
            MonitorBuilder::from_env().unwrap().start().unwrap().stop().unwrap();
        }
        let _held = black_box(Vec::<u8>::with_capacity(100 << 20));
        let file = fs::read_dir(folder.path().join("first")).unwrap().next().unwrap().unwrap();
        let summary = Summary::read(&fs::File::open(file.path()).unwrap()).unwrap();
        assert_eq!(summary.last_in_use_bytes / (50 << 20), 2);
    });
}
