// The header of version 0.2.0 without its comments. Programs built with it must go on working, so it never changes.
#ifndef GC_TRACER_H
#define GC_TRACER_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif
#define GCT_DEFAULT_INTERVAL 524288
#define GCT_UNKNOWN UINT64_MAX
typedef struct gct_builder gct_builder;
typedef struct gct_collection gct_collection;
typedef struct gct_counter gct_counter;
typedef struct gct_monitor gct_monitor;
typedef struct gct_monitor_builder gct_monitor_builder;
typedef struct gct_profiler gct_profiler;
typedef struct gct_reader gct_reader;
typedef struct gct_reason gct_reason;
typedef struct gct_recorder gct_recorder;
typedef struct gct_recorders gct_recorders;
typedef struct gct_safepoint gct_safepoint;
typedef struct gct_sampler gct_sampler;
typedef struct gct_timeline gct_timeline;
typedef struct gct_token gct_token;
typedef struct gct_tracer gct_tracer;
typedef int32_t gct_result;
typedef uint32_t gct_phase_class;
typedef uint32_t gct_phase;
typedef uint64_t (*gct_clock_callback)(void *context);
typedef uint32_t gct_kind;
typedef uint32_t gct_progress;
typedef struct gct_heap_size {
  uint64_t object_bytes;
  uint64_t committed_bytes;
  uint64_t hole_bytes;
} gct_heap_size;
typedef struct gct_outcome {
  uint64_t size;
  gct_kind kind;
  gct_progress progress;
  const gct_reason *reason;
  const gct_reason *collector_reason;
  gct_heap_size before;
  gct_heap_size after;
  uint64_t young_bytes_before;
  uint64_t promoted_bytes;
  uint64_t stayed_young_bytes;
  uint64_t heap_limit_bytes;
  uint64_t marked_bytes;
} gct_outcome;
typedef uint32_t gct_space;
typedef uint32_t gct_cause;
typedef struct gct_thread {
  uint64_t os_id;
  char name[64];
} gct_thread;
typedef struct gct_allocated {
  uint64_t total_bytes;
  uint64_t young_bytes;
  uint64_t old_bytes;
  uint64_t external_bytes;
} gct_allocated;
typedef struct gct_figures {
  uint64_t sequence;
  gct_kind kind;
  gct_cause cause;
  gct_thread cause_thread;
  uint64_t cause_phase;
  uint64_t start_ns;
  uint64_t end_ns;
  uint64_t pauses;
  uint64_t pause_ns;
  uint64_t longest_pause_ns;
  uint64_t time_to_safepoint_ns;
  gct_thread last_to_stop;
  uint64_t last_to_stop_ns;
  uint64_t cpu_time_ns;
  uint64_t major_faults;
  uint64_t mutator_ns;
  uint64_t mutator_step_ns;
  gct_allocated allocated;
  gct_thread top_allocator;
  uint64_t top_allocator_bytes;
  gct_heap_size before;
  gct_heap_size after;
  double survival_percent;
} gct_figures;
typedef struct gct_steps {
  uint64_t steps;
  uint64_t bytes;
  uint64_t duration_ns;
  uint64_t longest_ns;
} gct_steps;
typedef struct gct_phase_figures {
  gct_steps steps;
  uint64_t threads;
  gct_thread busiest;
  uint64_t busiest_ns;
} gct_phase_figures;
typedef uint32_t gct_text_form;
typedef struct gct_totals {
  uint64_t elapsed_ns;
  gct_allocated allocated;
  uint64_t young_collections;
  uint64_t full_collections;
  uint64_t pauses;
  uint64_t paused_ns;
  uint64_t longest_pause_ns;
  uint64_t pause_p50_ns;
  uint64_t pause_p90_ns;
  uint64_t pause_p99_ns;
  uint64_t pause_p999_ns;
  uint64_t time_to_safepoint_ns;
  uint64_t mutator_step_ns;
  gct_heap_size heap_size;
  uint64_t misuses;
} gct_totals;
typedef struct gct_forecast {
  double expected;
  double cautious;
} gct_forecast;
typedef struct gct_estimates {
  double allocation_rate;
  double young_allocation_rate;
  double old_allocation_rate;
  double external_allocation_rate;
  double mutator_utilization;
  double survival_percent;
  double young_speed;
  double young_survivor_speed;
  double full_speed;
  double full_survivor_speed;
  double final_pause_speed;
  double marking_speed;
  double pooled_marking_speed;
  double parallel_marking_speed;
  uint64_t mean_marking_step_ns;
  uint64_t longest_marking_step_ns;
  uint64_t mean_young_pause_ns;
  uint64_t longest_young_pause_ns;
  uint64_t mean_full_pause_ns;
  uint64_t longest_full_pause_ns;
  gct_forecast allocation_forecast;
  gct_forecast marking_speed_forecast;
  gct_forecast young_pause_forecast_ns;
  gct_forecast full_pause_forecast_ns;
} gct_estimates;
typedef struct gct_phase_totals {
  gct_steps steps;
  double speed;
} gct_phase_totals;
typedef void (*gct_collection_callback)(void *context, const gct_collection *record);
typedef void (*gct_message_callback)(void *context, const char *message);
typedef struct gct_frame {
  const char *function;
  const char *file;
  uint32_t line;
} gct_frame;
typedef bool (*gct_frame_callback)(void *context, size_t depth, gct_frame *frame);
#define GCT_OK 0
#define GCT_NONE 1
#define GCT_ERROR_NULL -1
#define GCT_ERROR_INVALID -2
#define GCT_ERROR_TOO_SMALL -3
#define GCT_ERROR_IO -4
#define GCT_ERROR_INTERNAL -5
#define GCT_CLASS_PAUSE 0
#define GCT_CLASS_CYCLE 1
#define GCT_FINISHED 0
#define GCT_MORE_PAUSES 1
#define GCT_STILL_SWEEPING 2
#define GCT_TEXT_NAME_VALUE 0
#define GCT_TEXT_SHORT 1
#define GCT_TEXT_EXPLANATION 2
#define GCT_TEXT_REASON 3
#define GCT_SPACE_YOUNG 0
#define GCT_SPACE_OLD 1
#define GCT_SPACE_EXTERNAL 2
#define GCT_KIND_YOUNG 1
#define GCT_KIND_FULL 2
#define GCT_PHASE_MARKING 0
#define GCT_CAUSE_USUAL 0
#define GCT_CAUSE_LATE_THREAD 1
#define GCT_CAUSE_IMBALANCE 2
#define GCT_CAUSE_MORE_WORK 3
#define GCT_CAUSE_SLOW_PHASE 4
#define GCT_CAUSE_CPU_STARVED 5
#define GCT_CAUSE_PAGE_FAULTS 6
#define GCT_CAUSE_UNKNOWN 7
const char *gct_last_error(void);
gct_result gct_builder_new(gct_builder **out);
void gct_builder_free(gct_builder *builder);
gct_result gct_builder_phase(gct_builder *builder,
                             const char *name,
                             gct_phase_class phase_class,
                             gct_phase *out);
