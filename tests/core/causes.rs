//! The verdict on a pause, live and from the log.

use crate::common::*;
use gc_tracer::*;

/// What happens in one young pause. Times are in ms.
#[derive(Clone, Copy)]
struct Plan {
    /// When each mutator stops.
    stops: [f64; 2],
    /// Each worker's time in marking, at `bytes_per_ms`.
    marks: [f64; 4],
    bytes_per_ms: f64,
    roots: f64,
    /// Time that nothing records.
    gap: f64,
    /// The process's CPU time as a share of the pause, and its major faults.
    usage: Option<(f64, u64)>,
    preemptions: u64,
    /// Further pairs for its log line.
    scheduling: &'static str,
}

const USUAL: Plan = Plan {
    stops: [0.1, 0.2],
    marks: [4.0; 4],
    bytes_per_ms: 1e6,
    roots: 0.5,
    gap: 0.0,
    usage: None,
    preemptions: 1,
    scheduling: "",
};

struct Host {
    rig: Rig,
    mutators: [Recorder; 2],
    workers: [Recorder; 4],
    replay: Replay,
}

impl Host {
    fn after(usual_pauses: usize) -> Self {
        let rig = Rig::new();
        let named = |mut recorder: Recorder, name| {
            (recorder.set_thread(Thread::new(name, Some(7))), recorder).1
        };
        let mutators = ["m0", "m1"].map(|name| named(rig.tracer.recorder(), name));
        let workers =
            ["w0", "w1", "w2", "w3"].map(|name| named(rig.tracer.recorders().worker(), name));
        let mut host = Self { rig, mutators, workers, replay: Replay::new() };
        for _ in 0..usual_pauses {
            assert_eq!(host.pause(Plan { usage: Some((2.0, 0)), ..USUAL }).cause, Cause::Usual);
        }
        host
    }

    /// Returns the verdict from the record's log line. A manual clock gives no CPU time, so that is
    /// added to the line. Without any, the live verdict must be the same.
    fn pause(&mut self, plan: Plan) -> Explanation {
        let rig = &mut self.rig;
        rig.wait(50);
        rig.tracer.begin_pause();
        for (mutator, wait) in
            self.mutators.iter_mut().zip([plan.stops[0], plan.stops[1] - plan.stops[0]])
        {
            rig.wait(wait);
            mutator.at_safepoint();
        }
        rig.tracer.world_stopped();
        self.workers[0].step(rig.roots, ms(plan.roots), 0);
        for (worker, time) in
            self.workers.iter_mut().zip(plan.marks).filter(|&(_, time)| time > 0.0)
        {
            worker.marking_step(ms(time), (time * plan.bytes_per_ms) as u64);
        }
        rig.wait(plan.roots + plan.marks.into_iter().fold(0.0, f64::max) + plan.gap);
        let mut live = rig.tracer.end_pause(Outcome::young()).unwrap();
        live.cpu_time = plan.usage.map(|(share, _)| live.pause.mul_f64(share));
        live.preemptions = plan.usage.map(|_| plan.preemptions);
        live.major_faults = plan.usage.map(|(_, faults)| faults);

        let ending = format!("{} gc.end=", plan.scheduling);
        let line = live.name_value_line().to_string().replace(" gc.end=", &ending);
        let mut reader = log::LineReader::new();
        let record = reader.read(&line).unwrap().unwrap().collection;
        self.replay.add(record, |_, _| ());
        if plan.usage.is_none() {
            assert_eq!(record.explanation().to_string(), live.explanation().to_string());
        }
        *record.explanation()
    }
}

