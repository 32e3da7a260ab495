//! The monitor leaves the host's files, pipes and descriptors alone.

use crate::common::*;
use crate::process::*;
use crate::wait_until;
use gc_tracer::monitor::Monitor;
use gc_tracer::{Outcome, Tracer};
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;

/// Makes `number` one of the host's descriptors for `file`.
fn put_at(number: i32, file: &impl AsRawFd) {
    // SAFETY: the test has its own process, in which nothing else owns that number.
    assert_eq!(unsafe { libc::dup2(file.as_raw_fd(), number) }, number);
}

#[test]
fn a_metrics_file_that_is_the_program_s_output_is_refused() {
    in_own_process(|| {
        let mut output = tempfile::NamedTempFile::new().unwrap();
        output.write_all(b"the program's").unwrap();
        [1, 50].into_iter().for_each(|number| put_at(number, &output));
        for path in [Path::new("/dev/stdout"), Path::new("/dev/fd/50"), output.path()] {
            let error = Monitor::builder().metrics_file(path).start().unwrap_err().to_string();
            assert!(error.contains("the program's own output"), "{error}");
        }
        assert_eq!(fs::read_to_string(&output).unwrap(), "the program's");
    });
}

#[test]
fn metrics_and_errors_never_reach_a_file_that_took_over_a_descriptor() {
    in_own_process(|| {
        let ((mut reader, writer), hosts) =
            (std::io::pipe().unwrap(), tempfile::NamedTempFile::new().unwrap());
        put_at(50, &writer);
        let monitor = Monitor::builder().metrics_file("/dev/fd/50").start().unwrap();
        let mut start = [0; 9];
        reader.read_exact(&mut start).unwrap();
        assert_eq!(&start, b"# HELP gc");
        [2, 50].into_iter().for_each(|number| put_at(number, &hosts));
        assert!(monitor.stop().is_err());
        assert_eq!(fs::read_to_string(&hosts).unwrap(), "");
    });
}

#[test]
fn a_pipe_for_metrics_that_nobody_reads_holds_up_nothing() {
    in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pipe");
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        Monitor::builder().metrics_file(&path).start().unwrap().stop().unwrap();

        let _never_read = File::options().read(true).write(true).open(&path).unwrap();
        let (sender, errors) = mpsc::channel();
        let builder = Monitor::builder().on_error(move |error| _ = sender.send(error.kind()));
        let monitor = builder.period(ms(1)).metrics_file(&path).start().unwrap();
        assert_eq!(errors.recv(), Ok(ErrorKind::WouldBlock));
        assert!(monitor.stop().is_err());
    });
}

#[test]
fn a_metrics_file_stays_the_parent_s_while_that_lives() {
    in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("gc.prom");
        let start = |role: &str, period| {
            let (sender, errors) = mpsc::channel();
            let builder = Monitor::builder().on_error(move |error| _ = sender.send(error.kind()));
            let builder = builder.period(period).metrics_label("role", role);
            (builder.metrics_file(&path).start().unwrap(), errors)
        };
        let is_of = |role| fs::read_to_string(&path).unwrap().contains(&format!("role=\"{role}\""));
        let (mut reports, mut report) = std::io::pipe().unwrap();
        let parent = fork(|| {
            let _monitor = start("parent", ms(3_600_000));
            let (mut child_is_ready, ready) = std::io::pipe().unwrap();
            fork(|| {
                let (_monitor, errors) = start("child", ms(1));
                assert_eq!((errors.recv(), is_of("parent")), (Ok(ErrorKind::ResourceBusy), true));
                (&ready).write_all(b"!").unwrap();
                // As a daemon does, it takes over once its parent has gone.
                wait_until(|| is_of("child"));
                report.write_all(b"taken over").unwrap();
            });
            drop(ready);
            child_is_ready.read_exact(&mut [0]).unwrap();
        });
        drop(report);
        assert_eq!(wait_for(parent), 0);
        assert_eq!(std::io::read_to_string(&mut reports).unwrap(), "taken over");
    });
}

#[test]
fn a_limit_on_files_raises_no_signal_at_the_monitor_s_start() {
    in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        limit_files_to(Some(0));
        let builders = [
            Monitor::builder().metrics_file(folder.path().join("gc.prom")),
            Monitor::builder().save_profiles(folder.path(), ms(1)),
        ];
        for builder in builders {
            assert_eq!(builder.start().unwrap_err().kind(), ErrorKind::FileTooLarge);
        }
    });
}

#[test]
fn a_host_that_can_open_no_more_files_loses_only_our_data() {
    in_own_process(|| {
        let (folder, mut tracer) = (tempfile::tempdir().unwrap(), Tracer::new());
        let monitor = Monitor::builder()
            .log_file(folder.path().join("gc.log"))
            .metrics_file(folder.path().join("gc.prom"))
            .on_error(|_| {})
            .start()
            .unwrap();
        monitor.watch(&mut tracer);
        let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        drop(folder);
        // SAFETY: the pointer is to our own variable.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &none) }, 0);
        tracer.begin_pause();
        tracer.end_pause(Outcome::full());
        wait_until(|| monitor.status().sums.lost_records == 1);
        assert_eq!(monitor.stop().unwrap_err().to_string().matches("Too many open").count(), 1);
    });
}
