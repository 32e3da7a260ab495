// gc-tracer: allocation and garbage-collection tracing, for C99 and C++.
//
// Rules for every function:
//
// - A negative result is an error, and gct_last_error() says what to do about it. Nothing aborts or
//   unwinds, unless memory runs out.
// - A pointer may be null only where its comment says so. Any other null gives GCT_ERROR_NULL.
// - A handle from a _new function is yours until its _free function, which accepts null. Handles
//   can be freed in any order. If making one fails, *out is null.
// - Strings are UTF-8 and are copied, so you need not keep them.
// - Where a function takes `out` and `size`, pass sizeof your struct. Structs grow only at the end,
//   and a field that the library is too old for reads as GCT_UNKNOWN or NaN.
// - Where it takes `buffer` and `capacity`, it writes the whole text and a zero byte, or else an
//   empty text and returns GCT_ERROR_TOO_SMALL. `length` may be null. It gets the text's length
//   without the zero byte, also if that did not fit.
// - A callback must return: no exception and no longjmp may leave it. Do not count on its having
//   your floating-point traps or rounding.
// - No call changes errno, the floating-point environment or your signals, or is a cancellation point.
//
// Each function's comment ends with where it may be called:
//
//   Threads: any             At once with other such calls on the same handle.
//   Threads: one at a time   From any thread, while no other is using that handle.
//   Signal handler: yes      It is async-signal-safe.
//   Signal handler: if idle  Only if the signal did not interrupt a call on the same handle.
//   GC lock: yes             It takes no lock, allocates nothing and waits for nobody. So it is safe
//                            under any lock, and while threads are stopped at any instruction.
//   GC lock: no              It may call malloc or take a lock. Call it only while no thread is
//                            stopped by a signal, and under no lock that malloc needs.
//
// If this library is loaded by dlopen, a thread's first error may allocate the room for its message.
//
// This file is made from the Rust source and header.in. Change those, and then run:
// UPDATE_HEADER=1 cargo test -p gc-tracer-c --test header

#ifndef GC_TRACER_H
#define GC_TRACER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// The usual number of bytes that one sample stands for: 512 KiB.
#define GCT_DEFAULT_INTERVAL 524288

// A count, size or time that is not known. A `double` that is not known is NaN.
#define GCT_UNKNOWN UINT64_MAX

// The settings and phases for any number of tracers.
typedef struct gct_builder gct_builder;

// Room for the record of one finished collection. Make one up front, and use it for every pause.
// While it is empty, the functions that read it return `GCT_NONE`.
typedef struct gct_collection gct_collection;

// A recorder's count of the bytes in one space, for `gct_count`.
typedef struct gct_counter gct_counter;

// Threads that watch any number of heaps, log their collections and export on a period. They take
// none of your signals. A forked child stops the monitor that it inherited, and can start its own.
typedef struct gct_monitor gct_monitor;

// A monitor's settings. Paths are checked when it starts.
typedef struct gct_monitor_builder gct_monitor_builder;

// The allocation profile of one heap, with the stacks of the language that it runs.
typedef struct gct_profiler gct_profiler;

// Reads a tracer's figures, as of its last `gct_sample` or end of a pause. It never delays the
// collector. Each thread that reads needs its own, and the collector can have one too.
typedef struct gct_reader gct_reader;

// A text that says why a collection ran. It is never freed.
typedef struct gct_reason gct_reason;

// Records one thread's allocation and collector work. It can move between threads.
typedef struct gct_recorder gct_recorder;

// The handle from which any thread gets a recorder, also during a pause.
typedef struct gct_recorders gct_recorders;

// Says that a mutator has stopped. Unlike its recorder, it is safe in any signal handler.
typedef struct gct_safepoint gct_safepoint;

// Picks the samples among one thread's allocations.
typedef struct gct_sampler gct_sampler;

// A tracer's flight recorder: its latest pauses, and each thread's latest steps.
typedef struct gct_timeline gct_timeline;

