// One started linux.perf data source, from its config to its last packet. It knows a trace_writer
// and not the service, so `tperf record` runs the same code. It belongs to the loop thread.
#pragma once

#include "src/profiling/capture/perf/event_set.h"
#include "src/profiling/perf/entries.h"
#include "src/tracing/data_source.h"

// What a host gives to all its instances.
struct perf_context {
  uv_loop_t *loop;
  struct unwind_queue *queue;
  uint64_t shard_seed;
  const struct scope *scope;  // If not null, this replaces each config's.
  bool sees_only_user_time;   // Whether events with no modifiers must leave out the kernel.
  struct task_targets tasks;  // With no threads, events are on whole CPUs.
  bool is_of_new_processes;   // Whether the config's ancestors have no descendants yet.
  bool hides_refusals;        // Whether the host reports them, in place of the log.
  struct error refusal;       // The latest.
};

// Also lifts the limit on descriptors as far as it goes, since each CPU takes several.
bool perf_context_init(struct perf_context *context, uv_loop_t *loop, struct error *error);
// Every instance must have been destroyed.
void perf_context_deinit(struct perf_context *context);

// `context` is a perf_context.
data_source_start perf_instance_start;

const struct sample_totals *perf_instance_totals(struct data_source *source);