#[test]
fn each_cause_is_told_from_the_others_and_has_its_sentence() {
    use Cause::*;
    let late = Plan { stops: [0.1, 432.5], ..USUAL };
    let slow_marking = Plan { marks: [40.0; 4], bytes_per_ms: 1e5, ..USUAL };
    let cases = [
        (late, LateThread, Some("m1"), None, "thread \"m1\" (id 7) took 432.5 ms to stop."),
        (
            Plan { usage: Some((0.02, 0)), ..late },
            LateThread,
            Some("m1"),
            None,
            "432.5 ms to stop.",
        ),
        (
            Plan { stops: [90.0, 90.1], usage: Some((0.1, 0)), ..USUAL },
            CpuStarved,
            None,
            None,
            "only 9.5 ms of CPU time.",
        ),
        (
            Plan { marks: [0.0, 0.0, 16.0, 0.0], ..USUAL },
            Imbalance,
            Some("w2"),
            Some("marking"),
            "the phase marking kept 1.0 threads busy, of 4.0 that it could, and fell most to thread \"w2\" (id 7).",
        ),
        (
            Plan { marks: [4.0, 90.0, 4.0, 4.0], ..USUAL },
            Imbalance,
            Some("w1"),
            Some("marking"),
            "(id 7).",
        ),
        (
            Plan { marks: [20.0, 20.0, 21.0, 20.0], gap: 62.0, ..USUAL },
            Imbalance,
            Some("w2"),
            Some("marking"),
            "kept 1.0 threads busy, of 3.4 that it could, and fell most to thread \"w2\" (id 7).",
        ),
        (
            Plan { marks: [40.0, 38.0, 44.0, 41.0], ..USUAL },
            MoreWork,
            None,
            None,
            "it had 155.4 MiB to process, against 15.3 MiB.",
        ),
        (
            slow_marking,
            SlowPhase,
            None,
            Some("marking"),
            "the phase marking took 40.0 ms, against 4.0 ms.",
        ),
        (
            Plan { roots: 30.0, ..USUAL },
            SlowPhase,
            None,
            Some("roots"),
            "the phase roots took 30.0 ms, against 0.50 ms.",
        ),
        (Plan { usage: Some((0.2, 0)), ..slow_marking }, CpuStarved, None, None, "of CPU time."),
        (
            Plan { usage: Some((0.2, 300)), ..slow_marking },
            PageFaults,
            None,
            None,
            "it waited for 300 pages from disk.",
        ),
        (
            Plan { gap: 9.4, ..USUAL },
            Unknown,
            None,
            None,
            "The young pause took 14.1 ms, where 4.7 ms is usual: nothing that was recorded explains that.",
        ),
        (
            Plan { stops: [0.1, 4.0], ..USUAL },
            Usual,
            None,
            None,
            "The young pause took 8.5 ms, which does not stand out.",
        ),
    ];
    for (plan, cause, thread, phase, ending) in cases {
        let found = Host::after(20).pause(plan);
        assert_eq!(
            (found.cause, found.thread.as_ref().map(Thread::name), found.phase),
            (cause, thread, phase),
            "{found}"
        );
        assert!(found.to_string().ends_with(ending), "{found}");
    }
}

#[test]
fn a_delay_that_a_preemption_may_explain_blames_no_phase() {
    let cause = |roots, usage| {
        let (mut host, quick) = (Host::after(0), Plan { marks: [0.5; 4], usage, ..USUAL });
        (0..10).for_each(|_| _ = host.pause(quick));
        host.pause(Plan { roots, ..quick }).cause
    };
    let preempted = Some((1.0, 0));
    assert_eq!(
        [cause(5.0, None), cause(5.0, preempted), cause(12.0, preempted)],
        [Cause::SlowPhase, Cause::Unknown, Cause::SlowPhase]
    );
}

/// A pause of 4.7 ms on a machine with a core for each thread.
const QUIET: Plan = Plan {
    usage: Some((3.5, 0)),
    preemptions: 0,
    scheduling: " gc.stopping_cpu=0.300 gc.sleeps=4",
    ..USUAL
};

/// Every third of the usual pauses waits for a CPU for 10 ms, if the machine is busy.
fn host_on_machine(is_busy: bool) -> Host {
    let mut host = Host::after(0);
    let crowded = Plan { gap: 10.0, usage: Some((0.3, 0)), preemptions: 2, ..QUIET };
    (0..15).for_each(|n| _ = host.pause(if is_busy && n % 3 == 0 { crowded } else { QUIET }));
    host
}

#[test]
fn a_late_thread_s_own_cpu_time_tells_a_loop_from_a_wait() {
    let verdict = |is_busy, share, scheduling| {
        let late = Plan { stops: [0.1, 60.0], usage: Some((share, 0)), scheduling, ..QUIET };
        let found = host_on_machine(is_busy).pause(late);
        (found.cause, found.ran, found.to_string().rsplit_once(": ").unwrap().1.to_owned())
    };
    let late = |ran, how| {
        (Cause::LateThread, ran, format!("thread \"m1\" (id 7) took 60.0 ms to stop{how}."))
    };
    let ran = late(Some(true), ", and ran for most of that");
    let waited = late(Some(false), ", and was not running for most of that");
    for is_busy in [false, true] {
        assert_eq!(verdict(is_busy, 1.2, " gc.stopping_cpu=60.000 gc.late_cpu=60.000"), ran);
    }
    assert_eq!(verdict(false, 0.25, " gc.stopping_cpu=0.100 gc.late_cpu=0.000"), waited);
    // Another thread's CPU time is not held against it.
    assert_eq!(verdict(false, 1.2, " gc.stopping_cpu=60.000 gc.late_cpu=0.000"), waited);
    // A thread that is stopped by signal has no recorder, so only the process's time is known.
    assert_eq!(verdict(false, 0.25, " gc.stopping_cpu=0.100"), waited);
    assert_eq!(verdict(false, 1.2, " gc.stopping_cpu=60.000"), late(None, ""));
    let unscheduled = verdict(true, 0.25, " gc.stopping_cpu=0.100 gc.late_cpu=0.000");
    assert_eq!(unscheduled.0, Cause::CpuStarved);
}