// Keeps a sampled object in the in-use figures until `gct_token_release`. It is null for no sample.
typedef struct gct_token gct_token;

// The collector's side of one heap. Keep it under your collector's own lock. A pause may end on
// another thread than it began on. Calls out of order are counted in `gct_totals.misuses`.
typedef struct gct_tracer gct_tracer;

// What a call returns. An error is negative, and `gct_last_error` then says what to do.
typedef int32_t gct_result;

// Which collection a phase's steps are credited to.
typedef uint32_t gct_phase_class;

// A kind of collector work. `gct_builder_phase` numbers them from 1, in the order of the calls.
typedef uint32_t gct_phase;

// Reads a clock that never goes back, in nanoseconds.
typedef uint64_t (*gct_clock_callback)(void *context);

// What a collection covers.
typedef uint32_t gct_kind;

// How far a collection has come at the end of a pause.
typedef uint32_t gct_progress;

// The size of a heap. Each figure may be `GCT_UNKNOWN`. This struct never grows.
typedef struct gct_heap_size {
  // Bytes in objects.
  uint64_t object_bytes;
  // Bytes taken from the operating system.
  uint64_t committed_bytes;
  // Bytes on free lists.
  uint64_t hole_bytes;
} gct_heap_size;

// What a pause turned out to be. Start from `gct_outcome_of`, and set the figures that you know.
typedef struct gct_outcome {
  // The size of this struct in your version of the header.
  uint64_t size;
  gct_kind kind;
  gct_progress progress;
  // Why the collection ran, or null.
  const gct_reason *reason;
  // Why this kind of collection was chosen, or null.
  const gct_reason *collector_reason;
  // The heap before this pause.
  gct_heap_size before;
  // The heap after it.
  gct_heap_size after;
  // The bytes in the young generation before this pause.
  uint64_t young_bytes_before;
  // The young bytes that moved to the old generation.
  uint64_t promoted_bytes;
  // The young bytes that survived and stayed young.
  uint64_t stayed_young_bytes;
  // The size beyond which the heap cannot grow.
  uint64_t heap_limit_bytes;
  // Marked bytes that no step has counted.
  uint64_t marked_bytes;
} gct_outcome;

// Where bytes were allocated.
typedef uint32_t gct_space;

// What mostly made a pause longer than its kind usually is. Later versions may add more.
typedef uint32_t gct_cause;

// A thread that a record names. This struct never grows.
typedef struct gct_thread {
  // Its id as `top` and debuggers show it, or `GCT_UNKNOWN`.
  uint64_t os_id;
  // It ends in a zero byte, and is empty if no thread can be named.
  char name[64];
} gct_thread;

// Allocated bytes, by space. This struct never grows.
typedef struct gct_allocated {
  // In all spaces.
  uint64_t total_bytes;
  uint64_t young_bytes;
  uint64_t old_bytes;
  uint64_t external_bytes;
} gct_allocated;

