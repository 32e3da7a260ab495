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

/// The writer itself, on a thread that takes signals, as the libgc adapter uses it.
#[cfg(target_os = "linux")]
mod on_a_hosts_thread {
    use super::*;
    use gc_tracer::host::LogFile;
    use std::fs::File;
    use std::io::{self, ErrorKind, Read, Write};
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;

    fn log_to(descriptor: &impl AsRawFd) -> LogFile {
        LogFile::create(format!("/dev/fd/{}", descriptor.as_raw_fd()).as_ref()).unwrap()
    }

    fn append(log: &mut LogFile, mut line: &str) -> Result<(), ErrorKind> {
        log.append(&mut line).map_err(|error| error.kind())
    }

    fn replace(descriptor: i32, with: &File) {
        // SAFETY: the test has its own process, in which nothing else uses the descriptor.
        assert_eq!(unsafe { libc::dup2(with.as_raw_fd(), descriptor) }, descriptor);
    }

    fn die_of(signal: i32) {
        // SAFETY: it sets no handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }

    fn named_pipe(folder: &Path) -> std::path::PathBuf {
        let path = folder.join("gc.pipe");
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        path
    }

    #[test]
    fn a_closed_pipe_and_a_limit_on_files_raise_no_signal() {
        in_own_process(|| {
            let ((reader, writer), file) = (io::pipe().unwrap(), tempfile::tempfile().unwrap());
            drop(reader);
            limit_files_to(Some(0));
            die_of(libc::SIGPIPE);
            die_of(libc::SIGXFSZ);
            assert_eq!(append(&mut log_to(&writer), "a\n"), Err(ErrorKind::BrokenPipe));
            assert_eq!(append(&mut log_to(&file), "a\n"), Err(ErrorKind::FileTooLarge));
        });
    }

    #[test]
    fn the_hosts_own_pending_signal_stays() {
        in_own_process(|| {
            let (_, mut writer) = io::pipe().unwrap();
            let _blocked = host::BlockedSignals::new();
            writer.write_all(b"the host's").unwrap_err();
            append(&mut log_to(&writer), "a\n").unwrap_err();
            // SAFETY: a signal set is plain data, and the pointers are to our own.
            unsafe {
                let mut pending = std::mem::zeroed();
                libc::sigpending(&mut pending);
                assert_eq!(libc::sigismember(&pending, libc::SIGPIPE), 1);
            }
        });
    }

    #[test]
    fn a_full_pipe_or_socket_is_not_waited_for_and_has_whole_lines() {
        fn fill(mut reader: impl Read, writer: impl AsRawFd) {
            let (mut log, line) = (log_to(&writer), "x".repeat(999) + "\n");
            let written = (0..).take_while(|_| append(&mut log, &line).is_ok()).count();
            assert_eq!(append(&mut log, &line), Err(ErrorKind::WouldBlock));
            drop(writer);
            assert!(
                written > 0 && io::read_to_string(&mut reader).unwrap() == line.repeat(written)
            );
        }
        in_own_process(|| {
            let (pipe, sockets) = (io::pipe().unwrap(), UnixStream::pair().unwrap());
            fill(pipe.0, pipe.1);
            fill(sockets.0, sockets.1);
        });
    }

    #[test]
    fn a_terminal_that_nobody_reads_is_not_waited_for() {
        in_own_process(|| {
            let (mut screen, mut terminal) = (0, 0);
            let (name, modes, size) = (std::ptr::null_mut(), std::ptr::null(), std::ptr::null());
            // SAFETY: the pointers are to our own variables, or null.
            assert_eq!(unsafe { libc::openpty(&mut screen, &mut terminal, name, modes, size) }, 0);
            let (mut log, line) = (log_to(&terminal), "x".repeat(1499) + "\n");
            let failure = std::iter::repeat_with(|| append(&mut log, &line)).find(Result::is_err);
            assert_eq!(failure, Some(Err(ErrorKind::WouldBlock)));
        });
    }

    #[test]
    fn neither_a_pipe_with_no_reader_nor_a_locked_file_is_waited_for() {
        in_own_process(|| {
            let folder = tempfile::tempdir().unwrap();
            append(&mut LogFile::create(&named_pipe(folder.path())).unwrap(), "a\n").unwrap_err();
            let path = folder.path().join("gc.log");
            let locked = File::create(&path).unwrap();
            locked.lock().unwrap();
            append(&mut LogFile::create(&path).unwrap(), "a\n").unwrap();
            assert_eq!(read(&path), "a\n");
        });
    }

    #[test]
    fn a_negative_descriptor_is_a_missing_file() {
        for path in ["/dev/fd/-1", "/dev/fd/-100"] {
            let error = LogFile::create(path.as_ref()).err().map(|error| error.kind());
            assert_eq!(error, Some(ErrorKind::NotFound), "{path}");
        }
    }

    #[test]
    fn lines_and_the_hosts_output_in_one_file_do_not_overwrite_each_other() {
        in_own_process(|| {
            let folder = tempfile::tempdir().unwrap();
            let (path, link) = (folder.path().join("out"), folder.path().join("link"));
            std::os::unix::fs::symlink("/dev/stdout", &link).unwrap();
            for name in [Path::new("/dev/stdout"), Path::new("/proc/self/fd/1"), &link, &path] {
                let mut output = File::create(&path).unwrap();
                replace(1, &output);
                let mut log = LogFile::create(name).unwrap();
                for _ in 0..2 {
                    append(&mut log, "ours\n").unwrap();
                    output.write_all(b"the host's\n").unwrap();
                }
                assert_eq!(read(&path), "ours\nthe host's\n".repeat(2), "{name:?}");
            }
        });
    }

    #[test]
    fn a_descriptor_that_became_the_hosts_is_neither_written_nor_closed() {
        in_own_process(|| {
            let folder = tempfile::tempdir().unwrap();
            let (pipe, data) = (named_pipe(folder.path()), folder.path().join("data"));
            let hosts = File::create(&data).unwrap();
            let mut logs = [pipe, "/dev/stdout".into()].map(|path| LogFile::create(&path).unwrap());
            let reused = || (hosts.as_raw_fd() + 1..20).chain([1]);
            reused().for_each(|number| replace(number, &hosts));
            assert!(logs.iter_mut().all(|log| append(log, "a\n").is_err()));
            drop(logs);
            assert_eq!(read(&data), "");
            assert!(reused().all(|n| fs::read_link(format!("/dev/fd/{n}")).unwrap() == data));
        });
    }
}
