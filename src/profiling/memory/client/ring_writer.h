// The library's end of one generation's ring. The caller holds a lock. A writer starts as all
// zeros.
#pragma once

#include "src/profiling/memory/protocol.h"

struct ring_writer {
  struct heap_control *control;
  uint32_t generation;
  bool has_failed;
  uint8_t *ring;
  size_t ring_bytes;
  uint64_t head;
  uint64_t tail;  // As last seen.
  uint64_t head_at_wakeup;
  uint64_t sequence;  // Of the last record.
};

// Maps this generation's ring, and unmaps the previous one's.
void ring_writer_start(struct ring_writer *writer, struct heap_control *control,
                       uint32_t generation);

// Tells the daemon why nothing more will come, and makes the process idle.
void ring_writer_fail(struct ring_writer *writer, enum heap_ending failure);

// Returns room for the body of a record, which is at most half the ring. Null if the generation is
// over, or has now failed.
void *ring_writer_reserve(struct ring_writer *writer, size_t body_bytes);

// Sends the reserved record, whose body may have come out shorter. Returns its sequence number.
uint64_t ring_writer_send(struct ring_writer *writer, struct heap_record record);

// Reserves, copies and sends a record.
void ring_writer_put(struct ring_writer *writer, enum heap_record_kind kind, uint64_t value,
                     const void *body, size_t body_bytes);

// Has the daemon read now, and not at its next tick.
void ring_writer_wake_reader(struct ring_writer *writer);