// A collection's figures. Points in time count from the tracer's creation. Its interval runs from
// the previous collection's last pause to its own.
typedef struct gct_figures {
  // It counts from 1, in the order in which last pauses ended.
  uint64_t sequence;
  gct_kind kind;
  // Whether its longest pause was slow, and why.
  gct_cause cause;
  // The thread that the cause points at: the late one, or the one to which the work fell.
  gct_thread cause_thread;
  // The `gct_phase` that the cause points at, or `GCT_UNKNOWN`.
  uint64_t cause_phase;
  // When its first pause began.
  uint64_t start_ns;
  // When it was finished.
  uint64_t end_ns;
  uint64_t pauses;
  // The sum of its pauses.
  uint64_t pause_ns;
  uint64_t longest_pause_ns;
  // The part of `pause_ns` before the world was stopped, or `GCT_UNKNOWN`.
  uint64_t time_to_safepoint_ns;
  // The last mutator to call `gct_at_safepoint`.
  gct_thread last_to_stop;
  // How long after the pause's begin that was, or `GCT_UNKNOWN`.
  uint64_t last_to_stop_ns;
  // The process's CPU time during its pauses, or `GCT_UNKNOWN`.
  uint64_t cpu_time_ns;
  // The pages read from disk during its pauses, or `GCT_UNKNOWN`.
  uint64_t major_faults;
  // The time in its interval outside every pause.
  uint64_t mutator_ns;
  // The mutators' time in its interval on steps outside pauses, or waiting for memory.
  uint64_t mutator_step_ns;
  // The bytes allocated in its interval.
  gct_allocated allocated;
  // The thread that allocated most of them.
  gct_thread top_allocator;
  // That thread's bytes, or `GCT_UNKNOWN`.
  uint64_t top_allocator_bytes;
  // The heap before its last pause.
  gct_heap_size before;
  // The heap once it was finished.
  gct_heap_size after;
  // The young bytes that survived, in percent, or NaN.
  double survival_percent;
} gct_figures;

// The steps of one phase. This struct never grows.
typedef struct gct_steps {
  uint64_t steps;
  // The bytes that they processed.
  uint64_t bytes;
  // Their thread time, which can exceed a pause.
  uint64_t duration_ns;
  uint64_t longest_ns;
} gct_steps;

// One phase of a collection, and how its work was shared.
typedef struct gct_phase_figures {
  gct_steps steps;
  // How many threads took those steps.
  uint64_t threads;
  // The one that took longest over them.
  gct_thread busiest;
  // Its time, or `GCT_UNKNOWN`.
  uint64_t busiest_ns;
} gct_phase_figures;

// A way to put a collection in words. None ends in a newline.
typedef uint32_t gct_text_form;

// A tracer's lifetime figures, all from one moment.
typedef struct gct_totals {
  // The time since the tracer was built.
  uint64_t elapsed_ns;
  gct_allocated allocated;
  uint64_t young_collections;
  uint64_t full_collections;
  // The pauses that have ended or were abandoned.
  uint64_t pauses;
  uint64_t paused_ns;
  uint64_t longest_pause_ns;
  // The median pause. This and the next three are within 1%, or `GCT_UNKNOWN` before any pause.
  uint64_t pause_p50_ns;
  uint64_t pause_p90_ns;
  uint64_t pause_p99_ns;
  uint64_t pause_p999_ns;
  // The part of `paused_ns` before the world was stopped.
  uint64_t time_to_safepoint_ns;
  // The mutators' time on steps outside pauses, or waiting for memory.
  uint64_t mutator_step_ns;
  // The heap after the last collection that gave each size.
  gct_heap_size heap_size;
  // Calls out of order and steps back of the clock. Assert in your tests that there are none.
  uint64_t misuses;
} gct_totals;

// What the next value will be like. Both are NaN without data. This struct never grows.
typedef struct gct_forecast {
  // The real value is about as often above this as below.
  double expected;
  // The real value is worse than this about once in twenty times.
  double cautious;
} gct_forecast;

