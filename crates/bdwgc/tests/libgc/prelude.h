// What the tests' programs share. They use libgc, and know nothing of the adapter.
#define _GNU_SOURCE
#define GC_THREADS
#define GC_NO_DLOPEN

#include <assert.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <gc.h>
#include <gc/gc_mark.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static struct GC_prof_stats_s at_fork;
void *kept[64];

// Prints what libgc has counted in this process, up to its last collection. The log must agree.
static void print_counts(void) {
  struct GC_prof_stats_s now;
  GC_disable();
  GC_get_prof_stats(&now, sizeof now);
  printf("counts %d %lu %lu\n", getpid(), (unsigned long)(now.gc_no - at_fork.gc_no),
         (unsigned long)(now.allocd_bytes_before_gc - at_fork.allocd_bytes_before_gc));
  fflush(stdout);
}

static void start_libgc(void) {
  GC_set_handle_fork(1);
  GC_INIT();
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

static pthread_t spawn(void *(*run)(void *), long argument) {
  pthread_t thread;
  assert(!pthread_create(&thread, NULL, run, (void *)argument));
  return thread;
}

static void *sleep_on(void *unused) {
  for (;;) pause();
  return unused;
}

static int is_new_child(void) {
  if (fork()) return 0;
  GC_get_prof_stats(&at_fork, sizeof at_fork);
  return 1;
}

static void wait_for(int children) {
  for (int status; children--;) assert(wait(&status) > 0 && status == 0);
}

static int count_entries(const char *folder) {
  int count = 0;
  DIR *entries = opendir(folder);
  for (struct dirent *entry; (entry = readdir(entries));) count += entry->d_name[0] != '.';
  closedir(entries);
  return count;
}

static sem_t is_blocking;

// A thread that blocks the suspend signal, until the shell command `until` has ended in a pause.
static void *stop_late(void *until) {
  sigset_t all, previous, pending;
  pthread_setname_np(pthread_self(), "slow poke");
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &previous); // libgc replaces pthread_sigmask with one that refuses
  sem_post(&is_blocking);
  do usleep(1000), sigpending(&pending);
  while (!sigismember(&pending, GC_get_suspend_signal()));
  assert(system(until) == 0);
  sigprocmask(SIG_SETMASK, &previous, NULL);
  return sleep_on(NULL);
}

// After some ordinary collections, one waits for that thread among five others.
static void collect_with_a_late_thread(const char *until) {
  for (int count = 0; count < 5; count++) spawn(sleep_on, 0);
  collect(10);
  sem_init(&is_blocking, 0, 0);
  spawn(stop_late, (long)until);
  sem_wait(&is_blocking);
  collect(2);
}
