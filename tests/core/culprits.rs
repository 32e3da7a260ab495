//! Which threads a record names, what any thread can see of the others, and stalls.

use crate::common::*;
use gc_tracer::*;
use std::time::Duration;

fn named(mut recorder: Recorder, name: &str) -> Recorder {
    recorder.set_name(name);
    recorder
}

fn workers<'a>(record: &'a Collection, phase: &str) -> Option<(u32, Option<&'a str>, Duration)> {
    let Workers { count, busiest, busiest_time, .. } = record.workers(phase)?;
    Some((count, busiest.map(Thread::name), busiest_time))
}

fn top_allocator(record: &Collection) -> Option<(&str, u64)> {
    record.top_allocator().map(|(thread, bytes)| (thread.name(), bytes))
}

fn last_to_stop(record: &Collection) -> Option<(&str, Duration)> {
    record.last_to_stop().map(|(thread, late)| (thread.name(), late))
}

#[test]
fn a_recorder_takes_its_threads_identity_when_made_registered_or_named() {
    let recorders = Tracer::new().recorders();
    let only = || recorders.list().pop().unwrap().thread;
    let on_thread = |name: &str, run: &mut (dyn FnMut() + Send)| {
        std::thread::scope(|scope| {
            let builder = std::thread::Builder::new().name(name.into());
            let run = || {
                run();
                #[cfg(target_os = "linux")]
                // SAFETY: the call takes nothing and cannot fail.
                assert_eq!(only().os_id(), Some(unsafe { libc::gettid() } as u64));
            };
            builder.spawn_scoped(scope, run).unwrap().join().unwrap();
        });
        only().name().to_owned()
    };
    let mut recorder = None;
    let register = |recorder: &mut Option<Recorder>| {
        local::register(recorder.take().unwrap());
        *recorder = local::unregister();
    };
    assert_eq!(on_thread("maker", &mut || recorder = Some(recorders.mutator())), "maker");
    assert_eq!(on_thread("second", &mut || register(&mut recorder)), "second");
    assert_eq!(on_thread("third", &mut || recorder.as_mut().unwrap().set_name("chosen")), "chosen");
    assert_eq!(on_thread("fourth", &mut || register(&mut recorder)), "chosen");
}

#[test]
fn the_list_has_each_live_recorders_own_totals_without_a_drain() {
    let rig = Rig::new();
    let (recorders, sweep) = (rig.tracer.recorders(), rig.sweep);
    let work = |name, steps| {
        let mut recorder = named(recorders.worker(), name);
        recorder.allocated(Space::Old, steps);
        (0..steps).for_each(|_| recorder.step(sweep, ms(2), 10));
        recorder
    };
    drop(work("gone", 50));
    assert_eq!(recorders.list().len(), 1);
    let _heir = work("heir", 40);
    let heir = recorders.list().pop().unwrap();
    assert_eq!((heir.thread.name(), heir.is_mutator, heir.allocated.total()), ("heir", false, 40));
    assert_eq!(figures(heir.phases.get(sweep).unwrap()), (40, 400, ms(80), ms(0)));
}

#[test]
fn one_worker_doing_every_step_differs_from_four_sharing_them() {
    let mut rig = Rig::new();
    let mut threads = ["a", "b", "c", "d"].map(|name| named(rig.tracer.recorders().worker(), name));
    for (shares, expected) in
        [([9, 12, 10, 9], (4, Some("b"), ms(12))), ([0, 0, 40, 0], (1, Some("c"), ms(40)))]
    {
        rig.tracer.begin_pause();
        for (thread, steps) in threads.iter_mut().zip(shares) {
            (0..steps).for_each(|_| thread.step(rig.roots, ms(1), 1));
            rig.tracer.sample();
        }
        let record = rig.tracer.end_pause(Outcome::young()).unwrap();
        assert_eq!((workers(&record, "roots"), workers(&record, "sweep")), (Some(expected), None));
    }
}

