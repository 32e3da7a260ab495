//! What allocates and how much stays allocated, as a counting allocator sees it.

mod common;

use common::counting::{Counting, allocations_in, live_bytes};
use common::*;
use gc_tracer::*;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Every call that must not allocate, from a tracer's first moment on.
fn record_and_collect(rig: &mut Rig, reader: &mut Reader) {
    for round in 0..50 {
        rig.run(64, 2);
        rig.mark(64, 1);
        rig.recorder.time(rig.sweep).add_bytes(1);
        rig.recorder.lap(rig.roots, 1);
        rig.recorder.lap_stalled();
        local::with(|recorder| recorder.allocated(Space::Old, 1));
        rig.tracer.sample();
        rig.pause(1, Outcome::cycle_continues());
        rig.tracer.begin_pause();
        rig.recorder.at_safepoint();
        local::at_safepoint();
        rig.tracer.world_stopped();
        rig.tracer.end_pause(Outcome::young().young_bytes_before(9).promoted_bytes(1));
        rig.pause(round * round * round, Outcome::full().still_sweeping());
        rig.tracer.finish_sweeping(Outcome::full());
        rig.tracer.abandon_pause();
        rig.tracer.abandon_cycle();
        assert_eq!(reader.read().totals(), rig.tracer.totals());
    }
}

#[test]
fn recording_draining_pausing_and_reading_allocate_nothing() {
    #[cfg(not(feature = "timeline"))]
    let mut rig = Rig::new();
    #[cfg(feature = "timeline")]
    let mut rig = Rig::with(|builder| builder.timeline(4));
    #[cfg(feature = "subscribe")]
    let _one_full_and_one_gone = (rig.tracer.subscribe(4), drop(rig.tracer.subscribe(4)));
    #[cfg(feature = "monitor")]
    let monitor = monitor::Monitor::builder().on_collection(|_| {}).start().unwrap();
    #[cfg(feature = "monitor")]
    monitor.watch(&mut rig.tracer);
    let mut reader = rig.tracer.reader();
    assert_eq!(allocations_in(|| assert_eq!(local::with(|_| ()), None)), 0);
    local::register(rig.tracer.recorder());
    assert!(allocations_in(|| drop(rig.tracer.recorder())) > 0, "a new buffer is seen");
    assert_eq!(allocations_in(|| drop(rig.tracer.recorder())), 0);
    assert_eq!(allocations_in(|| record_and_collect(&mut rig, &mut reader)), 0);
}

#[test]
fn memory_follows_the_peak_and_is_all_returned() {
    drop(Tracer::new());
    let at_start = live_bytes();
    let mut tracer = Tracer::new();
    assert!(live_bytes() - at_start <= 64 << 10);

    let mut recorders: Vec<_> = (0..10_000).map(|_| tracer.recorder()).collect();
    let at_peak = live_bytes();
    assert!(at_peak - at_start <= 10_000 * 1280);
    for round in 0..100_000 {
        let place = round * 7919 % 10_000;
        recorders.swap_remove(place).allocated(Space::Young, 1);
        recorders.push(tracer.recorder());
    }
    assert_eq!(live_bytes(), at_peak);
    recorders.iter_mut().for_each(|recorder| recorder.allocated(Space::Young, 1));
    tracer.sample();
    assert_eq!(tracer.totals().allocated_bytes, 110_000);

    drop((tracer, recorders));
    assert_eq!(live_bytes(), at_start);
}

/// loom's threads have 32 KiB, and a user's model needs some of that. An overflow aborts the test.
#[test]
fn a_tracer_runs_on_a_small_stack() {
    let run = || {
        let mut tracer = Tracer::new();
        tracer.recorder().allocated(Space::Young, 64);
        tracer.begin_pause();
        tracer.end_pause(Outcome::young()).map(|collection| collection.allocated.total())
    };
    drop(Tracer::new());
    let thread = std::thread::Builder::new().stack_size(28 << 10).spawn(run).unwrap();
    assert_eq!(thread.join().unwrap(), Some(64));
}

/// It uses up the process's room for names, so it must be this program's only reader of logs.
#[test]
fn reading_logs_keeps_each_name_once_and_within_its_bound() {
    let line = Rig::new().collect(1, Outcome::full().reason("WHY")).to_string();
    let reason = |text: &str| {
        let mut reader = log::LineReader::new();
        reader.read(&line.replace("WHY", text)).unwrap().unwrap().collection.reason
    };
    let (first, at_start) = (reason("first"), live_bytes());
    assert!((0..100).all(|_| std::ptr::eq(reason("first"), first)));
    assert_eq!(live_bytes(), at_start);
    let kept = (0..100).filter(|n| reason(&format!("{n:3}").repeat(100_000)) != "[too many names]");
    assert_eq!(kept.count(), 55);
    assert!(live_bytes() - at_start < 17 << 20);
    assert_eq!(reason("first"), "first");
}

/// The pause is long enough for every figure to be asked for.
#[test]
fn asking_the_system_about_a_pause_allocates_nothing() {
    let mut tracer = Tracer::builder().cpu_usage(true).build();
    let mut mutator = tracer.recorder();
    let pause = || {
        tracer.begin_pause();
        std::thread::sleep(ms(20));
        mutator.at_safepoint();
        tracer.world_stopped();
        assert!(tracer.end_pause(Outcome::young()).is_some());
    };
    assert_eq!(allocations_in(pause), 0);
}
