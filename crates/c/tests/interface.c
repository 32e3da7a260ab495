// Uses each part of the interface on a clock of its own, and checks the values. It writes files in
// the current folder. `programs.rs` runs it.
#ifndef _GNU_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif

#include "expect.h"

#include <math.h>
#include <semaphore.h>
#include <time.h>

// Counts this thread's calls of the allocator, where the C library lets us.
static __thread long heap_calls;
#ifdef __GLIBC__
void *__libc_malloc(size_t), *__libc_realloc(void *, size_t), __libc_free(void *);
void *malloc(size_t bytes) { return heap_calls++, __libc_malloc(bytes); }
void *realloc(void *block, size_t bytes) { return heap_calls++, __libc_realloc(block, bytes); }
void free(void *block) { heap_calls++, __libc_free(block); }
#endif

static uint64_t now;
static uint64_t read_clock(void *clock) { return __atomic_load_n((uint64_t *)clock, __ATOMIC_RELAXED); }
static void pass(uint64_t nanos) { __atomic_fetch_add(&now, nanos, __ATOMIC_RELAXED); }

static char text[65536];
static gct_tracer *tracer;
static gct_recorders *recorders;
static gct_recorder *mutator, *worker;
static gct_counter *young, *old;
static gct_safepoint *safepoint;
static gct_collection *record;
static gct_reader *reader;
static gct_phase sweep;

static void set_up(void) {
  gct_builder *builder;
  char name[] = "sweep";
  OK(gct_builder_new(&builder));
  OK(gct_builder_phase(builder, name, GCT_CLASS_PAUSE, &sweep));
  name[0] = 'X';
  OK(gct_builder_name(builder, "main heap"));
  OK(gct_builder_timeline(builder, 64));
  OK(gct_builder_clock(builder, read_clock, &now));
  OK(gct_tracer_new(builder, &tracer));
  gct_builder_free(builder);
  OK(gct_recorders_new(tracer, &recorders));
  OK(gct_mutator_new(recorders, &mutator));
  OK(gct_worker_new(recorders, &worker));
  OK(gct_recorder_set_thread(mutator, "parser", 42));
  OK(gct_recorder_set_name(worker, "marker"));
  OK(gct_recorder_counter(mutator, GCT_SPACE_YOUNG, &young));
  OK(gct_recorder_counter(mutator, GCT_SPACE_OLD, &old));
  OK(gct_safepoint_new(mutator, &safepoint));
  OK(gct_collection_new(&record));
  OK(gct_reader_new(tracer, &reader));
}

// The tracer goes first, since its other handles must outlive it.
static void tear_down(void) {
  gct_tracer_free(tracer);
  gct_count(old, 1);
  gct_recorders_free(recorders);
  gct_recorder_free(mutator);
  OK(gct_at_safepoint(safepoint));
  gct_recorder_free(worker);
  gct_safepoint_free(safepoint);
  gct_collection_free(record);
  gct_reader_free(reader);
}

static gct_figures figures(void) {
  gct_figures figures;
  OK(gct_collection_figures(record, &figures, sizeof figures));
  return figures;
}

static gct_totals totals(void) {
  gct_totals totals;
  OK(gct_read_totals(reader, &totals, sizeof totals));
  return totals;
}

static bool says(gct_text_form form, const char *part) {
  OK(gct_collection_text(record, form, text, sizeof text, NULL));
  return strstr(text, part);
}

static bool file_has(const char *path, const char *part) {
  FILE *file = fopen(path, "rb");
  EXPECT(file);
  text[fread(text, 1, sizeof text - 1, file)] = 0;
  fclose(file);
  return strstr(text, part);
}

// 10 ms of allocation, the wait for the mutator, 2 ms of marking and 1 ms of sweeping.
static gct_result collect(gct_outcome outcome, uint64_t wait) {
  gct_count(young, 3000);
  gct_count(old, 1000);
  pass(10 * MS);
  OK(gct_begin_pause(tracer));
  pass(wait);
  OK(gct_at_safepoint(safepoint));
  OK(gct_world_stopped(tracer));
  OK(gct_start_lap(worker));
  pass(2 * MS);
  OK(gct_lap(worker, GCT_PHASE_MARKING, 2000000));
  pass(MS);
  OK(gct_step(worker, sweep, MS, 500));
  return gct_end_pause(tracer, &outcome, record);
}