#[test]
fn a_cycles_busiest_thread_is_over_all_of_it_and_may_have_exited() {
    let mut rig = Rig::new();
    let [mut early, mut late] =
        ["early", "late"].map(|name| named(rig.tracer.recorders().worker(), name));
    early.marking_step(ms(6), 1);
    rig.tracer.begin_pause();
    early.marking_step(ms(3), 1);
    drop(early);
    assert_eq!(workers(&rig.tracer.end_pause(Outcome::young()).unwrap(), "marking"), None);
    rig.collect(1, Outcome::young());
    rig.tracer.begin_pause();
    late.marking_step(ms(8), 1);
    rig.tracer.end_pause(Outcome::full().still_sweeping());
    late.step(rig.sweep, ms(2), 1);
    let full = rig.tracer.finish_sweeping(Outcome::full()).unwrap();
    assert_eq!(workers(&full, "marking"), Some((2, Some("early"), ms(9))));
    assert_eq!(workers(&full, "sweep"), Some((1, Some("late"), ms(2))));
}

#[test]
fn the_top_allocator_is_that_of_the_interval() {
    let mut rig = Rig::new();
    let [mut a, mut b] = ["a", "b"].map(|name| named(rig.tracer.recorder(), name));
    a.allocated(Space::Young, 60);
    b.allocated(Space::Young, 50);
    rig.tracer.begin_pause();
    b.allocated(Space::Old, 20);
    rig.tracer.world_stopped();
    a.allocated(Space::Young, 900);
    assert_eq!(top_allocator(&rig.tracer.end_pause(Outcome::young()).unwrap()), Some(("b", 70)));
    drop(a);
    assert_eq!(top_allocator(&rig.collect(1, Outcome::young())), Some(("a", 900)));
    assert_eq!(top_allocator(&rig.collect(1, Outcome::young())), None);
}

#[test]
fn a_record_never_has_the_name_of_a_buffers_next_owner() {
    let mut rig = Rig::new();
    let recorders = rig.tracer.recorders();
    let work = |name, bytes| {
        let mut recorder = named(recorders.mutator(), name);
        if bytes > 0 {
            recorder.allocated(Space::Young, bytes);
            recorder.marking_step(ms(1), 1);
            recorder.at_safepoint();
        }
        recorder
    };
    let mut names = || {
        let record = rig.collect(1, Outcome::full());
        let busiest = record.workers("marking").unwrap().busiest;
        [record.top_allocator().map(|top| top.0), busiest, record.last_to_stop().map(|last| last.0)]
            .map(|thread| thread.map(|thread| thread.name().to_owned()))
    };
    drop(work("first", 100));
    let idle = work("idle heir", 0);
    assert_eq!(names(), [None, None, None]);
    drop(idle);
    drop(work("first", 100));
    let second = work("second", 1);
    assert_eq!(names(), [None, None, Some("second".into())]);
    drop(second);
    let _third = work("third", 1);
    assert_eq!(names(), [(); 3].map(|()| Some("third".into())));
}

