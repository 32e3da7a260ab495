// Hosts that a careless library would harm. The argument names one. `promises.rs` runs them.
#define _GNU_SOURCE

#include "expect.h"

#include <dirent.h>
#include <fenv.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
  gct_tracer *tracer;
  gct_recorders *recorders;
  gct_recorder *recorder;
  gct_safepoint *safepoint;
  gct_reader *reader;
  gct_timeline *timeline;
  gct_profiler *profiler;
  gct_sampler *sampler;
  const gct_reason *reason;
} heap;

static heap new_heap(void) {
  heap made;
  gct_builder *builder;
  OK(gct_reason_register("heap full", &made.reason));
  OK(gct_builder_new(&builder));
  OK(gct_builder_timeline(builder, 64));
  OK(gct_tracer_new(builder, &made.tracer));
  gct_builder_free(builder);
  OK(gct_recorders_new(made.tracer, &made.recorders));
  OK(gct_mutator_new(made.recorders, &made.recorder));
  OK(gct_safepoint_new(made.recorder, &made.safepoint));
  OK(gct_reader_new(made.tracer, &made.reader));
  OK(gct_timeline_new(made.tracer, &made.timeline));
  OK(gct_profiler_new(made.tracer, &made.profiler));
  OK(gct_profiler_start(made.profiler, 1));
  OK(gct_sampler_new(made.profiler, &made.sampler));
  return made;
}

static void collect(heap in) {
  gct_outcome outcome = gct_outcome_of(GCT_KIND_FULL);
  outcome.reason = in.reason;
  OK(gct_begin_pause(in.tracer));
  OK(gct_at_safepoint(in.safepoint));
  OK(gct_world_stopped(in.tracer));
  OK(gct_start_lap(in.recorder));
  OK(gct_lap(in.recorder, GCT_PHASE_MARKING, 1000));
  OK(gct_end_pause(in.tracer, &outcome, NULL));
}

static bool one_frame(void *function, size_t depth, gct_frame *frame) {
  frame->function = function;
  return depth == 0;
}

static gct_token *allocate(heap in, char *function) {
  gct_token *token;
  OK(gct_sampler_allocated(in.sampler, 1 << 20, one_frame, function, &token));
  return token;
}

static gct_result start_monitor(gct_monitor **out) {
  gct_monitor_builder *builder;
  OK(gct_monitor_builder_new(&builder));
  OK(gct_monitor_log_file(builder, "gc.log"));
  OK(gct_monitor_metrics_file(builder, "gc.prom"));
  OK(gct_monitor_save_profiles(builder, "profiles", 1000 * MS));
  return gct_monitor_start(builder, out);
}

static void use_without_a_monitor(void) {
  heap used = new_heap();
  collect(used);
  gct_token_release(allocate(used, "main"));
  OK(gct_profiler_keep_live_file(used.profiler, "live"));
  OK(gct_timeline_write(used.timeline, "timeline.json"));
  OK(gct_profiler_write(used.profiler, "heap.pb.gz"));
}

static void use_a_monitor(void) {
  gct_monitor *monitor;
  heap used = new_heap();
  OK(start_monitor(&monitor));
  OK(gct_monitor_watch(monitor, used.tracer));
  OK(gct_monitor_watch_profile(monitor, used.profiler));
  collect(used);
  OK(gct_monitor_stop(monitor));
}

static int entries_in(const char *path) {
  int count = -2;
  DIR *folder = opendir(path);
  while (readdir(folder)) count++;
  closedir(folder);
  return count;
}

static void counts_threads(void) {
  use_without_a_monitor();
  EXPECT(entries_in("/proc/self/task") == 1);
}

static void counts_descriptors(void) {
  int before = entries_in("/proc/self/fd");
  use_without_a_monitor();
  use_a_monitor();
  EXPECT(entries_in("/proc/self/fd") == before);
}