static void a_record_has_every_figure_and_a_pause_allocates_nothing(void) {
  gct_outcome outcome = gct_outcome_of(GCT_KIND_YOUNG);
  const gct_reason *again;
  char reason[] = "nursery full";
  long calls = heap_calls;
  OK(gct_reason_register(reason, &outcome.reason));
#ifdef __GLIBC__
  EXPECT(heap_calls > calls);
#endif
  reason[0] = 'X';
  OK(gct_reason_register("nursery full", &again));
  EXPECT(again == outcome.reason);
  OK(gct_reason_register("cheapest", &outcome.collector_reason));
  outcome.before = (gct_heap_size){9000, 16000, 7};
  outcome.after.object_bytes = 0;
  outcome.young_bytes_before = 3000;
  outcome.promoted_bytes = 600;
  outcome.stayed_young_bytes = 150;
  outcome.heap_limit_bytes = 77777;
  outcome.marked_bytes = 5;

  calls = heap_calls;
  OK(collect(outcome, MS));
  gct_figures got = figures();
  gct_totals sums = totals();
  gct_phase_figures marking;
  OK(gct_collection_phase(record, GCT_PHASE_MARKING, &marking, sizeof marking));
  EXPECT(gct_step(worker, 9, 1, 1) == GCT_ERROR_INVALID);
  EXPECT(heap_calls == calls);

  EXPECT(got.sequence == 1 && got.kind == GCT_KIND_YOUNG && got.pauses == 1);
  EXPECT(got.start_ns == 10 * MS && got.end_ns == 14 * MS && got.mutator_ns == 10 * MS);
  EXPECT(got.pause_ns == 4 * MS && got.time_to_safepoint_ns == MS && got.last_to_stop_ns == MS);
  EXPECT(got.allocated.total_bytes == 4000 && got.allocated.young_bytes == 3000);
  EXPECT(!strcmp(got.top_allocator.name, "parser") && got.top_allocator_bytes == 4000);
  EXPECT(got.before.object_bytes == 9000 && got.before.committed_bytes == 16000);
  EXPECT(got.after.object_bytes == 0 && got.after.committed_bytes == GCT_UNKNOWN);
  EXPECT(got.survival_percent == 25 && got.cpu_time_ns == GCT_UNKNOWN);
  EXPECT(marking.steps.bytes == 2000005 && marking.threads == 1 && marking.busiest_ns == 2 * MS);
  EXPECT(!strcmp(marking.busiest.name, "marker"));
  EXPECT(sums.young_collections == 1 && sums.paused_ns == 4 * MS && sums.misuses == 0);
  EXPECT(says(GCT_TEXT_SHORT, "[nursery full] [cheapest]") && strstr(text, "[main heap]"));
  EXPECT(says(GCT_TEXT_NAME_VALUE, " sweep=1.000 ") && strstr(text, " promoted=600 "));
  EXPECT(strstr(text, "=77777 ") && says(GCT_TEXT_REASON, "nursery full"));
}

static void a_late_thread_is_named(void) {
  for (int round = 0; round < 5; round++) OK(collect(gct_outcome_of(GCT_KIND_FULL), MS));
  EXPECT(figures().cause == GCT_CAUSE_USUAL && !figures().cause_thread.name[0]);
  OK(collect(gct_outcome_of(GCT_KIND_FULL), 200 * MS));
  gct_figures got = figures();
  EXPECT(got.cause == GCT_CAUSE_LATE_THREAD && got.cause_phase == GCT_UNKNOWN);
  EXPECT(!strcmp(got.cause_thread.name, "parser") && got.cause_thread.os_id == 42);
  EXPECT(says(GCT_TEXT_EXPLANATION, "thread \"parser\" (id 42) took 200.0 ms to stop"));
  uint64_t count;
  OK(gct_read_slow_pauses(reader, GCT_CAUSE_LATE_THREAD, &count));
  EXPECT(count == 1);

  EXPECT(gct_open_pause_text(recorders, text, sizeof text, NULL) == GCT_NONE && !text[0]);
  OK(gct_begin_pause(tracer));
  OK(gct_open_pause_text(recorders, text, sizeof text, NULL));
  EXPECT(strstr(text, "waiting for thread \"parser\""));
  OK(gct_abandon_pause(tracer));
  EXPECT(totals().pauses == 7 && totals().full_collections == 6);
}