#[test]
fn an_open_pause_says_whom_it_awaits_and_its_record_who_came_last() {
    let Rig { clock, mut tracer, recorder, .. } = Rig::new();
    let recorders = tracer.recorders();
    let (mut asker, _worker) = (named(recorder, "asker"), recorders.worker());
    let [mut quick, slow] = ["quick", "slow"].map(|name| named(recorders.mutator(), name));
    let awaited = || -> Option<Vec<_>> {
        Some(
            recorders
                .open_pause()?
                .not_stopped
                .iter()
                .map(|thread| thread.name().to_owned())
                .collect(),
        )
    };
    for _ in 0..2 {
        asker.at_safepoint();
        clock.advance(ms(5));
        assert_eq!(awaited(), None);
        tracer.begin_pause();
        assert_eq!(awaited().unwrap(), ["quick", "slow"]);
        clock.advance(ms(1));
        quick.at_safepoint();
        clock.advance(ms(436));
        let sentence = recorders.open_pause().unwrap().to_string();
        assert!(
            sentence.starts_with(
                "A pause has been open for 437.0 ms, and is waiting for thread \"slow\""
            )
        );
        slow.safepoint().at_safepoint();
        tracer.world_stopped();
        assert!(awaited().unwrap().is_empty());
        assert_eq!(
            last_to_stop(&tracer.end_pause(Outcome::young()).unwrap()),
            Some(("slow", ms(437)))
        );
    }
    let stale = slow.safepoint();
    drop(slow);
    let _heir = recorders.mutator();
    tracer.begin_pause();
    stale.at_safepoint();
    assert_eq!(awaited().unwrap().len(), 3);
    assert_eq!(last_to_stop(&tracer.end_pause(Outcome::young()).unwrap()), None);
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_handler_can_stop_a_thread_in_the_middle_of_a_record() {
    extern "C" fn stop(_: i32) {
        local::at_safepoint();
    }
    let mut rig = Rig::new();
    local::register(named(rig.tracer.recorder(), "signalled"));
    rig.tracer.begin_pause();
    rig.wait(3);
    // SAFETY: no other test uses this signal, and it goes to this thread alone.
    local::with(|_| unsafe {
        libc::signal(libc::SIGUSR2, stop as *const () as usize);
        libc::raise(libc::SIGUSR2);
    });
    assert_eq!(
        last_to_stop(&rig.tracer.end_pause(Outcome::young()).unwrap()),
        Some(("signalled", ms(3)))
    );
}

#[test]
fn stalls_are_a_mutators_steps_and_waits_outside_pauses() {
    let mut rig = Rig::new();
    let stalls = |record: Collection| (record.mutator_step_time, record.longest_mutator_step);
    rig.mark(1, 785);
    rig.mark(1, 15);
    assert_eq!(stalls(rig.collect(1, Outcome::young())), (ms(800), Some(ms(785))));

    rig.recorder.start_lap();
    rig.wait(4);
    assert_eq!(stalls(rig.collect(100, Outcome::young())), (ms(0), None));
    rig.wait(3);
    rig.recorder.lap_stalled();
    assert_eq!(stalls(rig.collect(1, Outcome::young())), (ms(7), Some(ms(7))));

    // This step is the reason that its thread is late.
    let step = rig.recorder.time(rig.sweep);
    rig.clock.advance(ms(6));
    rig.tracer.begin_pause();
    rig.clock.advance(ms(50));
    drop(step);
    assert_eq!(stalls(rig.tracer.end_pause(Outcome::full()).unwrap()), (ms(6), Some(ms(6))));
    assert_eq!(rig.tracer.totals().mutator_step_time, ms(813));
}

#[test]
fn a_host_can_give_its_limit_and_its_marked_bytes_at_the_end() {
    let mut rig = Rig::new();
    rig.mark(0, 4);
    rig.pause(1, Outcome::full().heap_limit_bytes(1 << 30).marked_bytes(1000).still_sweeping());
    let record = rig.tracer.finish_sweeping(Outcome::full().marked_bytes(7000)).unwrap();
    assert_eq!((record.heap_limit_bytes, record.marking.bytes), (Some(1 << 30), 8000));
    assert_eq!(rig.tracer.totals().marking.bytes, 8000);
    assert_eq!(per_ms(rig.tracer.estimates().marking_speed()), Some(2000.0));
}

#[test]
#[cfg(unix)]
fn cpu_time_is_there_only_when_asked_for_and_on_the_real_clock() {
    let usage = |mut tracer: Tracer| {
        tracer.begin_pause();
        let start = std::time::Instant::now();
        while start.elapsed() < ms(5) {}
        let record = tracer.end_pause(Outcome::full()).unwrap();
        (record.cpu_time.map(|time| !time.is_zero()), record.major_faults.is_some())
    };
    assert_eq!(usage(Tracer::builder().cpu_usage(true).build()), (Some(true), true));
    assert_eq!(usage(Tracer::new()), (None, false));
    assert_eq!(usage(Rig::with(|builder| builder.cpu_usage(true)).tracer), (None, false));
}

#[test]
fn a_log_line_keeps_all_of_it() {
    let mut rig = Rig::new();
    rig.recorder.set_name("pool/3 [é]");
    rig.run(64, 1);
    rig.recorder.step(rig.roots, ms(2), 9);
    rig.tracer.begin_pause();
    rig.wait(7);
    rig.recorder.at_safepoint();
    let mut written = rig.tracer.end_pause(Outcome::young().heap_limit_bytes(99)).unwrap();
    (written.cpu_time, written.major_faults) = (Some(ms(3)), Some(4));
    let (line, mut reader) = (written.name_value_line().to_string(), log::LineReader::new());
    let read = reader.read(&line).unwrap().unwrap().collection;
    assert_eq!(read.name_value_line().to_string(), line);
    assert_eq!(
        (read.last_to_stop(), read.top_allocator()),
        (written.last_to_stop(), written.top_allocator())
    );
    assert_eq!(workers(read, "roots"), Some((1, Some("pool/3 [é]"), ms(2))));
    assert_eq!(
        (read.cpu_time, read.major_faults, read.heap_limit_bytes),
        (Some(ms(3)), Some(4), Some(99))
    );
    assert_eq!(read.longest_mutator_step, Some(ms(2)));
}

#[test]
#[cfg(target_os = "linux")]
fn a_recorder_that_is_handed_over_does_not_name_its_new_thread_for_old_work() {
    let mut tracer = Tracer::new();
    let mut recorder = named(tracer.recorder(), "first");
    recorder.allocated(Space::Young, 1 << 30);
    let mut recorder = std::thread::spawn(|| named(recorder, "second")).join().unwrap();
    let mut collect = || {
        tracer.begin_pause();
        tracer.end_pause(Outcome::young()).unwrap()
    };
    assert_eq!(top_allocator(&collect()), None);
    recorder.allocated(Space::Young, 7);
    assert_eq!(top_allocator(&collect()), Some(("second", 7)));
}

#[test]
fn of_several_pauses_the_last_to_stop_is_that_of_the_longest() {
    let mut rig = Rig::new();
    let mut pause = |name, late, work, outcome| {
        let mut mutator = named(rig.tracer.recorder(), name);
        rig.tracer.begin_pause();
        rig.wait(late);
        mutator.at_safepoint();
        rig.wait(work);
        rig.tracer.end_pause(outcome)
    };
    pause("late", 20, 1, Outcome::cycle_continues());
    let record = pause("punctual", 1, 40, Outcome::full()).unwrap();
    assert_eq!(last_to_stop(&record), Some(("punctual", ms(1))));
}

#[test]
fn what_a_mutator_does_inside_a_pause_changes_no_stall_outside_it() {
    let mut rig = Rig::new();
    let stalls = |record: Collection| (record.mutator_step_time, record.longest_mutator_step);
    rig.recorder.start_lap();
    rig.wait(5);
    rig.tracer.begin_pause();
    rig.mark(1, 20);
    rig.wait(20);
    rig.tracer.end_pause(Outcome::young());
    rig.recorder.lap_stalled();
    assert_eq!(stalls(rig.collect(1, Outcome::young())), (ms(5), Some(ms(5))));

    let around_the_pause = rig.recorder.time(Phase::MARKING);
    rig.tracer.begin_pause();
    rig.clock.advance(ms(100));
    rig.tracer.end_pause(Outcome::young());
    drop(around_the_pause);
    (0..1000).for_each(|_| rig.mark(1, 0.01));
    assert_eq!(stalls(rig.collect(1, Outcome::young())), (ms(10), Some(ms(0.01))));
}