// Figures of the latest collections, which the manual's page on the estimators defines under the
// same names. Rates and speeds are in bytes per ms. No data is NaN or `GCT_UNKNOWN`, and never 0.
typedef struct gct_estimates {
  double allocation_rate;
  double young_allocation_rate;
  double old_allocation_rate;
  double external_allocation_rate;
  // From 0 to 1.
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

// One phase over a tracer's life.
typedef struct gct_phase_totals {
  gct_steps steps;
  // Bytes per ms of thread time over the latest collections that used it, or NaN.
  double speed;
} gct_phase_totals;

// Takes a record that is valid until it returns. It runs on a thread of the monitor.
typedef void (*gct_collection_callback)(void *context, const gct_collection *record);

// Takes a sentence that is valid until it returns. It runs on a thread of the monitor.
typedef void (*gct_message_callback)(void *context, const char *message);

// One frame of a guest stack. Its strings are copied before the next frame is asked for.
typedef struct gct_frame {
  const char *function;
  // It may stay null.
  const char *file;
  uint32_t line;
} gct_frame;

// Fills in the frame at `depth`, or returns false if the stack is not that deep. The depths come in
// order from 0, which is the innermost.
typedef bool (*gct_frame_callback)(void *context, size_t depth, gct_frame *frame);

// The call did what was asked.
#define GCT_OK 0

// The call went well, but has nothing to give: no collection was finished, or no pause is open.
#define GCT_NONE 1

// A pointer that is needed was null.
#define GCT_ERROR_NULL -1

// An argument has a value that is not allowed.
#define GCT_ERROR_INVALID -2

// The buffer is too small for the text.
#define GCT_ERROR_TOO_SMALL -3

// A file could not be written, or a thread could not be started.
#define GCT_ERROR_IO -4

// There is a fault in gc-tracer. Free the handles that the call was given.
#define GCT_ERROR_INTERNAL -5

// The one whose pause is open. Outside a pause, the one that is sweeping, or else the next.
#define GCT_CLASS_PAUSE 0

// The next full collection to finish.
#define GCT_CLASS_CYCLE 1

// It is finished.
#define GCT_FINISHED 0

// It takes further pauses. Of this one's figures, the record keeps the reasons and marked bytes.
#define GCT_MORE_PAUSES 1

// That was its last pause, but sweeping goes on until `gct_finish_sweeping`.
#define GCT_STILL_SWEEPING 2

// The log line that `gc-tracer report` reads. Allow 2 KiB, and 512 bytes more for each phase.
#define GCT_TEXT_NAME_VALUE 0

// The short log line, for people.
#define GCT_TEXT_SHORT 1

// A sentence that says whether its longest pause was slow, and why.
#define GCT_TEXT_EXPLANATION 2

// Why it ran, or "unknown".
#define GCT_TEXT_REASON 3

// The nursery.
#define GCT_SPACE_YOUNG 0

// The old generation, or the whole heap of a collector without generations.
#define GCT_SPACE_OLD 1

// Memory outside the heap that heap objects keep alive.
#define GCT_SPACE_EXTERNAL 2

// The young generation only.
#define GCT_KIND_YOUNG 1

// The whole heap.
#define GCT_KIND_FULL 2

// Marking: the cycle phase that every tracer has.
#define GCT_PHASE_MARKING 0

// It was not slow: nothing stands out, or there is nothing yet to compare it with.
#define GCT_CAUSE_USUAL 0

// One thread was slow to stop.
#define GCT_CAUSE_LATE_THREAD 1

// Work that is usually shared fell to fewer threads.
#define GCT_CAUSE_IMBALANCE 2

// There were more bytes to process, at about the usual speed.
#define GCT_CAUSE_MORE_WORK 3

// One phase was slower for its bytes.
#define GCT_CAUSE_SLOW_PHASE 4

// The process had little CPU time. This needs `gct_builder_cpu_usage`.
#define GCT_CAUSE_CPU_STARVED 5

// The process waited for pages from disk. This needs `gct_builder_cpu_usage` too.
#define GCT_CAUSE_PAGE_FAULTS 6

// Nothing that was recorded explains the time.
#define GCT_CAUSE_UNKNOWN 7

// What was wrong in this thread's latest call that returned an error, and what to do about it. The
// text is valid until the thread's next error.
//
// Threads: any. Signal handler: yes. GC lock: yes.
const char *gct_last_error(void);

// Makes a builder with the default settings.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_builder_new(gct_builder **out);

// Frees a builder. Its tracers live on.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
void gct_builder_free(gct_builder *builder);

// Declares a phase, of which there can be 32. Its name has 1 to 64 ASCII letters, digits, `_` or
// `.`, and is registered as a reason is.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_builder_phase(gct_builder *builder,
                             const char *name,
                             gct_phase_class phase_class,
                             gct_phase *out);