static void a_collection_can_take_several_pauses_and_sweep_on(void) {
  for (gct_kind kind = GCT_KIND_YOUNG; kind <= GCT_KIND_FULL; kind++) {
    gct_outcome outcome = gct_outcome_of(kind);
    gct_figures none;
    outcome.progress = GCT_MORE_PAUSES;
    EXPECT(collect(outcome, 0) == GCT_NONE);
    EXPECT(gct_collection_figures(record, &none, sizeof none) == GCT_NONE);
    OK(gct_abandon_collection(tracer, kind));
    EXPECT(collect(outcome, 0) == GCT_NONE);
    outcome.progress = GCT_STILL_SWEEPING;
    EXPECT(collect(outcome, 0) == GCT_NONE);
    outcome.after.object_bytes = 123;
    OK(gct_finish_sweeping(tracer, &outcome, record));
    EXPECT(figures().kind == kind && figures().pauses == 2 && figures().after.object_bytes == 123);
  }
  OK(gct_start_lap(mutator));
  pass(5 * MS);
  OK(gct_lap_stalled(mutator));
  OK(gct_sample(tracer));
  EXPECT(totals().mutator_step_ns == 5 * MS && totals().misuses == 0);
  OK(gct_world_stopped(tracer));
  OK(gct_sample(tracer));
  EXPECT(totals().misuses == 1);
}

static void estimates_and_advice_follow_the_data(void) {
  gct_estimates estimates;
  gct_phase_totals swept;
  gct_reader *second;
  uint64_t bytes;
  bool yes;
  OK(gct_read_estimates(reader, &estimates, sizeof estimates));
  EXPECT(isnan(estimates.allocation_rate) && estimates.mean_full_pause_ns == GCT_UNKNOWN);
  OK(gct_bytes_to_mark(reader, MS, &bytes));
  EXPECT(bytes == 92160);
  OK(gct_marking_headroom(reader, 5000, 1, &bytes));
  EXPECT(bytes == 5000);

  gct_outcome outcome = gct_outcome_of(GCT_KIND_FULL);
  outcome.before.object_bytes = 8000000;
  outcome.after.object_bytes = 4000000;
  for (int round = 0; round < 20; round++) OK(collect(outcome, MS));
  OK(gct_reader_clone(reader, &second));
  OK(gct_read_estimates(second, &estimates, sizeof estimates));
  gct_reader_free(second);
  EXPECT(estimates.allocation_rate == 400 && estimates.young_allocation_rate == 300);
  EXPECT(estimates.full_speed == 2e6 && estimates.full_survivor_speed == 1e6);
  EXPECT(estimates.marking_speed == 1e6 && estimates.mean_full_pause_ns == 4 * MS);
  EXPECT(isnan(estimates.young_pause_forecast_ns.expected));
  EXPECT(fabs(estimates.full_pause_forecast_ns.expected - 4e6) < 1e3);
  OK(gct_read_phase(reader, sweep, &swept, sizeof swept));
  EXPECT(swept.steps.steps == 20 && swept.steps.bytes == 10000 && swept.speed == 500);
  OK(gct_collection_fits(reader, GCT_KIND_FULL, 20 * MS, &yes));
  EXPECT(yes);
  OK(gct_collection_fits(reader, GCT_KIND_FULL, 2 * MS, &yes));
  EXPECT(!yes);
  OK(gct_is_allocation_rate_low(reader, &yes));
  EXPECT(yes);
  OK(gct_growing_factor_limit(reader, 100000000, 7, &bytes));
  EXPECT(fabs(bytes - 110000007.0) < 2);
  OK(gct_mem_balancer_limit(reader, 1e-10, 100000000, 0, &bytes));
  EXPECT(fabs(bytes - 120e6) < 1e4);
}

