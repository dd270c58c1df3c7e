// The daemon's end of one generation's ring. The library may write anything there at any time, so
// each header is copied before it is checked, and a body is only ever copied. It belongs to the
// loop thread.
#pragma once

#include "src/profiling/memory/protocol.h"

// The caller sets the first four fields, and zeroes the rest.
struct ring_reader {
  struct heap_control *control;
  const uint8_t *ring;
  size_t ring_bytes;
  uint32_t generation;

  uint64_t head;
  uint64_t tail;
  uint64_t sequence;
  bool is_corrupted;  // Nothing more is read.
};

// Sets the end of the pass at what the library has written so far.
void ring_reader_begin_pass(struct ring_reader *reader);

// Gives the next record of this generation, and returns its body. Null at the end of the pass.
const uint8_t *ring_reader_peek(struct ring_reader *reader, struct heap_record *record);
void ring_reader_advance(struct ring_reader *reader, const struct heap_record *record);

// Gives the room back to the library, and raises the heartbeat.
void ring_reader_end_pass(struct ring_reader *reader);
