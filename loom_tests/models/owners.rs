//! Naming threads while their buffers change owner.

use crate::{model, spawn};
use gc_tracer::{Outcome, Recorder, Space, Tracer};
use loom::sync::Arc;
use loom::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

fn named(mut recorder: Recorder, name: &str) -> Recorder {
    recorder.set_name(name);
    recorder
}

/// The first owner does 5 of `work` and the next 10, racing with a pause's end. Returns whom
/// `found` says that the record names, and for how much.
fn hand_over(
    work: fn(&mut Recorder, u64),
    found: fn(&gc_tracer::Collection) -> Option<(String, u64)>,
) -> Vec<Option<(String, u64)>> {
    model(move || {
        let mut tracer = Tracer::new();
        let (recorders, mut first) = (tracer.recorders(), named(tracer.recorder(), "first"));
        work(&mut first, 5);
        drop(first);
        let next = spawn(move || {
            let mut next = recorders.mutator();
            work(&mut next, 10);
            next
        });
        tracer.begin_pause();
        let record = tracer.end_pause(Outcome::full()).unwrap();
        let _next = next.join().unwrap();
        found(&record)
    })
}

#[test]
fn a_buffer_that_changes_owner_during_a_drain_never_puts_bytes_under_the_wrong_name() {
    let seen = hand_over(
        |recorder, bytes| recorder.allocated(Space::Young, bytes),
        |record| record.top_allocator().map(|(thread, bytes)| (thread.name().into(), bytes)),
    );
    assert_eq!(seen, [None, Some(("first".into(), 5))]);
}

#[test]
fn a_buffer_that_changes_owner_during_a_drain_never_puts_steps_under_the_wrong_name() {
    let seen = hand_over(
        |recorder, nanos| recorder.marking_step(Duration::from_nanos(nanos), 0),
        |record| {
            let workers = record.workers("marking").unwrap();
            Some((workers.busiest?.name().into(), workers.busiest_time.as_nanos() as u64))
        },
    );
    assert_eq!(seen, [None, Some(("first".into(), 5))]);
}

#[test]
fn a_listed_recorder_has_a_whole_name_and_only_its_own_totals() {
    let seen = model(|| {
        let tracer = Tracer::new();
        let (recorders, mut first) = (tracer.recorders(), named(tracer.recorder(), "the first"));
        first.allocated(Space::Old, 5);
        let owners = spawn(move || {
            drop(first);
            let mut next = recorders.mutator();
            next.allocated(Space::Old, 10);
            next
        });
        let listed = tracer.recorders().list().pop();
        let _next = owners.join().unwrap();
        listed.map(|one| (one.thread.name() == "the first", one.allocated.total()))
    });
    assert_eq!(seen, [None, Some((false, 0)), Some((false, 10)), Some((true, 5))]);
}

#[test]
fn a_mutator_that_has_stopped_is_named_and_one_that_has_not_is_awaited() {
    let seen = model(|| {
        let mut tracer = Tracer::new();
        let (mut recorder, parked) =
            (named(tracer.recorder(), "late"), Arc::new(AtomicBool::new(false)));
        tracer.begin_pause();
        let has_parked = parked.clone();
        let mutator = spawn(move || {
            recorder.at_safepoint();
            parked.store(true, Ordering::Release);
            recorder
        });
        let has_parked = has_parked.load(Ordering::Acquire);
        let awaited = tracer.recorders().open_pause().unwrap().not_stopped.len();
        let record = tracer.end_pause(Outcome::young()).unwrap();
        let _recorder = mutator.join().unwrap();
        (
            has_parked,
            awaited,
            record.last_to_stop().is_some_and(|(thread, _)| thread.name() == "late"),
        )
    });
    assert_eq!(seen, [(false, 0, true), (false, 1, false), (false, 1, true), (true, 0, true)]);
}

#[test]
fn an_open_pause_is_seen_whole_or_not_at_all() {
    let seen = model(|| {
        let mut tracer = Tracer::new();
        let recorders = tracer.recorders();
        let asking = spawn(move || recorders.open_pause().map(|pause| pause.number));
        tracer.begin_pause();
        tracer.abandon_pause();
        tracer.begin_pause();
        asking.join().unwrap()
    });
    assert_eq!(seen, [None, Some(0), Some(1)]);
}
