//! Real threads that come, go and hand things over.

use crate::common::*;
use gc_tracer::*;
use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

#[test]
fn handles_can_cross_threads() {
    fn is_shareable<T: Send + Sync + 'static>() {}
    is_shareable::<(Tracer, Recorder, Recorders, Reader, Snapshot, SharedTracer, Collection)>();
    let tracer = SharedTracer::new(Tracer::new());
    tracer.lock().begin_pause();
    let record = thread::spawn(move || tracer.lock().end_pause(Outcome::young())).join().unwrap();
    assert_eq!(record.unwrap().pauses, 1);
}

#[test]
fn totals_never_fall_and_records_add_up_while_threads_come_and_go() {
    let mut tracer = Tracer::new();
    let (recorders, mut reader) = (tracer.recorders(), tracer.reader());
    let work = || {
        let mut recorder = recorders.mutator();
        for _ in 0..500 {
            recorder.allocated(Space::Young, 3);
            recorder.marking_step(ms(0.002), 7);
        }
    };
    let (mut allocated, mut steps) = (0, 0);
    let mut collect = || {
        tracer.begin_pause();
        let record = tracer.end_pause(Outcome::full()).unwrap();
        let marking = record.marking;
        assert_eq!(
            (marking.bytes, marking.duration),
            (7 * marking.steps, ms(0.002) * marking.steps as u32)
        );
        (allocated, steps) = (allocated + record.allocated.total(), steps + marking.steps);
    };
    thread::scope(|scope| {
        let waves = scope.spawn(|| {
            let mut seen = 0;
            for _ in 0..50 {
                thread::scope(|wave| (0..4).for_each(|_| drop(wave.spawn(work))));
                let total = reader.read().totals().allocated_bytes;
                assert!(total >= std::mem::replace(&mut seen, total));
            }
        });
        while !waves.is_finished() {
            collect();
            thread::yield_now();
        }
    });
    collect();
    assert_eq!((allocated, steps), (300_000, 100_000));
}

#[test]
fn a_recorder_can_move_in_the_middle_of_a_phase() {
    let Rig { clock, mut tracer, mut recorder, roots, .. } = Rig::new();
    recorder.allocated(Space::Young, 1);
    recorder.start_lap();
    clock.advance(ms(4));
    let resume = move || {
        recorder.allocated(Space::Young, 2);
        recorder.lap(roots, 0);
    };
    thread::spawn(resume).join().unwrap();
    tracer.sample();
    assert_eq!(tracer.totals().allocated_bytes, 3);
    assert_eq!(tracer.totals().phases.get(roots).unwrap().duration, ms(4));
}

#[test]
fn recorders_and_readers_outlive_their_tracer() {
    let mut tracer = Tracer::new();
    let (recorders, mut recorder, mut reader) =
        (tracer.recorders(), tracer.recorder(), tracer.reader());
    recorder.allocated(Space::Old, 9);
    tracer.begin_pause();
    assert_eq!(reader.activity(), Activity::Paused);
    drop(tracer);
    recorder.marking_step(ms(1), 1);
    recorders.worker().allocated(Space::Old, 1);
    assert_eq!((reader.activity(), reader.read().totals().allocated_bytes), (Activity::Dropped, 9));
}

#[test]
fn destructors_before_and_after_ours_are_counted_or_told_that_they_are_not() {
    static EXPECTED: AtomicU64 = AtomicU64::new(0);
    struct RecordsOnDrop(Recorders);
    impl Drop for RecordsOnDrop {
        fn drop(&mut self) {
            let counted = local::with(|recorder| recorder.allocated(Space::Young, 1));
            self.0.mutator().allocated(Space::Young, 100);
            EXPECTED.fetch_add(100 + u64::from(counted.is_some()), Relaxed);
            local::register(self.0.mutator());
        }
    }
    thread_local! {
        static FIRST: RefCell<Option<RecordsOnDrop>> = const { RefCell::new(None) };
        static LAST: RefCell<Option<RecordsOnDrop>> = const { RefCell::new(None) };
    }
    let mut tracer = Tracer::new();
    let recorders = tracer.recorders();
    let run = move || {
        FIRST.set(Some(RecordsOnDrop(recorders.clone())));
        local::register(recorders.mutator());
        LAST.set(Some(RecordsOnDrop(recorders)));
    };
    thread::spawn(run).join().unwrap();
    tracer.sample();
    assert_eq!((tracer.totals().allocated_bytes, EXPECTED.load(Relaxed)), (201, 201));
}

#[test]
#[cfg(target_os = "linux")]
fn a_forked_child_records_and_drains() {
    let mut tracer = Tracer::new();
    let recorders = tracer.recorders();
    let load = || recorders.mutator().marking_step(ms(1), 1);
    fork::fork_under_load(load, || {
        tracer.recorder().allocated(Space::Old, 7);
        tracer.begin_pause();
        let record = tracer.end_pause(Outcome::full()).unwrap();
        record.allocated.total() == 7 && record.marking.bytes == record.marking.steps
    });
}
