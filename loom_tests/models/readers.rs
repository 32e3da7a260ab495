//! Publishing to readers.

use crate::{model, spawn};
use gc_tracer::internals::Journal;
use gc_tracer::{Activity, Outcome, SharedTracer, Space, Tracer};
use loom::sync::Arc;
use std::time::Duration;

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

#[test]
fn a_reader_that_sees_the_tracer_dropped_gets_the_final_totals() {
    let seen = model(|| {
        let mut tracer = Tracer::new();
        let mut reader = tracer.reader();
        // A reader with an old copy would fetch a new one, and the fence in that would hide the race.
        reader.read();
        tracer.recorder().allocated(Space::Young, 5);
        let reading = spawn(move || {
            let is_dropped = reader.activity() == Activity::Dropped;
            is_dropped.then(|| reader.read().totals().allocated_bytes)
        });
        drop(tracer);
        reading.join().unwrap()
    });
    assert_eq!(seen, [None, Some(5)]);
}

#[test]
fn a_reader_that_sees_a_pause_end_gets_its_figures() {
    let seen = model(|| {
        let mut tracer = Tracer::new();
        let mut reader = tracer.reader();
        tracer.begin_pause();
        let reading = spawn(move || {
            (reader.activity() == Activity::Running).then(|| reader.read().totals().pauses)
        });
        tracer.end_pause(Outcome::young());
        reading.join().unwrap()
    });
    assert_eq!(seen, [None, Some(1)]);
}

#[test]
fn a_reader_never_goes_back_to_an_older_value() {
    let read = model(|| {
        let journal = Arc::new(Journal::<[u64; 1]>::new(1));
        let shared = journal.clone();
        let writer = spawn(move || (1..=2).for_each(|n| shared.push(&[n])));
        let mut copy = [0];
        let first = journal.refresh(0, &mut copy);
        journal.refresh(first, &mut copy);
        writer.join().unwrap();
        (first, copy[0])
    });
    assert_eq!(read, [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)]);
}

/// The timeline reads a track's steps and then its names, and the monitor a heap's last snapshot
/// and then its pauses. Both rely on this.
#[test]
fn what_was_pushed_to_one_journal_is_there_for_a_reader_of_a_later_push_to_another() {
    let seen = model(|| {
        let journals = Arc::new([(); 2].map(|()| Journal::<[u64; 1]>::new(1)));
        let shared = journals.clone();
        let writer = spawn(move || shared.iter().for_each(|journal| journal.push(&[7])));
        let later = journals[1].after(0).0.len();
        let earlier = journals[0].after(0).0.len();
        writer.join().unwrap();
        (later, earlier)
    });
    assert_eq!(seen, [(0, 0), (0, 1), (1, 1)]);
}

/// Otherwise it would find no slow pause, and release the half with the pause's steps unsaved.
#[test]
fn a_monitor_that_sees_a_half_held_sees_the_pause_that_it_is_held_for() {
    let seen = model(|| {
        let mut tracer = Tracer::builder().timeline(1).build();
        let recorders = tracer.recorders();
        recorders.flight().unwrap().hold_pauses_over(Duration::ZERO);
        tracer.begin_pause();
        let monitor = spawn(move || recorders.flight().unwrap().new_pauses(&mut [0; 2]));
        tracer.end_pause(Outcome::young());
        let (switches, longest) = monitor.join().unwrap();
        (switches, longest.is_some())
    });
    assert_eq!(seen, [(0, false), (0, true), (1, true)]);
}

/// The monitor's and the allocator's sums are read in this way.
#[test]
fn running_totals_have_every_earlier_count_and_never_fall_while_a_buffer_changes_owner() {
    let seen = model(|| {
        let tracer = Tracer::new();
        let (recorders, mut first) = (tracer.recorders(), tracer.recorder());
        first.allocated(Space::Old, 1);
        let handle = recorders.clone();
        let owners = spawn(move || {
            drop(first);
            handle.mutator().allocated(Space::Old, 10);
        });
        let totals = [(); 2].map(|()| recorders.allocated().total());
        owners.join().unwrap();
        assert_eq!(recorders.allocated().total(), 11);
        totals
    });
    assert_eq!(seen, [[1, 1], [1, 11], [11, 11]]);
}

#[test]
fn a_pause_can_end_on_another_thread() {
    let bytes = model(|| {
        let tracer = Tracer::new();
        let (mut recorder, tracer) = (tracer.recorder(), SharedTracer::new(tracer));
        recorder.allocated(Space::Young, 5);
        let shared = tracer.clone();
        let ending = spawn(move || {
            shared.lock().end_pause(Outcome::young()).map(|record| record.allocated.total())
        });
        tracer.lock().begin_pause();
        ending.join().unwrap()
    });
    assert_eq!(bytes, [None, Some(5)]);
}
