// Repeats one call, for `.ci/c` to count its instructions: calls NAME TIMES
// It prints the time of a call in ns, as the best of 31 turns.
#define _POSIX_C_SOURCE 200809L

#include <gc_tracer.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static gct_recorder *recorder;
static gct_counter *counter;
static gct_phase phase;
static uint64_t plain_total;

// The barrier stands for a runtime's other work, and keeps the compiler from merging the turns.
#define LOOP(name, call)                                                         \
  static void name(gct_recorder *recorder, gct_counter *counter, uint64_t *total, \
                   gct_phase phase, uint64_t times) {                             \
    (void)recorder, (void)counter, (void)total, (void)phase;                      \
    for (uint64_t left = times; left > 0; left--) {                               \
      call;                                                                       \
      __asm__ volatile("" ::: "memory");                                          \
    }                                                                             \
  }

// The floor is what any counter that another thread may read must do: a load, an add and a store.
LOOP(repeat_floor, *(volatile uint64_t *)total += left)
LOOP(repeat_count, gct_count(counter, left))
LOOP(repeat_step, gct_step(recorder, phase, left, 64))

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int count_of_arguments, char **arguments) {
  gct_builder *builder;
  gct_tracer *tracer;
  gct_recorders *recorders;
  if (count_of_arguments != 3 || gct_builder_new(&builder) ||
      gct_builder_phase(builder, "sweep", GCT_CLASS_PAUSE, &phase) ||
      gct_tracer_new(builder, &tracer) || gct_recorders_new(tracer, &recorders) ||
      gct_mutator_new(recorders, &recorder) ||
      gct_recorder_counter(recorder, GCT_SPACE_OLD, &counter)) {
    return 1;
  }
  void (*volatile loop)(gct_recorder *, gct_counter *, uint64_t *, gct_phase, uint64_t) =
      !strcmp(arguments[1], "step") ? repeat_step
      : !strcmp(arguments[1], "count") ? repeat_count : repeat_floor;
  uint64_t times = strtoull(arguments[2], NULL, 10);
  double best = 1e9;
  for (int turn = 0; turn < 31; turn++) {
    double began = seconds();
    loop(recorder, counter, &plain_total, phase, times);
    double took = seconds() - began;
    if (took < best) best = took;
  }
  printf("%.2f ns\n", best * 1e9 / times);
  return 0;
}