static void closes_its_pipe(void) {
  heap used = new_heap();
  int ends[2];
  EXPECT(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], 50) == 50);
  signal(SIGPIPE, SIG_DFL);
  REFUSED(gct_timeline_write(used.timeline, "/dev/fd/50"), GCT_ERROR_IO, "Broken pipe");
  REFUSED(gct_profiler_write(used.profiler, "/dev/fd/50"), GCT_ERROR_IO, "Broken pipe");

  // A signal of its own that is waiting must not be taken for ours.
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGPIPE);
  sigprocmask(SIG_BLOCK, &set, NULL);
  raise(SIGPIPE);
  REFUSED(gct_timeline_write(used.timeline, "/dev/fd/50"), GCT_ERROR_IO, "Broken pipe");
  EXPECT(sigpending(&set) == 0 && sigismember(&set, SIGPIPE));
}

static void limits_its_files(void) {
  heap used = new_heap();
  gct_monitor *monitor;
  gct_monitor_builder *builder;
  EXPECT(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}) == 0);
  REFUSED(gct_timeline_write(used.timeline, "timeline.json"), GCT_ERROR_IO, "too large");
  REFUSED(gct_profiler_write(used.profiler, "heap.pb.gz"), GCT_ERROR_IO, "too large");
  REFUSED(start_monitor(&monitor), GCT_ERROR_IO, "too large");
  OK(gct_profiler_keep_live_file(used.profiler, "live"));
  setenv("GC_TRACER_SLOW_PAUSES", "slow", 1);
  REFUSED(gct_monitor_builder_from_env(&builder), GCT_ERROR_IO, "too large");
}

static sem_t has_settled;

static bool never_returns(void *context, size_t depth, gct_frame *frame) {
  (void)context, (void)depth, (void)frame;
  sem_post(&has_settled);
  for (;;) pause();
  return false;
}

static void *stop_in_a_sample(void *profiler) {
  gct_sampler *sampler;
  gct_token *token;
  OK(gct_sampler_new(profiler, &sampler));
  gct_sampler_allocated(sampler, 1 << 20, never_returns, NULL, &token);
  return NULL;
}

static void stops_a_thread_in_a_sample(void) {
  heap used = new_heap();
  pthread_t thread;
  alarm(60);
  sem_init(&has_settled, 0, 0);
  pthread_create(&thread, NULL, stop_in_a_sample, used.profiler);
  sem_wait(&has_settled);
  allocate(used, "main");
  OK(gct_profiler_write(used.profiler, "heap.pb.gz"));
}

static void is_killed(void) {
  heap used = new_heap();
  REFUSED(gct_profiler_keep_live_file(used.profiler, "program.c/live"), GCT_ERROR_IO, "program.c/live");
  OK(gct_profiler_keep_live_file(used.profiler, "live"));
  allocate(used, "leaks");
  gct_token_release(allocate(used, "frees"));
  raise(SIGKILL);
}

static void *use_with_a_cancellation_pending(void *has_finished) {
  pthread_cancel(pthread_self());
  use_without_a_monitor();
  use_a_monitor();
  *(bool *)has_finished = true;
  pthread_testcancel();
  return NULL;
}

static void cancels_a_thread(void) {
  pthread_t thread;
  bool has_finished = false;
  void *result;
  pthread_create(&thread, NULL, use_with_a_cancellation_pending, &has_finished);
  pthread_join(thread, &result);
  EXPECT(has_finished && result == PTHREAD_CANCELED);
}

static void *call(void *function) { return (*(void (**)(void))function)(), NULL; }

static void on_a_stack_of(size_t kibibytes, void (*function)(void)) {
  pthread_t thread;
  pthread_attr_t settings;
  pthread_attr_init(&settings);
  EXPECT(!pthread_attr_setstacksize(&settings, kibibytes << 10));
  EXPECT(!pthread_create(&thread, &settings, call, &function) && !pthread_join(thread, NULL));
}