// Names the heap of each tracer that is built from now on, with up to 63 bytes of `name`. Its
// metrics, log lines and timeline carry the name.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_builder_name(gct_builder *builder, const char *name);

// Sets how many collections the estimates cover: 10 by default, and kept within 1 to 10,000.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_builder_history(gct_builder *builder, size_t entries);

// Says that collections re-enter, so that only the outermost begin and end of a pause count.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_builder_reentrant(gct_builder *builder, bool is_on);

// Records the process's CPU time and major page faults during each pause, by which a starved or
// swapping process is told from a slow collector. That takes two system calls a pause.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_builder_cpu_usage(gct_builder *builder, bool is_on);

// Turns the flight recorder on. It keeps the latest `events` steps of each thread, and as many
// pauses. The number is kept within 1 to 1,048,576.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_builder_timeline(gct_builder *builder, size_t events);

// Replaces the clock, as for a test. `now` is called on any thread, wherever these functions are,
// for as long as a handle of the builder's tracers lives.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_builder_clock(gct_builder *builder, gct_clock_callback now, void *context);

// Copies `text` for good, so that a pause need not. The same text always gives the same reason. A
// process can register 4,096 texts, of 1,024 bytes each.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_reason_register(const char *text, const gct_reason **out);

// Builds a tracer. With a null `builder`, it has the default settings and no phase but marking.
// The first in a process calibrates the clock, for up to 200 ms.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_tracer_new(const gct_builder *builder, gct_tracer **out);

// Frees a tracer, and finishes a collection that is still sweeping. Its other handles stay valid.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
void gct_tracer_free(gct_tracer *tracer);

// Begins a pause. Call it just before asking the mutators to stop.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_begin_pause(gct_tracer *tracer);

// Marks the moment at which every mutator has stopped. Bytes counted up to here are the ending
// interval's. Without this call, that line is the pause's begin.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_world_stopped(gct_tracer *tracer);

// Ends the pause, and says what it was. Call it just before the mutators resume.
//
// If that finishes a collection, its record is put in `record`, which may be null. Otherwise that
// is emptied, and the result is `GCT_NONE`. After an error, the pause is still open.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_end_pause(gct_tracer *tracer,
                         const gct_outcome *outcome,
                         gct_collection *record);

// Finishes the collection of the outcome's kind that was `GCT_STILL_SWEEPING`, and adds the
// outcome's figures. Call it before the next pause of that kind ends. Its result is as above.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_finish_sweeping(gct_tracer *tracer,
                               const gct_outcome *outcome,
                               gct_collection *record);

// Ends a pause that collected nothing. Its bytes and steps carry forward to the next collection.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_abandon_pause(gct_tracer *tracer);

// Gives up the collection of this kind that is under way. Its pauses stay in the totals, and its
// steps carry forward to the next of its kind.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_abandon_collection(gct_tracer *tracer, gct_kind kind);

// Brings the totals and rates up to date between collections.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_sample(gct_tracer *tracer);

// Makes the handle that a tracer's threads share.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_recorders_new(const gct_tracer *tracer, gct_recorders **out);

// Frees that handle. Its recorders live on.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
void gct_recorders_free(gct_recorders *recorders);

// Makes a recorder for a thread that runs the program. It has the calling thread's name and id.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_mutator_new(const gct_recorders *recorders, gct_recorder **out);

// The same for a thread of the collector, which pauses do not wait for.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_worker_new(const gct_recorders *recorders, gct_recorder **out);

// Frees a recorder, and with it its counters. Nothing that it recorded is lost.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
void gct_recorder_free(gct_recorder *recorder);

// Gives the recorder up to 63 bytes of `name`, and the calling thread's id. Records, log lines and
// the timeline name it so.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_recorder_set_name(gct_recorder *recorder, const char *name);

