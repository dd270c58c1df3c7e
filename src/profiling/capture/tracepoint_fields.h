// Decodes a tracepoint's fields, by the format that tracefs gives.
#pragma once

#include "src/base/buffer.h"
#include "src/base/cursor.h"
#include "src/profiling/capture/event_spec.h"

struct tracepoint_fields {
  struct tep_handle *formats;
  struct tep_event *event;  // Null if the format is unknown.
  struct buffer encoded;
};

// For a resolved event of any kind. The struct must be all zeros before.
void tracepoint_fields_init(struct tracepoint_fields *fields, const struct event_spec *spec);
void tracepoint_fields_deinit(struct tracepoint_fields *fields);

// Takes a sample's raw data, from its size on. The result is as a sample's `fields`, and lasts
// until the next call.
struct cursor tracepoint_fields_encode(struct tracepoint_fields *fields, struct cursor raw);
