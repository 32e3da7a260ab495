// Programs on libgc that know nothing of the adapter: `programs NAME` runs one. `.ci/c` runs them all.
//
// Each process prints `counts PID COLLECTIONS BYTES`: what libgc counted in it, up to its last
// collection. The log must agree.
#define _GNU_SOURCE
#define GC_THREADS

#include <assert.h>
#include <errno.h>
#include <gc.h>
#include <gc/gc_mark.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static struct GC_prof_stats_s at_fork;
static char *own_path;
static void *kept[64];

static void print_counts(void) {
  struct GC_prof_stats_s now;
  GC_disable();
  GC_get_prof_stats(&now, sizeof now);
  printf("counts %d %lu %lu\n", getpid(), (unsigned long)(now.gc_no - at_fork.gc_no),
         (unsigned long)(now.allocd_bytes_before_gc - at_fork.allocd_bytes_before_gc));
  fflush(stdout);
}

static void *churn(void *lists) {
  for (long round = 0; round < (long)lists; round++) {
    void **list = NULL;
    for (int length = 0; length < 5000; length++) {
      void **cell = GC_MALLOC(32);
      *cell = list;
      list = cell;
    }
    kept[round % 64] = list;
  }
  return NULL;
}

static void collect(int times) {
  while (times--) churn((void *)2), GC_gcollect();
}

static void threads(void) {
  pthread_t others[3];
  for (int index = 0; index < 3; index++) pthread_create(&others[index], NULL, churn, (void *)300);
  for (int index = 0; index < 3; index++) pthread_join(others[index], NULL);
  print_counts();
}

// With so little time, marking often takes several pauses.
static void incremental(void) {
  struct GC_timeval_s limit = {0, 1000};
  GC_enable_incremental();
  assert(GC_is_incremental_mode());
  GC_set_time_limit_tv(limit);
  churn((void *)600);
  collect(1);
  print_counts();
}

static int marks, starts;
static void count_marks(GC_EventType event) { marks += event == GC_EVENT_MARK_END; }
static void count_starts(void) { starts++; }

static void own_callbacks(void) {
  assert(!GC_get_on_collection_event() && !GC_get_start_callback());
  GC_word before = GC_get_gc_no();
  GC_set_on_collection_event(count_marks);
  GC_set_start_callback(count_starts);
  assert(GC_get_on_collection_event() == count_marks && GC_get_start_callback() == count_starts);
  collect(5);
  int collections = GC_get_gc_no() - before;
  GC_set_on_collection_event(NULL);
  GC_set_start_callback(NULL);
  collect(2);
  assert(marks == collections && starts == collections);
  print_counts();
}

static int is_marking;
static void note_marking(GC_EventType event) { is_marking = event == GC_EVENT_MARK_START; }
static int stop_if_marking(void) { return is_marking; }

static void gives_up(void) {
  GC_set_on_collection_event(note_marking);
  churn((void *)2);
  assert(!GC_try_to_collect(stop_if_marking));
  collect(2);
  print_counts();
}

static sem_t ready;

static void *sleep_on(void *unused) {
  for (;;) pause();
  return unused;
}

static void *stop_late(void *unused) {
  sigset_t all, previous, pending;
  pthread_setname_np(pthread_self(), "slow poke");
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &previous); // libgc replaces pthread_sigmask with one that refuses
  sem_post(&ready);
  do usleep(1000), sigpending(&pending);
  while (!sigismember(&pending, GC_get_suspend_signal()));
  usleep(1500000);
  sigprocmask(SIG_SETMASK, &previous, NULL);
  return sleep_on(unused);
}

static void late_thread(void) {
  pthread_t thread;
  for (int index = 0; index < 5; index++) pthread_create(&thread, NULL, sleep_on, NULL);
  collect(10);
  sem_init(&ready, 0, 0);
  pthread_create(&thread, NULL, stop_late, NULL);
  sem_wait(&ready);
  collect(2);
  print_counts();
}

static void wait_for(int children) {
  for (int status; children--;) assert(wait(&status) > 0 && status == 0);
}

