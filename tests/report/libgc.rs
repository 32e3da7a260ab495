//! Logs of libgc, whose sizes count whole blocks, and so have garbage in them.

use crate::common::*;
use crate::own_logs::without_run_ids;
use crate::{heaps, ids};
use gc_tracer::{HeapSize, ManualClock, Outcome, PhaseClass, Space, Tracer};
use serde_json::Value;

/// The verdicts on a heap whose `heap_mib` are all in use, as today's adapter logs it and as that
/// of version 0.2.0 did. Each collection has the MiB allocated before it, and those that survive.
fn verdicts(heap_mib: u64, collections: &[(u64, u64)]) -> [Value; 2] {
    [true, false].map(|is_todays| {
        let (clock, mut builder) = (ManualClock::new(), Tracer::builder());
        for phase in ["prepare", "resume", "sweep"] {
            builder.phase(phase, PhaseClass::Cycle).unwrap();
        }
        let mut tracer = builder.clock(clock.clone()).build();
        let mut recorder = tracer.recorder();
        let size = HeapSize::new().objects(heap_mib << 20).committed(heap_mib << 20);
        let line = |&(allocated, live): &(u64, u64)| {
            recorder.allocated(Space::Old, allocated << 20);
            clock.advance(ms(5 * allocated as u32));
            tracer.begin_pause();
            clock.advance(ms(40));
            let outcome = Outcome::full().before(size).after(size);
            let outcome = if is_todays { outcome.live_bytes(live << 20) } else { outcome };
            format!("{}\n", tracer.end_pause(outcome).unwrap().name_value_line())
        };
        let lines: Vec<_> = collections.iter().map(line).collect();
        heaps(if is_todays { lines } else { without_run_ids(lines) }.concat()).remove(0)
    })
}

#[test]
fn garbage_among_live_objects_is_neither_live_nor_thrashing() {
    for heap in verdicts(42, &[(20, 22); 40]) {
        assert_eq!(heap["shape"]["live_bytes"], 22 << 20);
        assert_eq!(heap["heap_after_full"]["last_bytes"], 22 << 20);
        assert!(ids(&heap).is_empty(), "{}", heap["findings"]);
    }
}

#[test]
fn collections_at_exit_are_no_death() {
    let collections = [&[(20, 22); 40][..], &[(1, 22), (0, 22), (0, 22)]].concat();
    for heap in verdicts(42, &collections) {
        assert!(ids(&heap).is_empty(), "{}", heap["findings"]);
    }
}

#[test]
fn a_heap_that_fills_with_survivors_has_run_out_of_memory() {
    let collections: Vec<_> = (0..=20).map(|n| (100 - 5 * n, (5 * n + 5).min(100))).collect();
    for heap in verdicts(100, &collections) {
        assert_eq!(ids(&heap)[..2], ["out_of_memory", "growth"]);
    }
}

#[test]
fn the_adapters_words_on_a_hung_pause_are_quoted() {
    const SENTENCE: &str =
        r#"A pause has been open for 3001.2 ms, and is waiting for thread "x" (id 12)."#;
    let line = Rig::new().collect(1, Outcome::full()).name_value_line().to_string();
    let heap = &heaps(format!("{line}\ngc-tracer: {SENTENCE}\n"))[0];
    assert_eq!(ids(heap), ["hung_pause"]);
    assert!(heap["findings"][0]["text"].as_str().unwrap().contains(SENTENCE), "{heap}");
}