#[test]
fn a_thread_that_often_sleeps_on_its_way_does_not_make_the_machine_look_busy() {
    let mut host = host_on_machine(false);
    let asleep = Plan { stops: [0.1, 60.0], usage: Some((0.25, 0)), ..QUIET };
    for _ in 0..20 {
        let causes = [asleep, QUIET, QUIET].map(|plan| host.pause(plan).cause);
        assert_eq!(causes, [Cause::LateThread, Cause::Usual, Cause::Usual]);
    }
}

#[test]
fn a_phase_that_sleeps_is_told_from_a_process_that_is_stopped_or_preempted() {
    let verdict = |is_busy, preemptions, scheduling| {
        let idle = Plan { roots: 80.0, usage: Some((0.2, 0)), preemptions, scheduling, ..QUIET };
        host_on_machine(is_busy).pause(idle)
    };
    let one_sleep = " gc.sleeps=5 gc.process_threads=6";
    for sleeps in [one_sleep, " gc.sleeps=84 gc.process_threads=6"] {
        let found = verdict(false, 0, sleeps);
        assert_eq!((found.cause, found.ran), (Cause::SlowPhase, Some(false)));
        let ending = "the phase roots took 80.0 ms, against 0.50 ms, and mostly waited.";
        assert!(found.to_string().ends_with(ending), "{found}");
    }
    let (stopped, uncounted) = (" gc.sleeps=15 gc.process_threads=6", "");
    for (is_busy, preemptions, sleeps) in
        [(false, 0, stopped), (false, 0, uncounted), (false, 1, one_sleep), (true, 0, one_sleep)]
    {
        assert_eq!(verdict(is_busy, preemptions, sleeps).cause, Cause::CpuStarved, "{sleeps}");
    }
}

#[test]
fn on_a_busy_machine_a_phase_is_blamed_only_for_cpu_time_that_it_used() {
    let cause = |plan| host_on_machine(true).pause(Plan { preemptions: 9, ..plan }).cause;
    let slow_roots = |roots, share| Plan { roots, usage: Some((share, 0)), ..QUIET };
    assert_eq!(cause(slow_roots(20.0, 1.0)), Cause::Unknown);
    assert_eq!(cause(slow_roots(200.0, 0.1)), Cause::CpuStarved);
    assert_eq!(cause(slow_roots(200.0, 0.45)), Cause::SlowPhase);
    // Ten times the bytes, on a quarter of the CPU.
    let surge = Plan { marks: [160.0; 4], bytes_per_ms: 2.5e5, usage: Some((1.0, 0)), ..QUIET };
    assert_eq!(cause(surge), Cause::MoreWork);
}

#[test]
fn cpu_time_explains_no_delay_that_is_within_its_own_error() {
    let cause = |gap| {
        let (mut host, quick) = (Host::after(0), Plan { marks: [0.5; 4], ..QUIET });
        (0..10).for_each(|_| _ = host.pause(quick));
        host.pause(Plan { gap, usage: Some((0.1, 0)), ..quick }).cause
    };
    assert_eq!([cause(5.0), cause(9.0)], [Cause::Unknown, Cause::CpuStarved]);
    // The mutators' last ticks count as the pause's, and must not hide that it was then idle.
    let scheduling = " gc.stopping_cpu=32.000";
    let inflated = Plan { gap: 30.0, usage: Some((1.2, 0)), scheduling, ..QUIET };
    assert_eq!(host_on_machine(false).pause(inflated).cause, Cause::CpuStarved);
}