static void structs_of_other_versions_work(void) {
  // An older program's outcome ends before `after`, and what lies there must not be read.
  gct_outcome outcome = gct_outcome_of(GCT_KIND_FULL);
  outcome.before.object_bytes = outcome.after.object_bytes = 5;
  outcome.size = offsetof(gct_outcome, after);
  OK(collect(outcome, 0));
  EXPECT(figures().before.object_bytes == 5 && figures().after.object_bytes == GCT_UNKNOWN);

  struct { gct_totals known; uint64_t count; double rate; } newer = {.count = 0};
  OK(gct_read_totals(reader, &newer.known, offsetof(gct_totals, pauses)));
  EXPECT(newer.known.full_collections == 1 && newer.known.pauses == 0);
  OK(gct_read_totals(reader, &newer.known, sizeof newer));
  EXPECT(newer.known.pauses == 1 && newer.count == GCT_UNKNOWN && isnan(newer.rate));
}

static void text_is_whole_or_absent(void) {
  size_t length;
  char small[9] = "########";
  OK(collect(gct_outcome_of(GCT_KIND_FULL), 0));
  EXPECT(gct_collection_text(record, GCT_TEXT_REASON, NULL, 0, &length) == GCT_ERROR_TOO_SMALL);
  EXPECT(length == strlen("unknown"));
  REFUSED(gct_collection_text(record, GCT_TEXT_REASON, small, 7, NULL), GCT_ERROR_TOO_SMALL, "room");
  EXPECT(small[0] == 0 && small[7] == '#');
  OK(gct_collection_text(record, GCT_TEXT_REASON, small, 8, NULL));
  EXPECT(!strcmp(small, "unknown"));
}

static void bad_values_say_what_to_do(void) {
  const gct_result INVALID = GCT_ERROR_INVALID;
  gct_builder *builder;
  gct_phase phase;
  gct_counter *counter = old;
  gct_totals sums;
  gct_tracer *plain;
  gct_timeline *timeline;
  uint64_t number;
  OK(gct_builder_new(&builder));
  REFUSED(gct_builder_phase(builder, "a b", GCT_CLASS_PAUSE, &phase), INVALID, "ASCII");
  REFUSED(gct_builder_phase(builder, "marking", GCT_CLASS_PAUSE, &phase), INVALID, "GCT_PHASE_");
  REFUSED(gct_builder_phase(builder, "roots", 7, &phase), INVALID, "GCT_CLASS_");
  for (int index = 1; index <= 32; index++) {
    sprintf(text, "phase%d", index);
    OK(gct_builder_phase(builder, text, GCT_CLASS_CYCLE, &phase));
    EXPECT(phase == (gct_phase)index);
  }
  REFUSED(gct_builder_phase(builder, "more", GCT_CLASS_PAUSE, &phase), INVALID, "at most 32");
  REFUSED(gct_builder_name(builder, "\xff"), INVALID, "UTF-8");
  REFUSED(gct_builder_name(builder, NULL), GCT_ERROR_NULL, "string");
  gct_builder_free(builder);
  OK(gct_tracer_new(NULL, &plain));
  REFUSED(gct_timeline_new(plain, &timeline), INVALID, "gct_builder_timeline");
  gct_tracer_free(plain);

  REFUSED(gct_recorder_counter(mutator, 3, &counter), INVALID, "GCT_SPACE_");
  EXPECT(!counter);
  REFUSED(gct_lap(worker, sweep + 1, 0), INVALID, "gct_builder_phase");
  REFUSED(gct_read_totals(reader, &sums, sizeof &sums), INVALID, "sizeof");
  REFUSED(gct_read_totals(reader, NULL, sizeof sums), GCT_ERROR_NULL, "address");
  REFUSED(gct_read_slow_pauses(reader, 99, &number), INVALID, "GCT_CAUSE_");
  REFUSED(gct_marking_headroom(reader, 1, NAN, &number), INVALID, "NaN");
  REFUSED(gct_collection_text(record, 99, text, 1, NULL), INVALID, "GCT_TEXT_");

  gct_outcome outcome = {0};
  REFUSED(collect(outcome, 0), INVALID, "gct_outcome_of");
  outcome = gct_outcome_of(0);
  REFUSED(gct_end_pause(tracer, &outcome, NULL), INVALID, "GCT_KIND_");
  REFUSED(gct_end_pause(tracer, NULL, NULL), GCT_ERROR_NULL, "gct_outcome_of");
  outcome.kind = GCT_KIND_FULL;
  OK(gct_end_pause(tracer, &outcome, NULL));
  EXPECT(totals().allocated.total_bytes == 4000 && totals().misuses == 0);
}

