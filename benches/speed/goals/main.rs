//! Every speed goal, with its measured figure. `allocator` and `mmtk` need Linux and valgrind.
//!
//! ```text
//! cargo bench -p speed --bench goals [-- recording timeline allocator collecting memory mmtk outputs]
//! ```

mod instructions;
mod outputs;
#[path = "../../programs/mod.rs"]
mod programs;
#[path = "../races/mod.rs"]
mod races;
mod table;

use gc_tracer::{Tracer, TracingAllocator, allocator};
use races::collecting::{self, TimedHeap};
use races::counting::{self, Count};
use races::stepping::{self, Step};
use races::timing::{self, Lap, Scope};
use races::{Call, Company, Contestant};
use std::alloc::System;
use std::sync::LazyLock;
use std::time::Instant;
use table::{Goal, Goal::*, Timed, best_nanos, row};

#[global_allocator]
static HEAP: TracingAllocator<System> = TracingAllocator::new(System);

fn main() {
    let sections: &[(_, fn())] = &[
        ("recording", recording),
        ("timeline", timeline),
        ("allocator", instructions::allocator),
        ("collecting", collecting),
        ("memory", memory),
        ("mmtk", instructions::mmtk),
        ("outputs", outputs::scale),
    ];
    println!("| work | measured | goal | |\n|---|---|---|---|");
    sections
        .iter()
        .filter(|(name, _)| programs::is_wanted(name))
        .for_each(|(_, section)| section());
}

/// A goal in absolute time, for a machine whose floor for counting bytes is 0.29 ns, scaled to this one.
fn scaled(time: f64) -> Goal {
    static SCALE: LazyLock<f64> = LazyLock::new(|| best_nanos(&[&counting::RACE[1].1])[0] / 0.29);
    AtMost((time * *SCALE * 10.0).round() / 10.0)
}

fn recording() {
    use stepping::{IN_CALLBACK, INLINED, host_phase_race};
    race("count bytes", counting::RACE, 1.1, Some(2.0));
    race(
        "count bytes from a callback through `local::with`, the floor being the plain call",
        counting::LOCAL_RACE,
        2.0,
        None,
    );
    race("a marking step", stepping::RACE, 1.25, None);
    race("a step of a host's phase", &host_phase_race::<INLINED>(), 1.25, None);
    race(
        "a step of a host's phase, from a callback",
        &host_phase_race::<IN_CALLBACK>(),
        1.25,
        None,
    );
    race(
        "a step of a host's phase, on a recorder that also takes laps",
        stepping::AFTER_LAP_RACE,
        1.25,
        None,
    );
    race("`at_safepoint`", timing::SAFEPOINT_RACE, 1.15, None);
    race("`local::at_safepoint`", timing::LOCAL_SAFEPOINT_RACE, 1.15, None);
    race("a timed scope", timing::SCOPE_RACE, 1.1, None);
    race("a lap", timing::LAP_RACE, 1.15, None);
    in_company::<Count>("count bytes");
    in_company::<Step>("a step");
    in_company::<Scope>("a timed scope");
    in_company::<Lap>("a lap");
}

fn timeline() {
    let [lap, scope, recorded_lap, recorded_step, recorded_scope] = best_nanos(&[
        &Lap::alone,
        &Scope::alone,
        &Lap::in_production,
        &Step::in_production,
        &Scope::in_production,
    ])[..] else {
        unreachable!()
    };
    for (work, nanos, baseline, without, most) in [
        ("a lap", recorded_lap, "a lap", lap, 1.4),
        ("a step that the host timed", recorded_step, "a lap", lap, 1.4),
        ("a timed scope", recorded_scope, "a timed scope", scope, 1.25),
    ] {
        let text = format!("× {baseline} without it ({nanos:.1} ns against {without:.1} ns)");
        row(&format!("{work}, with the flight recorder"), nanos / without, text, AtMost(most));
    }
}