// The same for a recorder that stands for another thread. `os_id` may be `GCT_UNKNOWN`.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_recorder_set_thread(gct_recorder *recorder,
                                   const char *name,
                                   uint64_t os_id);

// Gives the recorder's counter for a space. Keep it: it is valid until the recorder is freed.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_recorder_counter(gct_recorder *recorder,
                                gct_space space,
                                gct_counter **out);

// Records a step that you timed, and the bytes that it processed. A step is a batch of work, not
// one object.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_step(gct_recorder *recorder,
                    gct_phase phase,
                    uint64_t duration_ns,
                    uint64_t bytes);

// Starts the clock for the next `gct_lap`.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_start_lap(gct_recorder *recorder);

// Records the time since the previous lap or `gct_start_lap` as a step, and starts the next lap.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_lap(gct_recorder *recorder, gct_phase phase, uint64_t bytes);

// Records that time as a mutator's wait for memory instead, and starts the next lap.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_lap_stalled(gct_recorder *recorder);

// Makes a mutator's safepoint. Once the recorder is freed, it does nothing.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_safepoint_new(const gct_recorder *recorder, gct_safepoint **out);

// Frees a safepoint. First make sure that no signal handler can still use it.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
void gct_safepoint_free(gct_safepoint *safepoint);

// Says that the mutator has stopped for the open pause, or for the one that it is about to begin.
// Call it just before telling the collector, so that the record can name the last thread to stop.
// The collector can call it for a mutator that it need not wait for.
//
// Threads: any. Signal handler: yes. GC lock: yes.
gct_result gct_at_safepoint(const gct_safepoint *safepoint);

// Writes a sentence that says how long the open pause has lasted, and which mutators it is still
// waiting for. The result is `GCT_NONE` if no pause is open.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_open_pause_text(const gct_recorders *recorders,
                               char *buffer,
                               size_t capacity,
                               size_t *length);

// Makes an empty record.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_collection_new(gct_collection **out);

// Frees a record.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
void gct_collection_free(gct_collection *record);

// Gives a collection's figures.
//
// Threads: any. Signal handler: yes. GC lock: yes.
gct_result gct_collection_figures(const gct_collection *record,
                                  gct_figures *out,
                                  size_t size);

// Gives the steps of one phase that are credited to a collection.
//
// Threads: any. Signal handler: yes. GC lock: yes.
gct_result gct_collection_phase(const gct_collection *record,
                                gct_phase phase,
                                gct_phase_figures *out,
                                size_t size);

// Writes a collection as text. That takes microseconds, so resume the mutators first.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_collection_text(const gct_collection *record,
                               gct_text_form form,
                               char *buffer,
                               size_t capacity,
                               size_t *length);

// Makes a reader. This uses the tracer, so hold the lock that you keep that under.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_reader_new(gct_tracer *tracer, gct_reader **out);

// Makes another reader of the same tracer, from one that no thread is reading through.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_reader_clone(const gct_reader *reader, gct_reader **out);

// Frees a reader.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
void gct_reader_free(gct_reader *reader);

// Gives the lifetime figures.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_read_totals(gct_reader *reader, gct_totals *out, size_t size);

// Gives the rates, speeds, pauses and forecasts.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_read_estimates(gct_reader *reader, gct_estimates *out, size_t size);

// Gives one phase's totals and speed.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_read_phase(gct_reader *reader,
                          gct_phase phase,
                          gct_phase_totals *out,
                          size_t size);

// Gives the number of collections that had a slow pause with this cause.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_read_slow_pauses(gct_reader *reader, gct_cause cause, uint64_t *out);

// Gives the bytes that one thread should mark, to stay within a budget nineteen times in twenty.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_bytes_to_mark(gct_reader *reader, uint64_t budget_ns, uint64_t *out);

// Says whether the cautious forecast of a collection's pause fits in the time that is left. It does
// not until there has been a collection of that kind.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_collection_fits(gct_reader *reader,
                               gct_kind kind,
                               uint64_t time_left_ns,
                               bool *out);