static bool frame_at(void *context, size_t depth, gct_frame *frame) {
  if (depth == 2) return false;
  sprintf(context, depth ? "guest_main" : "guest_parse");
  frame->function = context;
  frame->line = 12;
  return true;
}

static void add_bytes(void *sum, const gct_collection *finished) {
  gct_figures got;
  OK(gct_collection_figures(finished, &got, sizeof got));
  *(uint64_t *)sum += got.allocated.total_bytes;
}

static void keep_message(void *copy, const char *message) { snprintf(copy, 256, "%s", message); }

static void the_monitor_writes_its_files(void) {
  gct_monitor_builder *settings;
  gct_monitor *monitor;
  gct_timeline *timeline;
  uint64_t bytes = 0;
  setenv("GC_TRACER_LOG", "gc.log", 1);
  OK(gct_monitor_builder_from_env(&settings));
  OK(gct_monitor_metrics_file(settings, "gc.prom"));
  OK(gct_monitor_metrics_label(settings, "zone", "eu"));
  EXPECT(gct_monitor_metrics_label(settings, "zone", NULL) == GCT_ERROR_NULL);
  OK(gct_monitor_period(settings, 5 * MS));
  OK(gct_monitor_save_slow_pauses(settings, "slow", 50 * MS, 0));
  OK(gct_monitor_on_collection(settings, add_bytes, &bytes));
  OK(gct_monitor_start(settings, &monitor));
  OK(gct_monitor_watch(monitor, tracer));
  OK(collect(gct_outcome_of(GCT_KIND_FULL), 0));
  OK(collect(gct_outcome_of(GCT_KIND_FULL), 60 * MS));
  OK(gct_monitor_metrics_text(monitor, text, sizeof text, NULL));
  EXPECT(strstr(text, "gc_pause_seconds_count{zone=\"eu\"} 2\n"));
  OK(gct_monitor_stop(monitor));
  EXPECT(bytes == 8000 && file_has("gc.log", "gc.sequence=2") && file_has("gc.prom", "zone=\"eu\""));

  OK(gct_timeline_new(tracer, &timeline));
  OK(gct_timeline_write(timeline, "timeline.json"));
  EXPECT(file_has("timeline.json", "\"sweep\""));
  REFUSED(gct_timeline_write(timeline, "absent/t.json"), GCT_ERROR_IO, "absent/t.json");
  gct_timeline_free(timeline);
}

static void the_monitor_tells_of_failures(void) {
  gct_monitor_builder *settings;
  gct_monitor *monitor;
  char message[256] = "";
  OK(gct_monitor_builder_new(&settings));
  OK(gct_monitor_log_file(settings, "absent/gc.log"));
  REFUSED(gct_monitor_start(settings, &monitor), GCT_ERROR_IO, "absent/gc.log");
  EXPECT(!monitor);

  OK(gct_monitor_builder_new(&settings));
  OK(gct_monitor_log_file(settings, "/dev/full"));
  OK(gct_monitor_on_error(settings, keep_message, message));
  OK(gct_monitor_start(settings, &monitor));
  OK(gct_monitor_watch(monitor, tracer));
  OK(collect(gct_outcome_of(GCT_KIND_FULL), 0));
  REFUSED(gct_monitor_stop(monitor), GCT_ERROR_IO, "/dev/full");
  EXPECT(strstr(message, "/dev/full"));
}