gct_result gct_builder_name(gct_builder *builder, const char *name);
gct_result gct_builder_history(gct_builder *builder, size_t entries);
gct_result gct_builder_reentrant(gct_builder *builder, bool is_on);
gct_result gct_builder_cpu_usage(gct_builder *builder, bool is_on);
gct_result gct_builder_timeline(gct_builder *builder, size_t events);
gct_result gct_builder_clock(gct_builder *builder, gct_clock_callback now, void *context);
gct_result gct_reason_register(const char *text, const gct_reason **out);
gct_result gct_tracer_new(const gct_builder *builder, gct_tracer **out);
void gct_tracer_free(gct_tracer *tracer);
gct_result gct_begin_pause(gct_tracer *tracer);
gct_result gct_world_stopped(gct_tracer *tracer);
gct_result gct_end_pause(gct_tracer *tracer,
                         const gct_outcome *outcome,
                         gct_collection *record);
gct_result gct_finish_sweeping(gct_tracer *tracer,
                               const gct_outcome *outcome,
                               gct_collection *record);
gct_result gct_abandon_pause(gct_tracer *tracer);
gct_result gct_abandon_collection(gct_tracer *tracer, gct_kind kind);
gct_result gct_sample(gct_tracer *tracer);
gct_result gct_recorders_new(const gct_tracer *tracer, gct_recorders **out);
void gct_recorders_free(gct_recorders *recorders);
gct_result gct_mutator_new(const gct_recorders *recorders, gct_recorder **out);
gct_result gct_worker_new(const gct_recorders *recorders, gct_recorder **out);
void gct_recorder_free(gct_recorder *recorder);
gct_result gct_recorder_set_name(gct_recorder *recorder, const char *name);
gct_result gct_recorder_set_thread(gct_recorder *recorder,
                                   const char *name,
                                   uint64_t os_id);
