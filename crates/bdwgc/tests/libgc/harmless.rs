//! The promises to a host.

use crate::host::{Host, Log};

#[test]
fn libgc_collects_as_often_as_without_us() {
    // The program keeps no pointer, so no stray word can make two runs differ.
    let host = Host::whole_c(
        r#"int main(void) {
          start_libgc();
          for (int count = 0; count < 1000000; count++) GC_MALLOC_ATOMIC(100);
          printf("%lu", (unsigned long)GC_get_gc_no());
        }"#,
    );
    let plain: f64 = String::from_utf8(host.run_plain("").stdout).unwrap().parse().unwrap();
    for settings in ["GC_TRACER_LOG=gc.log", "GC_TRACER_LIVE=live"] {
        let traced: f64 = host.succeed(settings).parse().unwrap();
        assert!(plain > 100.0 && (traced / plain - 1.0).abs() < 0.01, "{plain} and {traced}");
    }
}

/// That `malloc` may be built on libgc, whose lock is held.
#[test]
fn a_collection_never_calls_the_programs_malloc() {
    let host = Host::whole_c(
        "void *__libc_calloc(size_t, size_t);
        volatile int is_collecting;
        void *calloc(size_t count, size_t size) { assert(!is_collecting); return __libc_calloc(count, size); }
        void *malloc(size_t size) { return calloc(1, size); }
        int main(void) {
          start_libgc(), is_collecting = 1, collect(30), is_collecting = 0;
          if (is_new_child()) is_collecting = 1, collect(30), is_collecting = 0; else wait_for(1);
          print_counts();
        }",
    );
    host.trace("GC_MARKERS=1 GC_TRACER_LIVE=live");
}

#[test]
fn the_programs_own_callbacks_work() {
    let host = Host::c(
        "static int marks, starts, stops;
        void count_marks(GC_EventType event) { marks += event == GC_EVENT_MARK_END; }
        void count_starts(void) { starts++; }
        void count_stops(GC_EventType event, void *id) { stops += event == GC_EVENT_THREAD_SUSPENDED; }
        assert(!GC_get_on_collection_event() && !GC_get_start_callback() && !GC_get_on_thread_event());
        GC_word before = GC_get_gc_no();
        GC_set_on_collection_event(count_marks);
        GC_set_start_callback(count_starts);
        GC_set_on_thread_event(count_stops);
        assert(GC_get_on_collection_event() == count_marks && GC_get_start_callback() == count_starts);
        static sem_t has_started;
        void *other(void *unused) { sem_post(&has_started); return sleep_on(unused); }
        spawn(other, 0), sem_wait(&has_started);
        collect(5);
        int collections = GC_get_gc_no() - before;
        GC_set_on_collection_event(NULL);
        GC_set_start_callback(NULL);
        collect(2);
        assert(marks == collections && starts == collections && stops >= collections)",
    );
    host.trace("");
    host.succeed("");
}

#[test]
fn floating_point_traps_do_not_fire_and_the_flags_stay() {
    for traps in ["0", "FE_ALL_EXCEPT"] {
        let host = Host::c(&format!(
            "feclearexcept(FE_ALL_EXCEPT), feenableexcept({traps}), fesetround(FE_UPWARD);
            collect(30), GC_gcollect();
            if (is_new_child()) collect(3); else wait_for(1);
            assert(!fetestexcept(FE_ALL_EXCEPT) && fegetexcept() == {traps});
            assert(fegetround() == FE_UPWARD)"
        ));
        host.trace("GC_TRACER_LIVE=live");
    }
}

#[test]
fn errno_the_signal_mask_and_the_handlers_stay_when_a_write_fails() {
    let host = Host::c(
        "sigset_t before = {0}, after = {0};
        sigprocmask(SIG_BLOCK, NULL, &before);
        errno = 0, GC_gcollect(), assert(errno == 0);
        sigprocmask(SIG_BLOCK, NULL, &after);
        assert(!memcmp(&before, &after, sizeof before));
        assert(signal(SIGPIPE, SIG_DFL) == SIG_DFL && signal(SIGXFSZ, SIG_DFL) == SIG_DFL)",
    );
    host.succeed("GC_TRACER_LOG=/dev/full");
}

#[test]
fn there_is_no_thread_no_open_descriptor_and_little_address_space() {
    let host = Host::whole_c(
        r#"int main(void) {
          long pages;
          start_libgc(), collect(20);
          printf("%d %d ", count_entries("/proc/self/task"), count_entries("/proc/self/fd"));
          assert(fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) == 1);
          printf("%ld", pages * getpagesize() >> 20);
        }"#,
    );
    let plain = String::from_utf8(host.run_plain("GC_MARKERS=1").stdout).unwrap();
    let traced = host.succeed("GC_MARKERS=1 GC_TRACER_LOG=gc.log");
    let (counts, mebibytes) = traced.rsplit_once(' ').unwrap();
    assert!(
        plain.starts_with(&format!("{counts} ")) && counts.starts_with("1 "),
        "{plain}, {traced}"
    );
    assert!(mebibytes.parse::<u32>().unwrap() < 32, "{traced}");
    assert!(Log::new(&host.read("gc.log")).0.len() > 20);
}