// The children collect at once, in another folder, and each ends in its own way.
static void children(void) {
  char *const arguments[] = {"true", NULL};
  char *const environment[] = {"WORD=word", NULL};
  collect(2);
  for (int way = 0; way < 8; way++) {
    if (fork()) continue;
    GC_get_prof_stats(&at_fork, sizeof at_fork);
    assert(chdir("elsewhere") == 0);
    collect(20);
    print_counts();
    if (way == 0) exit(0);
    if (way == 1) _exit(0);
    if (way == 2) _Exit(0);
    if (way == 3) execv("/bin/true", arguments);
    if (way == 4) execvp("true", arguments);
    if (way == 5) execve("/bin/true", arguments, environment);
    if (way == 6) execlp("true", "true", NULL);
    execle("/bin/sh", "sh", "-c", "test $1$2$3$4$WORD = abcdword", "sh", "a", "b", "c", "d", NULL,
           environment);
    abort();
  }
  if (!vfork()) execl(own_path, own_path, "threads", NULL), _exit(1);
  collect(20);
  wait_for(9);
  print_counts();
}

static void forks_while_collecting(void) {
  pthread_t other;
  pthread_create(&other, NULL, churn, (void *)400);
  for (int round = 0; round < 20; round++) {
    if (!fork()) {
      GC_get_prof_stats(&at_fork, sizeof at_fork);
      collect(1);
      print_counts();
      _exit(0);
    }
    wait_for(1);
  }
  pthread_join(other, NULL);
  print_counts();
}

static void failed_exec(void) {
  for (int round = 0; round < 3; round++) {
    collect(2);
    assert(execl("./absent", "absent", NULL) == -1 && errno == ENOENT);
  }
  collect(2);
  print_counts();
}

static void *outlive_main(void *unused) {
  collect(20);
  print_counts();
  return unused;
}

// The process must end with its last thread. libgc's markers would keep it alive, so it has none.
static void main_thread_exits(void) {
  pthread_t other;
  pthread_create(&other, NULL, outlive_main, NULL);
  pthread_exit(NULL);
}

static void slow_down(GC_EventType event) {
  if (event == GC_EVENT_MARK_START) usleep(60000);
}

static void *collect_slowly(void *unused) {
  GC_set_on_collection_event(slow_down);
  GC_gcollect();
  return unused;
}

// As in a server with a thread for each request, the threads that collect soon exit. A child does
// it, since its first collection is then not on its main thread.
static void short_lived_threads(void) {
  print_counts();
  if (fork()) return wait_for(1);
  GC_get_prof_stats(&at_fork, sizeof at_fork);
  GC_enable();
  for (int round = 0; round < 6; round++) {
    pthread_t thread;
    pthread_create(&thread, NULL, collect_slowly, NULL);
    pthread_join(thread, NULL);
  }
  print_counts();
}

static void exit_now(int signal_number) { _exit(signal_number != SIGALRM); }

static void waits_for_signals(void) {
  sigset_t terminate;
  int received;
  sigemptyset(&terminate);
  sigaddset(&terminate, SIGTERM);
  collect(2);
  sigprocmask(SIG_BLOCK, &terminate, NULL);
  kill(getpid(), SIGTERM);
  collect(2);
  assert(sigwait(&terminate, &received) == 0);
  print_counts();
  signal(SIGALRM, exit_now);
  raise(SIGALRM);
}

static void exit_in_pause(GC_EventType event) {
  if (event == GC_EVENT_MARK_START) exit(0);
}

static void exits_in_a_pause(void) {
  collect(3);
  print_counts();
  GC_enable();
  GC_set_on_collection_event(exit_in_pause);
  GC_gcollect();
  abort();
}

// For a start that the loader has held up, after which the log may begin at any collection.
static void collects_until_logged(void) {
  struct stat log;
  do collect(1), usleep(1000);
  while (stat("gc.log", &log) != 0 || log.st_size == 0);
}

// In a plugin, this runs under the dynamic loader's lock.
__attribute__((constructor)) static void at_load(void) {
  if (getenv("INIT_AT_LOAD")) GC_INIT();
}

int main(int count, char **arguments) {
#define PROGRAM(name) {#name, name}
  static const struct { const char *name; void (*run)(void); } programs[] = {
      PROGRAM(threads), PROGRAM(incremental), PROGRAM(own_callbacks), PROGRAM(gives_up),
      PROGRAM(late_thread), PROGRAM(children), PROGRAM(forks_while_collecting),
      PROGRAM(failed_exec), PROGRAM(main_thread_exits), PROGRAM(waits_for_signals),
      PROGRAM(exits_in_a_pause), PROGRAM(collects_until_logged),
      PROGRAM(short_lived_threads),
  };
  own_path = arguments[0];
  GC_set_handle_fork(1);
  GC_INIT();
  for (size_t index = 0; count == 2 && index < sizeof programs / sizeof *programs; index++) {
    if (!strcmp(arguments[1], programs[index].name)) return programs[index].run(), 0;
  }
  return 2;
}