#[cfg(target_os = "linux")]
#[test]
fn the_system_gives_a_late_thread_s_cpu_time_and_a_pause_s_sleeps() {
    fn compute() {
        let cpu_time = || {
            // SAFETY: the struct is plain data, and the call gets a pointer to our own.
            unsafe {
                let mut time: libc::timespec = std::mem::zeroed();
                libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time);
                std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
            }
        };
        let end = cpu_time() + ms(100);
        while cpu_time() < end {}
    }
    let line_after = |on_the_way: fn()| {
        let mut tracer = Tracer::builder().cpu_usage(true).build();
        let mut mutator = tracer.recorder();
        tracer.begin_pause();
        on_the_way();
        mutator.at_safepoint();
        tracer.world_stopped();
        std::thread::sleep(ms(10));
        tracer.end_pause(Outcome::young()).unwrap().name_value_line().to_string()
    };
    let figure = |line: &str, key| -> f64 {
        line.split(' ').find_map(|pair| pair.strip_prefix(key)).expect(line).parse().unwrap()
    };
    let [ran, slept] = [compute, || std::thread::sleep(ms(100))].map(line_after);
    assert!(figure(&ran, "gc.late_cpu=") > 0.0 && figure(&ran, "gc.stopping_cpu=") > 99.0, "{ran}");
    assert!(
        figure(&slept, "gc.late_cpu=") < 50.0 && figure(&slept, "gc.sleeps=") >= 1.0,
        "{slept}"
    );
}

#[test]
fn nothing_is_slow_without_a_history_and_a_lasting_change_becomes_usual() {
    let late = Plan { stops: [0.1, 100.0], ..USUAL };
    assert_eq!(Host::after(2).pause(late).cause, Cause::Usual);
    let mut host = Host::after(20);
    let slow = (0..30).filter(|_| host.pause(late).cause == Cause::LateThread).count();
    let totals = host.rig.tracer.totals();
    assert_eq!(
        (slow, totals.slow_pauses(Cause::LateThread), totals.slow_pauses(Cause::Usual)),
        (8, 8, 0)
    );
}

#[test]
fn three_times_the_usual_and_a_millisecond_more_is_never_ordinary() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let (mut rig, usual) = (Rig::new(), f64::from(random.u32(1..200_000)) / 1e3);
        let mut pauses: Vec<_> =
            (0..random.usize(3..=15)).map(|_| usual * (0.2 + 4.0 * random.f64())).collect();
        pauses.iter().for_each(|&pause| drop(rig.collect(pause, Outcome::full())));
        pauses.sort_by(f64::total_cmp);
        let median = pauses[(pauses.len() - 1) / 2];
        let record = rig.collect((3.0 * median).max(median + 1.001), Outcome::full());
        assert_eq!(record.explanation().cause, Cause::Unknown, "{pauses:?}");
    }
}

#[test]
fn noise_alone_blames_nobody() {
    let (mut host, mut random) = (Host::after(0), fastrand::Rng::with_seed(2));
    for _ in 0..2000 {
        let mut near = |usual: f64| (usual * (0.5 + random.f64()) * 1e3).round() / 1e3;
        let first = near(0.1);
        let plan = Plan {
            stops: [first, first + near(0.5)],
            marks: USUAL.marks.map(&mut near),
            roots: near(0.5),
            ..USUAL
        };
        assert_eq!(host.pause(plan).cause, Cause::Usual);
    }
}

#[test]
fn without_threads_and_phases_the_wait_and_the_survivors_still_give_causes() {
    let cause = |wait: f64, rest: f64, survivors: u64| {
        let mut rig = Rig::new();
        let mut pause = |wait: f64, rest: f64, survivors| {
            rig.tracer.begin_pause();
            rig.wait(wait);
            rig.tracer.world_stopped();
            rig.wait(rest);
            *rig.tracer.end_pause(Outcome::young().promoted_bytes(survivors)).unwrap().explanation()
        };
        (0..10).for_each(|_| _ = pause(0.1, 2.0, 1 << 20));
        let found = pause(wait, rest, survivors);
        (found.cause, found.thread)
    };
    assert_eq!(cause(50.0, 2.0, 1 << 20), (Cause::LateThread, None));
    assert_eq!(cause(0.1, 30.0, 12 << 20), (Cause::MoreWork, None));
    assert_eq!(cause(0.1, 30.0, 2 << 20), (Cause::Unknown, None));
}

#[test]
fn work_outside_the_pauses_explains_no_pause() {
    let mut rig = Rig::new();
    let mut cycle = |outside: u32, pause: u32| {
        rig.mark(1000, outside);
        rig.pause(pause, Outcome::full().still_sweeping());
        rig.recorder.step(rig.sweep, ms(outside), 0);
        rig.tracer.finish_sweeping(Outcome::full()).unwrap().explanation().cause
    };
    (0..10).for_each(|_| _ = cycle(20, 1));
    assert_eq!([cycle(500, 1), cycle(500, 30)], [Cause::Usual, Cause::Unknown]);
}
