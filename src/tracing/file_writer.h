// A trace_writer into a file. It adds what the service would have added: a sequence id on each
// packet, and a snapshot of the clocks.
#pragma once

#include "src/base/buffer.h"
#include "src/tracing/trace_writer.h"

// Sees the bytes of the trace as they are written, always whole packets.
typedef void file_writer_observer(void *context, const uint8_t *bytes, size_t size);

struct file_writer {
  struct trace_writer writer;
  int fd;
  int failure;  // The errno of the first write that failed. Every later packet is dropped.
  struct buffer pending;
  file_writer_observer *observer;
  void *context;
};

// The descriptor stays the caller's. Nothing is written to it before the first commit or flush.
void file_writer_init(struct file_writer *file, int fd, file_writer_observer *observer,
                      void *context);
void file_writer_deinit(struct file_writer *file);
