// The linux.perf data source: it opens a capture for a config, and connects that to the unwind
// queue and the trace. It belongs to the loop thread.
#pragma once

#include "src/profiling/capture/bpf/spare.h"
#include "src/profiling/common/instance.h"
#include "src/profiling/perf/event_config.h"

struct perf_context {
  struct instance_context base;
  uint64_t shard_seed;             // As for event_config_parse.
  bool has_priority;               // Whether we run ahead of ordinary threads.
  struct bpf_spare spare_sampler;  // Only a daemon sets this up.
  // May be null. Reports a process in scope that begins to generate code, and then each of its
  // threads.
  void (*on_generated_code)(struct perf_context *context, const struct process *process);
};

// As instance_context_init, for the base of a perf_context.
bool perf_context_init(struct instance_context *base, uv_loop_t *loop, struct error *error);

// What the summary of a recording needs beside the totals. It is complete after the stop.
struct perf_outcome {
  struct capture_losses losses;
  bool had_descendants;       // Whether any process was in scope by its descent.
  bool has_live_descendants;  // When sampling ended. The scope's ancestors count too.
};
const struct perf_outcome *perf_instance_outcome(const struct instance *instance);
