// One started android.heapprofd data source, from its config to its last packet. It knows a
// trace_writer and not the service, so `tperf heap` runs the same code. It belongs to the loop
// thread.
#pragma once

#include "src/profiling/memory/roster.h"
#include "src/tracing/data_source.h"

#define HEAP_SOURCE_NAME "android.heapprofd"

// What a host gives to all its instances.
struct heap_context {
  uv_loop_t *loop;
  struct unwind_queue *queue;
  struct heap_registry registry;
  LIST_HEAD(, heap_instance) instances;
  const char *symbol_folders;
  bool wants_lines;
  bool hides_refusals;  // Whether the host reports them, and an empty profile, in place of the log.
  struct error refusal;  // The latest.
};

// It needs a deinit whether or not this succeeds, once every instance is destroyed.
bool heap_context_init(struct heap_context *context, uv_loop_t *loop, const char *socket_name,
                       struct error *error);
void heap_context_deinit(struct heap_context *context);

// `context` is a heap_context.
data_source_start heap_instance_start;

const struct heap_totals *heap_instance_totals(struct data_source *source);
