// A small mark-and-sweep collector that stops its threads by signal. It is C99, and C++ too.
//
// One thread blocks signals around a slow call, and so holds up a pause. The tracer names it:
//
//     cc collector.c -pthread $(pkg-config --cflags --libs gc-tracer) -o collector
//     GC_TRACER_LOG=gc.log ./collector
//     gc-tracer report gc.log
#define _POSIX_C_SOURCE 200809L

#include <gc_tracer.h>

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { THREADS = 3, ROOTS = 16, LIST_CELLS = 100, HEAP_CELLS = 20000 };
enum { STOP_SIGNAL = SIGUSR1, RESUME_SIGNAL = SIGUSR2 };

typedef struct cell {
  struct cell *next;
  long value;
  bool is_marked;
} cell;

typedef struct mutator {
  const char *name;
  pthread_t thread;
  bool is_attached;
  cell *roots[ROOTS];
  gct_recorder *recorder;
  gct_counter *counter;
  gct_safepoint *safepoint;
} mutator;

// This lock guards the free list, the roots, the counts below and the tracer.
static pthread_mutex_t gc_lock = PTHREAD_MUTEX_INITIALIZER;
static cell heap[HEAP_CELLS], *free_list;
static size_t free_cells;
static uint64_t collections, allocated_bytes;
static bool is_done;
static mutator mutators[THREADS];

static __thread mutator *self;
static sem_t answers;

static gct_tracer *tracer;
static gct_recorders *recorders;
static gct_collection *record;
static gct_phase sweep_phase;
static const gct_reason *heap_full;

static void check(gct_result result) {
  if (result < 0) {
    fprintf(stderr, "collector: %s\n", gct_last_error());
    exit(1);
  }
}

// ---- Stopping the world

static void on_stop(int signal_number) {
  int saved_errno = errno;
  sigset_t all_but_resume;
  (void)signal_number;
  // The stamp comes before the answer, so the collector is sure to see it.
  gct_at_safepoint(self->safepoint);
  sem_post(&answers);
  sigfillset(&all_but_resume);
  sigdelset(&all_but_resume, RESUME_SIGNAL);
  sigsuspend(&all_but_resume);
  sem_post(&answers);
  errno = saved_errno;
}

static void on_resume(int signal_number) { (void)signal_number; }

static void handle(int signal_number, void (*handler)(int)) {
  static struct sigaction action;
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);
  sigaction(signal_number, &action, NULL);
}

static void signal_others_and_wait(int signal_number) {
  int waiting = 0;
  for (mutator *other = mutators; other < mutators + THREADS; other++) {
    if (other->is_attached && other != self) {
      pthread_kill(other->thread, signal_number);
      waiting++;
    }
  }
  while (waiting > 0) waiting -= sem_wait(&answers) == 0;
}

// ---- The collector

static uint64_t mark(void) {
  uint64_t bytes = 0;
  for (int thread = 0; thread < THREADS; thread++) {
    for (int root = 0; root < ROOTS; root++) {
      for (cell *live = mutators[thread].roots[root]; live; live = live->next) {
        live->is_marked = true;
        bytes += sizeof *live;
      }
    }
  }
  return bytes;
}

static void sweep(void) {
  free_list = NULL;
  free_cells = 0;
  for (cell *each = heap; each < heap + HEAP_CELLS; each++) {
    if (!each->is_marked) {
      each->next = free_list;
      free_list = each;
      free_cells++;
    }
    each->is_marked = false;
  }
}

static gct_heap_size heap_size(void) {
  gct_heap_size size = {(HEAP_CELLS - free_cells) * sizeof(cell), sizeof heap, GCT_UNKNOWN};
  return size;
}

static void explain_if_slow(void) {
  gct_figures figures;
  char sentence[512];
  check(gct_collection_figures(record, &figures, sizeof figures));
  if (figures.cause != GCT_CAUSE_USUAL) {
    check(gct_collection_text(record, GCT_TEXT_EXPLANATION, sentence, sizeof sentence, NULL));
    puts(sentence);
  }
}

// Nothing between the two signals may allocate or lock, since a stopped thread may be in malloc.
static void collect(void) {
  gct_outcome outcome = gct_outcome_of(GCT_KIND_FULL);
  outcome.reason = heap_full;
  outcome.before = heap_size();

  gct_at_safepoint(self->safepoint); // nobody waits for the thread that collects
  gct_begin_pause(tracer);
  signal_others_and_wait(STOP_SIGNAL);
  gct_world_stopped(tracer);

  gct_start_lap(self->recorder);
  gct_lap(self->recorder, GCT_PHASE_MARKING, mark());
  sweep();
  gct_lap(self->recorder, sweep_phase, sizeof heap);

  outcome.after = heap_size();
  gct_result ended = gct_end_pause(tracer, &outcome, record);
  signal_others_and_wait(RESUME_SIGNAL);

  check(ended);
  collections++;
  explain_if_slow();
}