// Gives the free bytes at which marking must start, to end before the heap is full. `threads` is
// marking time per wall time: 2.0 for two background threads, or 0.25 for a quarter of a mutator.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_marking_headroom(gct_reader *reader,
                                uint64_t live_bytes,
                                double threads,
                                uint64_t *out);

// Says whether so little is being allocated that it is worth giving memory back.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_is_allocation_rate_low(gct_reader *reader, bool *out);

// Gives the heap limit after a full collection that left `live_bytes`, with allocations of
// `pending_bytes` waiting for it. This is V8's rule: 1.1 to 4 times the live bytes.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_growing_factor_limit(gct_reader *reader,
                                    uint64_t live_bytes,
                                    uint64_t pending_bytes,
                                    uint64_t *out);

// The same by MemBalancer's rule. `cost_per_byte` is the share of time that is worth spending to
// save a byte: V8 has 3e-10, and a quarter of the cost gives twice the room.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
gct_result gct_mem_balancer_limit(gct_reader *reader,
                                  double cost_per_byte,
                                  uint64_t live_bytes,
                                  uint64_t pending_bytes,
                                  uint64_t *out);

// Makes settings with which a monitor exports nothing.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_monitor_builder_new(gct_monitor_builder **out);

// Makes settings from `GC_TRACER_LOG`, `GC_TRACER_METRICS`, `GC_TRACER_SLOW_PAUSES`,
// `GC_TRACER_PROFILES` and `GC_TRACER_LIVE`. In their paths, `%p` is the process id.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_monitor_builder_from_env(gct_monitor_builder **out);

// Frees settings that were not given to `gct_monitor_start`.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
void gct_monitor_builder_free(gct_monitor_builder *builder);

// Appends each collection's name=value line to a file, which can be rotated and shared.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_monitor_log_file(gct_monitor_builder *builder, const char *path);

// Replaces a Prometheus text file each period, for the node exporter's textfile collector.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_monitor_metrics_file(gct_monitor_builder *builder, const char *path);

// Puts a constant label on every series of the metrics.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_monitor_metrics_label(gct_monitor_builder *builder,
                                     const char *name,
                                     const char *value);

// Sets how often to export: every 10 s by default, and at most every millisecond.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_monitor_period(gct_monitor_builder *builder, uint64_t period_ns);

// Saves a heap's timeline in `folder` after a pause over the threshold, and then none for the
// cooldown. The heap needs `gct_builder_timeline`.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_monitor_save_slow_pauses(gct_monitor_builder *builder,
                                        const char *folder,
                                        uint64_t threshold_ns,
                                        uint64_t cooldown_ns);

// Saves each watched profile in `folder`: every period, when the heap has grown, and at the stop.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_monitor_save_profiles(gct_monitor_builder *builder,
                                     const char *folder,
                                     uint64_t period_ns);

// Calls `receive` with each finished collection. If it falls 8,192 behind, records are lost.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_monitor_on_collection(gct_monitor_builder *builder,
                                     gct_collection_callback receive,
                                     void *context);

// Calls `report` when a file cannot be written, in place of printing to standard error.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_monitor_on_error(gct_monitor_builder *builder,
                                gct_message_callback report,
                                void *context);

// Calls `report` once for a pause that has been open for longer than the threshold, with a sentence
// that names the mutators it is waiting for. Without this, a monitor that saves slow pauses
// reports that as an error. The call comes 100 to 200 ms after the threshold, so a pause that ends
// sooner gets none.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_monitor_on_hung_pause(gct_monitor_builder *builder,
                                     uint64_t threshold_ns,
                                     gct_message_callback report,
                                     void *context);

// Starts a monitor. It frees `builder`, whether it succeeds or not.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_monitor_start(gct_monitor_builder *builder, gct_monitor **out);

