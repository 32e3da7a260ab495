//! The monitor as a guest: under load, bad callbacks, signals, `fork` and failing disks.

use crate::common::*;
use crate::process::*;
use crate::wait_until;
use gc_tracer::monitor::Monitor;
use gc_tracer::*;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

/// A clock that lives as long as its heap's memory, which a count of references shows.
struct Witness(#[expect(dead_code)] Arc<()>);

impl Clock for Witness {
    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

fn short_lived_heap(monitor: &Monitor, witness: &Arc<()>, collections: usize) {
    let mut tracer = Tracer::builder().clock(Witness(Arc::clone(witness))).build();
    monitor.watch(&mut tracer);
    for _ in 0..collections {
        tracer.begin_pause();
        tracer.end_pause(Outcome::young());
    }
}

fn peak_memory_kib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn callbacks_that_panic_are_reported_and_all_goes_on() {
    let ((errors, heard), (records, received)) = (mpsc::channel(), mpsc::channel());
    let mut has_exported = false;
    let monitor = Monitor::builder()
        .period(ms(1))
        .on_collection(|record| assert!(record.sequence != 1, "no record {}", record.sequence))
        .on_collection(move |record| records.send(record.sequence).unwrap())
        .on_period(move |_| assert!(std::mem::replace(&mut has_exported, true), "no export"))
        .on_error(move |error| {
            errors.send(error.to_string()).unwrap();
            panic!("nor a report");
        })
        .start()
        .unwrap();
    let witness = Arc::new(());
    short_lived_heap(&monitor, &witness, 2);
    assert!(received.iter().take(2).eq([1, 2]));
    let mut heard: Vec<_> = heard.iter().take(2).collect();
    heard.sort();
    let message = |text| format!("a callback of the monitor panicked: {text}");
    assert_eq!(heard, ["no export", "no record 1"].map(message));
    wait_until(|| Arc::strong_count(&witness) == 1);
    assert!(monitor.stop().is_err());
}

#[test]
fn a_stuck_callback_neither_starves_exports_nor_lets_memory_grow() {
    in_own_process(|| {
        let (gate, exported, received) =
            (Arc::new(Mutex::new(())), Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
        let (passage, export, receipt) = (gate.clone(), exported.clone(), received.clone());
        let before = peak_memory_kib();
        let monitor = Monitor::builder()
            .period(ms(5))
            .on_collection(move |_| {
                drop(passage.lock());
                receipt.fetch_add(1, Relaxed);
            })
            .on_period(move |status| export.store(status.sums.young_collections, Relaxed))
            .start()
            .unwrap();
        let (closed, witness) = (gate.lock(), Arc::new(()));
        (0..500).for_each(|_| short_lived_heap(&monitor, &witness, 60));
        let growth = peak_memory_kib() - before;
        assert!(growth < 40 << 10, "{growth} KiB");
        wait_until(|| exported.load(Relaxed) == 30_000 && Arc::strong_count(&witness) == 1);
        let lost = monitor.status().sums.lost_records;
        drop((closed, monitor));
        assert!(lost > 0);
        assert_eq!(received.load(Relaxed) + lost, 30_000);
    });
}

#[test]
fn dropped_heaps_are_freed_even_while_an_export_is_stuck() {
    let (sender, exports) = mpsc::sync_channel(0);
    let export = move |_: &_| (0..2).for_each(|_| sender.send(()).unwrap_or_default());
    let monitor = Monitor::builder().period(ms(1)).on_period(export).start().unwrap();
    let (exports, witness) = (exports, Arc::new(()));
    exports.recv().unwrap();
    (0..500).for_each(|_| short_lived_heap(&monitor, &witness, 1));
    assert!(Arc::strong_count(&witness) < 100);
    assert_eq!(monitor.status().sums.young_collections, 500);
}

#[test]
fn a_second_of_5000_collections_loses_none_straight_from_idle() {
    let (sender, received) = mpsc::channel();
    let receive = move |record: &Collection| sender.send(record.sequence).unwrap();
    let (monitor, mut rig) =
        (Monitor::builder().on_collection(receive).start().unwrap(), Rig::new());
    monitor.watch(&mut rig.tracer);
    for second in 0..3 {
        (0..5000).for_each(|_| drop(rig.collect(0.1, Outcome::young())));
        assert_eq!(monitor.status().sums.lost_records, 0);
        assert!(received.iter().take(5000).eq(second * 5000 + 1..=(second + 1) * 5000));
    }
}

#[test]
fn a_callback_can_drop_its_own_monitor() {
    let (slot, (sender, stopped)) = (Arc::new(Mutex::new(None::<Monitor>)), mpsc::channel());
    let own = slot.clone();
    let stop = move |_: &_| sender.send(own.lock().unwrap().take().unwrap().stop()).unwrap();
    let (monitor, mut rig) = (Monitor::builder().on_collection(stop).start().unwrap(), Rig::new());
    monitor.watch(&mut rig.tracer);
    *slot.lock().unwrap() = Some(monitor);
    rig.collect(1, Outcome::young());
    assert!(matches!(stopped.iter().collect::<Vec<_>>()[..], [Ok(())]));
}

#[test]
fn a_forked_child_can_use_and_drop_the_monitor_and_start_its_own() {
    in_own_process(|| {
        let mut monitor = Some(Monitor::builder().period(ms(1)).start().unwrap());
        // With many heaps, some forks come while the monitor's thread holds its lock.
        let mut rigs: Vec<_> = (0..300).map(|_| Rig::new()).collect();
        rigs.iter_mut().for_each(|rig| monitor.as_ref().unwrap().watch(&mut rig.tracer));
        for _ in 0..30 {
            let child = fork(|| {
                let inherited = monitor.take().unwrap();
                assert!([0, 300].contains(&inherited.status().heaps.len()));
                inherited.stop().unwrap();
                let (sender, received) = mpsc::channel();
                let receive = move |record: &Collection| sender.send(record.sequence).unwrap();
                let own = Monitor::builder().on_collection(receive).start().unwrap();
                own.watch(&mut rigs[0].tracer);
                rigs[0].collect(1, Outcome::young());
                own.stop().unwrap();
                assert!(received.iter().eq([1]));
            });
            assert_eq!(wait_for(child), 0);
        }
    });
}

#[test]
fn a_signal_that_the_host_blocks_later_waits_for_the_host() {
    in_own_process(|| {
        let (exported, has_run) = mpsc::channel();
        let delivered = exported.clone();
        let monitor = Monitor::builder()
            .period(ms(1))
            .on_period(move |_| exported.send("export").unwrap())
            .on_collection(move |_| delivered.send("record").unwrap())
            .start()
            .unwrap();
        // Any thread has every signal blocked until it first runs, so both must have run.
        short_lived_heap(&monitor, &Arc::new(()), 1);
        assert!(["record", "export"].iter().all(|&job| has_run.iter().any(|done| done == job)));
        // SAFETY: signal sets are plain data, and the signal goes to this process alone.
        unsafe {
            let (mut set, mut before, mut signal) = (std::mem::zeroed(), std::mem::zeroed(), 0);
            libc::sigemptyset(&mut set);
            libc::sigaddset(&mut set, libc::SIGTERM);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, &mut before);
            assert_eq!(libc::sigismember(&before, libc::SIGTERM), 0, "the caller's mask changed");
            libc::kill(libc::getpid(), libc::SIGTERM);
            monitor.stop().unwrap();
            libc::sigwait(&set, &mut signal);
            assert_eq!(signal, libc::SIGTERM);
        }
    });
}

#[test]
fn a_read_only_folder_for_slow_pauses_fails_the_start() {
    in_own_process(|| {
        give_up_root();
        let folder = tempfile::tempdir().unwrap();
        let start = || Monitor::builder().save_slow_pauses(folder.path(), ms(1), ms(1)).start();
        start().unwrap().stop().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o555)).unwrap();
        assert_eq!(start().unwrap_err().kind(), std::io::ErrorKind::PermissionDenied);
    });
}

