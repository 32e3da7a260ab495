//! Criterion's view of the races: `cargo bench -p speed --bench tracer`.

mod races;

use criterion::{BenchmarkId, Criterion};
use races::{FLOOR, OURS, collecting, counting, stepping, timing};
use std::time::Duration;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    let pauses = [
        ("allocation only", collecting::pause as fn(_) -> _),
        ("with a reader", collecting::pause_with_reader),
        ("steps in every ring", collecting::pause_with_steps),
    ];
    for (work, contestants) in [
        ("count bytes", counting::RACE),
        ("step", stepping::RACE),
        ("host's phase", &stepping::host_phase_race::<{ stepping::INLINED }>()),
        (
            "host's phase, from a callback",
            &stepping::host_phase_race::<{ stepping::IN_CALLBACK }>(),
        ),
        ("timed scope", timing::SCOPE_RACE),
        ("lap", timing::LAP_RACE),
        ("pause", &pauses),
    ] {
        let mut group = criterion.benchmark_group(work);
        for &(name, run) in contestants {
            group.bench_function(name, |bencher| bencher.iter_custom(run));
        }
    }
    let mut group = criterion.benchmark_group("drain");
    for recorders in [1, 64, 10_000] {
        for (name, run) in
            [(OURS, collecting::drain as fn(_, _) -> _), (FLOOR, collecting::drain_floor)]
        {
            group.bench_function(BenchmarkId::new(name, recorders), |bencher| {
                bencher.iter_custom(|times| run(recorders, times));
            });
        }
    }
    group.finish();
    criterion.final_summary();
}