// Watches a heap until its tracer is freed. This uses the tracer, so hold the lock that you keep
// that under.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_monitor_watch(const gct_monitor *monitor, gct_tracer *tracer);

// Adds a profile to the metrics and to those that are saved, until it is freed. It also gets a live
// file, if the settings came from an environment with `GC_TRACER_LIVE`.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_monitor_watch_profile(const gct_monitor *monitor,
                                     const gct_profiler *profiler);

// Writes the metrics of this moment in Prometheus's text format. Their length varies between calls.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_monitor_metrics_text(const gct_monitor *monitor,
                                    char *buffer,
                                    size_t capacity,
                                    size_t *length);

// Writes the last lines, exports once more, and frees the monitor, which may be null. The result
// says how that went. Call it before the process ends, or the last 100 ms are missing from the log.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_monitor_stop(gct_monitor *monitor);

// Makes a handle to the flight recorder of a tracer that was built with `gct_builder_timeline`.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_timeline_new(const gct_tracer *tracer, gct_timeline **out);

// Frees that handle.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
void gct_timeline_free(gct_timeline *timeline);

// Writes the latest events to a file, as a trace for the Performance panel of Chrome's DevTools.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_timeline_write(const gct_timeline *timeline, const char *path);

// Makes a profiler for a tracer's heap, with sampling off.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_profiler_new(const gct_tracer *tracer, gct_profiler **out);

// Frees a profiler. Its samplers and tokens stay valid.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
void gct_profiler_free(gct_profiler *profiler);

// Samples once per `interval_bytes` on average, or changes that interval.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_profiler_start(const gct_profiler *profiler, uint64_t interval_bytes);

// Keeps the samples in a live file in `folder` too, from which `gc-tracer profile` reads them at any
// time, even after a kill. It needs no monitor, and starts sampling at the default interval unless
// that was started before. The folder is created if need be. Lack of room there is no error.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_profiler_keep_live_file(const gct_profiler *profiler,
                                       const char *folder);

// Takes no more samples. Those already taken count until their tokens are released.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_profiler_stop(const gct_profiler *profiler);

// Writes all samples so far to a file as gzipped pprof, while the program runs on.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_profiler_write(const gct_profiler *profiler, const char *path);

// Makes a sampler for one thread.
//
// Threads: any. Signal handler: no. GC lock: no.
gct_result gct_sampler_new(const gct_profiler *profiler, gct_sampler **out);

// Frees a sampler.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
void gct_sampler_free(gct_sampler *sampler);

// Offers one object. Nearly always, the result is `GCT_NONE` and the token is null. Otherwise this
// has asked `frame_at` for the stack, and you keep the token with the object.
//
// Threads: one at a time. Signal handler: no. GC lock: no.
gct_result gct_sampler_allocated(gct_sampler *sampler,
                                 uint64_t bytes,
                                 gct_frame_callback frame_at,
                                 void *context,
                                 gct_token **out);

// Says that a sampled object has died. It is one store, and does nothing for null.
//
// Threads: any. Signal handler: yes. GC lock: yes.
void gct_token_release(gct_token *token);

// Counts allocated bytes, per object or per allocation buffer. This is a use of the counter's
// recorder. It alone does not check for null, since that would add half to its cost.
//
// Threads: one at a time. Signal handler: if idle. GC lock: yes.
static inline void gct_count(gct_counter *counter, uint64_t bytes) {
  uint64_t *total = (uint64_t *)(void *)counter;
  // Other threads only read the total, so the store must be whole but the addition need not be.
#if defined(__GNUC__)
  __atomic_store_n(total, *total + bytes, __ATOMIC_RELAXED);
#elif defined(_WIN64)
  *(volatile uint64_t *)total = *total + bytes;
#else
#error "gc_tracer.h needs GCC's atomic builtins, or 64-bit Windows"
#endif
}

// The outcome of a finished collection of this kind, with no reason and no known figure.
//
// Threads: any. Signal handler: yes. GC lock: yes.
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