gct_result gct_recorder_counter(gct_recorder *recorder,
                                gct_space space,
                                gct_counter **out);
gct_result gct_step(gct_recorder *recorder,
                    gct_phase phase,
                    uint64_t duration_ns,
                    uint64_t bytes);
gct_result gct_start_lap(gct_recorder *recorder);
gct_result gct_lap(gct_recorder *recorder, gct_phase phase, uint64_t bytes);
gct_result gct_lap_stalled(gct_recorder *recorder);
gct_result gct_safepoint_new(const gct_recorder *recorder, gct_safepoint **out);
void gct_safepoint_free(gct_safepoint *safepoint);
gct_result gct_at_safepoint(const gct_safepoint *safepoint);
gct_result gct_open_pause_text(const gct_recorders *recorders,
                               char *buffer,
                               size_t capacity,
                               size_t *length);
gct_result gct_collection_new(gct_collection **out);
void gct_collection_free(gct_collection *record);
gct_result gct_collection_figures(const gct_collection *record,
                                  gct_figures *out,
                                  size_t size);
gct_result gct_collection_phase(const gct_collection *record,
                                gct_phase phase,
                                gct_phase_figures *out,
                                size_t size);
gct_result gct_collection_text(const gct_collection *record,
                               gct_text_form form,
                               char *buffer,
                               size_t capacity,
                               size_t *length);
gct_result gct_reader_new(gct_tracer *tracer, gct_reader **out);
gct_result gct_reader_clone(const gct_reader *reader, gct_reader **out);
void gct_reader_free(gct_reader *reader);
gct_result gct_read_totals(gct_reader *reader, gct_totals *out, size_t size);
gct_result gct_read_estimates(gct_reader *reader, gct_estimates *out, size_t size);
gct_result gct_read_phase(gct_reader *reader,
                          gct_phase phase,
                          gct_phase_totals *out,
                          size_t size);
gct_result gct_read_slow_pauses(gct_reader *reader, gct_cause cause, uint64_t *out);
gct_result gct_bytes_to_mark(gct_reader *reader, uint64_t budget_ns, uint64_t *out);
gct_result gct_collection_fits(gct_reader *reader,
                               gct_kind kind,
                               uint64_t time_left_ns,
                               bool *out);
gct_result gct_marking_headroom(gct_reader *reader,
                                uint64_t live_bytes,
                                double threads,
                                uint64_t *out);
gct_result gct_is_allocation_rate_low(gct_reader *reader, bool *out);
gct_result gct_growing_factor_limit(gct_reader *reader,
                                    uint64_t live_bytes,
                                    uint64_t pending_bytes,
                                    uint64_t *out);
gct_result gct_mem_balancer_limit(gct_reader *reader,
                                  double cost_per_byte,
                                  uint64_t live_bytes,
                                  uint64_t pending_bytes,
                                  uint64_t *out);
