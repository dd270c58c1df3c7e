// A trace_writer that keeps its packets as a trace file would, and can be told to drop them.
#pragma once

#include "src/tracing/trace_writer.h"
#include "src/tracing/wire.h"

struct memory_writer {
  struct trace_writer writer;
  struct buffer trace;
  bool is_full;
};

static inline bool memory_writer_write(struct trace_writer *writer, const uint8_t *packet,
                                       size_t size) {
  struct memory_writer *memory = CONTAINER_OF(writer, struct memory_writer, writer);
  if (!memory->is_full) wire_bytes(&memory->trace, 1, packet, size);
  return !memory->is_full;
}

static inline void memory_writer_flush(struct trace_writer *writer UNUSED) {}

#define MEMORY_WRITER                                                                             \
  {                                                                                               \
    .writer = { memory_writer_write, memory_writer_flush, memory_writer_flush, .may_wrap = true } \
  }
