// Writes packets that refer to interned stacks, and tracks what its sequence has been sent. It
// starts afresh on request, after a drop, and often enough that a wrapped buffer stays readable.
// It belongs to the loop thread.
#pragma once

#include "src/profiling/common/frame_table.h"
#include "src/profiling/common/stack_ids.h"
#include "src/tracing/trace_writer.h"

enum interned_kind {
  INTERNED_NAME,
  INTERNED_PATH,
  INTERNED_SOURCE,
  INTERNED_BUILD_ID,
  INTERNED_MAPPING,
  INTERNED_FRAME,
  INTERNED_KIND_COUNT,
};

// The sequence's own ids, which count up from 1 so that the commonest take one byte.
struct sent_items {
  VECTOR(uint32_t) iids;  // By the frame table's id.
  VECTOR(uint32_t) ids;   // In the order of sending.
};

struct interned_output {
  // The caller sets these, and zeroes the rest:
  struct trace_writer *writer;
  struct frame_table *table;
  struct buffer defaults;  // An encoded PacketDefaults, or nothing. The output frees it.
  struct buffer labels;    // A field for each restart, or nothing. The output frees it.
  uint64_t restart_bytes;  // Zero for no restarts of our own accord.
  uint64_t restart_ns;
  bool keeps_state;  // Whether it never restarts, not even to bound its memory.
  // Sees each frame that has reached the writer, again after each restart. May be null.
  void (*on_frame)(struct interned_output *output, uint32_t frame);

  struct buffer packet;  // Between begin and end, the caller appends fields to this.
  uint64_t restarts;
  uint64_t dropped;

  struct stack_ids stacks;
  struct sent_items sent[INTERNED_KIND_COUNT];  // Each sent frame holds a reference.
  size_t frames_seen;
  uint64_t restarts_before_sequence;
  bool is_started;
  bool has_dropped;
  uint64_t bytes_since_restart;
  uint64_t restarted_at_ns;
};

void interned_output_deinit(struct interned_output *output);

// Starts a packet. `time_ns` is on any clock that the caller keeps to, or zero. False if the packet
// cannot be written, and is counted as dropped.
bool interned_output_begin(struct interned_output *output, uint64_t time_ns);

// Returns the iid of a stack, given the outermost frame first, and adds to the packet what the
// sequence does not have yet. Zero when out of memory, and the packet is then dropped at its end.
uint32_t interned_output_stack(struct interned_output *output, const uint32_t *frames,
                               size_t depth);

// The same for a user that chooses the iids itself.
void interned_output_define_stack(struct interned_output *output, uint64_t iid,
                                  const uint32_t *frames, size_t depth);

bool interned_output_end(struct interned_output *output);

// Appends the fields of a frame, given the iids of its parts.
void interned_output_put_frame(struct buffer *out, const struct frame *frame, uint32_t name,
                               uint32_t mapping, uint32_t file);

// Writes a packet that needs nothing from those before it, and so survives a wrapped buffer.
bool interned_output_write_plain(struct interned_output *output, const uint8_t *packet,
                                 size_t size);
bool interned_output_write_message(struct interned_output *output, const Pb__TracePacket *packet);

// Restarts interning at the service's request. It will ask again when needed, so this also ends our
// own periodic restarts.
void interned_output_clear(struct interned_output *output);

// Starts afresh as in a new trace, to which the writer has turned.
void interned_output_start_sequence(struct interned_output *output);