gct_result gct_monitor_builder_new(gct_monitor_builder **out);
gct_result gct_monitor_builder_from_env(gct_monitor_builder **out);
void gct_monitor_builder_free(gct_monitor_builder *builder);
gct_result gct_monitor_log_file(gct_monitor_builder *builder, const char *path);
gct_result gct_monitor_metrics_file(gct_monitor_builder *builder, const char *path);
gct_result gct_monitor_metrics_label(gct_monitor_builder *builder,
                                     const char *name,
                                     const char *value);
gct_result gct_monitor_period(gct_monitor_builder *builder, uint64_t period_ns);
gct_result gct_monitor_save_slow_pauses(gct_monitor_builder *builder,
                                        const char *folder,
                                        uint64_t threshold_ns,
                                        uint64_t cooldown_ns);
gct_result gct_monitor_save_profiles(gct_monitor_builder *builder,
                                     const char *folder,
                                     uint64_t period_ns);
gct_result gct_monitor_on_collection(gct_monitor_builder *builder,
                                     gct_collection_callback receive,
                                     void *context);
gct_result gct_monitor_on_error(gct_monitor_builder *builder,
                                gct_message_callback report,
                                void *context);
gct_result gct_monitor_on_hung_pause(gct_monitor_builder *builder,
                                     uint64_t threshold_ns,
                                     gct_message_callback report,
                                     void *context);
gct_result gct_monitor_start(gct_monitor_builder *builder, gct_monitor **out);
gct_result gct_monitor_watch(const gct_monitor *monitor, gct_tracer *tracer);
gct_result gct_monitor_watch_profile(const gct_monitor *monitor,
                                     const gct_profiler *profiler);
gct_result gct_monitor_metrics_text(const gct_monitor *monitor,
                                    char *buffer,
                                    size_t capacity,
                                    size_t *length);
gct_result gct_monitor_stop(gct_monitor *monitor);
gct_result gct_timeline_new(const gct_tracer *tracer, gct_timeline **out);
void gct_timeline_free(gct_timeline *timeline);
gct_result gct_timeline_write(const gct_timeline *timeline, const char *path);
gct_result gct_profiler_new(const gct_tracer *tracer, gct_profiler **out);
void gct_profiler_free(gct_profiler *profiler);
gct_result gct_profiler_start(const gct_profiler *profiler, uint64_t interval_bytes);
gct_result gct_profiler_stop(const gct_profiler *profiler);
gct_result gct_profiler_write(const gct_profiler *profiler, const char *path);
gct_result gct_sampler_new(const gct_profiler *profiler, gct_sampler **out);
void gct_sampler_free(gct_sampler *sampler);
gct_result gct_sampler_allocated(gct_sampler *sampler,
                                 uint64_t bytes,
                                 gct_frame_callback frame_at,
                                 void *context,
                                 gct_token **out);
void gct_token_release(gct_token *token);
static inline void gct_count(gct_counter *counter, uint64_t bytes) {
  uint64_t *total = (uint64_t *)(void *)counter;
#if defined(__GNUC__)
  __atomic_store_n(total, *total + bytes, __ATOMIC_RELAXED);
#elif defined(_WIN64)
  *(volatile uint64_t *)total = *total + bytes;
#else
#error "gc_tracer.h needs GCC's atomic builtins, or 64-bit Windows"
#endif
}
static inline gct_outcome gct_outcome_of(gct_kind kind) {
  gct_outcome outcome = {
      sizeof(gct_outcome), kind, GCT_FINISHED, NULL, NULL,
      {GCT_UNKNOWN, GCT_UNKNOWN, GCT_UNKNOWN}, {GCT_UNKNOWN, GCT_UNKNOWN, GCT_UNKNOWN},
      GCT_UNKNOWN, GCT_UNKNOWN, GCT_UNKNOWN, GCT_UNKNOWN, GCT_UNKNOWN};
  return outcome;
}
#ifdef __cplusplus
}
#endif
#endif
