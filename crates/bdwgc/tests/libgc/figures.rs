//! What the log says.

use crate::host::{Host, Log};

#[test]
fn the_counts_are_libgcs_own_with_several_threads() {
    let host = Host::c(
        "pthread_t others[] = {spawn(churn, 300), spawn(churn, 300), spawn(churn, 300)};
        for (int index = 0; index < 3; index++) pthread_join(others[index], NULL)",
    );
    assert!(host.trace("").0.len() > 5);
}

#[test]
fn incremental_mode_has_young_collections_of_several_pauses() {
    let host = Host::c(
        "GC_enable_incremental();
        assert(GC_is_incremental_mode());
        GC_set_time_limit_tv((struct GC_timeval_s){0, 1000});
        churn((void *)600);
        collect(1)",
    );
    let log = host.trace("GC_TRACER_METRICS=gc.prom");
    assert!(log.0.iter().any(|line| line.get("gc") == Some("s") && line.number("gc.pauses") > 1.0));
    assert_eq!(log.last().get("gc"), Some("ms"));
    assert_eq!(host.metric("gc_anomalies_total"), 0.0);
}

#[test]
fn a_pause_that_libgc_gives_up_joins_the_next_collection() {
    let host = Host::c(
        "static int is_marking;
        void note(GC_EventType event) { is_marking = event == GC_EVENT_MARK_START; }
        int stop_if_marking(void) { return is_marking; }
        GC_set_on_collection_event(note);
        churn((void *)2);
        assert(!GC_try_to_collect(stop_if_marking));
        collect(2)",
    );
    assert_eq!(host.trace("").0.iter().filter(|line| line.number("gc.pauses") == 2.0).count(), 1);
}

/// The live objects have garbage between them, in blocks that are never swept, since the program
/// goes on with another size. That size does not fill a block, which makes libgc's statistics drift.
#[test]
fn live_bytes_stay_right_among_garbage_and_after_much_allocation() {
    let host = Host::c(
        "GC_disable();
        for (int count = 0; count < 8 << 20 >> 5; count++) {
          void **cell = GC_MALLOC(24);
          *cell = kept[0], kept[0] = cell, kept[1] = GC_MALLOC(24);
        }
        GC_enable();
        for (int count = 0; count < 1000000; count++) kept[1] = GC_MALLOC_ATOMIC(390);
        kept[1] = GC_MALLOC_ATOMIC(4 << 20);
        GC_gcollect()",
    );
    let Log(lines) = host.trace("");
    let mebibytes: Vec<_> =
        lines.iter().map(|line| line.number("gc.live").round() as u64 >> 20).collect();
    assert!(mebibytes.len() > 10);
    assert_eq!(mebibytes, [vec![0], vec![8; lines.len() - 2], vec![12]].concat());
}

#[test]
fn a_requested_collection_and_the_heaps_limit_are_told() {
    let log = Host::c("churn((void *)50); GC_gcollect()").trace("GC_MAXIMUM_HEAP_SIZE=64M");
    let requested = log.0.iter().filter(|line| line.get("gc.reason") == Some("requested"));
    assert!(log.0.len() > 2 && requested.map(|line| &line.0).eq([&log.last().0]));
    assert_eq!(log.last().number("gc.heap_limit"), f64::from(64 << 20));
}

#[test]
fn running_out_of_memory_is_in_the_log_and_libgc_still_warns() {
    let host = Host::c("assert(!GC_MALLOC(100 << 20))");
    let settings = "GC_MAXIMUM_HEAP_SIZE=64M";
    let (plain, traced) =
        (host.run_plain(settings), host.run(&format!("{settings} GC_TRACER_LOG=gc.log")));
    assert!(traced.status.success() && !plain.stderr.is_empty() && traced.stderr == plain.stderr);
    assert!(host.read("gc.log").ends_with("\nGC Warning: Out of Memory! Returning NULL!\n"));
}

/// libgc sends a late thread its signal again and again, and real-time signals queue up.
#[test]
fn the_late_thread_is_named_with_either_kind_of_suspend_signal() {
    for signal in ["SIGPWR", "SIGRTMIN + 6"] {
        let host = Host::whole_c(&format!(
            r#"int main(void) {{
              GC_set_suspend_signal({signal});
              start_libgc();
              collect_with_a_late_thread("sleep 0.7");
              print_counts();
            }}"#
        ));
        let Log(lines) = host.trace("");
        let mut named = lines.iter().filter(|line| {
            let late = line.get("gc.late_thread").unwrap();
            line.get(&format!("gc.thread.{late}")) == Some("slow_poke")
        });
        let late = named.find(|line| line.number("gc.late") >= 700.0).expect(signal);
        assert!(late.number("gc.late") <= late.number("pause"));
    }
}

#[test]
fn the_log_names_the_thread_of_a_hung_pause_with_no_monitor() {
    let host = Host::c(
        r#"collect_with_a_late_thread("until grep -q waiting gc.log; do sleep 0.1; done")"#,
    );
    host.trace("");
    let log = host.read("gc.log");
    let [message] = Vec::from_iter(log.lines().filter(|line| line.contains("waiting")))[..] else {
        panic!("{log}")
    };
    assert!(message.contains(r#"ms, and is waiting for thread "slow poke" (id "#), "{message}");
}
