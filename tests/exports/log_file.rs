//! The log that the monitor writes by itself.

use crate::common::*;
#[cfg(target_os = "linux")]
use crate::process::*;
use crate::wait_until;
use gc_tracer::monitor::Monitor;
use gc_tracer::*;
use std::fs;
use std::path::Path;

fn start(path: &Path) -> (Monitor, Rig) {
    let monitor = Monitor::builder().period(ms(1)).log_file(path).start().unwrap();
    let mut rig = Rig::new();
    monitor.watch(&mut rig.tracer);
    (monitor, rig)
}

/// Runs a collection, and returns the line that it should get.
fn collect(rig: &mut Rig) -> String {
    format!("{}\n", rig.collect(1, Outcome::young()).name_value_line())
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

#[test]
fn a_bad_path_fails_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("missing/gc.log");
    let error = Monitor::builder().log_file(&path).start().unwrap_err().to_string();
    assert!(error.starts_with(&format!("cannot write {}: ", path.display())), "{error}");
}

#[test]
fn it_appends_after_a_torn_line_and_follows_each_kind_of_rotation() {
    let folder = tempfile::tempdir().unwrap();
    let (path, rotated) = (folder.path().join("gc.log"), folder.path().join("gc.log.1"));
    fs::write(&path, "cut sho").unwrap();
    let (_monitor, mut rig) = start(&path);
    let first = format!("cut sho\n{}", collect(&mut rig));
    wait_until(|| read(&path) == first);
    let rotations: [&dyn Fn() -> _; 3] =
        [&|| fs::rename(&path, &rotated), &|| fs::write(&path, ""), &|| fs::remove_file(&path)];
    for rotate in rotations {
        rotate().unwrap();
        let line = collect(&mut rig);
        wait_until(|| read(&path) == line);
    }
    assert_eq!(read(&rotated), first);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_leaves_no_piece_of_a_line_and_the_loss_is_counted() {
    in_own_process(|| {
        let (log, (sender, errors)) =
            (tempfile::NamedTempFile::new().unwrap(), std::sync::mpsc::channel());
        let report = move |error: &std::io::Error| sender.send(error.kind()).unwrap();
        let monitor = Monitor::builder().log_file(log.path()).on_error(report).start().unwrap();
        let mut rig = Rig::new();
        monitor.watch(&mut rig.tracer);
        let first = collect(&mut rig);
        limit_files_to(Some(first.len() as u64 + 50));
        for lost in 1..=2 {
            collect(&mut rig);
            wait_until(|| monitor.status().sums.lost_records == lost);
        }
        limit_files_to(None);
        let last = collect(&mut rig);
        monitor.stop().unwrap();
        assert_eq!(read(log.path()), first + &last);
        assert!(errors.iter().eq([std::io::ErrorKind::StorageFull]));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn the_lines_of_several_processes_never_interleave() {
    in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        let (path, expected) =
            (folder.path().join("gc.log"), |child| folder.path().join(format!("{child}")));
        let run = |child| {
            let (monitor, mut rig) = start(&path);
            let lines: String = (0..1000).map(|_| collect(&mut rig)).collect();
            monitor.stop().unwrap();
            fs::write(expected(child), lines).unwrap();
        };
        let children = [0, 1, 2, 3];
        assert_eq!(children.map(|child| fork(|| run(child))).map(wait_for), [0; 4]);
        let texts = [read(&path), children.map(|child| read(&expected(child))).concat()];
        let [mut found, mut expected] = texts.each_ref().map(|text| Vec::from_iter(text.lines()));
        found.sort_unstable();
        expected.sort_unstable();
        assert!(found.len() == 4000 && found == expected);
    });
}
