//! Metrics and slow pauses, for which the adapter starts threads.

use crate::host::Host;

#[test]
fn a_child_leaves_its_parents_metrics_alone() {
    let host = Host::c(
        r#"if (is_new_child()) collect(20);
        else wait_for(1), assert(system("cp gc.prom after-the-child") == 0)"#,
    );
    host.trace("GC_TRACER_METRICS=gc.prom");
    let host = host.prepare("mv after-the-child gc.prom");
    assert!(host.metric("gc_collections_total") <= 1.0);
}

#[test]
fn lost_lines_are_counted() {
    let host = Host::c("collect(5)");
    host.succeed("GC_TRACER_LOG=/dev/full GC_TRACER_METRICS=gc.prom");
    assert!(host.metric("gc_lost_records_total") > 5.0);
    assert_eq!(host.metric("gc_lost_records_total"), host.metric("gc_collections_total"));
}

#[test]
fn our_threads_take_no_signal_but_those_of_their_own_faults() {
    let host = Host::c(
        r#"sigset_t terminate = {0};
        int received;
        sigaddset(&terminate, SIGTERM), sigprocmask(SIG_BLOCK, &terminate, NULL);
        kill(getpid(), SIGTERM), collect(2);
        assert(sigwait(&terminate, &received) == 0);
        assert(system("grep -h SigBlk $(grep -l gc-tracer /proc/$PPID/task/*/status) >masks") == 0)"#,
    );
    host.trace("GC_MARKERS=1 GC_TRACER_METRICS=gc.prom");
    let masks = host.read("masks");
    let blocks_segv = |line: &str| u64::from_str_radix(&line[8..], 16).unwrap() & 1 << 10 != 0;
    assert!(!masks.is_empty() && !masks.lines().any(blocks_segv), "{masks}");
}

/// libgc's markers would keep the process alive, so it has none.
#[test]
fn the_process_ends_with_the_programs_last_thread() {
    let host = Host::c(
        "void *outlive(void *unused) { usleep(300000), collect(20), print_counts(); return unused; }
        spawn(outlive, 0), pthread_exit(NULL)",
    );
    let log = host.trace("GC_MARKERS=1 GC_TRACER_METRICS=gc.prom");
    assert_eq!(host.metric("gc_collections_total"), log.0.len() as f64);
}

#[test]
fn the_timeline_of_a_hung_pause_names_the_thread_that_blocks_the_signal() {
    let host = Host::c(
        r#"collect_with_a_late_thread(
            "mkdir hung; until grep -qs 'slow poke' slow/*; do sleep 0.1; done; cp slow/* hung")"#,
    );
    host.trace("GC_TRACER_SLOW_PAUSES=slow");
    assert!(host.read_all("hung").iter().any(|timeline| timeline.contains("slow poke")));
    assert!(host.read_all("slow").iter().any(|timeline| timeline.contains(r#""marking""#)));
}

/// As in a server with a thread for each request. The cooldown must outlast those threads.
#[test]
fn a_child_whose_collecting_threads_exit_saves_one_slow_pause() {
    let host = Host::c(
        r#"void slow_down(GC_EventType event) { if (event == GC_EVENT_MARK_START) usleep(60000); }
        void *request(void *unused) { GC_gcollect(); return unused; }
        if (is_new_child()) {
          GC_set_on_collection_event(slow_down);
          for (int round = 0; round < 6; round++) pthread_join(spawn(request, 0), NULL);
        } else wait_for(1)"#,
    );
    let log = host.trace("GC_TRACER_SLOW_PAUSES=%p");
    // A busy machine can stretch some pauses into hangs, and those are saved too.
    let hung = log.0.iter().filter(|line| line.number("pause") > 150.0).count();
    assert!((1..=1 + hung).contains(&host.read_all(log.last().process()).len()));
}
