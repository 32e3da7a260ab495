//! Exports that must stay right and bounded as a run goes on.

use crate::common::*;
use crate::metrics::series;
use crate::profiles::names_in;
use crate::timeline::{events, write};
use gc_tracer::Outcome;
use gc_tracer::monitor::Monitor;
use std::fs::File;

#[test]
fn the_folder_of_slow_pauses_keeps_its_newest_thousand_and_others_files() {
    let folder = tempfile::tempdir().unwrap();
    let create = |name: &str| drop(File::create(folder.path().join(name)).unwrap());
    (1000..2005).for_each(|time| create(&format!("gc-{time}-1-1.json")));
    create("gc-my-own-notes.json");
    let monitor =
        Monitor::builder().save_slow_pauses(folder.path(), ms(10), ms(0)).start().unwrap();
    let mut rig = Rig::with(|builder| builder.timeline(8));
    monitor.watch(&mut rig.tracer);
    rig.collect(50, Outcome::full());
    monitor.stop().unwrap();
    let names = names_in(&folder, ".json");
    let has = |name: &str| names.iter().any(|kept| kept == name);
    assert_eq!(names.len(), 1001);
    assert!(has("gc-my-own-notes.json") && has("gc-1006-1-1.json") && !has("gc-1005-1-1.json"));
}

#[test]
fn threads_whose_names_are_forgotten_share_one_track() {
    let mut rig = Rig::with(|builder| builder.timeline(100));
    for thread in 0..100 {
        rig.recorder.set_name(&format!("request {thread}"));
        rig.wait(2);
        rig.mark(1, 1);
    }
    let (trace, _) = write(&rig.tracer);
    let tracks = events(&trace, "M");
    let earlier = tracks.iter().filter(|track| track["args"]["name"] == "earlier thread");
    assert_eq!((earlier.count(), events(&trace, "X").len()), (1, 100));
}

#[test]
fn bytes_that_no_step_gave_are_not_shown_as_0() {
    let monitor = Monitor::builder().start().unwrap();
    let mut rig = Rig::with(|builder| builder.timeline(8));
    monitor.watch(&mut rig.tracer);
    rig.wait(10);
    rig.mark(0, 5);
    rig.collect(1, Outcome::full());
    let found = series(&monitor.metrics().text());
    let of_marking =
        |name| found.get(&format!("gc_phase_{name}_total{{phase=\"marking\"}}")).copied();
    assert_eq!(["steps", "bytes"].map(of_marking), [Some(1.0), None]);
    assert!(events(&write(&rig.tracer).0, "X").iter().all(|span| span["args"]["bytes"].is_null()));
}

#[test]
#[cfg(target_os = "linux")]
fn a_named_pipe_gets_every_line_and_losing_its_reader_hangs_nothing() {
    use std::io::{BufRead, BufReader};
    crate::process::in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("gc.pipe");
        let name = std::ffi::CString::new(path.to_str().unwrap()).unwrap();
        // SAFETY: the name ends in a zero byte, and this process has only one thread.
        unsafe {
            assert_eq!(libc::mkfifo(name.as_ptr(), 0o600), 0);
            std::env::set_var("GC_TRACER_LOG", &path);
        }
        let reader = std::thread::spawn(|| BufReader::new(File::open(path).unwrap()));
        let builder = gc_tracer::monitor::MonitorBuilder::from_env().unwrap();
        let (monitor, mut rig) = (builder.on_error(|_| {}).start().unwrap(), Rig::new());
        let mut lines = reader.join().unwrap().lines();
        monitor.watch(&mut rig.tracer);
        for _ in 0..3 {
            let line = rig.collect(1, Outcome::young()).name_value_line().to_string();
            assert_eq!(lines.next().unwrap().unwrap(), line);
        }
        drop(lines);
        rig.collect(1, Outcome::young());
        crate::wait_until(|| monitor.status().sums.lost_records == 1);
        assert!(monitor.stop().is_err());
    });
}