static void post_message(void *semaphore, const char *message) {
  keep_message(text, message);
  sem_post(semaphore);
}

static void the_monitor_names_who_holds_up_a_pause(void) {
  gct_monitor_builder *settings;
  gct_monitor *monitor;
  sem_t reported;
  sem_init(&reported, 0, 0);
  OK(gct_monitor_builder_new(&settings));
  OK(gct_monitor_on_hung_pause(settings, 10 * MS, post_message, &reported));
  OK(gct_monitor_start(settings, &monitor));
  OK(gct_monitor_watch(monitor, tracer));
  OK(gct_begin_pause(tracer));
  pass(20 * MS);
  EXPECT(sem_timedwait(&reported, &(struct timespec){time(NULL) + 60, 0}) == 0);
  EXPECT(strstr(text, "waiting for thread \"parser\" (id 42)"));
  OK(gct_monitor_stop(monitor));
}

static double bytes_in_use(gct_monitor *monitor) {
  OK(gct_monitor_metrics_text(monitor, text, sizeof text, NULL));
  const char *series = strstr(text, "\ngc_profile_in_use_bytes");
  EXPECT(series);
  return atof(strchr(series, ' '));
}

static void a_sample_is_in_use_until_its_token_is_released(void) {
  gct_monitor_builder *settings;
  gct_monitor *monitor;
  gct_profiler *profiler;
  gct_sampler *sampler;
  gct_token *token, *none;
  char name[16];
  OK(gct_profiler_new(tracer, &profiler));
  OK(gct_profiler_start(profiler, 1024));
  OK(gct_sampler_new(profiler, &sampler));
  OK(gct_monitor_builder_new(&settings));
  OK(gct_monitor_save_profiles(settings, "profiles", 600000 * MS));
  OK(gct_monitor_start(settings, &monitor));
  OK(gct_monitor_watch_profile(monitor, profiler));

  OK(gct_sampler_allocated(sampler, 1 << 20, frame_at, name, &token));
  OK(gct_profiler_stop(profiler));
  EXPECT(gct_sampler_allocated(sampler, 1 << 20, frame_at, name, &none) == GCT_NONE && !none);
  OK(gct_profiler_write(profiler, "heap.pb.gz"));
  EXPECT(bytes_in_use(monitor) == 1 << 20);
  long calls = heap_calls;
  gct_token_release(token);
  EXPECT(heap_calls == calls);
  EXPECT(bytes_in_use(monitor) == 0);

  OK(gct_monitor_stop(monitor));
  gct_profiler_free(profiler);
  gct_sampler_free(sampler);
}

static void reasons_cannot_grow_without_bound(void) {
  const gct_reason *reason;
  int count = 0;
  do sprintf(text, "collection %d", count++);
  while (gct_reason_register(text, &reason) == GCT_OK && count < 5000);
  EXPECT(count > 4000 && count <= 4097 && strstr(gct_last_error(), "fixed texts"));
  OK(gct_reason_register("collection 0", &reason));
}

int main(void) {
  void (*const tests[])(void) = {
      a_record_has_every_figure_and_a_pause_allocates_nothing,
      a_late_thread_is_named,
      a_collection_can_take_several_pauses_and_sweep_on,
      estimates_and_advice_follow_the_data,
      structs_of_other_versions_work,
      text_is_whole_or_absent,
      bad_values_say_what_to_do,
      the_monitor_writes_its_files,
      the_monitor_tells_of_failures,
      the_monitor_names_who_holds_up_a_pause,
      a_sample_is_in_use_until_its_token_is_released,
      reasons_cannot_grow_without_bound,
  };
  for (size_t index = 0; index < sizeof tests / sizeof *tests; index++) {
    set_up();
    tests[index]();
    tear_down();
  }
  return 0;
}