// Replaces one of this thread's roots with a new list. Returns null once the program is done.
static cell *allocate_list(int root) {
  pthread_mutex_lock(&gc_lock);
  cell *list = NULL;
  if (!is_done) {
    if (free_cells < LIST_CELLS) collect();
    cell *last = list = free_list;
    for (int taken = 1; taken < LIST_CELLS; taken++) last = last->next;
    free_list = last->next;
    free_cells -= LIST_CELLS;
    last->next = NULL;
    self->roots[root] = list;
    allocated_bytes += LIST_CELLS * sizeof(cell);
    gct_count(self->counter, LIST_CELLS * sizeof(cell));
  }
  pthread_mutex_unlock(&gc_lock);
  return list;
}

static void attach(mutator *thread) {
  self = thread;
  check(gct_mutator_new(recorders, &self->recorder));
  check(gct_recorder_set_name(self->recorder, self->name));
  check(gct_recorder_counter(self->recorder, GCT_SPACE_OLD, &self->counter));
  check(gct_safepoint_new(self->recorder, &self->safepoint));
  pthread_mutex_lock(&gc_lock);
  self->is_attached = true;
  pthread_mutex_unlock(&gc_lock);
}

static void detach(void) {
  pthread_mutex_lock(&gc_lock);
  self->is_attached = false;
  pthread_mutex_unlock(&gc_lock);
  gct_safepoint_free(self->safepoint);
  gct_recorder_free(self->recorder);
}

// ---- The program

static void sleep_ms(long milliseconds) {
  struct timespec left = {0, milliseconds * 1000000};
  while (nanosleep(&left, &left) != 0) continue;
}

static void *build_lists(void *thread) {
  attach((mutator *)thread);
  cell *list;
  for (long round = 0; (list = allocate_list(round % ROOTS)); round++) {
    for (; list; list = list->next) list->value = round;
    // The oldest list has been through collections, and must be as it was.
    for (cell *old = self->roots[(round + 1) % ROOTS]; old; old = old->next) {
      if (old->value != round + 1 - ROOTS) abort();
    }
  }
  detach();
  return NULL;
}

static void wait_for_collections(uint64_t count) {
  pthread_mutex_lock(&gc_lock);
  for (uint64_t until = collections + count; collections < until;) {
    pthread_mutex_unlock(&gc_lock);
    sleep_ms(1);
    pthread_mutex_lock(&gc_lock);
  }
  pthread_mutex_unlock(&gc_lock);
}

// The culprit. Like some libraries, it blocks every signal around a slow call.
static void *write_logs(void *thread) {
  sigset_t all, previous;
  attach((mutator *)thread);
  wait_for_collections(20);

  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &previous);
  sleep_ms(500);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);

  wait_for_collections(5);
  pthread_mutex_lock(&gc_lock);
  is_done = true;
  pthread_mutex_unlock(&gc_lock);
  detach();
  return NULL;
}

static gct_monitor *start_tracing(void) {
  gct_builder *builder;
  check(gct_builder_new(&builder));
  check(gct_builder_phase(builder, "sweep", GCT_CLASS_PAUSE, &sweep_phase));
  check(gct_builder_timeline(builder, 1024));
  check(gct_tracer_new(builder, &tracer));
  gct_builder_free(builder);
  check(gct_recorders_new(tracer, &recorders));
  check(gct_collection_new(&record));
  check(gct_reason_register("heap full", &heap_full));

  gct_monitor_builder *settings;
  gct_monitor *monitor;
  check(gct_monitor_builder_from_env(&settings));
  check(gct_monitor_start(settings, &monitor));
  check(gct_monitor_watch(monitor, tracer));
  return monitor;
}

// Returns whether the tracer's counts are the collector's own.
static bool stop_tracing(gct_monitor *monitor) {
  gct_reader *reader;
  gct_totals totals;
  check(gct_sample(tracer));
  check(gct_reader_new(tracer, &reader));
  check(gct_read_totals(reader, &totals, sizeof totals));
  printf("%llu collections, %llu bytes allocated, %.1f ms paused\n",
         (unsigned long long)totals.full_collections,
         (unsigned long long)totals.allocated.total_bytes, totals.paused_ns / 1e6);

  check(gct_monitor_stop(monitor));
  gct_reader_free(reader);
  gct_collection_free(record);
  gct_recorders_free(recorders);
  gct_tracer_free(tracer);
  return totals.full_collections == collections &&
         totals.allocated.total_bytes == allocated_bytes && totals.misuses == 0;
}

int main(void) {
  static const char *const names[THREADS] = {"log writer", "parser", "interpreter"};
  sem_init(&answers, 0, 0);
  handle(STOP_SIGNAL, on_stop);
  handle(RESUME_SIGNAL, on_resume);
  sweep();
  gct_monitor *monitor = start_tracing();

  pthread_mutex_lock(&gc_lock);
  for (int index = 0; index < THREADS; index++) {
    mutator *thread = &mutators[index];
    thread->name = names[index];
    if (pthread_create(&thread->thread, NULL, index ? build_lists : write_logs, thread)) return 1;
  }
  pthread_mutex_unlock(&gc_lock);
  for (int index = 0; index < THREADS; index++) pthread_join(mutators[index].thread, NULL);

  return stop_tracing(monitor) ? 0 : 1;
}
