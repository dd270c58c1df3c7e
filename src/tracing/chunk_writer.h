// A trace_writer that cuts packets into fragments, in chunks of shared memory.
// For the loop thread only.
#pragma once

#include "src/tracing/shared_memory.h"
#include "src/tracing/trace_writer.h"

// Takes complete chunks to the service.
struct chunk_sink {
  struct shared_memory *memory;
  void (*add)(struct chunk_sink *sink, struct shared_page *page, uint32_t target_buffer);
  void (*commit)(struct chunk_sink *sink);
  // Whether so much awaits sending that new packets must be dropped.
  bool (*is_congested)(struct chunk_sink *sink);
};

struct chunk_writer {
  struct trace_writer writer;
  struct chunk_sink *sink;
  uint16_t id;
  uint32_t target_buffer;
  uint32_t next_chunk_id;
  struct shared_page *page;  // The open chunk, or null.
  size_t used_bytes;
  uint16_t count_and_flags;
};

// A flush leaves nothing to release.
void chunk_writer_init(struct chunk_writer *chunks, struct chunk_sink *sink, uint16_t id,
                       uint32_t target_buffer);