// These sizes are the manual's, which only an optimized library fits. So `.ci/c` runs this one.
static void has_small_stacks(void) {
  on_a_stack_of(32, use_a_monitor);
  on_a_stack_of(96, use_without_a_monitor);
}

// Once it is set up, any system call but these two kills it.
static void enters_a_sandbox(void) {
  heap used = new_heap();
  gct_token *token = allocate(used, "main");
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clock_gettime, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 1, 0),
      BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  EXPECT(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
  for (int count = 0; count < 20; count++) collect(used);
  gct_token_release(token);
  gct_totals totals;
  OK(gct_read_totals(used.reader, &totals, sizeof totals));
  _exit(totals.full_collections != 20);
}

#ifdef __GLIBC__
static void enables_traps(void) {
  feenableexcept(FE_ALL_EXCEPT);
  use_a_monitor();
}

// A thread stops for good at one of its calls of the C library, as if a fork had caught it there.
static __thread int mallocs_left, clock_reads_left;
static bool has_stopped;

static void stop_at(int *calls_left) {
  if (*calls_left == 0 || --*calls_left > 0) return;
  has_stopped = true;
  sem_post(&has_settled);
  for (;;) pause();
}

void *__libc_malloc(size_t);
void *malloc(size_t bytes) { return stop_at(&mallocs_left), __libc_malloc(bytes); }

int clock_gettime(clockid_t clock, struct timespec *time) {
  return stop_at(&clock_reads_left), syscall(SYS_clock_gettime, clock, time);
}

static void *set_up_until_stopped(void *calls) {
  mallocs_left = ((int *)calls)[0], clock_reads_left = ((int *)calls)[1];
  collect(new_heap());
  mallocs_left = clock_reads_left = 0;
  sem_post(&has_settled);
  return NULL;
}

// Returns the child's exit code.
static int wait_for(pid_t child) {
  int status;
  EXPECT(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) != 1);
  return WEXITSTATUS(status);
}

// Returns false if the thread finished with fewer calls than that.
static bool fork_at_call(int mallocs, int clock_reads) {
  pid_t parent = fork();
  if (parent != 0) return wait_for(parent) == 0;
  pthread_t thread;
  alarm(60);
  sem_init(&has_settled, 0, 0);
  pthread_create(&thread, NULL, set_up_until_stopped, (int[]){mallocs, clock_reads});
  sem_wait(&has_settled);
  pid_t child = fork();
  if (child == 0) {
    alarm(30);
    use_without_a_monitor();
    _exit(0);
  }
  wait_for(child);
  _exit(has_stopped ? 0 : 2);
}

static void counts_mallocs(void) {
  heap used = new_heap();
  char function[16];
  OK(gct_profiler_keep_live_file(used.profiler, "live"));
  mallocs_left = 1000000;
  for (int number = 0; number < 5000; number++) {
    sprintf(function, "f%d", number);
    allocate(used, function);
  }
  EXPECT(mallocs_left == 1000000);
}

static void forks_during_calibration(void) { EXPECT(fork_at_call(0, 1)); }

static void forks_at_each_malloc(void) {
  gct_tracer *calibrated;
  OK(gct_tracer_new(NULL, &calibrated));
  int mallocs = 1;
  while (fork_at_call(mallocs, 0)) mallocs++;
  EXPECT(mallocs > 10);
}
#endif

int main(int count, char **arguments) {
#define HOST(name) if (count == 2 && strcmp(arguments[1], #name) == 0) return name(), 0
  HOST(counts_threads);
  HOST(counts_descriptors);
  HOST(closes_its_pipe);
  HOST(limits_its_files);
  HOST(stops_a_thread_in_a_sample);
  HOST(is_killed);
  HOST(cancels_a_thread);
  HOST(has_small_stacks);
  HOST(enters_a_sandbox);
#ifdef __GLIBC__
  HOST(enables_traps);
  HOST(counts_mallocs);
  HOST(forks_during_calibration);
  HOST(forks_at_each_malloc);
#endif
  EXPECT(!"the argument names a host");
}
