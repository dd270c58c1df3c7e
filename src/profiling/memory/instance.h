// The android.heapprofd data source: it attaches to the processes that a config names, reads their
// rings, and writes dumps. It belongs to the loop thread.
#pragma once

#include "src/profiling/common/instance.h"
#include "src/profiling/memory/target_set.h"

#define HEAP_SOURCE_NAME "android.heapprofd"

struct heap_context {
  struct instance_context base;
  struct heap_registry registry;
  LIST_HEAD(, heap_instance) instances;
};

// As instance_context_init and instance_context_deinit, with a socket for the libraries.
bool heap_context_init(struct heap_context *context, uv_loop_t *loop, const char *socket_name,
                       struct error *error);
void heap_context_deinit(struct instance_context *base);

struct heap_process_counts heap_instance_count_processes(const struct instance *instance);