#[test]
fn lines_and_the_programs_own_output_share_standard_error() {
    let host = Host::c(r#"for (int n = 0; n < 5; n++) fputs("its own\n", stderr), collect(1)"#);
    let printed = host.succeed("GC_TRACER_LOG=/dev/stderr 2>errors");
    let errors = host.read("errors");
    assert_eq!(errors.lines().filter(|&line| line == "its own").count(), 5);
    Log::new(&errors.replace("its own\n", "")).agreeing_with(&printed);
}

#[test]
fn no_line_lands_in_a_file_that_the_program_opens_after_closefrom() {
    let host = Host::c(
        r#"collect(2), closefrom(2);
        for (int count = 0; count < 8; count++) open("data", O_WRONLY | O_CREAT | O_APPEND, 0600);
        collect(2);
        if (is_new_child()) collect(2); else wait_for(1)"#,
    );
    let host = host.prepare("mkfifo pipe");
    host.trace("");
    host.succeed("GC_TRACER_LOG=/dev/stderr 2>errors");
    host.succeed("GC_TRACER_LOG=pipe");
    assert_eq!(host.read("data"), "");
}

#[test]
fn a_pipe_that_is_full_or_closed_costs_only_lines() {
    let source = "int main(void) {
      start_libgc(), collect(100);
      assert(read(3, (char[1]){0}, 1) == 1);
      close(3), collect(2);
    }";
    // The pipe is opened this late so that the program is its only reader.
    let host = Host::new("sh -c 'exec ./program 3<>pipe 4>pipe'").prepare("mkfifo pipe");
    host.compile(source, "-lgc -o program").succeed("GC_TRACER_LOG=/dev/fd/4");
}

#[test]
fn a_limit_on_the_size_of_files_leaves_whole_lines_and_raises_no_signal() {
    let host = Host::c(
        "collect(2);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){10000, 10000}), collect(20);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}), collect(2)",
    );
    host.succeed("GC_TRACER_LOG=gc.log");
    assert!((3..20).contains(&Log::new(&host.read("gc.log")).0.len()));
}

#[test]
fn the_log_goes_on_after_its_folder_or_the_descriptors_were_gone() {
    let host = Host::c(
        r#"struct rlimit usual;
        assert(!unlink("logs/gc.log") && !rmdir("logs")), collect(2), mkdir("logs", 0700);
        getrlimit(RLIMIT_NOFILE, &usual);
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), collect(2);
        setrlimit(RLIMIT_NOFILE, &usual), GC_gcollect()"#,
    );
    let host = host.prepare("mkdir logs");
    host.succeed("GC_TRACER_LOG=logs/gc.log");
    assert_eq!(Log::new(&host.read("logs/gc.log")).0.len(), 1);
}

/// `unshare` refuses a process that has a second thread.
#[test]
fn the_program_can_lock_itself_up_and_standard_error_still_gets_lines() {
    let host = Host::c(
        r#"collect(2), mkdir("jail", 0700);
        assert(!unshare(CLONE_VM));
        if (!geteuid()) assert(!chroot("jail") && !chdir("/") && !setuid(65534));
        collect(2)"#,
    );
    let output = host.run("GC_MARKERS=1 GC_TRACER_LOG=/dev/stderr");
    let [printed, lines] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Log::new(&lines).agreeing_with(&printed);
    host.succeed("GC_MARKERS=1 GC_TRACER_LOG=gc.log GC_TRACER_LIVE=live");
    assert!(host.read_all("jail").is_empty());
}

#[test]
fn a_sandbox_that_refuses_our_calls_costs_only_lines() {
    let host = Host::whole_c(
        "#include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #define REFUSE(call) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##call, 0, 1), \\
                             BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM)
        int main(void) {
          struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), REFUSE(openat),
              REFUSE(getrusage), REFUSE(getrandom), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
          start_libgc();
          prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
          assert(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){8, rules}));
          collect(3);
          if (is_new_child()) collect(3); else wait_for(1);
        }",
    );
    host.succeed("GC_TRACER_LOG=gc.log");
    assert_eq!(Log::new(&host.read("gc.log")).0.len(), 1);
}

#[test]
fn a_thread_that_is_being_cancelled_finishes_its_collections() {
    let host = Host::c(
        "void *cancelled(void *unused) {
          pthread_cancel(pthread_self()), churn((void *)50), collect(2);
          return kept;
        }
        void *result;
        pthread_join(spawn(cancelled, 0), &result);
        assert(result == kept)",
    );
    host.trace("");
}

#[test]
fn a_bad_path_gets_one_line_however_many_children_collect() {
    let host = Host::c("if (is_new_child()) collect(2); else wait_for(1)");
    for variable in ["GC_TRACER_LOG", "GC_TRACER_METRICS"] {
        let output = host.run(&format!("{variable}=absent/file"));
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(errors.starts_with(&format!("gc-tracer: {variable}: cannot write ")), "{errors}");
        assert!(output.status.success() && errors.lines().count() == 1, "{errors}");
    }
}

#[test]
fn a_program_without_libgc_is_left_alone() {
    let host =
        Host::new("sh -c 'echo $GC_TRACER_LOG $GC_TRACER_METRICS; ls; ls /proc/$$/task | wc -l'");
    assert_eq!(host.succeed("GC_TRACER_LOG=a GC_TRACER_METRICS=b"), "a b\n1\n");
}
