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
