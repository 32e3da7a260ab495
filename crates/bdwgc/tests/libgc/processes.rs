//! Programs that fork, exec, load libgc late, or end in unusual ways.

use crate::host::{Host, Log};

#[test]
fn every_line_is_there_however_the_program_ends() {
    let endings = [
        "raise(SIGKILL)",
        "quick_exit(0)",
        "_exit(0)",
        "abort()",
        "daemon(1, 1), exit(0)",
        r#"execlp("true", "true", NULL)"#,
    ];
    for ending in endings {
        let host = Host::c(&format!("collect(20); print_counts(); {ending}"));
        let printed = String::from_utf8(host.run("GC_TRACER_LOG=gc.log").stdout).unwrap();
        assert!(Log::new(&host.read("gc.log")).agreeing_with(&printed).0.len() > 20, "{ending}");
    }
}

#[test]
fn a_crash_handler_can_collect_and_exit() {
    let host = Host::c(
        "void on_crash(int number) { collect(1), print_counts(), exit(0); }
        signal(SIGSEGV, on_crash), collect(2);
        *(volatile int *)0 = 0",
    );
    host.trace("GC_TRACER_METRICS=gc.prom");
}

#[test]
fn the_program_can_exit_inside_a_pause() {
    let host = Host::c(
        "void leave(GC_EventType event) { if (event == GC_EVENT_MARK_START) exit(0); }
        collect(3), print_counts(), GC_enable();
        GC_set_on_collection_event(leave), GC_gcollect(), abort()",
    );
    host.trace("GC_TRACER_METRICS=gc.prom");
}

#[test]
fn children_in_other_folders_share_the_log() {
    let host = Host::c(
        r#"if (!getenv("IS_CHILD")) {
          collect(2), setenv("IS_CHILD", "1", 1), mkdir("elsewhere", 0700);
          assert(!chdir("elsewhere"));
          for (int count = 0; count < 4; count++)
            if (is_new_child()) collect(20), print_counts(), _exit(0);
          if (!vfork()) execl("../program", "program", NULL), _exit(1);
          collect(20), wait_for(5);
        }"#,
    );
    host.trace("");
}

#[test]
fn a_forked_child_has_its_own_log_if_the_path_has_its_id() {
    let host = Host::c("if (is_new_child()) collect(2); else wait_for(1)").prepare("mkdir logs");
    let printed = host.succeed("GC_TRACER_LOG=logs/%p");
    assert_eq!(host.read_all("logs").len(), 2);
    for counts in printed.lines() {
        let id = counts.split(' ').nth(1).unwrap();
        Log::new(&host.read(&format!("logs/{id}"))).agreeing_with(counts);
    }
}

#[test]
fn a_child_can_collect_whatever_the_parents_threads_were_doing() {
    let host = Host::c(
        "pthread_t other = spawn(churn, 400);
        for (int round = 0; round < 20; round++, wait_for(1))
          if (is_new_child()) collect(1), print_counts(), exit(0);
        pthread_join(other, NULL)",
    );
    host.trace("GC_TRACER_METRICS=%p.prom");
}

/// `_Fork` runs no handlers.
#[test]
fn a_child_of_a_raw_fork_logs_under_its_own_id() {
    let host = Host::c(
        "collect(2);
        if (_Fork()) wait_for(1); else GC_get_prof_stats(&at_fork, sizeof at_fork), collect(2)",
    );
    host.trace("GC_MARKERS=1");
}

/// A plugin's constructor runs under the dynamic loader's lock, which a starting monitor needs.
#[test]
fn a_plugin_that_brings_libgc_and_collects_inside_dlopen_loses_no_line() {
    let plugin = "__attribute__((constructor)) static void at_load(void) {
      start_libgc(), collect(20), print_counts();
    }";
    let loader = r#"int main(void) { assert(!dlerror() && dlopen("./plugin.so", RTLD_NOW) && !dlerror()); }"#;
    let host = Host::new("./loader").compile(plugin, "-shared -fPIC -lgc -o plugin.so");
    let host = host.compile(loader, "-o loader");
    let Log(lines) = host.trace("GC_TRACER_METRICS=gc.prom");
    assert_eq!(host.metric("gc_collections_total"), lines.len() as f64);
}
