#[cfg(target_os = "linux")]
use crate::HOSTILE;
use crate::common::*;
use gc_tracer::monitor::Monitor;
use gc_tracer::*;
use std::sync::mpsc;

#[test]
fn a_slow_subscriber_loses_counted_records_and_others_lose_none() {
    let mut rig = Rig::new();
    let (mut slow, mut roomy) = (rig.tracer.subscribe(2), rig.tracer.subscribe(5));
    let records: Vec<_> = (0..5).map(|_| rig.collect(1, Outcome::young())).collect();
    assert!(std::iter::from_fn(|| slow.try_recv()).eq(records[..2].iter().cloned()));
    assert!(std::iter::from_fn(|| roomy.try_recv()).eq(records));
    assert_eq!((slow.lost(), roomy.lost()), (3, 0));
    assert_eq!(Some(rig.collect(1, Outcome::full())), slow.try_recv());
}

#[test]
fn the_rate_follows_the_load_with_no_collection_and_no_sample() {
    let (sender, rates) = mpsc::sync_channel(0);
    let export = move |status: &gc_tracer::monitor::Status| {
        let _ = sender.send(status.heaps.first().and_then(|heap| per_ms(heap.allocation_rate)));
    };
    let monitor = Monitor::builder().period(ms(1)).on_period(export).start().unwrap();
    // Dropped before the monitor, which would otherwise wait to send.
    let (rates, mut rig) = (rates, Rig::new());
    monitor.watch(&mut rig.tracer);
    // The third export comes from a look that began after the call.
    let rate = || rates.iter().nth(2).unwrap();
    assert_eq!(rate(), None);
    rig.run(5000, 10);
    assert_eq!(rate(), Some(500.0));
    let idle = [(); 10].map(|()| (rig.wait(10), rate()).1);
    assert_eq!(idle[9], Some(0.0));
}

#[test]
fn sums_keep_dropped_heaps_and_everything_is_flushed_at_the_end() {
    let ((records, received), (statuses, exported)) = (mpsc::channel(), mpsc::channel());
    let monitor = Monitor::builder()
        .period(ms(3_600_000))
        .on_collection(move |record| records.send(record.tracer_id).unwrap())
        .on_period(move |status| statuses.send(status.clone()).unwrap())
        .start()
        .unwrap();
    let mut rigs: Vec<_> = (0..100).map(|_| Rig::new()).collect();
    for rig in &mut rigs {
        rig.run(1, 1);
        monitor.watch(&mut rig.tracer);
        monitor.watch(&mut rig.tracer);
        rig.collect(2, Outcome::young());
        rig.run(10, 1);
    }
    rigs.truncate(30);
    let sums = monitor.status().sums;
    drop(monitor);

    let last = exported.iter().last().unwrap();
    assert_eq!((last.heaps.len(), &last.sums), (30, &sums));
    assert_eq!((sums.allocated.total(), sums.young_collections, sums.paused), (1100, 100, ms(200)));
    assert_eq!(received.iter().count(), 100);
}

#[test]
fn the_rate_is_right_during_and_after_a_long_pause() {
    let (sender, rates) = mpsc::sync_channel(0);
    let export = move |status: &gc_tracer::monitor::Status| {
        // The second send holds the monitor still while the test moves the clock.
        let rate = status.heaps.first().and_then(|heap| per_ms(heap.allocation_rate));
        (0..2).for_each(|_| sender.send(rate).unwrap_or_default());
    };
    let monitor = Monitor::builder().period(ms(1)).on_period(export).start().unwrap();
    let (rates, mut rig) = (rates, Rig::new());
    rates.recv().unwrap();
    let rate = || rates.iter().nth(1).unwrap();
    // The part of a pause from before the watch must not be taken off later time.
    rig.tracer.begin_pause();
    rig.wait(500);
    monitor.watch(&mut rig.tracer);
    rig.tracer.end_pause(Outcome::full());
    assert_eq!(rate(), None);
    for _ in 0..2 {
        for _ in 0..30 {
            rig.run(10_000_000, 100);
            assert_eq!(rate(), Some(100_000.0));
        }
        rig.tracer.begin_pause();
        for _ in 0..20 {
            rig.wait(100);
            assert_eq!(rate(), Some(100_000.0));
        }
        rig.tracer.end_pause(Outcome::full());
    }
}

#[test]
fn a_slow_callback_does_not_hold_up_the_stop_and_what_it_misses_is_counted() {
    let ((records, received), (losses, exported)) = (mpsc::channel(), mpsc::channel());
    let monitor = Monitor::builder()
        .on_collection(move |_| records.send(()).map(|()| std::thread::sleep(ms(50))).unwrap())
        .on_period(move |status| losses.send(status.sums.lost_records).unwrap())
        .start()
        .unwrap();
    let mut rig = Rig::new();
    monitor.watch(&mut rig.tracer);
    (0..5000).for_each(|_| drop(rig.collect(1, Outcome::young())));
    drop(monitor);
    let lost = exported.iter().last().unwrap();
    assert!(lost > 0);
    assert_eq!(received.iter().count() as u64 + lost, 5000);
}

/// The subscriber is the whole process's. If another test's monitor emitted its first event while
/// it was being installed, `tracing` would remember for good that nobody listens.
#[test]
#[cfg(target_os = "linux")]
fn the_monitor_emits_each_collection_as_one_tracing_event() {
    crate::process::in_own_process(|| {
        let log = tempfile::NamedTempFile::new().unwrap();
        tracing_subscriber::fmt()
            .with_ansi(false)
            .with_writer(std::sync::Mutex::new(log.reopen().unwrap()))
            .init();
        let (monitor, mut rig) = (Monitor::builder().start().unwrap(), Rig::new());
        monitor.watch(&mut rig.tracer);
        rig.collect(250, Outcome::full().reason(HOSTILE));
        drop(monitor);

        let expected = format!(
            "gc_tracer: collection tracer={} sequence=1 kind=\"full\" reason={HOSTILE:?} pause_seconds=0.25 ",
            rig.tracer.id()
        );
        let text = String::from_utf8_lossy(&std::fs::read(log).unwrap()).into_owned();
        assert_eq!(text.matches(&expected).count(), 1, "{text}");
    });
}