#[test]
fn a_failed_save_does_not_use_up_the_cooldown() {
    in_own_process(|| {
        let (folder, (sender, errors)) = (tempfile::tempdir().unwrap(), mpsc::channel());
        let monitor = Monitor::builder()
            .save_slow_pauses(folder.path(), ms(10), ms(3_600_000))
            .on_error(move |error| sender.send(error.kind()).unwrap())
            .start()
            .unwrap();
        let mut rig = Rig::with(|builder| builder.timeline(8));
        monitor.watch(&mut rig.tracer);
        limit_files_to(Some(10));
        rig.collect(50, Outcome::full());
        assert_eq!(errors.recv(), Ok(std::io::ErrorKind::FileTooLarge));
        limit_files_to(None);
        rig.collect(50, Outcome::full());
        monitor.stop().unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    });
}

#[test]
fn a_linked_metrics_file_stays_whole_when_the_disk_fills() {
    in_own_process(|| {
        let folder = tempfile::tempdir().unwrap();
        let (link, target) = (folder.path().join("gc.prom"), folder.path().join("target"));
        symlink("target", &link).unwrap();
        let monitor = Monitor::builder().metrics_file(&link).on_error(|_| {}).start().unwrap();
        let whole = fs::read_to_string(&target).unwrap();
        limit_files_to(Some(100));
        assert!(monitor.stop().is_err());
        assert_eq!(fs::read_to_string(&link).unwrap(), whole);
        assert!(link.is_symlink());
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    });
}

#[test]
fn the_metrics_file_keeps_its_place_and_its_permissions() {
    in_own_process(|| {
        let (folder, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let path = folder.path().join("gc.prom");
        let mode = || path.metadata().unwrap().permissions().mode() & 0o777;
        // SAFETY: it touches no memory.
        unsafe { libc::umask(0o022) };
        std::env::set_current_dir(&folder).unwrap();
        let monitor = Monitor::builder().metrics_file("gc.prom").start().unwrap();
        assert_eq!(mode(), 0o644);
        fs::set_permissions(&path, Permissions::from_mode(0o640)).unwrap();
        std::env::set_current_dir(&elsewhere).unwrap();
        monitor.stop().unwrap();
        assert_eq!((mode(), elsewhere.path().read_dir().unwrap().count()), (0o640, 0));
    });
}