/// A race has us first, then the floor, then the peers.
fn race(work: &str, contestants: &[Contestant], most_over_floor: f64, least_lead: Option<f64>) {
    let nanos =
        best_nanos(&contestants.iter().map(|(_, run)| run as Timed<'_>).collect::<Vec<_>>());
    let (ours, floor) = (nanos[0], nanos[1]);
    row(
        work,
        ours / floor,
        format!("× the floor ({ours:.2} ns against {floor:.2} ns)"),
        AtMost(most_over_floor),
    );
    let mut peers: Vec<_> = nanos.iter().zip(contestants).skip(2).collect();
    peers.sort_by(|a, b| a.0.total_cmp(b.0));
    if let Some(&(best, _)) = peers.first() {
        let peers: Vec<_> =
            peers.iter().map(|(nanos, (name, _))| format!("{name} {nanos:.1} ns")).collect();
        let text = format!("× as fast as the best peer ({})", peers.join(", "));
        row(work, best / ours, text, least_lead.map_or(Unset, AtLeast));
    }
}

fn in_company<C: Call>(work: &str) {
    let runs = [Company::Alone, Company::SecondThread, Company::DrainEvery100Micros]
        .map(|company| move |times| C::with(company, times));
    let nanos = best_nanos(&runs.each_ref().map(|run| run as Timed<'_>));
    row(&format!("{work}, on two threads"), nanos[1] / nanos[0], "× its time alone", AtMost(1.15));
    row(
        &format!("{work}, drained every 100 µs"),
        nanos[2] / nanos[0],
        "× its time alone",
        AtMost(1.15),
    );
}

fn collecting() {
    const SIZES: [usize; 5] = [1, 8, 64, 1000, 10_000];
    let drains = SIZES.map(|recorders| move |times| collecting::drain(recorders, times));
    let nanos = best_nanos(&drains.each_ref().map(|run| run as Timed<'_>));
    row("a drain of 1 recorder", nanos[0], "ns", Unset);
    for (&recorders, all) in SIZES.iter().zip(&nanos).skip(1) {
        let goal = if recorders <= 1000 { scaled(5.0) } else { Unset };
        row(
            &format!("a drain of {recorders} recorders"),
            (all - nanos[0]) / (recorders - 1) as f64,
            "ns for each further one",
            goal,
        );
    }
    let [idle, unused, arrivals, read, busy] = best_nanos(&[
        &collecting::pause,
        &collecting::pause_with_unused_phases,
        &collecting::pause_with_safepoints,
        &collecting::pause_with_reader,
        &collecting::pause_with_steps,
    ])[..] else {
        unreachable!()
    };
    row("a pause of 64 recorders whose 8 phases are used but idle", idle, "ns", AtMost(2200.0));
    row("that pause, against one with unused phases", idle / unused, "× as long", AtMost(1.25));
    row("that pause, with `at_safepoint` on every recorder", arrivals, "ns", AtMost(2200.0));
    row("that pause, published to a reader", read, "ns", scaled(2000.0));
    row("that pause, with a new step in all 576 rings", busy, "ns", AtMost(5000.0));
    let works: [(&str, Timed<'_>, _); 5] = [
        ("a drain of 8, after a peak of 10,000", &collecting::drain_after_peak, scaled(1000.0)),
        ("get and drop a recorder", &|times| collecting::get_and_drop(0, times), scaled(100.0)),
        (
            "get and drop a recorder, with 10,000 alive",
            &|times| collecting::get_and_drop(10_000, times),
            scaled(100.0),
        ),
        ("one estimate", &collecting::estimate, scaled(50.0)),
        ("a whole snapshot", &collecting::snapshot, scaled(1000.0)),
    ];
    for ((work, _, goal), nanos) in works.iter().zip(best_nanos(&works.map(|(_, run, _)| run))) {
        row(work, nanos, "ns", *goal);
    }
}

fn bytes_held_by<T>(make: impl FnOnce() -> T) -> f64 {
    let (before, _made) = (allocator::usage().live_bytes(), make());
    (allocator::usage().live_bytes() - before) as f64
}

fn memory() {
    drop(Tracer::new());
    let mut micros = 0.0;
    let bytes = bytes_held_by(|| {
        let start = Instant::now();
        let tracers: Vec<_> = (0..10_000).map(|_| Tracer::new()).collect();
        micros = start.elapsed().as_secs_f64() * 1e6;
        tracers
    });
    row("a tracer, with 10,000 alive", micros / 1e4, "µs to make", scaled(20.0));
    row("a tracer", bytes / 1e4 / 1024.0, "KiB", AtMost(64.0));
    let each = |phases| {
        (bytes_held_by(|| TimedHeap::new(6400, phases))
            - bytes_held_by(|| TimedHeap::new(0, phases)))
            / 6400.0
    };
    row("a recorder, with its handle", each(0), "bytes", AtMost(1280.0));
    row("each phase", (each(8) - each(0)) / 8.0, "bytes more", AtMost(768.0));
}
