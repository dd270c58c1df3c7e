// A trace_writer for a sequence that cannot recover from a drop. It keeps what the next writer has
// no room for, and hands it on in order later. For the loop thread only.
#pragma once

#include "src/base/buffer.h"
#include "src/tracing/trace_writer.h"

#define MAX_SPOOL_BYTES (256 * MIB)

struct spool_writer {
  struct trace_writer writer;
  struct trace_writer *next;
  struct buffer spool;
  size_t sent_bytes;
  bool has_overflowed;  // Every packet from then on is dropped.
};

void spool_writer_init(struct spool_writer *spooler, struct trace_writer *next);
void spool_writer_deinit(struct spool_writer *spooler);

// While it is not, a commit or a flush tries again.
static inline bool spool_writer_is_empty(const struct spool_writer *spooler) {
  return !spooler->spool.size;
}
