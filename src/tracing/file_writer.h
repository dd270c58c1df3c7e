// Writes the packets of data sources into one trace file, with no tracing service. It adds what the
// service would have added: a sequence id on each packet, a snapshot of the clocks, and the events
// that say that tracing has started and ended. For the loop thread only.
#pragma once

#include "src/tracing/packet_compressor.h"
#include "src/tracing/packet_queue.h"
#include "src/tracing/trace_writer.h"

// A function that sees the bytes of the trace before they are compressed, always whole packets.
typedef void trace_file_observer(void *context, const uint8_t *bytes, size_t size);

// The caller sets the first four fields, and zeroes the rest. The descriptor stays the caller's.
struct trace_file {
  int fd;                         // Negative if only the observer is to get the packets.
  trace_file_observer *observer;  // May be null.
  void *context;
  bool is_compressed;

  // The errno of the first write that failed. The file then ends with the last whole packet, and
  // every later one is dropped.
  int failure;
  uint64_t written_bytes;
  uint32_t sequence_count;
  struct packet_queue pending;
  size_t ready_bytes;  // Of those that are pending, the first are in their final form.
  struct packet_compressor compressor;
  struct packet_queue *draft;  // Null unless one is being encoded.
  size_t draft_bytes;          // At the end of the file. They are not among the written bytes.
};

struct file_writer {
  struct trace_writer writer;
  struct trace_file *file;
  uint32_t sequence_id;
};

// Starts a sequence. Nothing reaches the descriptor before the first commit or flush, and a
// commit sends only runs that are long enough to compress well.
void file_writer_init(struct file_writer *sequence, struct trace_file *file);

// Writes the packets that wait, so that a kill cannot lose them, unless the file has a draft.
void trace_file_save(struct trace_file *file);

// Writes the last packet. A reader takes a file that lacks it for one that was cut.
void trace_file_finish(struct trace_file *file);

void trace_file_deinit(struct trace_file *file);
