// The linux.perf data source: it opens a capture for a config, and connects that to the unwind
// queue and the trace. It belongs to the loop thread.
#pragma once

#include "src/profiling/common/instance.h"
#include "src/profiling/perf/event_config.h"

struct perf_context {
  struct instance_context base;
  uint64_t shard_seed;  // As for event_config_parse.
  bool has_priority;    // Whether we run ahead of ordinary threads.
  // May be null. Reports a process in scope that begins to generate code, and then each of its
  // threads.
  void (*on_generated_code)(struct perf_context *context, const struct process *process);
};

// As instance_context_init, for the base of a perf_context.
bool perf_context_init(struct instance_context *base, uv_loop_t *loop, struct error *error);

// The losses as of the last flush or the stop.
struct capture_losses perf_instance_losses(const struct instance *instance);
// The processes that are in scope by their descent. This is known after the stop.
struct descendants {
  bool existed;  // At any time while sampling.
  bool ran_on;   // When it ended. The scope's ancestors count too.
};
struct descendants perf_instance_descendants(const struct instance *instance);
