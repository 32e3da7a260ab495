//! Publishing to readers.

use crate::{model, spawn};
use gc_tracer::internals::Journal;
use gc_tracer::{Space, Tracer};
use loom::sync::Arc;

/// A snapshot has hundreds of words, so the race with a writer that laps is explored with two.
#[test]
fn a_reader_gets_a_whole_value_or_keeps_its_copy() {
    let read = model(|| {
        let journal = Arc::new(Journal::<[u64; 2]>::new(1));
        let shared = journal.clone();
        let writer = spawn(move || (1..=3).for_each(|n| shared.push(&[n, 10 * n])));
        let mut copy = [0, 0];
        let known = journal.refresh(0, &mut copy);
        assert_eq!(copy, [known, 10 * known]);
        writer.join().unwrap();
        assert_eq!((journal.refresh(known, &mut copy), copy), (3, [3, 30]));
        known
    });
    assert_eq!(read, [0, 1, 2, 3]);
}

#[test]
fn a_timeline_has_only_whole_events_under_their_own_numbers() {
    let counts = model(|| {
        let journal = Arc::new(Journal::<[u64; 2]>::new(2));
        (1..=2).for_each(|n| journal.push(&[n, 10 * n]));
        let shared = journal.clone();
        let writer = spawn(move || (3..=4).for_each(|n| shared.push(&[n, 10 * n])));
        let (events, newest) = journal.after(0);
        assert!(events.iter().all(|&(n, event)| n <= newest && event == [n, 10 * n]));
        writer.join().unwrap();
        events.len()
    });
    assert_eq!(counts, [0, 1, 2]);
}

#[test]
fn a_snapshot_is_from_one_drain() {
    let read = model(|| {
        let mut tracer = Tracer::new();
        let mut reader = tracer.reader();
        tracer.recorder().allocated(Space::Young, 5);
        let reading = spawn(move || {
            let snapshot = reader.read();
            (snapshot.totals().allocated_bytes, snapshot.estimates().allocation_rate().is_some())
        });
        tracer.sample();
        reading.join().unwrap()
    });
    assert_eq!(read, [(0, false), (5, true)]);
}
