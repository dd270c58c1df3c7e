// The lifecycle of a data source's instances under the tracing service: it turns commands into
// calls on instances, and their completions into answers. For the loop thread only.
#pragma once

#include <uv.h>

#include "src/base/error.h"
#include "src/tracing/data_source.h"

struct producer;

struct producer_options {
  const char *producer_name;
  const char *source_name;
  data_source_start *start;
  void *start_context;
  // The last call after producer_shut_down, from the loop. The producer may be destroyed in it.
  void (*on_shut_down)(void *context);
  void *context;
};

struct producer *producer_create(uv_loop_t *loop, const struct producer_options *options,
                                 struct error *error);
void producer_destroy(struct producer *producer);

// Stops every instance, and waits until the service has their data or clearly will not take it.
void producer_shut_down(struct producer *producer);
