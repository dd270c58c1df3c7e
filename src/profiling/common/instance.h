// The life of one started data source, which is the same for both profilers: its start, flushes,
// stop, deadlines, warnings and totals. An instance knows a trace_writer and not the service, so
// `tperf` runs the same code as the daemons. It belongs to the loop thread.
#pragma once

#include "src/base/error.h"
#include "src/profiling/common/stop_lookup.h"
#include "src/profiling/common/unwind_queue.h"
#include "src/tracing/data_source.h"
#include "src/tracing/spool_writer.h"

// Every sample that was read is in one of the three counts after `read`.
struct sample_totals {
  uint64_t read;
  uint64_t written;
  uint64_t skipped;
  uint64_t out_of_scope;
  uint64_t lost;  // Before they could be read.
};

// An instance passes through these in order.
enum instance_state {
  INSTANCE_RUNNING,
  INSTANCE_DRAINING,    // Sampling is over, and the last samples are being read.
  INSTANCE_UNWINDING,   // All samples are in the unwind queue.
  INSTANCE_WRITTEN,     // All samples have come back, and are written.
  INSTANCE_LOOKING_UP,  // Inline frames and lines are being added.
  INSTANCE_EMPTYING,    // Waiting for room in the service, and for the host to ask for the stop.
};

// A place among the entries in the unwind queue, at which a flush or the stop goes on.
struct marker {
  uint64_t after_batches;  // How many batches must have come back.
  uint64_t flush_request;  // Zero for none.
  bool is_last;
  struct sample_totals queued_totals;
  bool ends_part;
};

// What is still being added to a trace that `end_part` has ended.
struct ended_part {
  struct interned_output output;
  struct trace_notes notes;
  struct stop_lookup lookup;
  uint32_t timeout_ms;
  bool is_open;
};

// A profiler's own struct starts with this one.
struct instance {
  struct data_source source;
  struct data_source_host *host;
  struct instance_context *context;
  enum instance_state state;
  bool is_stop_asked;  // A guardrail drains an instance before its host asks.
  // The service has asked for packets that need no earlier ones, and interning may not restart. The
  // profiler clears this when it has written some.
  bool needs_standalone_packets;
  uint32_t stop_timeout_ms;
  uint64_t stopped_at_ms;    // On the loop's clock.
  uint64_t flush_to_mark;    // A request that waits for what was sampled so far to be read.
  uint64_t flush_to_answer;  // A request that waits for room in the service.
  bool has_part_to_mark;
  bool has_ended_a_part;
  struct ended_part ended;
  VECTOR(struct marker) markers;
  uint64_t batches_back;
  uv_timer_t *upkeep;
  uv_timer_t *step;  // For what goes on in a later turn of the loop.

  struct unwind_feed feed;
  struct spool_writer spooler;
  struct interned_output output;
  struct trace_notes notes;
  struct stop_lookup lookup;
  // Counted as samples enter the queue, and added to `totals` at the next marker, so that the
  // totals add up there.
  struct sample_totals queued_totals;
  struct sample_totals totals;
};

// What differs between the profilers.
struct instance_kind {
  const char *name;  // Of the data source.
  size_t bytes;      // Of the profiler's struct.
  bool keeps_state;  // Whether its packets must never be dropped, and its interning never restart.
  // Calls instance_connect, and starts sampling. It gets either a source to parse, or a config.
  bool (*open)(struct instance *instance, const Pb__DataSourceConfig *source, void *config,
               struct error *error);
  // Puts what was sampled so far into the queue, and then calls instance_mark, at once or later.
  void (*read)(struct instance *instance);
  void (*write_batch)(struct instance *instance, const struct unwind_batch *batch);
  void (*on_marker)(struct instance *instance, bool is_last);  // All before it is written.
  void (*upkeep)(struct instance *instance);                   // Once a second while it runs.
  void (*end_sampling)(struct instance *instance);             // May be called twice.
  // The stop is running out of time. It accounts for the samples that are left, without stacks.
  void (*give_up)(struct instance *instance);
  // Releases what samples: after the last marker, and before the deinit, also if the open failed.
  void (*close)(struct instance *instance);
  void (*deinit)(struct instance *instance);
  // For `end_part`, if the profiler has it: when its marker has entered the queue, and when all
  // before that is written. The second writes the last packets of the old trace.
  void (*mark_part)(struct instance *instance);
  void (*end_part)(struct instance *instance);
};

// What a host gives to all its instances. A profiler's own context starts with this one.
struct instance_context {
  const struct instance_kind *kind;
  uv_loop_t *loop;
  struct unwind_queue *queue;
  bool has_summary;  // Whether the host itself reports losses and an empty profile.
};

// Also lifts the limit on descriptors as far as it goes. It needs a deinit whether or not it
// succeeds, once every instance is destroyed.
bool instance_context_init(struct instance_context *context, const struct instance_kind *kind,
                           uv_loop_t *loop, struct error *error);
void instance_context_deinit(struct instance_context *context);

data_source_start instance_start;  // Takes an instance_context.
// Takes either a source to parse, or the profiler's own config, which must outlive the instance.
struct data_source *instance_open(struct instance_context *context, struct data_source_host *host,
                                  const Pb__DataSourceConfig *source, void *config,
                                  uint32_t stop_timeout_ms, struct error *error);

static inline struct instance *instance_of(struct data_source *source) {
  return CONTAINER_OF(source, struct instance, source);
}

// Joins the unwind queue, and writes the config's warnings: terminated strings, one after another.
bool instance_connect(struct instance *instance, const struct frame_options *frames,
                      const struct buffer *warnings, struct error *error);

// Whether a flush or the stop waits for instance_mark.
static inline bool instance_wants_mark(const struct instance *instance) {
  return instance->flush_to_mark || instance->has_part_to_mark ||
         instance->state == INSTANCE_DRAINING;
}
// Says that what was sampled is in the queue. With `is_drained`, that is all there is to come.
void instance_mark(struct instance *instance, bool is_drained);

// For a guardrail: says why, and ends as at a stop.
void instance_stop_early(struct instance *instance, const char *cause);
