//! Getting, dropping and reusing buffers.

use crate::{allocated_now, model, spawn};
use gc_tracer::{Recorder, SharedTracer, Space, Tracer, local};
use loom::thread::JoinHandle;

/// A thread that gets a recorder, counts some bytes, and returns the recorder.
fn spawn_registration(tracer: &Tracer, bytes: u64) -> JoinHandle<Recorder> {
    let recorders = tracer.recorders();
    spawn(move || {
        let mut recorder = recorders.mutator();
        recorder.allocated(Space::Young, bytes);
        recorder
    })
}

/// A thread that counts some bytes and drops its recorder.
fn spawn_exit(tracer: &Tracer, bytes: u64) -> JoinHandle<()> {
    let mut recorder = tracer.recorder();
    spawn(move || recorder.allocated(Space::Young, bytes))
}

/// Returns what a drain saw while `thread` counted 5 bytes, and checks that the next has them all.
fn drain_against<T>(thread: fn(&Tracer, u64) -> JoinHandle<T>) -> u64 {
    let mut tracer = Tracer::new();
    let thread = thread(&tracer, 5);
    let drained = allocated_now(&mut tracer);
    let _kept = thread.join().unwrap();
    assert_eq!(allocated_now(&mut tracer), 5);
    drained
}

#[test]
fn a_drain_sees_a_new_buffer_whole_or_not_at_all() {
    assert_eq!(model(|| drain_against(spawn_registration)), [0, 5]);
}

#[test]
fn an_exit_during_a_drain_loses_nothing() {
    assert_eq!(model(|| drain_against(spawn_exit)), [0, 5]);
}

#[test]
fn an_exit_during_a_drain_does_not_delay_earlier_records() {
    let record_then_exit = |tracer: &Tracer, bytes| {
        let mut recorder = tracer.recorder();
        recorder.allocated(Space::Young, bytes);
        spawn(move || drop(recorder))
    };
    assert_eq!(model(move || drain_against(record_then_exit)), [5]);
}

#[test]
fn racing_registrations_get_a_buffer_each() {
    // Racing for the first chunk, for a chunk's last slot, and for a second chunk.
    for already_registered in 0..3 {
        let totals = model(move || {
            let mut tracer = Tracer::new();
            let _earlier: Vec<_> = (0..already_registered).map(|_| tracer.recorder()).collect();
            let racers = [1, 10].map(|bytes| spawn_registration(&tracer, bytes));
            let _recorders = racers.map(|racer| racer.join().unwrap());
            allocated_now(&mut tracer)
        });
        assert_eq!(totals, [11]);
    }
}

#[test]
fn the_next_owner_of_a_buffer_continues_its_totals() {
    let drained = model(|| {
        let mut tracer = Tracer::new();
        let (exit, next_owner) = (spawn_exit(&tracer, 1), spawn_registration(&tracer, 10));
        let drained = allocated_now(&mut tracer);
        exit.join().unwrap();
        let mut recorder = next_owner.join().unwrap();
        assert_eq!(allocated_now(&mut tracer), 11);
        // The drains that retired the first owner have not retired the next.
        recorder.allocated(Space::Young, 100);
        assert_eq!(allocated_now(&mut tracer), 111);
        drained
    });
    assert_eq!(drained, [0, 1, 10, 11]);
}

#[test]
fn the_tracer_can_be_dropped_first() {
    // loom also fails the model if the shared state leaks, or its drop races with an access.
    model(|| {
        let tracer = Tracer::new();
        let (id, exit) = (tracer.id(), spawn_exit(&tracer, 1));
        let registration = spawn_registration(&tracer, 5);
        drop(tracer);
        assert_eq!(registration.join().unwrap().tracer_id(), id);
        exit.join().unwrap();
    });
}

#[test]
fn the_thread_local_layer_and_the_shared_tracer_run_under_loom() {
    let drained = model(|| {
        let tracer = SharedTracer::new(Tracer::new());
        let shared = tracer.clone();
        let hook = spawn(move || {
            let recorder = shared.lock().recorder();
            local::register(recorder);
            local::with(|recorder| recorder.allocated(Space::Young, 5));
        });
        assert_eq!(local::with(|_| ()), None);
        let drained = allocated_now(&mut tracer.lock());
        hook.join().unwrap();
        assert_eq!(allocated_now(&mut tracer.lock()), 5);
        drained
    });
    assert_eq!(drained, [0, 5]);
}
