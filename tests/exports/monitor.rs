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
fn records_that_a_frozen_monitor_loses_are_counted_and_still_in_the_sums() {
    let (sender, received) = mpsc::sync_channel(0);
    let receive = move |record: &Collection| sender.send(record.sequence).unwrap_or_default();
    let monitor = Monitor::builder().on_collection(receive).start().unwrap();
    let mut rig = Rig::new();
    monitor.watch(&mut rig.tracer);
    (0..1000).for_each(|_| drop(rig.collect(1, Outcome::young())));
    let sums = monitor.status().sums;
    let delivered = std::thread::spawn(move || received.iter().count() as u64);
    drop(monitor);
    assert!(sums.lost_records >= 1000 - 129);
    assert_eq!(
        (sums.young_collections, delivered.join().unwrap() + sums.lost_records),
        (1000, 1000)
    );
}

#[test]
fn the_monitor_emits_each_collection_as_one_tracing_event() {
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
}
